//! Pooling over images that are stored channels last.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::math::with_sign_of;
use crate::simd::{Floats, Ints, Simd};
use crate::{Args, Axis, ByteOutput, Clause, UnaryOperands, Window, math};

/// The most taps whose 8-bit mean an `f32` division finds exactly.
pub const MAX_AVERAGE_TAPS: usize = 1 << 15;

/// What a pool makes of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Pooling {
    /// The greatest tap inside the image.
    Max,
    /// The mean of the taps inside the image.
    Average,
    /// The sum over the number of taps inside the padded image, which has this many rows and
    /// columns.
    #[allow(missing_docs)]
    PaddedAverage { rows: usize, columns: usize },
}

impl Pooling {
    /// The taps that a mean counts for one output, along the rows if `number` is 0 and else along
    /// the columns.
    #[inline(always)]
    pub(crate) fn counted(self, axis: Axis, number: usize, output: usize) -> usize {
        let counted = match self {
            Self::PaddedAverage { rows, columns } => Axis {
                input: [rows, columns][number],
                before: 0,
                ..axis
            },
            _ => axis,
        };
        counted.taps(output).len()
    }
}

/// A pool in f32.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatPool {
    pub window: Window,
    pub tasks: usize,
    pub pooling: Pooling,
    pub min: f32,
    pub max: f32,
}

vectorised_kernel!(unsafe FloatPool(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        contract(&self.window, Clause::floats)
    }
});

impl FloatPool {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let x = args.x.start::<f32>();
        let y = args.y.start::<f32>();
        let Self {
            pooling,
            min,
            max,
            window,
            ..
        } = *self;
        for_pixels::<f32>(
            args,
            &window,
            self.tasks,
            task,
            #[inline(always)]
            |pixel| {
                let divisor = s.float(pixel.divisor(&window, pooling) as f32);
                let mut channel = 0;
                macro_rules! vectors {
                    ($vectors:literal, $count:expr) => {{
                        let count = $count;
                        // SAFETY: taps lie in the input, and the pixel in the output.
                        unsafe {
                            let results = match pooling {
                                Pooling::Max => {
                                    pixel.totals::<S, $vectors, true>(s, x.add(channel), count)
                                }
                                _ => pixel.totals::<S, $vectors, false>(s, x.add(channel), count),
                            };
                            for v in 0..$vectors {
                                let result = if pooling == Pooling::Max {
                                    results[v]
                                } else {
                                    results[v] / divisor
                                };
                                s.store(
                                    y.add(pixel.output + channel),
                                    result.clamp(s.float(min), s.float(max)),
                                    count,
                                );
                                channel += S::LANES;
                            }
                        }
                    }};
                }
                // Several vectors share the loop over the taps, and none waits for its last total.
                while S::LANES > 1 && channel + 4 * S::LANES <= window.channels {
                    vectors!(4, S::LANES);
                }
                while channel < window.channels {
                    vectors!(1, window.channels - channel);
                }
            },
        );
    }
}

/// A pool of 8-bit values. A mean is of the stored values, has at most [`MAX_AVERAGE_TAPS`], and
/// rounds half away from zero.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerPool {
    pub window: Window,
    pub tasks: usize,
    /// Else the greatest.
    pub average: bool,
    pub signed: bool,
    /// Stored values.
    pub min: i32,
    pub max: i32,
}

vectorised_kernel!(unsafe IntegerPool(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        contract(&self.window, Clause::bytes)
    }
});

impl IntegerPool {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let x = args.x.start::<u8>();
        let y = args.y.start::<u8>();
        let Self {
            window,
            average,
            min,
            max,
            ..
        } = *self;
        let flip = if self.signed { 0x80 } else { 0 };
        let output = ByteOutput {
            zero_point: 0,
            min,
            max,
        };
        let packed = |byte: i32| (byte & 0xff).wrapping_mul(0x0101_0101);
        let flips = s.int(packed(flip));
        let floor = s.int(packed(min ^ flip));
        let ceiling = s.int(packed(!(max ^ flip)));
        // SAFETY: taps lie in the input, and the pixel in the output.
        for_pixels::<u8>(
            args,
            &window,
            self.tasks,
            task,
            #[inline(always)]
            |pixel| unsafe {
                // Maxima are taken four bytes to a lane, as far as the channels go.
                let quads = if average { 0 } else { window.channels / 4 };
                s.for_vectors(
                    quads,
                    #[inline(always)]
                    |quad, count| {
                        let mut most = floor;
                        pixel.for_taps(
                            #[inline(always)]
                            |at| {
                                most = most.max_bytes(
                                    s.load_ints(x.add(at + 4 * quad).cast(), count) ^ flips,
                                )
                            },
                        );
                        let clamped = (most ^ s.int(-1)).max_bytes(ceiling) ^ s.int(-1);
                        s.store_ints(
                            y.add(pixel.output + 4 * quad).cast(),
                            clamped ^ flips,
                            count,
                        );
                    },
                );
                let taps = pixel.divisor(&window, Pooling::Average).max(1);
                s.for_vectors(
                    window.channels - 4 * quads,
                    #[inline(always)]
                    |channel, count| {
                        let channel = channel + 4 * quads;
                        let mut result = s.int(0);
                        pixel.for_taps(
                            #[inline(always)]
                            |at| {
                                let tap = s.load_bytes(x.add(at + channel), count) ^ s.int(flip);
                                result = if average {
                                    result + tap - s.int(flip)
                                } else {
                                    result.max(tap)
                                };
                            },
                        );
                        result = if average {
                            let sum = result.to_floats();
                            with_sign_of(
                                s,
                                (math::abs(s, sum) + s.float((taps / 2) as f32))
                                    / s.float(taps as f32),
                                sum,
                            )
                            .truncate()
                        } else {
                            result - s.int(flip)
                        };
                        output.store(s, y.add(pixel.output + channel), result, count);
                    },
                );
            },
        );
    }
}

/// `clause` makes one for a count of elements.
fn contract(window: &Window, clause: fn(usize) -> Clause) -> UnaryOperands<Clause, Clause> {
    let pixels = |count: usize| clause(count * window.channels).strided(window.channels);
    UnaryOperands {
        x: pixels(window.input_pixels()),
        y: pixels(window.output_pixels()),
    }
}

/// One output pixel, and those of its taps that lie inside the image. Positions are in elements.
struct Pixel {
    output: usize,
    position: [usize; 2],
    first_tap: usize,
    taps: [usize; 2],
    steps: [usize; 2],
}

impl Pixel {
    #[inline(always)]
    fn for_taps(&self, mut visit: impl FnMut(usize)) {
        for row in 0..self.taps[0] {
            for column in 0..self.taps[1] {
                visit(self.first_tap + row * self.steps[0] + column * self.steps[1]);
            }
        }
    }

    /// The sums or the greatest of `N` vectors of `count` channels from `x` on.
    #[inline(always)]
    unsafe fn totals<S: Simd, const N: usize, const MAX: bool>(
        &self,
        s: S,
        x: *const f32,
        count: usize,
    ) -> [S::F; N] {
        let mut totals = [s.float(if MAX { f32::NEG_INFINITY } else { 0.0 }); N];
        self.for_taps(
            #[inline(always)]
            |at| {
                for v in 0..N {
                    // SAFETY: the caller vouches for the channels of each tap.
                    let tap = unsafe { s.load(x.add(at + v * S::LANES), count) };
                    totals[v] = if MAX {
                        totals[v].maximum(tap)
                    } else {
                        totals[v] + tap
                    };
                }
            },
        );
        totals
    }

    #[inline(always)]
    fn divisor(&self, window: &Window, pooling: Pooling) -> usize {
        if !matches!(pooling, Pooling::PaddedAverage { .. }) {
            return self.taps[0] * self.taps[1];
        }
        pooling.counted(window.rows, 0, self.position[0])
            * pooling.counted(window.columns, 1, self.position[1])
    }
}

#[inline(always)]
fn for_pixels<T>(
    args: &Args<UnaryOperands>,
    window: &Window,
    tasks: usize,
    task: usize,
    mut visit: impl FnMut(Pixel),
) {
    let Window {
        images,
        rows,
        columns,
        channels,
    } = *window;
    let x_stride = args.x.stride::<T>(window.input_pixels(), channels);
    let y_stride = args.y.stride::<T>(window.output_pixels(), channels);
    let steps = [
        rows.dilation.wrapping_mul(columns.input * x_stride),
        columns.dilation.wrapping_mul(x_stride),
    ];
    for line in share(images * rows.output, 1, tasks, task) {
        let image = line / rows.output;
        let row = line % rows.output;
        let down = rows.taps(row);
        let first_row = (image * rows.input).wrapping_add(rows.source(row, down.start));
        for column in 0..columns.output {
            let across = columns.taps(column);
            let first_pixel = first_row
                .wrapping_mul(columns.input)
                .wrapping_add(columns.source(column, across.start));
            visit(Pixel {
                output: (line * columns.output + column) * y_stride,
                position: [row, column],
                first_tap: first_pixel.wrapping_mul(x_stride),
                taps: [down.len(), across.len()],
                steps,
            });
        }
    }
}
