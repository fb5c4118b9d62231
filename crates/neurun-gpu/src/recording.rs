//! A run of operations as transfers and dispatches, before any of it is on a device.

use std::collections::{HashMap, HashSet};

use neurun_core::memory::{self, Arena, Block, Content, Replay};
use neurun_core::{Graph, OperandId, OperationId};
use nncc_core::DType;
use wgpu::Limits;

use crate::Result;
use crate::epilogue::{self, Epilogue, Output};
use crate::fuse::{self, Chain};
use crate::select::{OWN_BINDINGS, Selector};
use crate::tensor::{DeviceTensor, Storage};

pub(crate) struct Recording<'a> {
    graph: &'a Graph,
    values: HashMap<OperandId, DeviceTensor>,
    pub(crate) selector: Selector<'a>,
    /// The host's operands that are read, each with its buffer.
    pub(crate) uploads: Vec<(OperandId, usize)>,
    /// Those that are written. Several may have one buffer.
    pub(crate) downloads: Vec<(OperandId, usize)>,
}

impl<'a> Recording<'a> {
    pub(crate) fn new(graph: &'a Graph, run: &[OperationId], limits: &'a Limits) -> Result<Self> {
        let (values, uploads, downloads) = Default::default();
        let mut recording = Self {
            graph,
            values,
            selector: Selector::new(limits),
            uploads,
            downloads,
        };
        let spare_bindings =
            (limits.max_storage_buffers_per_shader_stage as usize).saturating_sub(OWN_BINDINGS);
        for chain in fuse::chains(graph, run, spare_bindings) {
            recording.add(chain)?;
        }
        let members: HashSet<_> = run.iter().collect();
        for y in run.iter().map(|&id| graph[id].outputs[0]) {
            if graph.outputs().contains(&y)
                || graph.uses(y).iter().any(|user| !members.contains(user))
            {
                let Storage::Arena(buffer) = recording.values[&y].storage else {
                    decline!("lowering has left a constant to be downloaded");
                };
                recording.downloads.push((y, buffer));
            }
        }
        Ok(recording)
    }

    fn add(&mut self, chain: Chain) -> Result {
        let graph = self.graph;
        let (head, rest, places) = match chain {
            Chain::Computed { head, rest, places } => (&graph[head], rest, places),
            Chain::Viewed(id, view) => {
                let value = self.value(graph[id].inputs[0]).viewed(view);
                self.values.insert(graph[id].outputs[0], value);
                return Ok(());
            }
        };
        let mut epilogue = Epilogue::default();
        let mut end = head.outputs[0];
        let mut names = vec![&*head.name];
        for (operation, flowing) in rest.into_iter().map(|(id, flowing)| (&graph[id], flowing)) {
            end = operation.outputs[0];
            if epilogue::accepts(&operation.op, flowing) {
                let others = operation
                    .inputs
                    .iter()
                    .enumerate()
                    .filter(|&(n, _)| n != flowing);
                let others: Vec<_> = others.map(|(_, &x)| self.value(x)).collect();
                epilogue.extend(epilogue::of(
                    &operation.op,
                    flowing,
                    &others,
                    &graph[end].ty.shape,
                )?);
                names.push(&operation.name);
            }
        }
        let inputs: Vec<_> = head.inputs.iter().map(|&x| self.value(x)).collect();
        let result = self.selector.buffer(DType::F32, &graph[end].ty.shape);
        let y = Output {
            epilogue,
            value: places.map_or_else(|| result.clone(), |places| result.viewed(places)),
        };
        self.values.insert(end, result);
        self.selector.name = names.join(" + ");
        let shape = &graph[head.outputs[0]].ty.shape;
        self.selector
            .select(&head.op, &graph.describe(&head.inputs), &inputs, shape, y)
    }

    /// What is neither constant nor computed here comes from the host.
    fn value(&mut self, x: OperandId) -> DeviceTensor {
        let info = &self.graph[x];
        let new = || match &info.value {
            Some(constant) => DeviceTensor::constant(constant),
            None => {
                self.uploads.push((x, self.selector.sizes.len()));
                self.selector.buffer(info.ty.dtype, &info.ty.shape)
            }
        };
        self.values.entry(x).or_insert_with(new).clone()
    }

    /// Places the buffers at multiples of `alignment`. Uploads come before all dispatches, and
    /// downloads after.
    pub(crate) fn place(&self, alignment: usize) -> Result<Arena> {
        let Selector {
            sizes,
            dispatches,
            alarms,
            ..
        } = &self.selector;
        let mut lives = vec![None; sizes.len()];
        let mut mention =
            |buffer: usize, time: usize| lives[buffer].get_or_insert((time, time)).1 = time;
        let alarms = alarms.iter().map(|alarm| alarm.0);
        self.uploads
            .iter()
            .map(|upload| upload.1)
            .chain(alarms.clone())
            .for_each(|buffer| mention(buffer, 0));
        for (time, dispatch) in dispatches.iter().enumerate() {
            for storage in &dispatch.shader.bindings {
                if let Storage::Arena(buffer) = *storage {
                    mention(buffer, time);
                }
            }
        }
        let last = self
            .downloads
            .iter()
            .map(|download| download.1)
            .chain(alarms);
        last.for_each(|buffer| mention(buffer, dispatches.len()));
        let block = |(size, life): (&usize, Option<_>)| {
            let (first, last) = life.unwrap_or_default();
            Block {
                bytes: size.next_multiple_of(alignment),
                live: first..=last,
            }
        };
        let blocks: Vec<_> = sizes.iter().zip(lives).map(block).collect();
        let arena = memory::place(&blocks);
        self.check(&arena)?;
        Ok(arena)
    }

    /// Replays the transfers and the dispatches, to prove that no buffer is overwritten while it is
    /// needed.
    fn check(&self, arena: &Arena) -> Result {
        let Selector {
            sizes,
            dispatches,
            alarms,
            ..
        } = &self.selector;
        let mut replay = Replay::default();
        // A binding may be read or written. All are claimed before any is read, so that no two may
        // overlap.
        let mut touch = |buffers: Vec<usize>| {
            let places = buffers.iter().map(|&n| {
                (
                    arena.offsets[n]..arena.offsets[n] + sizes[n],
                    Content {
                        value: n,
                        offset: 0,
                    },
                )
            });
            places
                .clone()
                .try_for_each(|(place, content)| replay.update(0, &place, content))?;
            places
                .into_iter()
                .try_for_each(|(place, content)| replay.read(0, &place, content))
        };
        let with_alarms = |transfers: &[(OperandId, usize)]| {
            transfers
                .iter()
                .map(|transfer| transfer.1)
                .chain(alarms.iter().map(|alarm| alarm.0))
                .collect()
        };
        touch(with_alarms(&self.uploads))?;
        for dispatch in dispatches {
            let in_arena = |storage: &Storage| {
                if let Storage::Arena(buffer) = *storage {
                    Some(buffer)
                } else {
                    None
                }
            };
            touch(
                dispatch
                    .shader
                    .bindings
                    .iter()
                    .filter_map(in_arena)
                    .collect(),
            )?;
        }
        Ok(touch(with_alarms(&self.downloads))?)
    }

    /// The host's operands that are read and then those that are written, each with a name of its
    /// own.
    pub(crate) fn transfers(&self) -> [Vec<(String, OperandId)>; 2] {
        let named = |kind: &str, transfers: &[(OperandId, usize)]| {
            transfers
                .iter()
                .map(|&(x, _)| (format!("{kind} {x}"), x))
                .collect()
        };
        [
            named("upload", &self.uploads),
            named("download", &self.downloads),
        ]
    }
}
