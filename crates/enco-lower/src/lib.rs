//! The one bridge between the two IRs: it turns split [`Code`](coco_ir::Code) into a
//! [`Program`](neurun_core::Program).
//!
//! ```
//! use std::sync::Arc;
//!
//! let mut code: coco_ir::Code = "
//!     input %x: float32[4]
//!     %y = Unary(Tanh) %x @squash
//!     output %y
//! "
//! .parse()?;
//! let backends = enco_lower::Backends::new(vec![Arc::new(neurun_cpu::Cpu::default())]);
//! enco_passes::specialize(&mut code, &[nncc_core::Shape::new([4])?], &backends)?;
//! let program = enco_lower::lower(&code, &backends)?;
//! assert!(program.to_string().contains("output 0 = FloatUnary input 0"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod backends;
mod bind;
mod cache;
mod compiler;
mod error;
mod function;
mod key;
mod layouts;
mod program;
mod run;
mod segmented;
mod subnet;

pub use backends::Backends;
pub use compiler::Compiler;
pub use error::{Error, Result};
pub use function::{Function, Routine, Staged};
pub use layouts::settle_layouts;
pub use program::{MAX_RUN_BYTES, lower};
pub use run::{Owned, Runner, Watch};
pub use subnet::Subnet;
