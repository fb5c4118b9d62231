//! Which operations can be computed a band of rows at a time, and what a band reads.
//!
//! The rows of a tensor are the indices of its first axis that is longer than 1, so a band is one
//! run of bytes.

use std::ops::Range;

use nncc_core::op::{
    Coordinates, FeatureLayout, PadMode, Padding, PoolKind, Resize, ResizeAxis, Sizing, WindowAxis,
};
use nncc_core::{Op, Operand, Shape, Tensor, TensorType, View};

/// The units of an input that the rows of an output read. A unit is a row, or for a view an
/// element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reach {
    /// The units in the input.
    pub(super) len: usize,
    /// The first that row 0 reads, which is negative in padding.
    first: isize,
    stride: usize,
    span: usize,
}

impl Reach {
    pub(super) fn pointwise(len: usize) -> Self {
        Self {
            len,
            first: 0,
            stride: 1,
            span: 1,
        }
    }

    pub(super) fn units(&self, rows: &Range<usize>) -> Range<usize> {
        let [start, end] = self
            .padded(rows)
            .map(|unit| unit.clamp(0, self.len as isize) as usize);
        start..end
    }

    /// How far the rows reach past each end.
    pub(super) fn padding(&self, rows: &Range<usize>) -> [usize; 2] {
        let [start, end] = self.padded(rows);
        [-start, end - self.len as isize].map(|amount| amount.max(0) as usize)
    }

    fn padded(&self, rows: &Range<usize>) -> [isize; 2] {
        [
            rows.start * self.stride,
            (rows.end - 1) * self.stride + self.span,
        ]
        .map(|at| at as isize + self.first)
    }
}

/// An operation that works row by row.
pub(super) struct Rowwise<'a> {
    op: &'a Op,
    inputs: Vec<Operand<'a>>,
    output: &'a TensorType,
    axis: usize,
    kind: Kind,
    /// For each input, unless every band reads all of it.
    pub(super) reaches: Vec<Option<Reach>>,
}

enum Kind {
    /// The operator is the same for any rows.
    Pointwise,
    Window(Vec<WindowAxis>),
    View(View),
}

impl<'a> Rowwise<'a> {
    pub(super) fn new(
        op: &'a Op,
        inputs: Vec<Operand<'a>>,
        output: &'a TensorType,
    ) -> Option<Self> {
        let shape = &output.shape;
        let x = &inputs.first()?.ty.shape;
        let axis = shape
            .iter()
            .position(|&len| len > 1)
            .filter(|_| shape.count() > 0 && x.count() > 0)?;
        let len = shape[axis];
        let depth = shape.rank() - axis;
        let pointwise = Some(Reach::pointwise(len));
        let first_only = |reach| {
            (0..inputs.len())
                .map(|n| Some(reach).filter(|_| n == 0))
                .collect()
        };
        let along = || (Kind::Pointwise, first_only(Reach::pointwise(len)));
        let broadcast = |count: usize| {
            let has_rows =
                |n: usize| n < count && inputs[n].ty.shape.iter().nth_back(depth - 1) == Some(&len);
            (
                Kind::Pointwise,
                (0..inputs.len())
                    .map(|n| pointwise.filter(|_| has_rows(n)))
                    .collect(),
            )
        };
        let is_later = |other: i64| shape.axis(other).is_ok_and(|other| other > axis);
        let slide = |axes: Vec<WindowAxis>| {
            Some((first_only(window(&axes, x, axis)?), axes)).map(|(r, a)| (Kind::Window(a), r))
        };
        let has_one_zero_point = inputs
            .get(3)
            .is_none_or(|zeros| zeros.ty.shape.count() == 1);
        let (kind, reaches) = match op {
            // The rows of a batch are its items.
            Op::Conv(_) if axis == 0 => has_one_zero_point.then(along)?,
            Op::ConvTranspose(_) | Op::Pool(_) if axis == 0 => along(),
            Op::Reduce(reduce) if axis == 0 && reduce.keep_dims => along(),
            Op::Resize(resize) if axis == 0 => keeps_items(resize, &inputs).then(along)?,
            Op::Conv(conv) if conv.layout == FeatureLayout::ChannelsLast => {
                slide(conv.axes(x, &inputs[1].ty.shape).ok()?)?
            }
            // An overhang would become padding, which that mean counts.
            Op::Pool(pool) if pool.ceil && pool.kind == PoolKind::PaddedAverage => return None,
            Op::Pool(pool)
                if pool.layout == FeatureLayout::ChannelsLast && !pool.size.is_empty() =>
            {
                slide(pool.axes(x).ok()?)?
            }
            Op::Unary(_)
            | Op::Binary(_)
            | Op::Select
            | Op::Bitcast
            | Op::Cast
            | Op::Requantize(_) => broadcast(inputs.len()),
            Op::Concat(joined)
                if is_later(*joined) && inputs.iter().all(|x| x.ty.shape.count() > 0) =>
            {
                (Kind::Pointwise, vec![pointwise; inputs.len()])
            }
            Op::MatMul(product)
                if !product.transpose_a && inputs[1].ty.shape.rank() == 2 && depth > 1 =>
            {
                has_one_zero_point.then(along)?
            }
            // A band's part of a constant would be packed anew in every run.
            Op::MatMul(_) if depth > 2 && x.rank() > 1 && inputs[1].ty.shape.rank() > 1 => {
                (has_one_zero_point && inputs[1].value.is_none()).then(|| broadcast(2))?
            }
            Op::Affine(other) if is_later(*other) => along(),
            Op::Softmax(softmax) if is_later(softmax.axis) => along(),
            Op::Normalize(normalize) if is_later(normalize.axes[0]) => inputs[1..]
                .iter()
                .all(|factors| factors.ty.shape.rank() < depth)
                .then(along)?,
            Op::Pad(PadMode::Constant) => inputs[1]
                .value?
                .integers()
                .ok()?
                .get(..2 * axis + 2)?
                .iter()
                .all(|&amount| amount == 0)
                .then(along)?,
            _ => {
                let view = op.view(&inputs).ok()??;
                let reach = strided(&view, x, axis)?;
                (Kind::View(view), vec![Some(reach)])
            }
        };
        // Scales along an axis cannot follow a band, unless that axis stays whole and keeps its
        // number.
        let keeps_scales = |ty: &TensorType| match ty.quant.as_ref().and_then(|quant| quant.axis())
        {
            Some(scaled) => ty.shape.rank() - scaled < depth && !matches!(kind, Kind::View(_)),
            None => true,
        };
        let banded = inputs
            .iter()
            .zip(&reaches)
            .filter(|(_, reach): &(_, &Option<Reach>)| reach.is_some());
        banded
            .map(|(x, _)| x.ty)
            .chain([output])
            .all(keeps_scales)
            .then_some(Self {
                op,
                inputs,
                output,
                axis,
                kind,
                reaches,
            })
    }

    pub(super) fn rows(&self) -> usize {
        self.output.shape[self.axis]
    }

    /// Whether a band of the input at `position` is the same band of rows, in the same shape, as
    /// its writer gives.
    pub(super) fn reads_in_step(&self, position: usize) -> bool {
        matches!(self.kind, Kind::Pointwise) && self.reaches[position].is_some()
    }

    /// The operator that computes only `rows`.
    pub(super) fn op(&self, rows: &Range<usize>) -> Op {
        let mut op = self.op.clone();
        match (&self.kind, &mut op) {
            (
                Kind::Window(axes),
                Op::Conv(nncc_core::op::Conv { window, .. })
                | Op::Pool(nncc_core::op::Pool { window, .. }),
            ) => {
                let mut pairs: Vec<_> = axes.iter().map(|axis| [axis.before, axis.after]).collect();
                pairs[self.axis - 1] = self.reaches[0].map_or([0, 0], |reach| reach.padding(rows));
                window.padding = Padding::Explicit(pairs);
            }
            (Kind::View(view), _) => {
                let mut view = View {
                    offset: 0,
                    ..view.clone()
                };
                view.dims[self.axis] = rows.len();
                op = Op::View(view);
            }
            _ => {}
        }
        op
    }

    /// The type of what `rows` read of an input, and its value if that is all of a constant.
    pub(super) fn input(
        &self,
        position: usize,
        rows: &Range<usize>,
    ) -> nncc_core::Result<(TensorType, Option<&Tensor>)> {
        let Operand { ty, value } = self.inputs[position];
        let Some(units) = self.reaches[position].map(|reach| reach.units(rows).len()) else {
            return Ok((ty.clone(), value));
        };
        let shape = match self.kind {
            Kind::View(_) => Shape::new([units])?,
            _ => shortened(
                &ty.shape,
                self.axis + ty.shape.rank() - self.output.shape.rank(),
                units,
            )?,
        };
        Ok((ty.element().shaped(shape), None))
    }

    pub(super) fn output(&self, rows: &Range<usize>) -> nncc_core::Result<TensorType> {
        Ok(self
            .output
            .element()
            .shaped(shortened(&self.output.shape, self.axis, rows.len())?))
    }
}

fn shortened(shape: &Shape, axis: usize, len: usize) -> nncc_core::Result<Shape> {
    let mut dims = shape.to_vec();
    dims[axis] = len;
    Shape::new(dims)
}

/// Whether it leaves the first axis alone, however long that is.
fn keeps_items(resize: &Resize, inputs: &[Operand<'_>]) -> bool {
    let shifts = matches!(
        resize.coordinates,
        Coordinates::HalfPixelUnshifted | Coordinates::Crop { .. }
    );
    let is_idle =
        |axis: &ResizeAxis| resize.sizing == Sizing::Scales && axis.scale == 1.0 && !shifts;
    resize
        .resolve(inputs)
        .is_ok_and(|axes| axes.iter().all(|axis| axis.axis > 0 || is_idle(axis)))
}

/// The reach of a window, if `axis` is spatial, is the input's outermost too, and no row reads
/// padding alone.
fn window(axes: &[WindowAxis], x: &Shape, axis: usize) -> Option<Reach> {
    let &WindowAxis {
        input,
        output,
        kernel,
        stride,
        dilation,
        before,
        ..
    } = axes.get(axis.checked_sub(1)?)?;
    let span = (kernel - 1) * dilation + 1;
    let suits = x[..axis].iter().all(|&len| len == 1)
        && before < span
        && (output - 1) * stride < before + input;
    suits.then_some(Reach {
        len: input,
        first: -(before as isize),
        stride,
        span,
    })
}

/// The reach of a view that never runs backwards.
fn strided(view: &View, x: &Shape, axis: usize) -> Option<Reach> {
    let strides = view.strides[axis..]
        .iter()
        .map(|&stride| usize::try_from(stride).ok())
        .collect::<Option<Vec<_>>>()?;
    let span = 1 + view.dims[axis..]
        .iter()
        .zip(&strides)
        .skip(1)
        .map(|(len, stride)| (len - 1) * stride)
        .sum::<usize>();
    Some(Reach {
        len: x.count(),
        first: view.offset as isize,
        stride: strides[0],
        span,
    })
}
