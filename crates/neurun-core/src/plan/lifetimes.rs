//! When each root in the arena is needed.

use super::storage::{RootView, Storage};
use crate::memory::Block;
use crate::{Action, Step};

/// The blocks to place.
pub(super) struct Lifetimes {
    pub(super) blocks: Vec<Block>,
    /// For each root in the arena that a step mentions.
    pub(super) block_of: Vec<Option<usize>>,
}

impl Lifetimes {
    /// A root lives from the first step that mentions it to the last. Where a contract allows it,
    /// an output takes over the block of an input that dies in that step.
    ///
    /// Times are half steps. An [`Action::Copy`] only reads in the first half, so it may land on
    /// its own source.
    pub(super) fn of(storage: &Storage) -> Self {
        let in_arena = |view: &&RootView| storage.roots[view.root].fixed.is_none();
        let halves = |time: usize, step: &Step<RootView>| match step.action {
            Action::Copy => Halves {
                last_read: 2 * time,
                first_write: 2 * time + 1,
            },
            Action::Kernel(_) => Halves {
                last_read: 2 * time + 1,
                first_write: 2 * time,
            },
        };
        let mut ends = vec![0; storage.roots.len()];
        for (time, step) in storage.steps.iter().enumerate() {
            step.inputs
                .iter()
                .for_each(|view| ends[view.root] = halves(time, step).last_read);
            step.outputs
                .iter()
                .for_each(|view| ends[view.root] = 2 * time + 1);
        }

        let mut blocks = Vec::<Block>::new();
        let mut block_of = vec![None::<usize>; storage.roots.len()];
        for (time, step) in storage.steps.iter().enumerate() {
            let new_output = step
                .outputs
                .first()
                .filter(in_arena)
                .filter(|view| block_of[view.root].is_none());
            if let Some(output) = new_output {
                let mut dying = overwritable_inputs(storage, step, output)
                    .filter(|&root| ends[root] / 2 == time);
                if let Some(block) = dying.find_map(|root| block_of[root]) {
                    block_of[output.root] = Some(block);
                    blocks[block].live = *blocks[block].live.start()..=ends[output.root];
                }
            }
            for &RootView { root, .. } in step.buffers().filter(in_arena) {
                block_of[root].get_or_insert_with(|| {
                    let start = halves(time, step).first_write.min(ends[root]);
                    blocks.push(Block {
                        bytes: storage.roots[root].bytes,
                        live: start..=ends[root],
                    });
                    blocks.len() - 1
                });
            }
        }
        Self { blocks, block_of }
    }
}

/// The half steps up to which a step needs its inputs, and from which it needs its outputs.
struct Halves {
    last_read: usize,
    first_write: usize,
}

/// The roots that a kernel may write `output` over.
fn overwritable_inputs<'a>(
    storage: &'a Storage,
    step: &'a Step<RootView>,
    output: &'a RootView,
) -> impl Iterator<Item = usize> + 'a {
    let is_kernel = matches!(step.action, Action::Kernel(_));
    // The same root may also come as an input that must not be overwritten.
    let suits = move |root: usize| {
        let mut uses = step
            .inputs
            .iter()
            .enumerate()
            .filter(|(_, view)| view.root == root);
        uses.all(|(position, view)| {
            step.may_overwrite(position) && storage.is_whole(view) && view.bytes == output.bytes
        })
    };
    let roots = step.inputs.iter().map(|view| view.root);
    roots.filter(move |&root| is_kernel && storage.is_whole(output) && suits(root))
}
