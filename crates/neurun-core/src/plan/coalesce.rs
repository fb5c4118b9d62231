//! Makes copies needless by letting their two sides be the same bytes, as a compiler coalesces
//! registers.
//!
//! A slice becomes a view of the tensor that it is taken from. A part of a concatenation is
//! computed where it belongs in the whole. Either way one root moves into another, and all steps on
//! it move along. Along the channels that leaves gaps between its pixels, so it happens only if
//! each of those steps' contracts allows them.

use std::ops::Range;

use smallvec::SmallVec;

use super::storage::{RootView, Storage};
use crate::region::Region;
use crate::{Action, Location, Step};

/// Returns whether it has removed any step.
pub(super) fn coalesce(storage: &mut Storage) -> bool {
    let is_copy =
        |step: &Step<RootView>| matches!(step.action, Action::Kernel(_)) && step.action.is_copy();
    let copies: Vec<_> = (0..storage.steps.len())
        .filter(|&time| is_copy(&storage.steps[time]))
        .collect();
    if copies.is_empty() {
        return false;
    }
    let mut coalescer = Coalescer::new(storage, &copies);
    for &time in &copies {
        if coalescer.move_slice(time).is_none() {
            coalescer.move_part(time);
        }
    }
    let before = storage.steps.len();
    let is_idle = |step: &Step<RootView>| {
        is_copy(step)
            && step.inputs[0].root == step.outputs[0].root
            && step.inputs[0].bytes == step.outputs[0].bytes
    };
    storage.steps.retain(|step| !is_idle(step));
    storage.steps.len() < before
}

/// One buffer of one step.
#[derive(Clone, Copy)]
struct Use {
    time: usize,
    /// Among the step's buffers.
    position: usize,
}

/// How a root is used, before any other moves into it.
#[derive(Clone, Copy, Default)]
struct History {
    writes: usize,
    last_write: usize,
    /// No two steps write the same byte.
    is_written_once: bool,
    /// No byte changes after it has been read, so a view of it is as good as a copy.
    is_stable: bool,
}

/// Where a root's bytes go in another: each `pixel` of them starts `stride` after the last.
#[derive(Clone, Copy, PartialEq)]
struct Move {
    into: usize,
    offset: usize,
    pixel: usize,
    stride: usize,
}

/// One side of a copy, as pixels.
struct Side {
    root: usize,
    start: usize,
    stride: usize,
}

/// A copy of `pixels` runs of `run` bytes.
struct PixelCopy {
    from: Side,
    into: Side,
    pixels: usize,
    run: usize,
}

struct Coalescer<'a> {
    storage: &'a mut Storage,
    uses: Vec<SmallVec<[Use; 3]>>,
    histories: Vec<History>,
}

impl<'a> Coalescer<'a> {
    fn new(storage: &'a mut Storage, copies: &[usize]) -> Self {
        let mut uses = vec![SmallVec::new(); storage.roots.len()];
        for (time, step) in storage.steps.iter().enumerate() {
            for (position, view) in step.buffers().enumerate() {
                uses[view.root].push(Use { time, position });
            }
        }
        let mut roots: Vec<_> = copies
            .iter()
            .flat_map(|&time| storage.steps[time].buffers())
            .map(|view| view.root)
            .collect();
        roots.sort_unstable();
        roots.dedup();
        let mut coalescer = Self {
            histories: vec![History::default(); uses.len()],
            storage,
            uses,
        };
        for root in roots {
            coalescer.histories[root] = coalescer.history(root).unwrap_or_default();
        }
        coalescer
    }

    /// `None` for a root that must stay apart.
    fn history(&self, root: usize) -> Option<History> {
        let uses = &self.uses[root];
        let is_constant = matches!(self.storage.roots[root].fixed, Some(Location::Constant(_)));
        if is_constant || uses.iter().any(|&at| self.view(at).content.is_some()) {
            return None;
        }
        let (reads, writes): (Vec<Use>, Vec<Use>) = uses
            .iter()
            .partition(|at| at.position < self.step(**at).inputs.len());
        let mut regions = writes
            .iter()
            .map(|&at| self.region(at))
            .collect::<Option<Vec<_>>>()?;
        regions.sort_by_key(|region| region.start);
        let meets_a_later = |n: usize| {
            let end = regions[n].span().end;
            regions[n + 1..]
                .iter()
                .take_while(|later| later.start < end)
                .any(|later| later.may_meet(&regions[n]))
        };
        let is_written_once = !(0..regions.len()).any(meets_a_later);
        let last_write = writes.last().map_or(0, |at| at.time);
        let is_stable = is_written_once || reads.iter().all(|read| read.time > last_write);
        Some(History {
            writes: writes.len(),
            last_write,
            is_written_once,
            is_stable,
        })
    }

    /// If the copy is all that writes its output, lets that be a view of the input.
    fn move_slice(&mut self, time: usize) -> Option<()> {
        let PixelCopy {
            from,
            into,
            pixels,
            run,
        } = self.copy_at(time)?;
        let is_all = self.storage.roots[into.root].bytes == pixels * run;
        (is_all && self.histories[into.root].writes == 1 && self.histories[from.root].is_stable)
            .then_some(())?;
        self.relocate(
            into.root,
            Move {
                into: from.root,
                offset: from.start,
                pixel: run,
                stride: from.stride,
            },
        )
    }

    /// If all of the input's root is copied into the output, by this step or by several, lets it
    /// lie there from the start.
    fn move_part(&mut self, time: usize) -> Option<()> {
        let copy = self.copy_at(time)?;
        let root = copy.from.root;
        let History {
            last_write,
            is_stable,
            ..
        } = self.histories[root];
        (is_stable && last_write < time && self.histories[copy.into.root].is_written_once)
            .then_some(())?;
        let how = self.move_of(&copy)?;
        let reads = self.uses[root].iter().filter(|at| at.position == 0);
        let copies = reads.filter_map(|at| self.copy_at(at.time));
        let copied: usize = copies
            .filter(|other| self.move_of(other) == Some(how))
            .map(|other| other.run)
            .sum();
        (copied == how.pixel).then_some(())?;
        self.relocate(root, how)
    }

    /// The move of the input's root after which the copy is idle.
    fn move_of(
        &self,
        PixelCopy {
            from,
            into,
            pixels,
            run,
        }: &PixelCopy,
    ) -> Option<Move> {
        let bytes = self.storage.roots[from.root].bytes;
        let (pixel, stride) = if *pixels == 1 {
            (bytes, bytes)
        } else {
            (from.stride, into.stride)
        };
        let fits = pixels * pixel == bytes && from.start + run <= pixel && pixel <= stride;
        let offset = into.start.checked_sub(from.start)?;
        fits.then_some(Move {
            into: into.root,
            offset,
            pixel,
            stride,
        })
    }

    /// Moves `root`, if every step on it can follow.
    fn relocate(&mut self, root: usize, how: Move) -> Option<()> {
        if root == how.into || self.storage.roots[root].fixed.is_some() {
            return None;
        }
        let moved = self.uses[root]
            .iter()
            .map(|&at| self.moved(at, how))
            .collect::<Option<Vec<_>>>()?;
        let uses = std::mem::take(&mut self.uses[root]);
        for (&Use { time, position }, bytes) in uses.iter().zip(moved) {
            let Step {
                inputs, outputs, ..
            } = &mut self.storage.steps[time];
            let view = inputs
                .iter_mut()
                .chain(outputs)
                .nth(position)
                .expect("it was found there");
            *view = RootView {
                root: how.into,
                bytes,
                content: None,
            };
        }
        self.uses[how.into].extend(uses);
        Some(())
    }

    /// The bytes of one buffer after a move, if its clause allows them.
    fn moved(
        &self,
        at: Use,
        Move {
            into,
            offset,
            pixel,
            stride,
        }: Move,
    ) -> Option<Range<usize>> {
        let old = self.region(at).filter(|region| region.run > 0)?;
        let clause = self.step(at).clause(at.position);
        let column = old.start % pixel;
        let start = offset + old.start / pixel * stride + column;
        let in_one_pixel = column + old.run <= pixel;
        let new = if stride == pixel || in_one_pixel && !old.has_gaps() {
            Region { start, ..old }
        } else if old.has_gaps() {
            (old.stride == pixel && in_one_pixel).then_some(Region {
                start,
                stride,
                ..old
            })?
        } else {
            let is_pixels = column == 0 && clause?.pixel_bytes == Some(pixel);
            is_pixels.then_some(Region {
                start,
                pixels: old.run / pixel,
                run: pixel,
                stride,
            })?
        };
        let is_aligned = clause.is_none_or(|clause| clause.align <= self.storage.roots[into].align);
        (is_aligned && self.step(at).region(at.position, &new.span()) == Some(new))
            .then(|| new.span())
    }

    /// The step at this time, if it is a kernel that copies between two roots.
    fn copy_at(&self, time: usize) -> Option<PixelCopy> {
        let step = &self.storage.steps[time];
        let clause = &step
            .action
            .contract()
            .filter(|contract| contract.is_copy)?
            .inputs[0];
        let regions = [
            self.region(Use { time, position: 0 })?,
            self.region(Use { time, position: 1 })?,
        ];
        let Region { pixels, run, .. } = regions
            .into_iter()
            .find(Region::has_gaps)
            .unwrap_or(regions[0]);
        let side = |view: &RootView, region: Region| Side {
            root: view.root,
            start: region.start,
            stride: if region.has_gaps() {
                region.stride
            } else {
                run
            },
        };
        let from = side(&step.inputs[0], regions[0]);
        let into = side(&step.outputs[0], regions[1]);
        (clause.bytes > 0 && from.root != into.root).then_some(PixelCopy {
            from,
            into,
            pixels,
            run,
        })
    }

    fn step(&self, at: Use) -> &Step<RootView> {
        &self.storage.steps[at.time]
    }

    fn view(&self, at: Use) -> &RootView {
        self.step(at)
            .buffers()
            .nth(at.position)
            .expect("it was found there")
    }

    fn region(&self, at: Use) -> Option<Region> {
        self.step(at).region(at.position, &self.view(at).bytes)
    }
}
