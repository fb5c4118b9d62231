//! Decides where and how a graph is computed, and in what memory.
//!
//! A [`GraphBuilder`] becomes a [`Graph`]. A [`Plan`] lowers it onto [`Backend`]s, orders it and
//! places its tensors. A [`Program`] joins plans, and runs in a [`Workspace`]. This crate has no
//! arithmetic of its own.
//!
//! ```
//! use neurun_core::{GraphBuilder, Plan, Program, Workspace};
//! use nncc_core::{DType, Op, Shape, TensorType, View};
//!
//! // A reshape moves nothing, so it needs no backend.
//! let (row, square) = (Shape::new([4])?, Shape::new([2, 2])?);
//! let mut builder = GraphBuilder::new();
//! let x = builder.input("x", TensorType::new(DType::U8, row));
//! let y = builder.apply("y", Op::View(View::dense(&square)), &[x], DType::U8.into())?;
//! builder.output(y);
//!
//! let program = Program::from_plan(Plan::new(builder.finish()?, Vec::new()).compile()?)?;
//! let mut y = [0; 4];
//! program.run(&mut Workspace::new(&program)?, [&[1, 2, 3, 4][..]], [&mut y[..]])?;
//! assert_eq!(y, [1, 2, 3, 4]);
//! # Ok::<(), neurun_core::Error>(())
//! ```

#![deny(unsafe_code)]

mod backend;
mod contract;
mod epilogue;
mod error;
mod graph;
mod linearize;
mod lower;
pub mod memory;
mod offload;
mod plan;
mod program;
mod region;
mod step;
mod steps;
mod template;

pub use backend::{Backend, BackendId, Cause, Kernel, Work};
pub use contract::{Clause, Contract};
pub use epilogue::{Epilogue, EpilogueOp};
pub use error::{Error, Result, Unsupported};
pub use graph::{Change, Graph, GraphBuilder, OperandId, OperandInfo, Operation, OperationId};
pub use linearize::Linearized;
pub use lower::{Assignment, Layout, Lowered, Pins, Site};
pub use offload::{Offload, Part, PartKind};
pub use plan::{Compiled, Plan, PlanState};
pub use program::{LiveRange, MAX_TRIPS, Program, ProgramBuilder, Stage, ValueId, Workspace};
pub use step::{Action, Location, Step};
pub use steps::{Slot, SlotView, Steps};
pub use template::Template;
