//! Expressions on the compiler's IR, and ONNX's view of their types.
//!
//! float16 is computed in float32, which is marked as narrow. It is rounded only by a cast and at
//! an output.

use coco_ir::{Builder, ObjectId};
use nncc_core::DType;

pub(crate) type Composer = nncc_compose::Composer<Builder>;
pub(crate) type Expr<'c> = nncc_compose::Expr<'c, Builder>;
pub(crate) type Handle = nncc_compose::Handle<ObjectId>;

/// The type that the model sees.
pub(crate) fn declared_type(x: Expr<'_>) -> DType {
    if x.is_narrow() && x.dtype() == DType::F32 {
        DType::F16
    } else {
        x.dtype()
    }
}

/// ONNX's cast. One to float16 rounds, and then goes on in float32.
pub(crate) fn declared_as(x: Expr<'_>, dtype: DType) -> Expr<'_> {
    if dtype == declared_type(x) {
        x
    } else {
        widened(x.cast(dtype).narrow(false))
    }
}

/// The same numbers in a type that we compute in.
pub(crate) fn widened(x: Expr<'_>) -> Expr<'_> {
    if x.dtype() == DType::F16 {
        x.cast(DType::F32).narrow(true)
    } else {
        x
    }
}
