//! An open device, and what all plans on it share. wgpu's failures become errors here.

use std::borrow::Cow;
use std::sync::{Arc, mpsc};

use nncc_core::{Blob, BlobKey, View};
use wgpu::{Buffer, BufferUsages, ComputePipeline, ErrorFilter, ShaderRuntimeChecks};

use crate::Error;
use crate::shared::Shared;

/// Shaders load whole vectors, so every binding is a multiple of this.
pub(crate) const VECTOR_BYTES: usize = 16;

pub(crate) struct Device {
    pub(crate) raw: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    pub(crate) limits: wgpu::Limits,
    pipelines: Shared<String, ComputePipeline>,
    weights: Shared<(BlobKey, Option<View>), Buffer>,
}

impl Device {
    pub(crate) fn new(raw: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self {
            limits: raw.limits(),
            raw,
            queue,
            pipelines: Shared::default(),
            weights: Shared::default(),
        }
    }

    /// Does `work`, and reports what wgpu has objected to on this thread meanwhile. Else it would
    /// panic.
    pub(crate) fn guarded<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        // Running out of memory makes objects invalid, so it is the first thing to look for.
        let filters = [
            ErrorFilter::Validation,
            ErrorFilter::Internal,
            ErrorFilter::OutOfMemory,
        ];
        let scopes = filters.map(|filter| self.raw.push_error_scope(filter));
        let result = work();
        let errors: Vec<_> = scopes
            .into_iter()
            .rev()
            .filter_map(|scope| pollster::block_on(scope.pop()))
            .collect();
        match errors.into_iter().next().map(Error::from) {
            Some(Error::OutOfMemory) => Err(Error::OutOfMemory),
            _ if !self.core()?.is_valid() => Err(Error::Lost),
            error => error.map_or(result, Err),
        }
    }

    /// The layer below wgpu's, which tells of a lost device where [`wgpu::Device`] is silent or
    /// panics.
    fn core(&self) -> Result<Arc<wgpu::wgc::device::Device>, Error> {
        self.raw
            .as_core()
            .ok_or_else(|| Error::Driver("it is not a native device".into()))
    }

    pub(crate) fn pipeline(&self, text: String) -> Result<Arc<ComputePipeline>, Error> {
        self.pipelines
            .get(text, |text| self.guarded(|| Ok(self.compile(text))))
    }

    #[allow(unsafe_code)]
    fn compile(&self, text: &str) -> ComputePipeline {
        let source = wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(text.into()),
        };
        // A counter in each loop would keep the driver from unrolling it.
        let checks = ShaderRuntimeChecks {
            force_loop_bounding: false,
            ..ShaderRuntimeChecks::checked()
        };
        // SAFETY: every loop in `shaders/` counts to a bound that does not depend on a buffer's
        // contents.
        let module = unsafe { self.raw.create_shader_module_trusted(source, checks) };
        self.raw
            .create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            })
    }

    /// A buffer with these bytes, or with their floats in this order.
    pub(crate) fn weights(&self, bytes: &Blob, order: Option<View>) -> Result<Arc<Buffer>, Error> {
        self.weights.get((bytes.key(), order), |(_, order)| {
            let floats = bytes.as_chunks::<4>().0;
            let bytes: Cow<'_, [u8]> = match order {
                Some(order) => order.positions().flat_map(|at| floats[at]).collect(),
                None => Cow::Borrowed(bytes),
            };
            self.guarded(|| {
                let size = bytes.len().next_multiple_of(VECTOR_BYTES) as u64;
                let buffer = self.buffer(size, BufferUsages::STORAGE | BufferUsages::COPY_DST)?;
                self.queue.write_buffer(&buffer, 0, &bytes);
                Ok(buffer)
            })
        })
    }

    pub(crate) fn check_size(&self, needed: u64) -> Result<(), Error> {
        let limit = self.limits.max_buffer_size;
        if needed > limit {
            Err(Error::TooLarge { needed, limit })
        } else {
            Ok(())
        }
    }

    pub(crate) fn buffer(&self, size: u64, usage: BufferUsages) -> Result<Buffer, Error> {
        self.check_size(size)?;
        Ok(self.raw.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        }))
    }

    /// Waits for all that has been submitted, and shows `read` the first `bytes` of a buffer that
    /// can be mapped.
    pub(crate) fn read<T>(
        &self,
        buffer: &Buffer,
        bytes: u64,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, ..bytes, move |result| {
            sender.send(result).unwrap_or_default()
        });
        self.core()?
            .poll(wgpu::wgt::PollType::wait_indefinitely())
            .map_err(|_| Error::Lost)?;
        mapped
            .recv()
            .map_err(|_| Error::Lost)?
            .map_err(|_| Error::Lost)?;
        let result = read(&buffer.get_mapped_range(..bytes).map_err(|_| Error::Lost)?);
        buffer.unmap();
        Ok(result)
    }
}
