//! The product of one 8-bit vector with a matrix. It lasts a few hundred cycles, so it does without the bands,
//! blocks and tiles whose bookkeeping would take as long again.

use super::FilterLayout;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::requantize::Ending;
use crate::simd::{Ints, Simd};
use crate::{Args, ByteInput, Requantize, Rescale};

/// As [`IntegerConv`](super::IntegerConv), for one pixel, one segment and [`Packing::Bytes`](super::Packing).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct VectorProduct {
    pub filters: FilterLayout,
    pub tasks: usize,
    pub input: ByteInput,
    pub requantize: Requantize,
}

vectorised_kernel!(
    VectorProduct,
    fn scratch_bytes(&self) -> usize {
        let target = self.filters.target;
        (self.filters.filters + self.filters.segment_len / target.dot_depth() + 3 * target.lanes())
            * size_of::<i32>()
    }
);

impl VectorProduct {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let (FilterLayout { filters, segment_len: len, panel_vectors, .. }, depth) =
            (self.filters, S::TARGET.dot_depth());
        let (part, steps) = (share(filters, panel_vectors * S::LANES, self.tasks, task), len.div_ceil(depth));
        let (x, sums) = (args.input::<u8>(0), args.scratch::<S::I>());
        // SAFETY: the buffers have the sizes that the layout implies. The scratch has a lane for each filter and
        // for each step, in whole vectors.
        unsafe {
            let (input, staged) =
                (self.input.for_image(args.bytes(4), 0), sums.add(filters.div_ceil(S::LANES)).cast::<i32>());
            if const { S::TARGET.dot_depth() == 4 } {
                s.for_packed(
                    len,
                    #[inline(always)]
                    |at, count| {
                        s.store_ints(
                            staged.byte_add(at),
                            s.load_packed(x.add(at), count) ^ s.parts(input.flip().into()),
                            S::LANES,
                        );
                    },
                );
            } else {
                (0..len).for_each(|at| *staged.cast::<i16>().add(at) = (*x.add(at) ^ input.flip()).into());
            }
            let (mut first, Requantize { rescale, output }) = (part.start, self.requantize);
            while first < part.end {
                let packed = args.input::<u8>(1).add(first * (2 * size_of::<i32>() + steps * depth));
                let (count, zero) =
                    ((part.end - first).min(panel_vectors * S::LANES), input.unsigned_zero().into());
                let panel = Panel {
                    packed,
                    staged,
                    steps,
                    zero,
                    bias: args.optional::<i32>(2).map(|bias| bias.add(first)),
                    count,
                };
                let into = sums.add((first - part.start) / S::LANES);
                match count.div_ceil(S::LANES) {
                    1 => panel.sum::<S, 1>(s, into),
                    3 if const { S::TARGET.tile_vectors() > 2 } => panel.sum::<S, 3>(s, into),
                    4 if const { S::TARGET.tile_vectors() > 2 } => panel.sum::<S, 4>(s, into),
                    _ => panel.sum::<S, 2>(s, into),
                }
                // Done here, it overlaps with the wait for the next panel's weights.
                if rescale == Rescale::HalfAway {
                    let factors = args.input::<f64>(3).add(first);
                    output.write(
                        s,
                        args.output::<u8>(0).add(first),
                        count,
                        #[inline(always)]
                        |at, count| s.scale_half_away(*into.add(at / S::LANES), factors.add(at), count),
                    );
                }
                first += count;
            }
            if rescale != Rescale::HalfAway {
                let ending = Ending::new(args, &self.requantize, filters);
                ending.finish_any(s, sums, part.len().div_ceil(S::LANES), [0, 1], [part.start, part.len()]);
            }
        }
    }
}

struct Panel {
    packed: *const u8,
    staged: *const i32,
    steps: usize,
    zero: i32,
    bias: Option<*const i32>,
    count: usize,
}

impl Panel {
    #[inline(always)]
    unsafe fn sum<S: Simd, const V: usize>(&self, s: S, into: *mut S::I) {
        // Even and odd steps have sums of their own, which halves the wait for each.
        let (mut sums, step_bytes) = ([[s.int(0); V]; 2], S::LANES * S::TARGET.dot_depth());
        // SAFETY: the panel has two vectors of header and a step of weights for each of its vectors.
        unsafe {
            let mut weights = self.packed.add(V * 2 * S::LANES * size_of::<i32>());
            for step in 0..self.steps {
                let (input, mut next) = (s.int(*self.staged.add(step)), sums[0]);
                for v in 0..V {
                    next[v] = next[v].dot(input, s.load_weights(weights.add(v * step_bytes).cast()));
                }
                (sums, weights) = ([sums[1], next], weights.add(V * step_bytes));
            }
            for v in 0..V {
                let mut total = s.load_ints(self.packed.cast::<i32>().add(2 * v * S::LANES), S::LANES)
                    * s.int(-self.zero);
                if let Some(bias) = self.bias {
                    total = total + s.load_ints(bias.add(v * S::LANES), self.count - v * S::LANES);
                }
                *into.add(v) = total + sums[0][v] + sums[1][v];
            }
        }
    }
}
