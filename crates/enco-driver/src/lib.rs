//! Loads a trained model and runs it.
//!
//! A [`Model`] is immutable and cheap to clone. Each thread that runs it takes a [`Session`].
//!
//! ```
//! use enco::{Input, Model};
//!
//! let model = Model::load("../../tests/models/shapes.tflite")?;
//! let dims = model.inputs()[0].default_shape()?;
//! let image = vec![-128i8; dims.count()];
//!
//! let mut session = model.session();
//! let outputs = session.run(&[Input::new(&dims, &image)])?;
//! assert_eq!(outputs[0].name(), "probabilities");
//! assert_eq!(outputs[0].values::<i8>()?.len(), 4);
//! # Ok::<(), enco::Error>(())
//! ```

#![forbid(unsafe_code)]

#[cfg(feature = "caffe")]
mod caffe;
#[cfg(feature = "compile")]
mod compile;
mod diff;
mod error;
mod file;
mod format;
mod impostor;
mod io;
mod model;
#[cfg(feature = "compile")]
mod nnapi;
mod options;
mod outline;
mod picture;
mod placement;
mod port;
mod reals;
mod rules;
mod session;
mod summary;
mod tensors;
mod weights;

#[cfg(feature = "compile")]
pub use compile::{Compile, Emit};
pub use diff::{Comparison, Diff, Difference, Top1};
#[cfg(feature = "compile")]
pub use enco_codegen::nnapi::{Block, FeatureLevel, Split};
#[cfg(feature = "compile")]
pub use enco_codegen::{Board, Files, Flash, Generated, Name, Optimize, Platform, Ram, Weights};
pub use enco_lower::Routine;
pub use error::{Error, Result};
pub use io::{Input, Output, classes};
pub use model::Model;
pub use neurun_cpu::Target;
#[cfg(feature = "gpu")]
pub use neurun_gpu::{Adapter, Error as GpuError, Gpu, Info as AdapterInfo};
pub use nncc_core::{DType, Dim, Element, Quant, Shape, Tensor, TensorType};
pub use options::{Options, Rounding};
pub use outline::{Node, Outline, Section};
pub use placement::{Placement, Transfers};
pub use port::Port;
pub use session::{Canceller, Session};
pub use summary::{PlanSummary, Summary, Unsupported};
