//! Writes operations as expressions, so that a composite operator reads like its formula.
//!
//! A [`Composer`] wraps the builder of either IR, and an [`Expr`] is one of its tensors.
//!
//! ```
//! use nncc_compose::{Budget, Composer};
//! use nncc_core::{DType, Shape};
//!
//! let composer = Composer::new(coco_ir::Builder::new("example"), Budget::unlimited());
//! let x = composer.input("x", DType::F32.into(), Some(Shape::new([2, 3, 4])?));
//! let swish = x * x.sigmoid();
//! let rows = swish.reshape((x.dim(0) * x.dim(1), x.dim(2)));
//! composer.check()?;
//! assert_eq!(rows.fixed_shape().unwrap().dims(), [6, 4]);
//!
//! let _ = rows + x;
//! assert_eq!(composer.check().unwrap_err().to_string(), "the shapes [6, 4] and [2, 3, 4] do not broadcast");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - No expression returns a `Result`. The first that fails is remembered, those after it yield a
//!   placeholder, and [`Composer::check`] reports it.
//! - Lengths are expressions too, since an open axis leaves them unknown. Arithmetic on known ones
//!   is done at once, and the rest folds away when the shapes of the inputs are bound.
//! - [`operators`] has the composite operators that several formats share.
//! - Every importer refuses a model with the same [`Error`], and bounds its work with a [`Budget`].

#![forbid(unsafe_code)]

mod arithmetic;
mod budget;
mod composer;
mod control;
mod error;
mod expr;
mod lengths;
mod movement;
pub mod operators;
mod outline;
mod term;

pub use crate::budget::Budget;
pub use crate::composer::{Composer, Handle};
pub use crate::error::{Error, Result};
pub use crate::expr::Expr;
pub use crate::lengths::END;
pub use crate::term::Term;
