//! The product of one 8-bit vector with a matrix. It lasts a few hundred cycles, so it does without
//! the bands, blocks and tiles whose bookkeeping would take as long again.

use core::mem::MaybeUninit;

use super::FilterLayout;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Ints, Simd};
use crate::{Args, ByteInput, Clause, IntegerConvOperands, Requantize, Rescale};

/// As [`IntegerConv`](super::IntegerConv), for one pixel, one segment and
/// [`Packing::Bytes`](super::Packing).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerGemv {
    pub filters: FilterLayout,
    pub tasks: usize,
    pub input: ByteInput,
    pub requantize: Requantize,
}

vectorised_kernel!(unsafe IntegerGemv(IntegerConvOperands) with Dots {
    fn contract(&self) -> IntegerConvOperands<Clause, Clause> {
        let layout = self.filters;
        let x = Clause::bytes(layout.segment_len);
        IntegerConvOperands::contract(x, Clause::packed(layout.bytes()), self.requantize, [1, layout.filters])
    }
});

/// The steps whose inputs are staged at a time. They are few enough for the stack, so it needs no
/// scratch.
const CHUNK: usize = 128;

impl IntegerGemv {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<IntegerConvOperands>, task: usize) {
        let FilterLayout {
            filters,
            segment_len: len,
            panel_vectors,
            ..
        } = self.filters;
        let depth = S::TARGET.dot_depth();
        let part = share(filters, panel_vectors * S::LANES, self.tasks, task);
        let steps = len.div_ceil(depth);
        // SAFETY: the buffers have the sizes that the layout implies.
        unsafe {
            let x = args.x.start::<u8>();
            let input = self.input.for_image(args.zero_points.bytes(), 0);
            let mut first = part.start;
            let Requantize { rescale, output } = self.requantize;
            while first < part.end {
                let packed = args
                    .filters
                    .start::<u8>()
                    .add(first * (2 * size_of::<i32>() + steps * depth));
                let count = (part.end - first).min(panel_vectors * S::LANES);
                let panel = Panel {
                    packed,
                    x,
                    len,
                    input,
                    bias: args.bias.optional::<i32>().map(|bias| bias.add(first)),
                    count,
                };
                let mut accumulators = [s.int(0); 4];
                match count.div_ceil(S::LANES) {
                    1 => panel.sum::<S, 1>(s, &mut accumulators),
                    3 if const { S::TARGET.tile_vectors() > 2 } => {
                        panel.sum::<S, 3>(s, &mut accumulators)
                    }
                    4 if const { S::TARGET.tile_vectors() > 2 } => {
                        panel.sum::<S, 4>(s, &mut accumulators)
                    }
                    _ => panel.sum::<S, 2>(s, &mut accumulators),
                }
                // Inlined, it overlaps with the wait for the next panel's weights.
                if rescale == Rescale::HalfAway {
                    let factors = args.scales.start::<f64>().add(first);
                    output.write(
                        s,
                        args.y.start::<u8>().add(first),
                        count,
                        #[inline(always)]
                        |at, count| {
                            s.scale_half_away(
                                *accumulators.as_ptr().add(at / S::LANES),
                                factors.add(at),
                                count,
                            )
                        },
                    );
                } else {
                    let requantizer = args.requantizer(self.requantize, [1, filters]);
                    requantizer.finish_any(
                        s,
                        accumulators.as_ptr(),
                        count.div_ceil(S::LANES),
                        [0, 1],
                        [first, count],
                    );
                }
                first += count;
            }
        }
    }
}

struct Panel {
    packed: *const u8,
    x: *const u8,
    len: usize,
    input: ByteInput,
    bias: Option<*const i32>,
    count: usize,
}

impl Panel {
    #[inline(always)]
    unsafe fn sum<S: Simd, const V: usize>(&self, s: S, into: &mut [S::I; 4]) {
        // Even and odd steps have sums of their own, which halves the wait for each.
        let mut accumulators = [[s.int(0); V]; 2];
        let depth = S::TARGET.dot_depth();
        let mut chunk = MaybeUninit::<[i32; CHUNK]>::uninit();
        // SAFETY: the panel has two vectors of header and a step of weights for each of its
        // vectors. Only the steps that were staged are read.
        unsafe {
            let mut weights = self.packed.add(V * 2 * S::LANES * size_of::<i32>());
            let mut start = 0;
            while start < self.len {
                let len = (self.len - start).min(CHUNK * depth);
                let staged = chunk.as_mut_ptr().cast::<i32>();
                self.stage(s, self.x.add(start), len, staged);
                for step in 0..len.div_ceil(depth) {
                    let input = s.load_shared(staged.add(step));
                    let mut next = accumulators[0];
                    for v in 0..V {
                        next[v] = next[v].dot_shared(
                            input,
                            s.load_weights(weights.add(v * S::LANES * depth).cast()),
                        );
                    }
                    accumulators = [accumulators[1], next];
                    weights = weights.add(V * S::LANES * depth);
                }
                start += len;
            }
            for v in 0..V {
                let mut total = s
                    .load_ints(self.packed.cast::<i32>().add(2 * v * S::LANES), S::LANES)
                    * s.int(-self.input.for_dot::<S>().1);
                if let Some(bias) = self.bias {
                    total = total + s.load_ints(bias.add(v * S::LANES), self.count - v * S::LANES);
                }
                into[v] = total + accumulators[0][v] + accumulators[1][v];
            }
        }
    }

    /// Writes whole steps of inputs, as a dot product takes them.
    #[inline(always)]
    unsafe fn stage<S: Simd>(&self, s: S, x: *const u8, len: usize, into: *mut i32) {
        let (flip, _) = self.input.for_dot::<S>();
        // SAFETY: a chunk is a whole number of vectors, and holds the steps.
        unsafe {
            if const { S::TARGET.dot_depth() == 4 } {
                s.for_packed(
                    len,
                    #[inline(always)]
                    |at, count| {
                        s.store_ints(
                            into.byte_add(at),
                            s.load_packed(x.add(at), count) ^ s.parts(flip.into()),
                            S::LANES,
                        )
                    },
                );
            } else {
                *into.add((len - 1) / 2) = 0;
                (0..len).for_each(|at| *into.cast::<i16>().add(at) = (*x.add(at) ^ flip).into());
            }
        }
    }
}
