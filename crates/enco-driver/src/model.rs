//! A loaded model.

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use coco_ir::Code;
use enco_lower::{Compiler, Function, Routine};
use neurun_cpu::Cpu;
use nncc_core::Buffer;

use crate::tensors::Tensors;
use crate::{Error, Input, Options, Port, Result, Session, Shape, Target, format, weights};

/// A model that is ready to run. Clones share it, and threads may too.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    /// As the importer gave it, with every tensor that the file names.
    pub(crate) source: Code,
    pub(crate) options: Options,
    cpu: Arc<Cpu>,
    pub(crate) compiler: Compiler,
    pub(crate) function: Function,
    inputs: Vec<Port>,
    /// The position of the first input with each name.
    pub(crate) input_positions: HashMap<String, usize>,
    outputs: Vec<Port>,
}

impl Model {
    /// Loads a file with the default options. The file is not needed afterwards.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &Options::default())
    }

    /// Loads a file.
    pub fn load_with(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = path.as_ref();
        let cpu = Arc::new(options.cpu()?);
        let load = || {
            let bytes = crate::file::read(path, cpu.threads())?;
            Self::prepare(format::import(bytes, Some(path), options)?, options, cpu)
        };
        load().map_err(|cause| Error::File {
            path: path.to_owned(),
            cause: Box::new(cause),
        })
    }

    /// Loads a copy of a file's contents.
    pub fn from_bytes(bytes: &[u8], options: &Options) -> Result<Self> {
        Self::from_code(
            format::import(Buffer::copy_of(bytes)?, None, options)?,
            options,
        )
    }

    /// Takes code from another importer, or from the IR's text form.
    pub fn from_code(code: Code, options: &Options) -> Result<Self> {
        code.verify()
            .map_err(|faults| Error::Import(faults.into()))?;
        Self::prepare(code, options, Arc::new(options.cpu()?))
    }

    /// The same model with other options.
    pub fn with_options(&self, options: &Options) -> Result<Self> {
        Self::prepare(self.0.source.clone(), options, Arc::new(options.cpu()?))
    }

    /// The same model, planned for kernels that this machine may lack, and so not to be run.
    #[cfg(feature = "compile")]
    pub fn planned_for(
        &self,
        platform: &crate::Platform,
        optimize: Option<crate::Optimize>,
    ) -> Result<Self> {
        let optimize = optimize.map_or_else(|| platform.goal(), Ok)?;
        let options = &self.0.options;
        let cpu = Cpu::for_target(platform.kernels()).frugal(optimize == crate::Optimize::Size);
        Self::prepare(
            self.0.source.clone(),
            options,
            Arc::new(cpu.plain(options.unoptimized)),
        )
    }

    /// The same model with these of its [tensors](Self::tensors), outputs or not, as its outputs.
    pub fn with_outputs(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        let tensors = Tensors::of(&self.0.source.module);
        let mut source = self.0.source.clone();
        let main = source.module.main();
        source.module.take_outputs(main);
        for name in names.iter().map(AsRef::as_ref) {
            let missing = || Error::Argument(format!("the model computes no tensor {name:?}"));
            let object = tensors.get(name).ok_or_else(missing)?;
            source.module.add_output(
                main,
                coco_ir::Port {
                    name: name.to_owned(),
                    object,
                    dims: None,
                },
            );
        }
        Self::prepare(source, &self.0.options, self.0.cpu.clone())
    }

    fn prepare(mut source: Code, options: &Options, cpu: Arc<Cpu>) -> Result<Self> {
        let compiler = options.compiler(cpu.clone())?;
        source.data.separate()?;
        let mut code = prepared(&source, options, &compiler, &mut |_, _| ())?;
        if options.uses_only_the_cpu() {
            weights::hold(&cpu, &mut code, &mut source)?;
        }
        let [inputs, outputs]: [Vec<_>; 2] =
            [code.module.inputs(), code.module.outputs()].map(|ports| {
                ports
                    .iter()
                    .map(|port| Port::of(&code.module, port))
                    .collect()
            });
        let options = options.clone();
        let function = Function::new(code);
        Ok(Self(Arc::new(Loaded {
            source,
            options,
            cpu,
            compiler,
            function,
            input_positions: (inputs.iter().enumerate().rev())
                .map(|(position, port)| (port.name.clone(), position))
                .collect(),
            inputs,
            outputs,
        })))
    }

    /// A new session, whose state has its first values.
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// These inputs in the order of its own, once their names, types and shapes are found to suit it.
    pub fn arrange<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        let mut order = Vec::new();
        crate::session::arrange(self, inputs, &mut order)?;
        let arranged: Vec<_> = order.into_iter().map(|n| inputs[n]).collect();
        for (port, input) in self.code().module.inputs().iter().zip(&arranged) {
            enco_passes::admit(port, &Shape::new(input.dims)?)?;
        }
        Ok(arranged)
    }

    /// The name that the file gives it, or empty.
    pub fn name(&self) -> &str {
        &self.0.source.module.name
    }

    /// What else the file says about it.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.0.source.module.metadata
    }

    /// What it takes, in order.
    pub fn inputs(&self) -> &[Port] {
        &self.0.inputs
    }

    /// What it gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.0.outputs
    }

    /// The names of all that it computes outside branches and loops, in the file's order.
    pub fn tensors(&self) -> Vec<&str> {
        Tensors::of(&self.0.source.module)
            .computed
            .into_iter()
            .map(|(name, _)| name)
            .collect()
    }

    /// The options that it was loaded with.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// The instruction set that it runs on.
    pub fn isa(&self) -> Target {
        self.0.cpu.target()
    }

    /// The most threads that one run uses.
    pub fn threads(&self) -> usize {
        self.0.cpu.threads()
    }

    /// Its IR as it was imported, from which [`from_code`](Self::from_code) makes the same model.
    pub fn source(&self) -> &Code {
        &self.0.source
    }

    /// Its IR, after the passes that need no input shapes.
    pub fn code(&self) -> &Code {
        self.0.function.code()
    }

    /// Runs the passes again, and shows `observer` the name of each with the IR that it leaves. The
    /// first is `import`. Without `shapes`, it ends with [`code`](Self::code).
    pub fn replay(
        &self,
        shapes: Option<&[Shape]>,
        mut observer: impl FnMut(&str, &Code),
    ) -> Result<()> {
        let Loaded {
            source,
            options,
            compiler,
            ..
        } = &*self.0;
        observer("import", source);
        let mut code = prepared(source, options, compiler, &mut observer)?;
        Ok(shapes.map_or(Ok(()), |shapes| {
            compiler
                .specialization(shapes)
                .run_observed(&mut code, observer)
        })?)
    }

    /// Plans it as a whole for these input shapes, as compiling it would.
    pub fn plan(&self, shapes: &[Shape]) -> Result<Arc<Routine>> {
        Ok(self.0.compiler.routine(&self.0.function, shapes.to_vec())?)
    }
}

fn prepared(
    source: &Code,
    options: &Options,
    compiler: &Compiler,
    observer: &mut dyn FnMut(&str, &Code),
) -> Result<Code> {
    let mut code = source.clone();
    for (name, value) in &options.frozen {
        enco_passes::freeze(&mut code, name, value)?;
    }
    enco_passes::reseed(&mut code, options.seed);
    for pass in &options.passes {
        pass.run(&mut code)?;
        observer(pass.name(), &code);
        // The built-in passes rely on valid code, and are themselves checked in debug builds only.
        code.verify().map_err(|faults| enco_passes::Error::Broken {
            pass: pass.name().into(),
            faults,
        })?;
    }
    let mut passes = compiler.preparation();
    if options.keeps_dead_channels {
        passes = passes.without(enco_passes::DeadChannelElimination);
    }
    if options.integer_io {
        passes = passes.then(enco_passes::PortQuantization);
    }
    passes.run_observed(&mut code, observer)?;
    let module = &code.module;
    let mut ports = module.inputs().iter().chain(module.outputs());
    if options.integer_io && ports.all(|port| module[port.object].quant().is_none()) {
        return Err(Error::Argument(
            "no input or output has an integer form; quantise the model first".into(),
        ));
    }
    Ok(code)
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.0.inputs)
            .field("outputs", &self.0.outputs)
            .finish_non_exhaustive()
    }
}
