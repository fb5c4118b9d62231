//! A run of operations as one step: its uploads, its dispatches and its downloads go to the device
//! together.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use neurun_core::{Clause, Contract, Graph, Kernel, Offload, OperandId, Part, PartKind, Work};

use crate::device::{Device, VECTOR_BYTES};
use crate::frame::{Binding, Call, Frame, FramePool};
use crate::recording::Recording;
use crate::tensor::Storage;
use crate::{Error, Result, timing};

pub(crate) struct Submission {
    device: Arc<Device>,
    frames: Arc<FramePool>,
    calls: Arc<[Call]>,
    contract: Contract,
    parts: Vec<Part>,
    arena_bytes: u64,
    /// Where each of the step's inputs goes in the arena.
    uploads: Vec<u64>,
    readback: Readback,
    /// Where each of the step's outputs is in the readback buffer.
    outputs: Vec<usize>,
    alarms: Vec<Alarm>,
}

/// A word that a shader sets if an index is out of range.
struct Alarm {
    in_arena: u64,
    in_readback: usize,
    node: String,
}

/// The parts of the arena that are copied out, each with its place in the readback buffer.
#[derive(Default)]
struct Readback {
    copies: Vec<(Range<u64>, u64)>,
    bytes: u64,
}

impl Readback {
    /// The place of `part`, and whether it is new.
    fn add(&mut self, part: Range<u64>) -> (usize, bool) {
        if let Some(&(_, place)) = self.copies.iter().find(|(known, _)| *known == part) {
            return (place as usize, false);
        }
        let place = self.bytes;
        self.bytes += part.end - part.start;
        self.copies.push((part, place));
        (place as usize, true)
    }
}

impl Submission {
    /// Places the recording's buffers, compiles its shaders and uploads its weights.
    pub(crate) fn new(
        device: Arc<Device>,
        frames: Arc<FramePool>,
        graph: &Graph,
        recording: &Recording<'_>,
    ) -> Result<Self> {
        let selector = &recording.selector;
        let arena = recording.place(
            (device.limits.min_storage_buffer_offset_alignment as usize).max(VECTOR_BYTES),
        )?;
        device.check_size(arena.bytes as u64)?;
        let range = |buffer: usize| {
            let start = arena.offsets[buffer];
            start as u64..(start + selector.sizes[buffer].next_multiple_of(VECTOR_BYTES)) as u64
        };
        let transfer = |kind, x: OperandId| Part {
            name: graph[x].name.clone(),
            kind,
            bytes: graph[x].ty.bytes(),
            work: None,
        };
        let mut parts: Vec<_> = recording
            .uploads
            .iter()
            .map(|&(x, _)| transfer(PartKind::Upload, x))
            .collect();

        let mut calls = Vec::new();
        for dispatch in &selector.dispatches {
            let bind = |storage: &Storage| match storage {
                Storage::Arena(buffer) => Ok(Binding::Arena(range(*buffer))),
                Storage::Constant(bytes, order) => {
                    device.weights(bytes, order.clone()).map(Binding::Weights)
                }
            };
            let bindings = dispatch
                .shader
                .bindings
                .iter()
                .map(bind)
                .collect::<Result<_, _>>()?;
            calls.push(Call {
                pipeline: device.pipeline(dispatch.shader.text.clone())?,
                bindings,
                grid: dispatch.grid,
            });
            parts.push(Part {
                name: dispatch.name.clone(),
                kind: PartKind::Kernel(dispatch.kernel),
                bytes: dispatch
                    .shader
                    .bindings
                    .iter()
                    .map(|storage| selector.bytes(storage))
                    .sum(),
                work: dispatch.macs.map(|macs| Work {
                    macs,
                    integer: false,
                }),
            });
        }

        let mut readback = Readback::default();
        let mut outputs = Vec::new();
        for &(y, buffer) in &recording.downloads {
            let (place, new) = readback.add(range(buffer));
            outputs.push(place);
            parts.extend(new.then(|| transfer(PartKind::Download, y)));
        }
        let alarms = selector.alarms.iter().map(|(buffer, node)| Alarm {
            in_arena: range(*buffer).start,
            in_readback: readback.add(range(*buffer)).0,
            node: node.clone(),
        });
        let alarms = alarms.collect();
        let uploads = recording
            .uploads
            .iter()
            .map(|upload| range(upload.1).start)
            .collect();
        let calls = calls.into();
        let arena_bytes = arena.bytes as u64;
        let clause = |(name, x): (String, OperandId)| Clause::tensor(name, &graph[x].ty);
        let [reads, writes] = recording
            .transfers()
            .map(|side| side.into_iter().map(clause).collect::<Vec<_>>());
        let contract = Contract::new(reads, writes);
        Ok(Self {
            device,
            frames,
            calls,
            contract,
            parts,
            arena_bytes,
            uploads,
            readback,
            outputs,
            alarms,
        })
    }

    fn in_frame<T>(&self, work: impl FnOnce(&mut Frame) -> Result<T, Error>) -> Result<T, Error> {
        self.frames
            .lend(&self.device, [self.arena_bytes, self.readback.bytes], work)
    }

    /// Runs on `inputs`, and shows `read` the readback buffer.
    fn submit<'a, T>(
        &self,
        inputs: impl Iterator<Item = &'a [u8]>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        let device = &*self.device;
        self.in_frame(|frame| {
            inputs
                .zip(&self.uploads)
                .for_each(|(bytes, &at)| device.queue.write_buffer(&frame.arena, at, bytes));
            let mut encoder = device.raw.create_command_encoder(&Default::default());
            self.alarms
                .iter()
                .for_each(|alarm| encoder.clear_buffer(&frame.arena, alarm.in_arena, Some(4)));
            let bindings = frame.bind(device, &self.calls);
            let mut pass = encoder.begin_compute_pass(&Default::default());
            self.calls
                .iter()
                .zip(&*bindings)
                .for_each(|(call, bindings)| call.record(&mut pass, bindings));
            drop(pass);
            for (part, place) in &self.readback.copies {
                encoder.copy_buffer_to_buffer(
                    &frame.arena,
                    part.start,
                    &frame.readback,
                    *place,
                    part.end - part.start,
                );
            }
            device.queue.submit([encoder.finish()]);
            device.read(&frame.readback, self.readback.bytes, read)
        })
    }
}

// SAFETY: it sees its buffers only as slices, and overwrites no input.
#[allow(unsafe_code)]
unsafe impl Kernel for Submission {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn name(&self) -> String {
        "gpu".to_owned()
    }

    fn work(&self) -> Option<Work> {
        let macs = self
            .parts
            .iter()
            .filter_map(|part| Some(part.work?.macs))
            .reduce(u64::saturating_add)?;
        Some(Work {
            macs,
            integer: false,
        })
    }

    fn offload(&self) -> Option<&dyn Offload> {
        Some(self)
    }

    unsafe fn run(&self, inputs: &[*const [u8]], outputs: &[*mut [u8]]) -> Result {
        // SAFETY: the caller vouches that the buffers are valid.
        let inputs = inputs.iter().map(|&x| unsafe { &*x });
        self.submit(inputs, |readback| {
            if let Some(alarm) = self
                .alarms
                .iter()
                .find(|alarm| readback[alarm.in_readback..][..4] != [0; 4])
            {
                decline!("an index is out of range in {:?}", alarm.node);
            }
            for (&y, &place) in outputs.iter().zip(&self.outputs) {
                // SAFETY: as above, and an output overlaps no other buffer.
                unsafe { &mut *y }.copy_from_slice(&readback[place..][..y.len()]);
            }
            Ok(())
        })?
    }
}

impl Offload for Submission {
    fn parts(&self) -> &[Part] {
        &self.parts
    }

    fn arena_bytes(&self) -> usize {
        self.arena_bytes as usize
    }

    fn time_kernels(&self) -> Result<Option<Vec<Duration>>> {
        if !self
            .device
            .raw
            .features()
            .contains(wgpu::Features::TIMESTAMP_QUERY)
        {
            return Ok(None);
        }
        Ok(Some(self.in_frame(|frame| {
            timing::time(&self.device, frame, &self.calls)
        })?))
    }
}
