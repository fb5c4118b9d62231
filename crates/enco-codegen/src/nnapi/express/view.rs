//! Strided views, as a slice, a transposition and a repetition, each left out where it would do
//! nothing.

use std::cmp::Reverse;

use nncc_core::{Shape, TensorType, View};

use super::operators::{STRIDED_SLICE, TRANSPOSE};
use super::tensor::resized;
use super::{NnapiTensor, Result, Writer};
use crate::nnapi::model::Argument;

/// What a view takes from one axis of its source.
#[derive(Clone, Copy, Debug)]
struct Cut {
    length: usize,
    start: usize,
    step: isize,
    count: usize,
}

impl Writer {
    /// Checks that the elements of `x` can be read as `y`.
    pub(super) fn alias(&self, x: &NnapiTensor, y: &TensorType) -> Result {
        keeps_scale(x, y)
            .and_then(|()| self.result(x.clone(), y))
            .map(drop)
    }

    pub(super) fn view(
        &mut self,
        x: &NnapiTensor,
        view: &View,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        keeps_scale(x, y)?;
        if let Some(order) = axis_order(view, x.shape()) {
            return self.transposed(x, &order);
        }
        let view = view.simplified();
        let (dims, strides) = view
            .dims
            .iter()
            .zip(&view.strides)
            .filter(|(_, stride)| **stride != 0)
            .unzip();
        let picked = self.pick(
            x,
            &View {
                offset: view.offset,
                dims,
                strides,
            }
            .simplified(),
        )?;
        if !view.strides.contains(&0) {
            return Ok(picked);
        }
        let each = view
            .dims
            .iter()
            .zip(&view.strides)
            .map(|(&dim, &stride)| if stride == 0 { 1 } else { dim });
        self.tile(
            &picked.reshaped(each.collect::<Vec<_>>())?,
            &resized(y, view.dims)?,
        )
    }

    /// A view that repeats nothing.
    fn pick(&mut self, x: &NnapiTensor, view: &View) -> Result<NnapiTensor> {
        let mut axes: Vec<_> = (0..view.dims.len()).collect();
        axes.sort_by_key(|&axis| Reverse(view.strides[axis].abs()));
        let Some(cuts) = cuts(&view.permuted(&axes), x.shape().count()) else {
            refuse!("it is neither a slice nor a transposition")
        };
        let each = |part: fn(&Cut) -> usize| cuts.iter().map(part).collect::<Vec<_>>();
        let mut x = x.reshaped(each(|cut| cut.length))?;
        if cuts
            .iter()
            .any(|cut| cut.count < cut.length || cut.step < 0)
        {
            let list = |part: fn(&Cut) -> i64| Argument::list(cuts.iter().map(part).collect());
            // An end of -1 would count from the other side, so the mask must say "all the way".
            let open = cuts
                .iter()
                .rev()
                .fold(0, |mask, cut| 2 * mask + i64::from(cut.end() < 0));
            let bounds = [
                list(|cut| cut.start as i64),
                list(Cut::end),
                list(|cut| cut.step as i64),
            ];
            let parameters = [bounds, [0, open, 0].map(Argument::Integer)].concat();
            x = self.apply(
                STRIDED_SLICE,
                &[&x],
                &parameters,
                &resized(&x.ty, each(|cut| cut.count))?,
            )?;
        }
        let mut order: Vec<_> = (0..axes.len()).collect();
        order.sort_by_key(|&position| axes[position]);
        if order.is_sorted() {
            Ok(x)
        } else {
            self.transposed(&x, &order)
        }
    }

    /// A constant stays one, so that a driver can pack it.
    pub(super) fn transposed(&mut self, x: &NnapiTensor, order: &[usize]) -> Result<NnapiTensor> {
        let view = View::dense(x.shape()).permuted(order);
        let moved = |axis| order.iter().position(|&old| Some(old) == axis).unwrap_or(0);
        let quant =
            x.ty.quant
                .as_ref()
                .map(|quant| quant.along(moved(quant.axis())));
        let ty = TensorType {
            dtype: x.ty.dtype,
            quant,
            shape: Shape::new(view.dims.clone())?,
        };
        if view.is_whole(x.shape().count()) {
            return Ok(NnapiTensor {
                ty,
                source: x.source.clone(),
            });
        }
        let Some(value) = x.constant() else {
            return self.apply(TRANSPOSE, &[x], &[Argument::sizes(order)], &ty);
        };
        Ok(value.picked(&view, ty)?.into())
    }
}

fn keeps_scale(x: &NnapiTensor, y: &TensorType) -> Result {
    require!(
        x.ty.element() == y.element(),
        "NNAPI cannot read stored values under another scale"
    );
    Ok(())
}

/// The order of the axes of `shape`, if `view` only changes that and NNAPI needs no reshape to do
/// so.
fn axis_order(view: &View, shape: &Shape) -> Option<Vec<usize>> {
    (view.offset == 0 && view.dims.len() == shape.rank() && shape.rank() <= 4).then_some(())?;
    let strides = shape.strides();
    let mut unused = Vec::from_iter(0..shape.rank());
    let source = |(&length, &stride): (&usize, &isize)| {
        let fits =
            |&axis: &usize| shape[axis] == length && (length == 1 || strides[axis] == stride);
        Some(unused.remove(unused.iter().position(fits)?))
    };
    view.dims.iter().zip(&view.strides).map(source).collect()
}

impl Cut {
    /// The index next to the last one that is taken.
    fn end(&self) -> i64 {
        (self.start as isize + (self.count as isize - 1) * self.step + self.step.signum()) as i64
    }
}

/// Finds a shape for `total` elements of which `view`, whose strides shrink, is a slice.
fn cuts(view: &View, total: usize) -> Option<Vec<Cut>> {
    if view.dims.is_empty() {
        return Some(vec![Cut {
            length: total,
            start: view.offset,
            step: 1,
            count: 1,
        }]);
    }
    let mut outer = total;
    let cuts = view
        .dims
        .iter()
        .zip(&view.strides)
        .enumerate()
        .map(|(axis, (&count, &stride))| {
            let unit = if axis + 1 == view.dims.len() {
                1
            } else {
                common_divisor(outer, stride.unsigned_abs())
            };
            let cut = Cut {
                length: outer / unit,
                start: view.offset % outer / unit,
                step: stride / unit as isize,
                count,
            };
            outer = unit;
            (-1..=cut.length as i64).contains(&cut.end()).then_some(cut)
        });
    cuts.collect()
}

fn common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
