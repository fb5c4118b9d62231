//! The GEMM: a block of pixels by one panel of filters.
//!
//! The microkernel keeps the accumulators of `MR` pixels by `NV` vectors of filters in registers.
//! Each step loads `NV` vectors of weights and broadcasts one input for each pixel, so a load
//! serves several multiplications.

use crate::simd::Simd;

/// The arithmetic of one kind of convolution.
pub(super) trait Microkernel<S: Simd>: Copy {
    /// An element of the band.
    type Input: Copy;
    type Vector: Copy;
    /// What is worked out once for a vector of filters, and used with every pixel.
    type Filters: Copy;

    /// The elements of a segment that one step consumes.
    const DEPTH: usize;
    /// The packed bytes of one vector of filters for one step.
    const STEP_BYTES: usize;
    /// The packed bytes of one vector of filters before its first step.
    const HEADER_BYTES: usize;

    /// For `count` filters from `filter` on.
    unsafe fn prepare(&self, s: S, header: *const u8, filter: usize, count: usize)
    -> Self::Filters;
    /// The accumulators before the first step.
    fn start(filters: &Self::Filters) -> Self::Vector;
    unsafe fn weights(s: S, from: *const u8) -> Self::Vector;
    unsafe fn broadcast(s: S, from: *const Self::Input) -> Self::Vector;
    fn step(accumulator: Self::Vector, input: Self::Vector, weights: Self::Vector) -> Self::Vector;
    /// Takes the place of the three above where `DEPTH` is 8, as
    /// [`matrices::step`](super::matrices::step).
    unsafe fn step_in_pairs<const MR: usize, const NV: usize>(
        _: S,
        _sums: &mut [[Self::Vector; NV]; MR],
        _inputs: &[*const Self::Input; MR],
        _offset: usize,
        _packed: *const u8,
    ) {
        unreachable!()
    }
    /// Goes before and after those steps, as [`matrices::swap`](super::matrices::swap).
    #[inline(always)]
    fn swap_pairs<const MR: usize, const NV: usize>(_: S, _sums: &mut [[Self::Vector; NV]; MR]) {}
    /// Is told of a tile before it is summed, and may fetch what it will need.
    #[inline(always)]
    fn expect<const MR: usize, const NV: usize>(&self, _: S, _: Panel, _pixel: usize) {}
    /// Writes the first `pixels` rows of accumulators, of which the first is for this pixel of the
    /// block.
    unsafe fn finish<const MR: usize, const NV: usize>(
        &self,
        s: S,
        accumulators: [[Self::Vector; NV]; MR],
        filters: &[Self::Filters; NV],
        panel: Panel,
        pixel: usize,
        pixels: usize,
    );
}

/// Consecutive output pixels, and where their taps are. Distances are in elements.
#[derive(Clone, Copy)]
pub(super) struct Block<T> {
    /// The first tap of the next pixel, and that pixel's place in its line.
    pub(super) next: *const T,
    pub(super) column: usize,
    pub(super) pixels: usize,
    /// The pixels in a line, the distance between them, and what more lies between the last and the
    /// next line.
    pub(super) width: usize,
    pub(super) pixel_step: usize,
    pub(super) line_gap: isize,
    /// The number of segments down and across, and the distances between them.
    pub(super) segments: [usize; 2],
    pub(super) segment_steps: [usize; 2],
    pub(super) segment_len: usize,
}

/// Consecutive filters that are packed together.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub(super) packed: *const u8,
    /// The first filter's position among all.
    pub(super) filter: usize,
    pub(super) filters: usize,
    /// What is read after it, unless that lies right behind it.
    pub(super) next: Option<*const u8>,
}

impl Panel {
    /// The filters in vector `v` of `NV`, which is a constant for all but the last.
    #[inline(always)]
    pub(super) fn lanes<S: Simd, const NV: usize>(&self, v: usize) -> usize {
        if v + 1 < NV {
            S::LANES
        } else {
            self.filters - v * S::LANES
        }
    }
}

/// Fetches the next panel into the cache while this one is in use, so that its first tile need not
/// wait.
struct Lookahead {
    next: *const u8,
    bytes_per_step: usize,
}

impl<T: Copy> Block<T> {
    /// The rows of a matrix.
    #[inline(always)]
    pub(super) fn matrix(start: *const T, rows: usize, len: usize) -> Self {
        let segments = [1; 2];
        let segment_steps = [0; 2];
        Self {
            next: start,
            column: 0,
            pixels: rows,
            width: usize::MAX,
            pixel_step: len,
            line_gap: 0,
            segments,
            segment_steps,
            segment_len: len,
        }
    }

    /// The first tap of the next pixel, which it then moves past.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> *const T {
        let first = self.next;
        (self.next, self.column) = (first.wrapping_add(self.pixel_step), self.column + 1);
        if self.column == self.width {
            self.next = self.next.wrapping_offset(self.line_gap);
            self.column = 0;
        }
        first
    }

    /// Multiplies all its pixels by a panel. Returns the block that starts where this one ends.
    #[inline(always)]
    pub(super) unsafe fn multiply<S: Simd, P: Microkernel<S, Input = T>>(
        &self,
        s: S,
        microkernel: &P,
        panel: Panel,
    ) -> Self {
        // SAFETY: the caller vouches for the pixels and the panel.
        unsafe {
            if const { S::TARGET.is_microcontroller() } {
                // A build for size would leave a larger tile in memory.
                return match panel.filters {
                    1 => self.tiles::<S, P, 1, 1>(s, microkernel, panel),
                    _ => self.tiles::<S, P, 1, 2>(s, microkernel, panel),
                };
            }
            match panel.filters.div_ceil(S::LANES) {
                1 => self.tiles::<S, P, 8, 1>(s, microkernel, panel),
                _ if const { S::TARGET.tile_vectors() == 2 } => {
                    self.tiles::<S, P, 6, 2>(s, microkernel, panel)
                }
                2 => self.tiles::<S, P, 8, 2>(s, microkernel, panel),
                3 => self.tiles::<S, P, 8, 3>(s, microkernel, panel),
                _ => self.tiles::<S, P, 6, 4>(s, microkernel, panel),
            }
        }
    }

    /// Each width is a function of its own, so that its accumulators have all the registers to
    /// themselves.
    #[inline(always)]
    unsafe fn tiles<S: Simd, P: Microkernel<S, Input = T>, const MR: usize, const NV: usize>(
        &self,
        s: S,
        microkernel: &P,
        panel: Panel,
    ) -> Self {
        // SAFETY: the caller's promise is passed on.
        s.enable(
            #[inline(always)]
            move || unsafe {
                let mut block = *self;
                let microkernel = *microkernel;
                let mut pixel = 0;
                let mut filters =
                    [microkernel.prepare(s, panel.packed, panel.filter, panel.lanes::<S, NV>(0));
                        NV];
                for v in 1..NV {
                    let header = panel.packed.add(v * P::HEADER_BYTES);
                    filters[v] = microkernel.prepare(
                        s,
                        header,
                        panel.filter + v * S::LANES,
                        panel.lanes::<S, NV>(v),
                    );
                }
                let steps =
                    block.segments[0] * block.segments[1] * block.segment_len.div_ceil(P::DEPTH);
                let bytes = NV * (P::HEADER_BYTES + steps * P::STEP_BYTES);
                let mut ahead = Lookahead {
                    next: panel.next.unwrap_or(panel.packed.wrapping_add(bytes)),
                    bytes_per_step: ((NV * P::STEP_BYTES) >> (block.pixels / MR).max(1).ilog2())
                        .clamp(1, 64),
                };
                while pixel < block.pixels {
                    macro_rules! tile {
                        ($rows:expr) => {{
                            let pixels = (block.pixels - pixel).min($rows);
                            microkernel.expect::<$rows, NV>(s, panel, pixel);
                            let accumulators = block.accumulate::<S, P, $rows, NV>(
                                s, &filters, panel, pixels, &mut ahead,
                            );
                            microkernel.finish(s, accumulators, &filters, panel, pixel, pixels);
                            pixel += pixels;
                        }};
                    }
                    match block.pixels - pixel {
                        1 if const { MR > 1 && P::DEPTH < 8 } => tile!(1),
                        1..=4 if const { MR > 1 } => tile!(4),
                        _ => tile!(MR),
                    }
                }
                block
            },
        )
    }

    #[inline(always)]
    unsafe fn accumulate<
        S: Simd,
        P: Microkernel<S, Input = T>,
        const MR: usize,
        const NV: usize,
    >(
        &mut self,
        s: S,
        filters: &[P::Filters; NV],
        panel: Panel,
        pixels: usize,
        ahead: &mut Lookahead,
    ) -> [[P::Vector; NV]; MR] {
        // Spare rows repeat the first, so that the inner loop needs no case for them.
        let mut inputs = [self.next; MR];
        if pixels == MR && self.column + MR < self.width {
            for r in 1..MR {
                inputs[r] = inputs[r - 1].wrapping_add(self.pixel_step);
            }
            (self.next, self.column) = (
                inputs[MR - 1].wrapping_add(self.pixel_step),
                self.column + MR,
            );
        } else {
            for r in 0..MR {
                if r < pixels {
                    inputs[r] = self.advance();
                }
            }
        }
        let mut first = [P::start(&filters[0]); NV];
        for v in 1..NV {
            first[v] = P::start(&filters[v]);
        }
        let mut accumulators = [first; MR];
        P::swap_pairs(s, &mut accumulators);
        // SAFETY: the band holds every segment of every pixel, and the panel one step for each. No
        // length is zero.
        unsafe {
            let mut packed = panel.packed.add(NV * P::HEADER_BYTES);
            let mut left = self.segments;
            let mut line = 0;
            let mut start = 0;
            loop {
                let mut offset = start;
                let end = start + self.segment_len;
                core::hint::assert_unchecked(offset < end);
                macro_rules! steps {
                    ($count:literal) => {
                        if NV > 1 && MR > 1 {
                            s.prefetch(ahead.next);
                            ahead.next = ahead.next.wrapping_add(ahead.bytes_per_step.min(64 / $count) * $count);
                        }
                        unrolled!(step in 0..$count, {
                            let mut weights = first;
                            for v in 0..NV {
                                weights[v] = P::weights(s, packed.add((step * NV + v) * P::STEP_BYTES));
                            }
                            for r in 0..MR {
                                let input = P::broadcast(s, inputs[r].add(offset + step * P::DEPTH));
                                for v in 0..NV {
                                    accumulators[r][v] = P::step(accumulators[r][v], input, weights[v]);
                                }
                            }
                        });
                        packed = packed.add($count * NV * P::STEP_BYTES);
                        offset += $count * P::DEPTH;
                    };
                }
                // A narrow tile does so little in a step that counting the steps would slow it
                // down.
                while const { NV <= 2 && MR > 4 && S::LANES > 4 } && offset + 3 * P::DEPTH < end {
                    steps!(4);
                }
                while const { P::DEPTH == 8 } && offset < end {
                    P::step_in_pairs(s, &mut accumulators, &inputs, offset, packed);
                    packed = packed.add(NV * P::STEP_BYTES);
                    offset += P::DEPTH;
                }
                while const { P::DEPTH < 8 } && offset < end {
                    steps!(1);
                }
                if left[1] > 1 {
                    left[1] -= 1;
                    start += self.segment_steps[1];
                } else if left[0] > 1 {
                    line += self.segment_steps[0];
                    left = [left[0] - 1, self.segments[1]];
                    start = line;
                } else {
                    break;
                }
            }
        }
        P::swap_pairs(s, &mut accumulators);
        accumulators
    }
}
