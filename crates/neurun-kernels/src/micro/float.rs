//! Convolution in f32, for one pixel and four filters at a time. It skips the padding, and so needs
//! no scratch.

use core::ops::Range;

use crate::{Args, Clause, ConvOperands, CpuKernel, Fault, Window};

/// As [`FloatConv`](crate::FloatConv). The filters are in panels of
/// [`PANEL`](Self::PANEL), as [`PackFilters`](crate::PackFilters) lays them for one lane.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroFloatConv {
    pub window: Window,
    /// If it is depthwise there is one, whose filters each read their own channel.
    pub groups: usize,
    pub is_depthwise: bool,
    /// The input channels that one filter reads.
    pub depth: usize,
    /// The filters of one group.
    pub filters: usize,
    pub filters_per_image: bool,
    pub addend_channels: usize,
    pub min: f32,
    pub max: f32,
}

/// Those taps of a pixel that are inside the image, as runs along which the input has one step.
#[derive(Clone, Copy)]
struct Taps {
    /// Runs down and across, and the elements of each.
    counts: [usize; 3],
    /// The distances in the input to go with those.
    steps: [usize; 3],
    /// The first's position in a filter, and the distance there from one row to the next.
    first: usize,
    pitch: usize,
}

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for MicroFloatConv {
    type Operands = ConvOperands;

    fn contract(&self) -> ConvOperands<Clause, Clause> {
        let Self {
            window,
            addend_channels,
            ..
        } = *self;
        let channels = self.groups * self.filters;
        let sets = if self.filters_per_image {
            window.images
        } else {
            1
        };
        ConvOperands {
            x: Clause::floats(window.input_count()),
            filters: Clause::packed(
                sets * channels * window.taps() * self.depth * size_of::<f32>(),
            ),
            bias: Clause::floats(channels).optional(),
            addend: Clause::floats(window.output_pixels() * addend_channels)
                .overwritable_if(addend_channels == channels),
            y: Clause::floats(window.output_pixels() * channels),
        }
    }

    unsafe fn run(&self, args: &Args<ConvOperands>, _: usize) -> Result<(), Fault> {
        let Window {
            images,
            rows,
            columns,
            channels,
        } = self.window;
        let mut pixel = 0;
        let set = self.groups * self.filters * rows.kernel * columns.kernel * self.depth;
        for image in 0..images {
            let packed = args
                .filters
                .start::<f32>()
                .wrapping_add(if self.filters_per_image {
                    image * set
                } else {
                    0
                });
            for row in 0..rows.output {
                for column in 0..columns.output {
                    let down = rows.taps(row);
                    let across = columns.taps(column);
                    let line = (image * rows.input).wrapping_add(rows.source(row, down.start));
                    let at = line
                        .wrapping_mul(columns.input)
                        .wrapping_add(columns.source(column, across.start));
                    let x = args
                        .x
                        .start::<f32>()
                        .wrapping_add(at.wrapping_mul(channels));
                    // SAFETY: the buffers have the sizes that the window implies.
                    unsafe { self.pixel(args, &self.taps(down, across), [x, packed], pixel) };
                    pixel += 1;
                }
            }
        }
        Ok(())
    }
}

impl MicroFloatConv {
    /// The filters in a full panel.
    pub const PANEL: usize = 4;

    #[inline(always)]
    fn taps(&self, down: Range<usize>, across: Range<usize>) -> Taps {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let depth = self.depth;
        let step = columns.dilation.wrapping_mul(channels);
        let (runs, len, inner_step) = match depth {
            1 => (1, across.len(), step),
            _ if depth == step => (1, across.len() * depth, 1),
            _ => (across.len(), depth, 1),
        };
        Taps {
            counts: [if across.is_empty() { 0 } else { down.len() }, runs, len],
            steps: [
                rows.dilation.wrapping_mul(columns.input * channels),
                step,
                inner_step,
            ],
            first: (down.start * columns.kernel + across.start) * depth,
            pitch: columns.kernel * depth,
        }
    }

    #[inline(always)]
    unsafe fn pixel(
        &self,
        args: &Args<ConvOperands>,
        taps: &Taps,
        [x, packed]: [*const f32; 2],
        pixel: usize,
    ) {
        let Self {
            groups,
            filters,
            addend_channels,
            min,
            max,
            ..
        } = *self;
        let bias = args.bias.optional::<f32>();
        let addend = args.addend.start::<f32>();
        let y = args.y.start::<f32>();
        for group in 0..groups {
            let mut first = 0;
            while first < filters {
                let width = (filters - first).min(Self::PANEL);
                let channel = group * filters + first;
                let x = x.wrapping_add(if self.is_depthwise {
                    first
                } else {
                    group * self.depth
                });
                // SAFETY: the panel has `width` filters, and the other buffers as many channels
                // from `channel` on.
                unsafe {
                    let panel = packed.add(channel * self.window.rows.kernel * taps.pitch);
                    let mut sums = [0.0; 4];
                    match (width, self.is_depthwise) {
                        (Self::PANEL, false) => taps.sum::<4, 0>(x, panel, 4, &mut sums),
                        (Self::PANEL, true) => taps.sum::<4, 1>(x, panel, 4, &mut sums),
                        (_, apart) => (0..width).for_each(|n| {
                            let x = x.wrapping_add(n * usize::from(apart));
                            taps.sum::<1, 0>(x, panel.add(n), width, &mut sums[n..]);
                        }),
                    }
                    for (channel, mut sum) in (channel..channel + width).zip(sums) {
                        sum += bias.map_or(0.0, |bias| *bias.add(channel));
                        if channel < addend_channels {
                            sum += *addend.add(pixel * addend_channels + channel);
                        }
                        sum = if sum < min { min } else { sum };
                        *y.add(pixel * groups * filters + channel) =
                            if sum > max { max } else { sum };
                    }
                }
                first += width;
            }
        }
    }
}

impl Taps {
    /// Sums `N` filters of a panel that has `width`. Their inputs lie `APART`.
    #[inline(never)]
    unsafe fn sum<const N: usize, const APART: usize>(
        &self,
        x: *const f32,
        panel: *const f32,
        width: usize,
        into: &mut [f32],
    ) {
        let Self {
            counts: [rows, runs, len],
            steps,
            first,
            pitch,
        } = *self;
        let mut sums = [0.0; 4];
        let width = if N == MicroFloatConv::PANEL { N } else { width };
        // SAFETY: the caller vouches for the taps and the panel.
        unsafe {
            for row in 0..rows {
                let mut weights = panel.add((first + row * pitch) * width);
                for run in 0..runs {
                    let mut x = x.add(row * steps[0] + run * steps[1]);
                    for _ in 0..len {
                        unrolled!(n in 0..N, { sums[n] += *x.add(n * APART) * *weights.add(n) });
                        x = x.wrapping_add(steps[2]);
                        weights = weights.wrapping_add(width);
                    }
                }
            }
        }
        unrolled!(n in 0..N, { into[n] = sums[n] });
    }
}
