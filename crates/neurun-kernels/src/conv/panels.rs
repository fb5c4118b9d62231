//! Products of rows with large matrices of floats, and rows that are picked from those.
//!
//! The time for a few rows goes to reading the weights. So weights that fit into 16 bits exactly are
//! stored so, in the same panels, and become f32 again before any arithmetic.

use super::float::FloatMicrokernel;
use super::gemm::Panel;
use super::{ConvOperands, FilterLayout, FloatEpilogue};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Ints, Portable, Simd};
use crate::{Args, Clause, Element, Fault, GatherOperands, Isa, Number, Plain, Slices};

/// How a weight is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum Precision {
    F32,
    /// Only finite ones.
    F16,
    Bf16,
}

impl Precision {
    /// The bytes of a weight.
    #[inline(always)]
    pub fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }

    #[inline(always)]
    pub(super) unsafe fn load<S: Simd>(self, s: S, from: *const u8) -> S::F {
        // SAFETY: the caller vouches for a whole vector.
        unsafe {
            match self {
                Self::F32 => s.load(from.cast(), S::LANES),
                Self::F16 => s.load_halves(from.cast()),
                Self::Bf16 => (s.load_shorts(from.cast()) << s.int(16)).as_floats(),
            }
        }
    }
}

/// A matrix with a row for each filter, as [`PackFilters`](super::PackFilters) lays out floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Panels {
    /// With one group and one segment.
    pub layout: FilterLayout,
    pub precision: Precision,
}

impl Panels {
    /// The size of all.
    pub fn bytes(&self) -> usize {
        self.layout.bytes() / size_of::<f32>() * self.precision.size()
    }

    /// The first filter of a panel, the number of its filters, and the weights in each of its steps.
    #[inline(always)]
    pub fn extent(&self, panel: usize) -> [usize; 3] {
        let first = panel * self.layout.panel_filters();
        let filters = (self.layout.filters - first).min(self.layout.panel_filters());
        [
            first,
            filters,
            filters.next_multiple_of(self.layout.target.lanes()),
        ]
    }

    /// The byte at which the panel with this first filter starts.
    #[inline(always)]
    fn start(&self, first: usize) -> usize {
        first * self.layout.segment_len * self.precision.size()
    }
}

/// What both products know.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct PanelProduct {
    pub rows: usize,
    pub panels: Panels,
    pub epilogue: FloatEpilogue,
}

impl PanelProduct {
    fn contract(&self) -> ConvOperands<Clause, Clause> {
        let FilterLayout {
            filters,
            segment_len,
            ..
        } = self.panels.layout;
        ConvOperands {
            x: Clause::floats(self.rows * segment_len),
            filters: Clause::packed(self.panels.bytes()),
            bias: Clause::floats(filters).optional(),
            addend: self.epilogue.addend(self.rows, filters),
            y: Clause::floats(self.rows * filters).strided(filters),
        }
    }

    #[inline(always)]
    fn output(&self, args: &Args<ConvOperands>) -> FloatMicrokernel {
        let shape = [self.rows, self.panels.layout.filters];
        FloatMicrokernel::new(args.bias, args.addend, args.y, &self.epilogue, shape)
    }
}

/// The product for a few rows, at the speed of memory.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct PanelGemv {
    pub product: PanelProduct,
    pub tasks: usize,
}

vectorised_kernel!(unsafe PanelGemv(ConvOperands) {
    fn contract(&self) -> ConvOperands<Clause, Clause> {
        self.product.contract()
    }
});

impl PanelGemv {
    /// The rows that share each pass over the weights.
    pub const ROWS: usize = 4;

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<ConvOperands>, task: usize) {
        macro_rules! multiply {
            ($precision:ident) => {
                match self.product.rows {
                    1 => self.multiply::<S, 1, 3>(s, args, task, || Precision::$precision),
                    _ => self
                        .multiply::<S, { Self::ROWS }, 1>(s, args, task, || Precision::$precision),
                }
            };
        }
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self.product.panels.precision {
                Precision::F32 => multiply!(F32),
                Precision::F16 => multiply!(F16),
                Precision::Bf16 => multiply!(Bf16),
            }
        }
    }

    /// Takes `MR` rows at a time through `STREAMS` panels. Those lie far apart, since memory serves
    /// several streams faster than one. Each precision is a closure, and so gets code of its own.
    #[inline(always)]
    unsafe fn multiply<S: Simd, const MR: usize, const STREAMS: usize>(
        &self,
        s: S,
        args: &Args<ConvOperands>,
        task: usize,
        precision: impl Fn() -> Precision,
    ) {
        /// How many bytes ahead of its use a weight is fetched.
        const LOOKAHEAD: usize = 2048;
        let PanelProduct {
            rows,
            panels,
            epilogue,
        } = self.product;
        let depth = panels.layout.segment_len;
        let part = share(panels.layout.panels(), 1, self.tasks, task);
        let rounds = part.len().div_ceil(STREAMS);
        let output = self.product.output(args);
        s.enable(
            #[inline(always)]
            // SAFETY: spare rows repeat the last, and spare streams have no vectors.
            move || unsafe {
                let vector_bytes = S::LANES * precision().size();
                for (round, row) in (0..rounds).flat_map(|round| (0..rows).step_by(MR).map(move |row| (round, row))) {
                    let mut extents = [[0; 3]; STREAMS];
                    let mut weights = [args.filters.start::<u8>(); STREAMS];
                    let mut sums = [[[s.float(0.0); MR]; 4]; STREAMS];
                    unrolled!(n in 0..STREAMS, {
                        let panel = part.start + n * rounds + round;
                        if panel < part.end {
                            extents[n] = panels.extent(panel);
                        }
                        let [first, filters, width] = extents[n];
                        weights[n] = weights[n].add(panels.start(first));
                        unrolled!(v in 0..(width / S::LANES).min(S::TARGET.tile_vectors()), {
                            let lanes = (filters - v * S::LANES).min(S::LANES);
                            sums[n][v] = [output.bias(s, first + v * S::LANES, lanes); MR];
                        });
                    });
                    let mut x = [args.x.start::<f32>(); MR];
                    for r in 0..MR {
                        x[r] = x[r].add((row + r).min(rows - 1) * depth);
                    }
                    for at in 0..depth {
                        unrolled!(n in 0..STREAMS, {
                            let vectors = extents[n][2] / S::LANES;
                            unrolled!(v in 0..vectors.min(S::TARGET.tile_vectors()), {
                                let from = weights[n].add(v * vector_bytes);
                                if (v * vector_bytes).is_multiple_of(64) {
                                    s.prefetch_near(from.wrapping_add(LOOKAHEAD));
                                }
                                let weights = precision().load(s, from);
                                for r in 0..MR {
                                    sums[n][v][r] = s.float(*x[r].add(at)).mul_add(weights, sums[n][v][r]);
                                }
                            });
                            weights[n] = weights[n].add(vectors * vector_bytes);
                        });
                    }
                    unrolled!(n in 0..STREAMS, {
                        let [first, filters, width] = extents[n];
                        unrolled!(v in 0..(width / S::LANES).min(S::TARGET.tile_vectors()), {
                            let lanes = (filters - v * S::LANES).min(S::LANES);
                            unrolled!(r in 0..MR.min(rows - row), {
                                output.at(row + r).store(s, sums[n][v][r], first + v * S::LANES, lanes);
                            });
                        });
                    });
                    for [first, filters, _] in extents {
                        epilogue.activate(s, &output.at(row), MR.min(rows - row), [first, filters]);
                    }
                }
            },
        );
    }
}

/// The product for many rows and weights of 16 bits. It widens one panel at a time.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct WideningGemm {
    pub product: PanelProduct,
    pub tasks: usize,
}

vectorised_kernel!(unsafe WideningGemm(ConvOperands) {
    fn contract(&self) -> ConvOperands<Clause, Clause> {
        self.product.contract()
    }

    fn scratch_bytes(&self) -> usize {
        let layout = self.product.panels.layout;
        layout.segment_len.saturating_mul(layout.panel_filters() * size_of::<f32>())
    }
});

impl WideningGemm {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<ConvOperands>, task: usize) {
        let PanelProduct {
            rows,
            panels,
            epilogue,
        } = self.product;
        let depth = panels.layout.segment_len;
        let size = panels.precision.size();
        let output = self.product.output(args);
        for panel in share(panels.layout.panels(), 1, self.tasks, task) {
            let [filter, filters, width] = panels.extent(panel);
            // SAFETY: the operands have the sizes that the layout implies, and the scratch holds a
            // panel.
            unsafe {
                let stored = args.filters.start::<u8>().add(panels.start(filter));
                let wide = args.scratch::<f32>();
                for at in (0..depth * width).step_by(S::LANES) {
                    s.store(
                        wide.add(at),
                        panels.precision.load(s, stored.add(at * size)),
                        S::LANES,
                    );
                }
                let next = Some(stored.add(depth * width * size));
                let panel = Panel {
                    packed: wide.cast(),
                    filter,
                    filters,
                    next,
                };
                epilogue.multiply(s, args.x.start(), [rows, depth], panel, &output);
            }
        }
    }
}

/// Picks filters by their numbers, as rows of 32 bits for each weight. So a table of embeddings can serve a product too.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct GatherFilters {
    pub panels: Panels,
}

impl Plain for GatherFilters {
    type Operands = GatherOperands;

    fn contract(&self) -> GatherOperands<Clause, Clause> {
        GatherOperands {
            x: Clause::packed(self.panels.bytes()),
            indices: Clause::any(Number::I64),
            y: Clause::new(Element::Any, 0).or_more(),
        }
    }

    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let Panels { layout, precision } = self.panels;
        let size = precision.size();
        let stored = operands.x.elements::<u8>();
        let rows = operands
            .y
            .elements::<u8>()
            .chunks_exact_mut(layout.segment_len * size_of::<f32>());
        for (row, &index) in rows.zip(operands.indices.elements::<i64>()) {
            let filter = crate::gather::resolve(index, layout.filters)?;
            let [first, _, width] = self.panels.extent(filter / layout.panel_filters());
            let steps =
                stored[self.panels.start(first) + (filter - first) * size..].chunks(width * size);
            for (element, step) in row.as_chunks_mut().0.iter_mut().zip(steps) {
                let s = Portable::<1>;
                // SAFETY: that is one weight, and panels are aligned.
                let weight = unsafe { precision.load(s, step[..size].as_ptr()) };
                *element = weight.as_ints().total().to_ne_bytes();
            }
        }
        Ok(())
    }
}
