//! The GPU backend: float32 compute shaders through [`wgpu`], for Vulkan, Metal and Direct3D 12.
//!
//! Lowering hands it whole runs of operations. It fuses them into chains, writes a shader for each,
//! places their tensors in one arena on the device, and makes the run one submission.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use neurun_core::{GraphBuilder, Plan, Program};
//! use neurun_cpu::Cpu;
//! use neurun_gpu::Gpu;
//! use nncc_core::{DType, Op, Shape, TensorType};
//!
//! let mut builder = GraphBuilder::new();
//! let x = builder.input("x", TensorType::new(DType::F32, Shape::new([512, 512])?));
//! let y = builder.apply("y", Op::MatMul(Default::default()), &[x, x], DType::F32.into())?;
//! builder.output(y);
//!
//! // The CPU takes what the GPU cannot do.
//! let plan = Plan::new(builder.finish()?, vec![Arc::new(Gpu::new()?), Arc::new(Cpu::default())]);
//! println!("{}", Program::from_plan(plan.compile()?)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

/// Gives up with a formatted reason.
macro_rules! decline {
    ($($reason:tt)+) => { return Err(neurun_core::Cause::from(format!($($reason)+))) };
}

mod adapter;
mod device;
mod epilogue;
mod error;
mod frame;
mod fuse;
mod recording;
mod select;
mod shader;
mod shared;
mod submission;
mod tensor;
mod timing;

use std::sync::Arc;

pub use adapter::{Adapter, Info};
pub use error::Error;
use neurun_core::{Backend, Cause, Graph, OperationId, Steps};
use nncc_core::{Op, Operand, TensorType};
pub use wgpu;

use crate::device::Device;
use crate::frame::FramePool;
use crate::recording::Recording;
use crate::select::Selector;
use crate::submission::Submission;

type Result<T = (), E = Cause> = std::result::Result<T, E>;

/// The backend. Clones share one device, with its compiled shaders, its weights and its arenas.
#[derive(Clone)]
pub struct Gpu {
    device: Arc<Device>,
    frames: Arc<FramePool>,
}

impl Gpu {
    /// Opens the first of [`Adapter::all`].
    pub fn new() -> Result<Self, Error> {
        Adapter::all().first().ok_or(Error::NoAdapter)?.open()
    }

    /// Uses a device that the application already has, within the limits that it was opened with.
    pub fn on(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self {
            device: Arc::new(Device::new(device, queue)),
            frames: Arc::default(),
        }
    }

    /// The device that it computes on.
    pub fn device(&self) -> &wgpu::Device {
        &self.device.raw
    }

    /// What that device's adapter is.
    pub fn info(&self) -> Info {
        self.device.raw.adapter_info().into()
    }
}

impl Backend for Gpu {
    fn name(&self) -> &str {
        "gpu"
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn supports(&self, op: &Op, inputs: &[Operand<'_>], outputs: &[&TensorType]) -> Result {
        Selector::new(&self.device.limits).try_out(op, inputs, outputs)
    }

    fn compile(&self, graph: &Graph, group: &[OperationId], steps: &mut Steps<'_>) -> Result {
        let recording = Recording::new(graph, group, &self.device.limits)?;
        let submission =
            Submission::new(self.device.clone(), self.frames.clone(), graph, &recording)?;
        steps.push(Arc::new(submission), recording.transfers().concat())
    }
}
