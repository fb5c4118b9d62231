//! An operator that enco lacks: the greatest of each run of `pieces` channels, which are axis 1.

use bytemuck::{cast_slice, cast_slice_mut};
use neurun_core::{Cause, Clause, Contract, Kernel};
use nncc_core::op::{Attribute, Attributes, Custom, Definition};
use nncc_core::{Error, Operand, Result, Shape};

/// What the importer must know of it.
pub const DEFINITION: Definition = Definition {
    name: "example.Maxout",
    types: |_, inputs| inputs.to_vec(),
    shapes: |attributes, inputs| {
        let pieces = pieces(attributes, inputs)?;
        let mut dims = inputs[0].ty.shape.to_vec();
        dims[1] /= pieces;
        Ok(vec![Shape::new(dims)?])
    },
};

/// The file is untrusted, so nothing is taken for granted.
fn pieces(attributes: &Attributes, inputs: &[Operand<'_>]) -> Result<usize> {
    if let (Some(Attribute::Integers(pieces)), [x]) = (attributes.get("pieces"), inputs)
        && let Some(Ok(pieces @ 1..)) = pieces.first().map(|&n| usize::try_from(n))
        && x.ty
            .shape
            .get(1)
            .is_some_and(|channels| channels.is_multiple_of(pieces))
    {
        return Ok(pieces);
    }
    Err(Error::Invalid(
        "expected one input, and a number of pieces that divides its channels".into(),
    ))
}

pub struct Maxout {
    contract: Contract,
    pieces: usize,
    /// The elements in one channel of one image.
    area: usize,
}

impl Maxout {
    pub fn new(op: &Custom, inputs: &[Operand<'_>]) -> Result<Self> {
        let pieces = pieces(&op.attributes, inputs)?;
        let x = inputs[0].ty;
        let y = Clause::elements("y", x.dtype, x.shape.count() / pieces);
        Ok(Self {
            contract: Contract::new([Clause::tensor("x", x)], [y]),
            pieces,
            area: x.shape.around(1)[2],
        })
    }
}

// SAFETY: it sees its buffers only as slices, and overwrites no input.
unsafe impl Kernel for Maxout {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn name(&self) -> String {
        "accelerator maxout".into()
    }

    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result<(), Cause> {
        // SAFETY: the buffers are valid, and the output does not overlap the input.
        let (x, y): (&[f32], &mut [f32]) =
            unsafe { (cast_slice(&*inputs[0]), cast_slice_mut(&mut *outputs[0])) };
        for (n, y) in y.iter_mut().enumerate() {
            let run = x[n / self.area * self.pieces * self.area + n % self.area..]
                .iter()
                .step_by(self.area);
            *y = run
                .take(self.pieces)
                .copied()
                .fold(f32::NEG_INFINITY, f32::max);
        }
        Ok(())
    }
}
