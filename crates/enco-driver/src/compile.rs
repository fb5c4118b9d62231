//! Compiling a model into a library.

use std::sync::Arc;

use coco_ir::Code;
use enco_codegen::{
    Board, Generated, LayerDigests, Library, Name, Optimize, Platform, SelfTest, Weights,
};
use enco_lower::Routine;
use neurun_core::Workspace;
use neurun_cpu::{Cpu, Isa};
use nncc_core::{Blob, Buffer};

use crate::session::arrange;
use crate::{Error, FeatureLevel, Input, Model, Port, Result, Shape, Split, Target};

/// The form of a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit {
    /// A `no_std` crate with its own copy of the kernels.
    Rust,
    /// `NAME.rs`, for `include!` in a crate that depends on `neurun-kernels`. This suits a build
    /// script.
    Module,
    /// `NAME.h`, `libNAME.a` and `NAME.cmake`. This needs Cargo.
    C,
    /// `NAME.h`, and C++ that implements it on the Android Neural Networks API. Host blocks need
    /// Cargo.
    Nnapi,
}

/// What [`Model::compile`] is to make. Unless told otherwise, it is for this machine and its
/// processor.
///
/// ```
/// use enco::{Compile, Emit, Model};
///
/// let model = Model::load("../../tests/models/shapes.tflite")?;
/// let library = model.compile(&Compile::new(Emit::Module, "shapes").target("thumbv7em-none-eabihf"))?;
/// assert_eq!(library.ram.inputs, 32 * 32 * 3);
/// assert!(library.files.get("shapes.rs").is_some());
/// # Ok::<(), enco::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Compile<'a> {
    /// The form.
    pub emit: Emit,
    /// An identifier for the crate, the files and the C symbols.
    pub name: &'a str,
    /// A Rust target triple.
    pub target: Option<&'a str>,
    /// A processor, as rustc names it. With a target, the default is that one's baseline.
    pub cpu: Option<&'a str>,
    /// The kernels to use in place of the best for the processor.
    pub isa: Option<Target>,
    /// Whether to plan for the least RAM and build for the least code. The default is size on bare
    /// metal, and else speed.
    pub optimize: Option<Optimize>,
    /// What [`Emit::Nnapi`] may ask of NNAPI.
    pub feature_level: FeatureLevel,
    /// The shape of each input, if not the model's default.
    pub shapes: Option<&'a [Shape]>,
    /// The most that [`Ram::total`](crate::Ram::total) may be.
    pub max_ram: Option<usize>,
    /// Inputs to build in with this machine's answer, for the device to check. They decide the
    /// shapes.
    pub self_test: Option<&'a [Input<'a>]>,
    /// Where the weights lie, and whether there is a hook around each layer. NNAPI has neither choice.
    pub board: Board,
    /// Is told what the library is for, and then what takes time.
    pub progress: fn(&str),
}

impl<'a> Compile<'a> {
    /// The defaults for a library of this form and name.
    pub fn new(emit: Emit, name: &'a str) -> Self {
        let (target, cpu, isa, optimize, feature_level, shapes, max_ram, self_test) =
            Default::default();
        Self {
            emit,
            name,
            target,
            cpu,
            isa,
            optimize,
            feature_level,
            shapes,
            max_ram,
            self_test,
            board: Board::default(),
            progress: |_| (),
        }
    }

    /// The same for another target.
    pub fn target(self, triple: &'a str) -> Self {
        Self {
            target: Some(triple),
            ..self
        }
    }
}

impl Model {
    /// Makes a library that computes what a session does. No shape may depend on a value.
    pub fn compile(&self, request: &Compile<'_>) -> Result<Generated> {
        let Board {
            weights,
            has_layer_hook,
            ..
        } = &request.board;
        if request.emit == Emit::Nnapi && (*weights != Weights::BuiltIn || *has_layer_hook) {
            return Err(Error::Argument(
                "a library for NNAPI has its weights built in, and no hook".into(),
            ));
        }
        if *weights == Weights::Image && !self.0.options.keeps_dead_channels {
            let mut options = self.0.options.clone();
            options.keeps_dead_channels = true;
            return self.with_options(&options)?.compile(request);
        }
        let name: Name = request.name.parse()?;
        let platform = Platform::new(request.target, request.cpu, request.isa)?;
        let kernels = platform.kernels();
        let inputs = request
            .self_test
            .map(|inputs| self.in_order(inputs))
            .transpose()?;
        let shapes = match (&inputs, request.shapes) {
            (Some(inputs), _) => inputs
                .iter()
                .map(|x| Ok(Shape::new(x.dims)?))
                .collect::<Result<_>>()?,
            (None, Some(shapes)) => shapes.to_vec(),
            (None, None) => self
                .inputs()
                .iter()
                .map(Port::default_shape)
                .collect::<Result<_>>()?,
        };

        let optimize = request.optimize.map_or_else(|| platform.goal(), Ok)?;
        let cpu = Cpu::for_target(kernels).frugal(optimize == Optimize::Size);
        let cpu = Arc::new(cpu.plain(self.0.options.unoptimized));
        let compiler = self.0.options.compiler(cpu.clone())?;
        let mut code = self.code().clone();
        match request.emit {
            Emit::Nnapi => enco_passes::specialize(&mut code, &shapes, compiler.evaluator())?,
            _ => compiler.specialization(&shapes).run(&mut code)?,
        }
        let mut on_android = None;
        let program = match request.emit {
            Emit::Nnapi => {
                let split = Split::new(code, request.feature_level, cpu)?;
                on_android = split.with_android_multipliers()?;
                split.plan()?
            }
            _ => enco_lower::lower(&code, compiler.backends())?,
        };
        let [input_names, outputs] = [self.inputs(), self.outputs()]
            .map(|ports| ports.iter().map(|port| port.name.clone()).collect());
        let mut library = Library {
            name,
            program,
            kernels,
            inputs: input_names,
            outputs,
            self_test: None,
            board: request.board.clone(),
        };
        if let Some(limit) = request.max_ram {
            library.ram().within(&library.program, limit)?;
        }
        if let Some(inputs) = inputs {
            library.self_test = Some(self.record(&inputs, kernels, optimize, on_android)?);
        }
        let mut progress = request.progress;
        progress(&format!("compiling for {platform}"));
        Ok(match request.emit {
            Emit::Rust => enco_codegen::rust::package(&library),
            Emit::Module => enco_codegen::rust::module(&library),
            Emit::C => enco_codegen::c::archive(&library, &platform, optimize, &mut progress),
            Emit::Nnapi => enco_codegen::nnapi::sources(
                &library,
                request.feature_level,
                &platform,
                optimize,
                &mut progress,
            ),
        }?)
    }

    fn in_order<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        let mut order = Vec::new();
        arrange(self, inputs, &mut order)?;
        Ok(order.into_iter().map(|n| inputs[n]).collect())
    }

    /// A first run, on the device's own kernels if this machine can run them: then even floats
    /// agree exactly.
    fn record(
        &self,
        inputs: &[Input<'_>],
        kernels: Target,
        optimize: Optimize,
        on_android: Option<Code>,
    ) -> Result<SelfTest> {
        let nearest = if kernels.is_microcontroller() {
            Target::Scalar
        } else {
            kernels
        };
        let isa = Isa::detect(nearest).map_or(self.isa(), Isa::target);
        let options = self.0.options.clone().isa(isa);
        let model = self.with_options(&options.frugal(optimize == Optimize::Size))?;
        let shapes: Vec<_> = inputs
            .iter()
            .map(|x| Shape::new(x.dims))
            .collect::<Result<_, _>>()?;
        let outputs: Vec<_> = model
            .session()
            .run(inputs)?
            .iter()
            .map(|y| Blob::copy_of(y.bytes()))
            .collect::<Result<_, _>>()?;
        let inputs: Vec<_> = inputs
            .iter()
            .map(|x| Blob::copy_of(x.bytes))
            .collect::<Result<_, _>>()?;
        let android_outputs = on_android
            .map(|code| model.run_once(&code, &inputs))
            .transpose()?;
        let android_outputs = android_outputs.filter(|others| *others != outputs);
        let layers = match &*model.plan(&shapes)? {
            Routine::Static(program) => LayerDigests::record(program, &inputs)?,
            Routine::Staged(_) => LayerDigests::default(),
        };
        Ok(SelfTest {
            layers,
            inputs,
            outputs,
            android_outputs,
        })
    }

    /// The outputs of a first run of specialised code.
    fn run_once(&self, code: &Code, inputs: &[Blob]) -> Result<Vec<Blob>> {
        let program = enco_lower::lower(code, self.0.compiler.backends())?;
        let mut outputs: Vec<_> = program
            .outputs()
            .iter()
            .map(|ty| Buffer::zeroed(ty.bytes()))
            .collect::<Result<_, _>>()?;
        let reads = inputs.iter().map(|x| &**x);
        program.run(
            &mut Workspace::default(),
            reads,
            outputs.iter_mut().map(|y| &mut **y),
        )?;
        Ok(outputs.into_iter().map(Blob::from).collect())
    }
}
