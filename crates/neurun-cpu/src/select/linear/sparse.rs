//! When skipping the zeros of an input may pay.

use neurun_kernels::{ConvShape, FloatConv, FloatReduce, Reduction, SparseConv, UnaryOperands};
use nncc_core::{DType, Shape, TensorType};

use super::Linear;
use crate::cache::Recipe;
use crate::select::{HostTensor, Result, Selector};

/// Fewer pixels do not pay for bringing weights into the nearest cache.
const LEAST_PIXELS: usize = 16;

/// With fewer channels the lists are too short.
const LEAST_CHANNELS: usize = 64;

impl Selector<'_> {
    /// The kernel that tries skipping in the place of `dense`, if the input is likely to have zeros.
    pub(super) fn sparse(
        &mut self,
        linear: &Linear,
        dense: FloatConv,
        packed: &HostTensor,
    ) -> Result<Option<SparseConv>> {
        let ConvShape {
            window,
            filters,
            band_rows,
            task_panels,
            ..
        } = dense.shape;
        let suits = linear.x.is_rectified
            && SparseConv::is_for(self.target())
            && !(self.is_frugal() || self.is_plain() || self.is_trial())
            && linear.groups == 1
            && !dense.shape.filters_per_image
            && window.channels >= LEAST_CHANNELS
            && band_rows * window.columns.output >= LEAST_PIXELS
            && task_panels >= 2
            && filters.filters >= 2 * filters.panel_filters();
        if !suits || !self.is_finite(packed)? {
            return Ok(None);
        }
        Ok(Some(SparseConv {
            dense,
            tasks: dense.tasks,
        }))
    }

    /// Whether packed floats are constant and have a finite sum. Zero times infinity is not zero.
    fn is_finite(&mut self, packed: &HostTensor) -> Result<bool> {
        if packed.constant.is_none() {
            return Ok(false);
        }
        let sum = self.ahead(Recipe::Sum, &[packed], |selector| {
            let x = packed.retyped(TensorType::new(DType::F32, packed.shape().clone()))?;
            let y = selector.temporary(TensorType::new(DType::F32, Shape::default()));
            let kernel = FloatReduce {
                outer: 1,
                len: x.count(),
                inner: 1,
                tasks: 1,
                reduction: Reduction::Sum,
                divisor: 1.0,
            };
            selector.push(kernel, UnaryOperands { x: &x, y: &y })?;
            Ok(y)
        })?;
        Ok(sum.constant.is_some_and(|sum| sum.numbers()[0].is_finite()))
    }
}
