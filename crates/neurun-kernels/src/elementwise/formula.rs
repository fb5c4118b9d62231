//! Any chain of elementwise operations, in one pass over memory.
//!
//! The output is cut into blocks that stay in the nearest cache. For each, the sources are brought
//! to consecutive floats, unless they are that already, and then each instruction maps whole blocks.
//! So the cost of interpreting is shared by hundreds of elements.

use core::ops::Range;

use super::instruction::{Blocks, Place, UNROLL};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::nest::for_runs;
use crate::operands::operands;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
use crate::{Args, ByteInput, ByteOutput, Clause, Input, Instruction, List, Loop};

operands! {
    /// One input for each source. The rest are empty.
    FormulaOperands { a, b, c, d, e, f => y }
}

/// How a formula reads one of its inputs.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Source {
    /// Runs over the output, with the input's strides as `a`. The innermost is 1 or 0.
    pub nest: List<Loop>,
    /// Whether all blocks are alike, so that it is read once.
    pub repeats: bool,
    /// How it is read if it has bytes, and not 32 bits.
    pub bytes: Option<ByteInput>,
    /// The factor on such bytes.
    pub scale: f32,
}

/// The result of the last of some instructions.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Formula {
    pub pixels: usize,
    pub channels: usize,
    /// The elements of a block.
    pub block: usize,
    pub tasks: usize,
    /// Those that are given come first.
    pub sources: [Option<Source>; Formula::MAX_SOURCES],
    pub instructions: List<Instruction>,
    /// How the results are written if they are bytes.
    pub bytes: Option<ByteOutput>,
}

vectorised_kernel!(unsafe Formula(FormulaOperands) {
    fn contract(&self) -> FormulaOperands<Clause, Clause> {
        let count = self.pixels * self.channels;
        let [a, b, c, d, e, f] = self.sources.each_ref().map(|source| {
            let Some(source) = source else { return Clause::bytes(0) };
            let [len, _] = source.nest.extents();
            let clause = match source.bytes {
                Some(_) => Clause::bytes(len),
                None => Clause::sized(size_of::<f32>(), len).strided_if(source.is_dense(), self.channels),
            };
            clause.overwritable_if(len == count && source.bytes.is_some() == self.bytes.is_some())
        });
        let y = if self.bytes.is_some() { Clause::bytes(count) } else { Clause::floats(count).strided(self.channels) };
        FormulaOperands { a, b, c, d, e, f, y }
    }

    fn scratch_bytes(&self) -> usize {
        (self.instructions.len() + self.sources.iter().flatten().count()) * self.pitch() * size_of::<f32>()
    }
});

impl Formula {
    /// The most inputs.
    pub const MAX_SOURCES: usize = 6;

    /// From one block of the scratch to the next. The spare vector takes the end of a fill, and
    /// keeps the blocks from sharing the low bits of their addresses.
    #[inline(always)]
    fn pitch(&self) -> usize {
        self.block.next_multiple_of(UNROLL * MAX_LANES) + MAX_LANES
    }

    /// A nest over the pixels of a buffer of floats, if they have gaps.
    #[inline(always)]
    fn with_gaps(&self, buffer: Input) -> Option<[Loop; 2]> {
        let stride = buffer.stride::<f32>(self.pixels, self.channels);
        let pixels = Loop {
            len: self.pixels,
            a: stride as isize,
            b: 0,
        };
        let channels = Loop {
            len: self.channels,
            a: 1,
            b: 0,
        };
        (stride != self.channels).then_some([pixels, channels])
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<FormulaOperands>, task: usize) {
        let inputs = [args.a, args.b, args.c, args.d, args.e, args.f];
        let pitch = self.pitch();
        let results = args.scratch::<f32>();
        let last = self.instructions.len() - 1;
        let y_gaps = self
            .with_gaps(Input(args.y.0))
            .filter(|_| self.bytes.is_none());
        let is_direct = self.bytes.is_none() && y_gaps.is_none();
        let part = share(self.pixels * self.channels, self.block, self.tasks, task);
        let mut sources = [Place::block(core::ptr::null()); Self::MAX_SOURCES];
        let mut start = part.start;
        // SAFETY: the nests stay inside the buffers, and the scratch has a block for each result and
        // source.
        unsafe {
            while start < part.end {
                let len = self.block.min(part.end - start);
                let block = start..start + len;
                for n in 0..Self::MAX_SOURCES {
                    let Some(source) = &self.sources[n] else {
                        break;
                    };
                    if start == part.start || !source.repeats {
                        let gaps = self.with_gaps(inputs[n]);
                        let nest = gaps.as_ref().map_or(&source.nest[..], |nest| nest);
                        let spare = results.add((last + 1 + n) * pitch);
                        sources[n] = source.read(s, nest, inputs[n], block.clone(), spare);
                    }
                }
                let blocks = Blocks {
                    sources: &sources,
                    results,
                    pitch,
                    ahead: sources[0].start.wrapping_add(len),
                };
                for (n, instruction) in self.instructions.iter().enumerate() {
                    let into = match n == last && is_direct {
                        true => args.y.start::<f32>().add(start),
                        false => results.add(n * pitch),
                    };
                    instruction.run(s, &blocks, into, len);
                }
                let result = results.add(last * pitch);
                if let Some(output) = self.bytes {
                    output.write(
                        s,
                        args.y.start::<u8>().add(start),
                        len,
                        #[inline(always)]
                        |at, count| s.load(result.add(at), count).round(),
                    );
                } else if let Some(nest) = &y_gaps {
                    for_runs(
                        nest,
                        block,
                        #[inline(always)]
                        |run| {
                            copy(
                                s,
                                result.add(run.index - start),
                                args.y.start::<f32>().offset(run.a),
                                run.len,
                            )
                        },
                    );
                }
                start += len;
            }
        }
    }
}

impl Source {
    /// Whether it has an element of its own for each of the output's.
    #[inline(always)]
    fn is_dense(&self) -> bool {
        matches!(*self.nest, [Loop { a: 1, .. }])
    }

    /// Where its floats for a block lie: in the input, or else in `spare`.
    #[inline(always)]
    unsafe fn read<S: Simd>(
        &self,
        s: S,
        nest: &[Loop],
        input: Input,
        block: Range<usize>,
        spare: *mut f32,
    ) -> Place {
        let floats = input.start::<f32>();
        if let ([Loop { a: 1, .. }], None) = (nest, self.bytes) {
            return Place::block(floats.wrapping_add(block.start));
        }
        let is_splat = nest[nest.len() - 1].a == 0;
        let scale = self.scale;
        let mut place = Place::block(spare);
        for_runs(
            nest,
            block.clone(),
            #[inline(always)]
            // SAFETY: the caller vouches for the nest, and for a block and a vector at `spare`.
            |run| unsafe {
                let into = spare.add(run.index - block.start);
                let bytes = input.start::<u8>().wrapping_offset(run.a);
                if is_splat {
                    let value = s.float(match self.bytes {
                        Some(format) => format.centre(*bytes) as f32 * scale,
                        None => *floats.offset(run.a),
                    });
                    let is_all = run.len == block.len();
                    if is_all {
                        place = Place::vector(spare);
                    }
                    s.for_vectors(
                        if is_all { UNROLL * S::LANES } else { run.len },
                        #[inline(always)]
                        |at, _| s.store(into.add(at), value, S::LANES),
                    );
                } else if let Some(format) = self.bytes {
                    s.for_vectors(
                        run.len,
                        #[inline(always)]
                        |at, count| {
                            let centred = format.load(s, bytes.add(at), count).to_floats();
                            s.store(into.add(at), centred * s.float(scale), S::LANES);
                        },
                    );
                } else if run.len == block.len() {
                    place = Place::block(floats.offset(run.a));
                } else {
                    copy(s, floats.offset(run.a), into, run.len);
                }
            },
        );
        place
    }
}

#[inline(always)]
unsafe fn copy<S: Simd>(s: S, from: *const f32, into: *mut f32, len: usize) {
    s.for_vectors(
        len,
        #[inline(always)]
        // SAFETY: the caller vouches for the floats.
        |at, count| unsafe { s.store(into.add(at), s.load(from.add(at), count), count) },
    );
}
