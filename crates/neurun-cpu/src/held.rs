//! Large matrices of weights, which are held only in the form that the kernels read.
//!
//! Packing loses nothing, so a packed matrix can stand for the original. Whatever still reads that,
//! such as a generator or a pickle, gets it unpacked.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use neurun_kernels::{FilterLayout, Packing, Panels, Precision, Target};
use nncc_core::{Blob, DType, Encoded, Result, Shape, Tensor, TensorType, f16};

use crate::Cpu;
use crate::select::panel_vectors;

/// A smaller matrix stays in the cache, and saves little memory.
const LEAST_BYTES: usize = 256 << 10;

/// The same for what has one kernel, whatever its size.
const LEAST_PACKED_BYTES: usize = 16 << 10;

/// The weights that are moved at a time. In the widest panel that is a cache line of each filter.
const MAX_TILE: usize = 1024;

/// How all readers of a matrix see it. Its rows are along the first axis of its tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixUse {
    /// Its columns are the filters of products.
    ColumnFilters,
    /// Its rows are the filters of products, and may be gathered too.
    RowFilters,
    /// Its rows are only gathered.
    Table,
    /// Its rows are the filters of convolutions, or the codes of blockwise filters. They may be
    /// gathered too. It is moved in words of 32 bits, whatever its type.
    Words,
    /// Its rows are the scales of blockwise filters, and may be gathered too.
    Scales,
}

pub(crate) struct HeldMatrix {
    pub(crate) panels: Panels,
    pub(crate) by_columns: bool,
    pub(crate) packed: Blob,
}

/// The layout of packed floats for a product with rows of this depth.
pub(crate) fn matrix_layout(target: Target, filters: usize, depth: usize) -> FilterLayout {
    FilterLayout {
        target,
        packing: Packing::Floats,
        panel_vectors: panel_vectors(target, filters),
        groups: 1,
        filters,
        segments: 1,
        segment_len: depth,
    }
}

impl Cpu {
    /// The same matrix as a tensor whose bytes are [encoded](Blob::encoded) for this backend, unless
    /// that gains nothing. Dropping `matrix` then leaves one copy of the weights.
    pub fn hold(&self, matrix: &Tensor, usage: MatrixUse) -> Result<Option<Tensor>> {
        let is_floats = matrix.dtype() == DType::F32;
        let (suits, least) = match usage {
            MatrixUse::Words => (true, LEAST_PACKED_BYTES),
            MatrixUse::Scales => (is_floats, LEAST_PACKED_BYTES),
            _ => (is_floats && matrix.shape().rank() == 2, LEAST_BYTES),
        };
        let bytes = matrix.bytes().len();
        if !self.holds_weights() || bytes < least || !suits {
            return Ok(None);
        }
        let rows = matrix.shape()[0];
        let columns = bytes / rows / size_of::<f32>();
        let by_columns = usage == MatrixUse::ColumnFilters;
        let (filters, depth) = if by_columns {
            (columns, rows)
        } else {
            (rows, columns)
        };
        // With one lane, a panel is a row.
        let target = if usage == MatrixUse::Table {
            Target::Scalar
        } else {
            self.target
        };
        let mut layout = matrix_layout(target, filters, depth);
        if usage == MatrixUse::Table {
            layout.panel_vectors = 1;
        }
        let held = matrix.bytes().encoding::<HeldMatrix>();
        let is_held =
            held.is_some_and(|held| held.panels.layout == layout && held.by_columns == by_columns);
        if is_held || rows * columns * size_of::<f32>() != bytes {
            return Ok(None);
        }

        let words = TensorType::new(DType::F32, Shape::new([rows, columns])?);
        let source = Tensor::new(words, matrix.bytes().detached()?)?;
        let source = source.values::<f32>()?;
        let precision = if usage == MatrixUse::Words {
            Precision::F32
        } else {
            precision_of(source)
        };
        let panels = Panels { layout, precision };
        if usage == MatrixUse::Table && panels.precision == Precision::F32 {
            return Ok(None);
        }
        let mut packed = self
            .cache
            .room(panels.bytes().next_multiple_of(size_of::<u32>()))?;
        let mut floats = [0.0; MAX_TILE];
        for tile in tiles(panels, by_columns) {
            let floats = &mut floats[..tile.packed.len()];
            floats.fill(0.0);
            tile.for_runs(|from, into, step, len| match step {
                1 => floats[into..][..len].copy_from_slice(&source[from..][..len]),
                _ => floats[into..]
                    .iter_mut()
                    .step_by(step)
                    .zip(&source[from..][..len])
                    .for_each(|(into, &from)| *into = from),
            });
            narrow(panels.precision, floats, &mut packed[tile.bytes(panels)]);
        }
        let held = HeldMatrix {
            panels,
            by_columns,
            packed: packed.into(),
        };
        Tensor::new(matrix.ty().clone(), Blob::encoded(held)).map(Some)
    }

    /// A generator's steps must not depend on how this machine has packed anything.
    pub(crate) fn holds_weights(&self) -> bool {
        self.isa.is_some() && !self.frugal && !self.plain && !self.target.is_microcontroller()
    }
}

impl Encoded for HeldMatrix {
    fn size(&self) -> usize {
        self.panels.layout.filters * self.panels.layout.segment_len * size_of::<f32>()
    }

    fn decode(&self, bytes: &mut [u8]) -> Result<()> {
        let matrix: &mut [f32] = cast_slice_mut(bytes);
        let mut floats = [0.0; MAX_TILE];
        for tile in tiles(self.panels, self.by_columns) {
            let floats = &mut floats[..tile.packed.len()];
            widen(
                self.panels.precision,
                &self.packed[tile.bytes(self.panels)],
                floats,
            );
            tile.for_runs(|into, from, step, len| {
                let run = floats[from..].iter().step_by(step);
                matrix[into..][..len]
                    .iter_mut()
                    .zip(run)
                    .for_each(|(into, &from)| *into = from);
            });
        }
        Ok(())
    }
}

/// Some steps of one panel.
struct Tile {
    /// Its weights among all packed ones.
    packed: Range<usize>,
    /// The weights in a step.
    width: usize,
    filters: Range<usize>,
    steps: Range<usize>,
    /// The length of the matrix's rows.
    pitch: usize,
    by_columns: bool,
}

impl Tile {
    fn bytes(&self, panels: Panels) -> Range<usize> {
        let size = panels.precision.size();
        self.packed.start * size..self.packed.end * size
    }

    /// For each part of a row of the matrix: where it starts there and in the tile, the distance
    /// between its elements in the tile, and their number.
    fn for_runs(&self, mut visit: impl FnMut(usize, usize, usize, usize)) {
        let Self { width, pitch, .. } = *self;
        if self.by_columns {
            for (n, step) in self.steps.clone().enumerate() {
                visit(
                    step * pitch + self.filters.start,
                    n * width,
                    1,
                    self.filters.len(),
                );
            }
        } else {
            for (n, filter) in self.filters.clone().enumerate() {
                visit(
                    filter * pitch + self.steps.start,
                    n,
                    width,
                    self.steps.len(),
                );
            }
        }
    }
}

/// All tiles, in the order in which they lie in the matrix.
fn tiles(panels: Panels, by_columns: bool) -> impl Iterator<Item = Tile> {
    let layout = panels.layout;
    let depth = layout.segment_len;
    let tile_steps = MAX_TILE / layout.panel_filters();
    let count = layout.panels();
    let bands = depth.div_ceil(tile_steps);
    (0..count * bands).map(move |n| {
        let (panel, band) = if by_columns {
            (n % count, n / count)
        } else {
            (n / bands, n % bands)
        };
        let [first, filters, width] = panels.extent(panel);
        let steps = band * tile_steps..depth.min((band + 1) * tile_steps);
        Tile {
            packed: first * depth + steps.start * width..first * depth + steps.end * width,
            width,
            filters: first..first + filters,
            steps,
            pitch: if by_columns { layout.filters } else { depth },
            by_columns,
        }
    })
}

/// The least that keeps every bit. Many models that come in f32 were trained in 16 bits.
fn precision_of(weights: &[f32]) -> Precision {
    let keeps_all = |precision: Precision| {
        let mut narrowed = [0u16; MAX_TILE];
        let mut widened = [0.0; MAX_TILE];
        weights.chunks(MAX_TILE).all(|chunk| {
            let narrowed = cast_slice_mut(&mut narrowed[..chunk.len()]);
            let widened = &mut widened[..chunk.len()];
            narrow(precision, chunk, narrowed);
            widen(precision, narrowed, widened);
            let is_finite = chunk
                .iter()
                .fold(true, |all, weight| all & weight.is_finite());
            is_finite && cast_slice::<_, u32>(chunk) == cast_slice::<_, u32>(widened)
        })
    };
    [Precision::Bf16, Precision::F16]
        .into_iter()
        .find(|&precision| keeps_all(precision))
        .unwrap_or(Precision::F32)
}

fn narrow(precision: Precision, floats: &[f32], stored: &mut [u8]) {
    match precision {
        Precision::F32 => stored.copy_from_slice(cast_slice(floats)),
        Precision::F16 => cast_slice_mut::<_, f16>(stored).convert_from_f32_slice(floats),
        Precision::Bf16 => {
            let pairs = cast_slice_mut::<_, u16>(stored).iter_mut().zip(floats);
            pairs.for_each(|(bits, float)| *bits = (float.to_bits() >> 16) as u16);
        }
    }
}

fn widen(precision: Precision, stored: &[u8], floats: &mut [f32]) {
    match precision {
        Precision::F32 => floats.copy_from_slice(cast_slice(stored)),
        Precision::F16 => cast_slice::<_, f16>(stored).convert_to_f32_slice(floats),
        Precision::Bf16 => {
            let pairs = floats.iter_mut().zip(cast_slice::<_, u16>(stored));
            pairs.for_each(|(float, &bits)| *float = f32::from_bits(u32::from(bits) << 16));
        }
    }
}
