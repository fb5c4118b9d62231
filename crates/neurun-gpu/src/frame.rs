//! The device memory of one submission in progress.
//!
//! Nothing in it outlasts a submission, so all plans on a device take turns at the same frames.
//! There are as many as there have been sessions running at once.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use wgpu::{BindGroup, BindingResource, Buffer, BufferUsages, ComputePass, ComputePipeline};

use crate::Error;
use crate::device::Device;
use crate::shared::lock;

/// A dispatch that lacks only an arena.
pub(crate) struct Call {
    pub(crate) pipeline: Arc<ComputePipeline>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) grid: [u32; 2],
}

pub(crate) enum Binding {
    Arena(Range<u64>),
    Weights(Arc<Buffer>),
}

pub(crate) struct Frame {
    pub(crate) arena: Buffer,
    /// Where the host can read what is copied out of the arena.
    pub(crate) readback: Buffer,
    bound: Vec<Bound>,
}

/// A list of calls that has run in a frame, and its bindings there.
type Bound = (Weak<[Call]>, Arc<[BindGroup]>);

/// The frames of a device that no run is using.
#[derive(Default)]
pub(crate) struct FramePool(Mutex<Vec<Frame>>);

impl FramePool {
    /// Lends `work` a frame with buffers of at least these sizes. One that has seen a failure is
    /// not used again.
    pub(crate) fn lend<T>(
        &self,
        device: &Device,
        sizes: [u64; 2],
        work: impl FnOnce(&mut Frame) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let idle = lock(&self.0).pop();
        let (frame, result) = device.guarded(|| {
            let had = idle
                .as_ref()
                .map_or([0; 2], |frame| [frame.arena.size(), frame.readback.size()]);
            let mut frame = match idle.filter(|_| had[0] >= sizes[0] && had[1] >= sizes[1]) {
                Some(frame) => frame,
                None => Frame::new(device, had[0].max(sizes[0]), had[1].max(sizes[1]))?,
            };
            work(&mut frame).map(|result| (frame, result))
        })?;
        lock(&self.0).push(frame);
        Ok(result)
    }
}

impl Frame {
    fn new(device: &Device, arena: u64, readback: u64) -> Result<Self, Error> {
        Ok(Self {
            arena: device.buffer(
                arena,
                BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            )?,
            readback: device.buffer(readback, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
            bound: Vec::new(),
        })
    }

    /// A group of bindings for each call.
    pub(crate) fn bind(&mut self, device: &Device, calls: &Arc<[Call]>) -> Arc<[BindGroup]> {
        let key = Arc::downgrade(calls);
        if let Some((_, groups)) = self.bound.iter().find(|(known, _)| known.ptr_eq(&key)) {
            return groups.clone();
        }
        self.bound.retain(|(known, _)| known.strong_count() > 0);
        let groups = calls
            .iter()
            .map(|call| call.bind(device, &self.arena))
            .collect();
        self.bound.push_mut((key, groups)).1.clone()
    }
}

impl Call {
    fn bind(&self, device: &Device, arena: &Buffer) -> BindGroup {
        let entries = self.bindings.iter().zip(0..).map(|(bound, binding)| {
            let resource = match bound {
                Binding::Weights(buffer) => buffer.as_entire_binding(),
                Binding::Arena(range) => {
                    let size = wgpu::BufferSize::new(range.end - range.start);
                    BindingResource::Buffer(wgpu::BufferBinding {
                        buffer: arena,
                        offset: range.start,
                        size,
                    })
                }
            };
            wgpu::BindGroupEntry { binding, resource }
        });
        let layout = &self.pipeline.get_bind_group_layout(0);
        let entries = &entries.collect::<Vec<_>>();
        device.raw.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries,
        })
    }

    pub(crate) fn record(&self, pass: &mut ComputePass<'_>, bindings: &BindGroup) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, bindings, &[]);
        pass.dispatch_workgroups(self.grid[0], self.grid[1], 1);
    }
}
