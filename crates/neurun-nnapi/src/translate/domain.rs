//! The types and ranks of data that Android lets an operation take.

use crate::operand::Code::{
    self, Quant8Asymm, Quant8AsymmSigned, TensorBool8, TensorFloat16, TensorFloat32, TensorInt32,
};

#[derive(Clone, Copy)]
pub(super) struct Domain {
    /// The codes of the operation's data, or nothing if its signature says all.
    codes: Option<&'static [Code]>,
    /// The most axes of any input.
    pub(super) max_rank: usize,
}

impl Domain {
    const fn of(codes: &'static [Code]) -> Self {
        Self {
            codes: Some(codes),
            ..ANY
        }
    }

    const fn up_to_4d(self) -> Self {
        Self {
            max_rank: 4,
            ..self
        }
    }

    pub(super) fn admits(self, code: Code) -> bool {
        self.codes.is_none_or(|codes| codes.contains(&code))
    }
}

pub(super) const ANY: Domain = Domain {
    codes: None,
    max_rank: usize::MAX,
};
pub(super) const FLOATS: Domain = Domain::of(&[TensorFloat32, TensorFloat16]);
pub(super) const UNQUANTISED: Domain = Domain::of(&[TensorFloat32, TensorFloat16, TensorInt32]);
pub(super) const REALS: Domain =
    Domain::of(&[TensorFloat32, TensorFloat16, Quant8Asymm, Quant8AsymmSigned]);
pub(super) const NUMBERS: Domain = Domain::of(&[
    TensorFloat32,
    TensorFloat16,
    Quant8Asymm,
    Quant8AsymmSigned,
    TensorInt32,
]);
pub(super) const ORDERED: Domain = Domain::of(&[
    TensorFloat32,
    TensorFloat16,
    Quant8Asymm,
    Quant8AsymmSigned,
    TensorInt32,
    TensorBool8,
]);

pub(super) const ANY_4D: Domain = ANY.up_to_4d();
pub(super) const FLOATS_4D: Domain = FLOATS.up_to_4d();
pub(super) const UNQUANTISED_4D: Domain = UNQUANTISED.up_to_4d();
pub(super) const REALS_4D: Domain = REALS.up_to_4d();
pub(super) const NUMBERS_4D: Domain = NUMBERS.up_to_4d();
pub(super) const MATRICES: Domain =
    Domain::of(&[TensorFloat32, TensorFloat16, Quant8AsymmSigned, TensorInt32]).up_to_4d();
