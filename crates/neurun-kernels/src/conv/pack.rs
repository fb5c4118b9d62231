//! Lays filters out in the order in which the inner loop reads them.
//!
//! Each group's filters are cut into vectors, padded with zeros, and those into panels. A panel
//! holds each vector's header, then for each step of each segment each vector's weights.

use core::slice;

use crate::kernel::share;
use crate::operands::operands;
use crate::{Args, Clause, CpuKernel, Fault, Isa, Number, Scalar, Target};

/// The element type of packed filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Packing {
    /// `f32`, with no header.
    Floats,
    /// `i8` whose zero points are zero. Integer headers hold each filter's sum, then each one's
    /// zero point.
    Bytes,
    /// `i8` with any zero points, for targets that multiply bytes.
    OffsetBytes,
    /// `i16`, less the zero points: twice the memory and a shorter loop, for targets that multiply
    /// 16-bit pairs.
    Halves,
}

/// The shape of packed filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct FilterLayout {
    /// The instruction set that reads them.
    pub target: Target,
    /// Their element type.
    pub packing: Packing,
    /// The vectors of filters in a full panel, of which a tile takes at most
    /// [`Target::tile_vectors`].
    pub panel_vectors: usize,
    /// The number of groups.
    pub groups: usize,
    /// The filters in one group.
    pub filters: usize,
    /// The runs of consecutive input that one filter reads: one per filter row, or else one per
    /// tap.
    pub segments: usize,
    /// The elements in each.
    pub segment_len: usize,
}

impl FilterLayout {
    /// The size of all groups. It saturates.
    pub fn bytes(&self) -> usize {
        (self.groups * self.filters.div_ceil(self.target.lanes()))
            .saturating_mul(self.vector_bytes())
    }

    /// The filters in all groups.
    #[inline(always)]
    pub fn channels(&self) -> usize {
        self.groups * self.filters
    }

    /// The number of panels in all groups.
    #[inline(always)]
    pub fn panels(&self) -> usize {
        self.groups * self.group_panels()
    }

    /// The filters in a full panel.
    #[inline(always)]
    pub fn panel_filters(&self) -> usize {
        self.target.lanes() * self.panel_vectors
    }

    #[inline(always)]
    pub(super) fn group_panels(&self) -> usize {
        self.filters.div_ceil(self.panel_filters())
    }

    /// The size of one vector of filters.
    #[inline(always)]
    pub(super) fn vector_bytes(&self) -> usize {
        let (header, element) = match self.packing {
            Packing::Floats => (0, 4),
            Packing::Bytes | Packing::OffsetBytes => (8, 1),
            Packing::Halves => (8, 2),
        };
        self.target.lanes() * (header + self.segments * self.padded_len() * element)
    }

    #[inline(always)]
    fn depth(&self) -> usize {
        if self.packing == Packing::Floats {
            1
        } else {
            self.target.tile_depth()
        }
    }

    #[inline(always)]
    fn padded_len(&self) -> usize {
        (self.segment_len + self.depth() - 1) & !(self.depth() - 1)
    }
}

operands! {
    /// The zero points are `i32`: one for all filters, or one for each.
    PackOperands { filters, zero_points => y }
}

/// Packs filters. Constant ones go through it once, when a model is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct PackFilters {
    /// The result for one set of filters.
    pub layout: FilterLayout,
    /// Whether the source has a column for each filter, rather than a row.
    pub by_columns: bool,
    /// Whether 8-bit filters are `i8`.
    pub signed: bool,
    /// The number of sets of filters.
    pub sets: usize,
    /// They share out the panels of all sets.
    pub tasks: usize,
}

// SAFETY: the contract gives the sizes that the parameters imply, and the loops stay within those.
unsafe impl CpuKernel for PackFilters {
    type Operands = PackOperands;

    fn contract(&self) -> PackOperands<Clause, Clause> {
        let layout = self.layout;
        let weights = self.sets * layout.channels() * layout.segments * layout.segment_len;
        PackOperands {
            filters: if layout.packing == Packing::Floats {
                Clause::floats(weights)
            } else {
                Clause::bytes(weights)
            },
            zero_points: Clause::any(Number::I32),
            y: Clause::packed(layout.bytes().saturating_mul(self.sets)),
        }
    }

    fn tasks(&self) -> usize {
        self.tasks
    }

    unsafe fn run(&self, args: &Args<PackOperands>, task: usize) -> Result<(), Fault> {
        let panels = self.layout.panels();
        for n in share(self.sets * panels, 1, self.tasks, task) {
            let start = self.start(n);
            let end = self.start(n + 1);
            // SAFETY: nothing writes the inputs, and these bytes of the output are this panel's
            // alone.
            let (source, zero_points, packed) = unsafe {
                let packed =
                    slice::from_raw_parts_mut(args.y.start::<u8>().add(start), end - start);
                (args.filters.bytes(), args.zero_points.bytes(), packed)
            };
            let set = source.len() / self.sets;
            self.panel(
                args.isa,
                n % panels,
                &source[n / panels * set..][..set],
                elements(zero_points),
                packed,
            );
        }
        Ok(())
    }
}

/// One filter's weights in the source.
type Row<'a, W> =
    core::iter::Copied<core::iter::Take<core::iter::StepBy<core::slice::Iter<'a, W>>>>;

impl PackFilters {
    fn header(&self, weights: impl Iterator<Item = i8>, zero_point: i32) -> [i32; 2] {
        [
            weights.fold(0i32, |sum, weight| {
                sum.wrapping_add(i32::from(weight) - zero_point)
            }),
            zero_point,
        ]
    }

    /// Where a panel lies in the output, if they are counted through all sets.
    fn start(&self, panel: usize) -> usize {
        let layout = self.layout;
        let group_panels = self.layout.group_panels();
        let group_vectors = layout.filters.div_ceil(layout.target.lanes());
        (panel / group_panels * group_vectors + panel % group_panels * layout.panel_vectors)
            * layout.vector_bytes()
    }

    fn panel(&self, isa: Isa, panel: usize, source: &[u8], zero_points: &[i32], packed: &mut [u8]) {
        let (flip, shift) = if self.signed { (0, 0) } else { (0x80, 128) };
        let zero_point = |filter: usize| {
            zero_points
                .get(filter)
                .or(zero_points.first())
                .map_or(0, |zero| zero - shift)
        };
        let signed = |byte: u8| (byte ^ flip) as i8;
        let header =
            |filter, row: Row<'_, u8>| Some(self.header(row.map(signed), zero_point(filter)));
        match self.layout.packing {
            Packing::Bytes | Packing::OffsetBytes
                if !isa.target().is_microcontroller()
                    && self.layout.depth() == 4
                    && self.layout.segments == 1 =>
            {
                self.pack_words(isa, panel, source, packed, flip, zero_point)
            }
            Packing::Floats => self.pack::<f32, f32>(
                panel,
                elements(source),
                packed,
                |_, weight| weight,
                |_, _| None,
            ),
            Packing::Bytes | Packing::OffsetBytes => {
                self.pack(panel, source, packed, |_, byte| signed(byte), header)
            }
            Packing::Halves => {
                let centred = |filter, byte| i16::from(signed(byte)) - zero_point(filter) as i16;
                self.pack(panel, source, packed, centred, header);
            }
        }
    }

    /// The first of a panel's filters among all, and their number.
    fn filters_of(&self, panel: usize) -> [usize; 2] {
        let layout = self.layout;
        let first = panel % layout.group_panels() * layout.panel_filters();
        let filters = (layout.filters - first).min(layout.panel_filters());
        [
            panel / layout.group_panels() * layout.filters + first,
            filters,
        ]
    }

    /// For one segment of bytes that go four to a lane, in loops that the compiler vectorises. A
    /// product of two activations packs one of them in every run.
    fn pack_words(
        &self,
        isa: Isa,
        panel: usize,
        source: &[u8],
        packed: &mut [u8],
        flip: u8,
        zero_point: impl Fn(usize) -> i32,
    ) {
        const MAX_WIDTH: usize = 4 * Target::Avx512.lanes();
        let lanes = self.layout.target.lanes();
        let len = self.layout.segment_len;
        let pitch = self.layout.channels();
        let [first, filters] = self.filters_of(panel);
        let width = filters.next_multiple_of(lanes);
        let (headers, steps) = cast::<i32>(packed).split_at_mut(2 * width);
        let mut sums = [0i32; MAX_WIDTH];
        if !self.by_columns {
            let rows = source[first * len..].chunks_exact(len.max(1)).take(filters);
            for (n, row) in rows.enumerate() {
                for (words, &bytes) in steps.chunks_exact_mut(width).zip(row.as_chunks().0) {
                    words[n] = i32::from_ne_bytes(bytes);
                }
            }
        }
        isa.vectorised(
            #[inline(always)]
            || {
                for (step, words) in steps.chunks_exact_mut(width).enumerate() {
                    let (words, padding) = words.split_at_mut(filters);
                    padding.fill(0);
                    let k = 4 * step;
                    let flips = i32::from_ne_bytes([flip; 4]);
                    if k + 4 > len {
                        for (n, word) in words.iter_mut().enumerate() {
                            let place = |k: usize| {
                                if self.by_columns {
                                    k * pitch + first + n
                                } else {
                                    (first + n) * len + k
                                }
                            };
                            let weight = |part: usize| {
                                if k + part < len {
                                    source[place(k + part)] ^ flip
                                } else {
                                    0
                                }
                            };
                            *word = i32::from_ne_bytes(core::array::from_fn(weight));
                        }
                    } else if self.by_columns {
                        let [a, b, c, d] = [0, 1, 2, 3]
                            .map(|part| &source[(k + part) * pitch + first..][..filters]);
                        for n in 0..filters {
                            words[n] = i32::from_ne_bytes([a[n], b[n], c[n], d[n]]) ^ flips;
                        }
                    } else {
                        words.iter_mut().for_each(|word| *word ^= flips);
                    }
                    for (sum, &word) in sums.iter_mut().zip(&*words) {
                        *sum = sum.wrapping_add(
                            (word << 24 >> 24)
                                + (word << 16 >> 24)
                                + (word << 8 >> 24)
                                + (word >> 24),
                        );
                    }
                }
            },
        );
        headers.fill(0);
        for (vector, header) in headers.chunks_exact_mut(2 * lanes).enumerate() {
            for (lane, n) in (vector * lanes..filters).take(lanes).enumerate() {
                let zero_point = zero_point(first + n);
                header[lane] = sums[n].wrapping_sub(zero_point.wrapping_mul(len as i32));
                header[lanes + lane] = zero_point;
            }
        }
    }

    fn pack<W: Scalar, T: Scalar + Default>(
        &self,
        panel: usize,
        source: &[W],
        packed: &mut [u8],
        convert: impl Fn(usize, W) -> T,
        header: impl Fn(usize, Row<'_, W>) -> Option<[i32; 2]>,
    ) {
        let layout = self.layout;
        let lanes = layout.target.lanes();
        let depth = layout.depth();
        let all_filters = layout.groups * layout.filters;
        let len = layout.segments * layout.segment_len;
        let (filter_stride, stride) = if self.by_columns {
            (1, all_filters)
        } else {
            (len, 1)
        };
        let [first, filters] = self.filters_of(panel);
        let width = filters.next_multiple_of(lanes);
        let (headers, steps) = packed.split_at_mut(if depth == 1 { 0 } else { 8 * width });
        let headers = cast::<i32>(headers);
        let steps = cast::<T>(steps);
        if filters < width || layout.padded_len() > layout.segment_len {
            headers.fill(0);
            steps.fill(T::default());
        }
        for n in 0..filters {
            let row = source[(first + n) * filter_stride..]
                .iter()
                .step_by(stride)
                .take(len)
                .copied();
            if let Some([sum, zero_point]) = header(first + n, row) {
                let at = n / lanes * 2 * lanes + n % lanes;
                headers[at] = sum;
                headers[at + lanes] = zero_point;
            }
        }
        for (segment, steps) in steps
            .chunks_exact_mut(layout.padded_len() * width)
            .enumerate()
        {
            for k in 0..layout.segment_len {
                let from =
                    &source[(segment * layout.segment_len + k) * stride + first * filter_stride..];
                let into = &mut steps[(k & !(depth - 1)) * width + (k & (depth - 1))..];
                if depth == 2 && layout.target == Target::Neon {
                    // It multiplies half a vector at a time: the lanes' first weights, then their
                    // second.
                    for n in 0..filters {
                        into[2 * n - n % lanes + k % 2 * (lanes - 1)] =
                            convert(first + n, from[n * filter_stride]);
                    }
                } else if depth == 1 && self.by_columns {
                    (0..filters)
                        .zip(into)
                        .zip(from)
                        .for_each(|((n, into), &from)| *into = convert(first + n, from));
                } else {
                    (0..filters).for_each(|n| {
                        into[n * depth] = convert(first + n, from[n * filter_stride])
                    });
                }
            }
        }
    }
}

fn elements<T: Scalar>(bytes: &[u8]) -> &[T] {
    // SAFETY: any bytes are a `T`.
    let (before, elements, _) = unsafe { bytes.align_to() };
    assert!(before.is_empty());
    elements
}

fn cast<T: Scalar>(bytes: &mut [u8]) -> &mut [T] {
    // SAFETY: any bytes are a `T`.
    let (before, elements, _) = unsafe { bytes.align_to_mut() };
    assert!(before.is_empty());
    elements
}
