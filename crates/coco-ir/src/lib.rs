//! The compiler's intermediate representation: what a model computes, in a form that is made to be
//! rewritten.
//!
//! [`Code`] is a [`Module`] and its weights, the [`Data`]. A module's [`Region`]s hold [`Block`]s
//! of [`Instr`]s, which read and write [`Object`]s: typed, shaped views of the storage in a
//! [`Bag`]. Importers make code with a [`Builder`], passes change it through the module's mutators,
//! and [`Code::verify`] checks the result.
//!
//! ```
//! use coco_ir::Builder;
//! use nncc_core::op::BinaryKind;
//! use nncc_core::{DType, Dim, Op, Tensor};
//!
//! let mut builder = Builder::new("double");
//! let x = builder.input("x", DType::F32.into(), Some(vec![Dim::Fixed(3)]))?;
//! let two = builder.constant("two", Tensor::scalar(2f32)?);
//! let y = builder.eval_one("scale", Op::Binary(BinaryKind::Mul.into()), &[x, two], "y", DType::F32.into())?;
//! builder.output("y", y, None);
//! let code = builder.finish()?;
//! assert_eq!(code.module[y].shape().unwrap().dims(), [3]);
//! assert!(code.to_string().contains("%y: float32[3] = Binary(kind: Mul) %x, %two @scale"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

/// Returns [`nncc_core::Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(nncc_core::Error::Invalid(format!($($message)+)));
        }
    };
}

mod bag;
mod build;
mod builder;
mod code;
mod extract;
mod id;
mod infer;
mod instr;
mod layout;
mod list;
mod module;
mod object;
mod region;
pub mod text;
mod verify;

pub use bag::{Bag, BagKind};
pub use builder::Builder;
pub use code::{Code, Data};
pub use id::{BagId, BlockId, Id, InstrId, ObjectId, RegionId};
pub use instr::{Instr, InstrKind};
pub use layout::{Generic, KernelIndex, KernelLayout, LayoutId, Nchw, Nhwc};
pub use list::Place;
pub use module::Module;
pub use nncc_core::op::FeatureLayout;
pub use object::Object;
pub use region::{Block, BlockKind, MAX_NESTING, Port, Region};
pub use verify::{Fault, VerifyError};
