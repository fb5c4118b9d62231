//! Rewrites of [`coco_ir::Code`] that hold for any target.
//!
//! [`prepare`] runs once per model and does all that rewrites weights. [`specialize`] runs on a
//! clone of the result for each set of input shapes, and ends by splitting it into subnets and host
//! blocks. Both are [`Pipeline`]s, to which other crates can add a [`Pass`] of their own.
//!
//! ```
//! use enco_passes::{NoEvaluator, prepare, specialize, subnets};
//! use nncc_core::Shape;
//!
//! let mut code: coco_ir::Code = "
//!     input %x: float32 dims [batch, 4]
//!     %sum = Binary(kind: Add) %x, %x @add
//!     %y = Unary(Clamp(min: 0.0)) %sum @relu
//!     output %y
//! "
//! .parse()?;
//! prepare(&mut code, &NoEvaluator)?;
//! specialize(&mut code, &[Shape::new([2, 4])?], &NoEvaluator)?;
//!
//! let fused = "%y: float32[2, 4] = Binary(kind: Add, clamp: (min: 0.0, max: inf)) %x, %x @add @relu";
//! assert!(code.to_string().contains(fused));
//! assert_eq!(subnets(&code.module).len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod access;
mod activation;
mod algebra;
mod attention;
mod boundary;
mod copies;
mod dead_channels;
mod dead_code;
mod decoding;
mod edit;
mod error;
mod exactness;
mod facts;
mod folding;
mod gates;
mod global_data;
mod inputs;
mod kernel_layout;
mod normalization;
mod padding;
mod pattern;
mod pipeline;
mod quantized;
mod ranks;
mod scalars;
mod scaling;
mod segments;
mod split;
mod subexpressions;
mod transposed_weights;
mod transposition;
mod views;

pub use activation::ActivationFolding;
pub use algebra::AlgebraicSimplification;
pub use attention::AttentionRecognition;
pub use boundary::{Boundary, subnets};
pub use copies::CopyElimination;
pub use dead_channels::DeadChannelElimination;
pub use dead_code::DeadCodeElimination;
pub use decoding::{CacheExtraction, CachePadding, LogitSelection};
pub use error::{Error, Result};
pub use folding::{ConstantFolding, Evaluator, FOLD_GROWTH, FOLD_LIMIT, NoEvaluator};
pub use gates::GateRecognition;
pub use global_data::GlobalData;
pub use inputs::{Specialization, admit, freeze, reseed};
pub use kernel_layout::KernelLayoutConversion;
pub use normalization::NormalizationRecognition;
pub use padding::PaddingFolding;
pub use pipeline::{Pass, Pipeline, prepare, specialize};
pub use quantized::{
    DequantizationCloning, EarlyFolding, LayerQuantization, MovementQuantization, PortQuantization,
    RealLayerQuantization, SumQuantization,
};
pub use scalars::ScalarNormalization;
pub use scaling::ScaleFolding;
pub use segments::{Append, Body, HostLoop, Segment, Segments, awaited};
pub use split::{Split, can_plan, is_static};
pub use subexpressions::SubexpressionElimination;
pub use transposed_weights::TransposedWeights;
pub use transposition::TranspositionFolding;
pub use views::ViewLowering;
