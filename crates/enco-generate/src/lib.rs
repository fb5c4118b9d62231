//! Generates text and transcribes speech with a model that has been exported to a folder, as optimum
//! and ONNX Runtime GenAI's builder write them.
//!
//! A [`Generator`] is immutable and cheap to clone. Each [`Conversation`] has a cache of its own,
//! and they share the weights.
//!
//! ```
//! use enco_generate::{Generator, Settings};
//!
//! let generator = Generator::load("../../tests/models/counter")?;
//! let mut conversation = generator.conversation();
//! let mut text = String::new();
//! for piece in conversation.complete("3 4", &Settings::default().max_tokens(4))? {
//!     text += &piece?.text;
//! }
//! assert_eq!(text, " 5 6");
//! # Ok::<(), enco_generate::Error>(())
//! ```

#![forbid(unsafe_code)]

mod chat;
mod config;
mod conversation;
mod decoder;
mod draft;
mod error;
mod folder;
mod generator;
mod sampling;
mod settings;
mod speech;
mod text;
mod tokens;

pub use conversation::{Conversation, Piece};
pub use decoder::TextInputs;
pub use error::{Error, Result};
pub use generator::Generator;
pub use settings::Settings;
pub use speech::{Speech, Transcript, resample};
pub use tokens::{End, Tokens};
