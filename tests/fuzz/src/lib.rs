//! What the fuzz targets share: the way from a model to a plan and a run, and mutations that keep a
//! file readable.

pub mod mutate;
mod survey;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use enco::{Dim, Error, Input, Model, Options, Port, Routine, Shape, Target, Tensor, TensorType};
pub use survey::survey;

/// A plan with larger buffers is not run, since time would go to honest arithmetic.
const RUN_BYTES: usize = 1 << 18;

/// Loads a model, plans it, and runs it if it is small. `load` may refuse.
pub fn exercise(file: &[u8], load: impl Fn(&Options) -> enco::Result<Model>) {
    // These options decide which kernels and plans are chosen, so files take turns.
    let options = Options::default()
        .threads(NonZeroUsize::MIN)
        .frugal(file.len().is_multiple_of(3));
    let options = if file.len().is_multiple_of(4) {
        options.isa(Target::Portable)
    } else {
        options
    };
    if let Err(error) = load(&options).and_then(|model| plan_and_run(&model)) {
        // These refusals are enco's checks on itself, and release builds lack the first.
        let message = error.to_string();
        let own = ["the pass ", "the arena is ", "the bands are "];
        assert!(
            !own.iter().any(|start| message.starts_with(start)),
            "{message}"
        );
    }
}

/// Takes what an importer or the parser gave.
pub fn from_code(
    code: Result<coco_ir::Code, impl std::error::Error + Send + Sync + 'static>,
    options: &Options,
) -> enco::Result<Model> {
    Model::from_code(code.map_err(|error| Error::Import(error.into()))?, options)
}

fn plan_and_run(model: &Model) -> enco::Result<()> {
    let shapes = model
        .inputs()
        .iter()
        .map(shape)
        .collect::<enco::Result<Vec<_>>>()?;
    let routine = model.plan(&shapes)?;
    let program = match &*routine {
        Routine::Static(program) => program,
        Routine::Staged(staged) => staged.head(),
    };
    let ports: usize = program
        .inputs()
        .iter()
        .chain(program.outputs())
        .map(TensorType::bytes)
        .sum();
    if ports + program.arena_bytes() + program.state_bytes() > RUN_BYTES {
        return Ok(());
    }
    let values = program
        .inputs()
        .iter()
        .map(values)
        .collect::<enco::Result<Vec<_>>>()?;
    let inputs = values.iter().zip(program.inputs());
    let inputs: Vec<_> = inputs
        .map(|(x, ty)| Input::from_bytes(ty.dtype, &ty.shape, x.bytes()))
        .collect();
    let mut session = model.session();
    session.set_deadline(Some(Instant::now() + Duration::from_millis(50)));
    session.run(&inputs).map(drop)
}

fn shape(port: &Port) -> enco::Result<Shape> {
    let length = |dim: &Dim| match *dim {
        Dim::Fixed(length) => length,
        Dim::Open { default, .. } => default.unwrap_or(2),
    };
    Ok(Shape::new(
        port.dims.iter().flatten().map(length).collect::<Vec<_>>(),
    )?)
}

/// Elements whose bits are 1 and 0 by turns, which suit an index, a length and a condition.
fn values(ty: &TensorType) -> enco::Result<Tensor> {
    let bits = (0..ty.shape.count()).map(|n| u8::from(n.is_multiple_of(2)));
    Ok(match ty.dtype.size() {
        1 => Tensor::vector(&bits.collect::<Vec<_>>()),
        2 => Tensor::vector(&bits.map(u16::from).collect::<Vec<_>>()),
        4 => Tensor::vector(&bits.map(u32::from).collect::<Vec<_>>()),
        _ => Tensor::vector(&bits.map(u64::from).collect::<Vec<_>>()),
    }?)
}
