//! Quantises a float ONNX or TFLite file, and writes one of the same format that other engines run.
//!
//! A [`Quantizer`] takes samples of the model's inputs, which need no labels.
//!
//! ```
//! use enco::Input;
//! use enco_quantize::{Quantizer, Settings};
//!
//! let mut quantizer = Quantizer::open("../../tests/models/float/uneven.onnx", &Settings::default())?;
//! for seed in 0..20 {
//!     let picture: Vec<_> = (0..32 * 32 * 3).map(|n| (n * (seed + 3) % 29) as f32 / 28.0).collect();
//!     quantizer.add(&[Input::new(&[1, 32, 32, 3], &picture)])?;
//! }
//! let quantized = quantizer.finish()?;
//! assert!(quantized.report.error < 0.02, "{}", quantized.report);
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("uneven_int8.onnx");
//! quantized.save(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `formats` | Reads what a file's nodes are, and writes the plan into it |
//! | `network` | The nodes, each as code that runs by itself |
//! | `survey` | Measures each tensor's channels, and how far noise in them reaches the outputs |
//! | `plan` | Chooses the nodes that work on integers, the channels' factors and the grids |
//! | `fit` | Rounds each layer's weights, with the earlier layers already quantised |
//! | `trial` | Runs the new file beside the old on samples that were held back |

// The slicing macro of ndarray has some, which `forbid` would not let through.
#![deny(unsafe_code)]

mod error;
mod fit;
mod formats;
mod network;
mod plan;
mod quantized;
mod quantizer;
mod report;
mod samples;
mod settings;
mod survey;
mod trial;
mod workers;

pub use error::{Error, Result};
pub use quantized::{Quantized, check_destination};
pub use quantizer::Quantizer;
pub use report::{Loss, Report};
pub use settings::{Settings, Weights};
pub use workers::{Progress, Stage};
