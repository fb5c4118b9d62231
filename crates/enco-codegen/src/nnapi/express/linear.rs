//! Convolutions and matrix products.

use nncc_core::op::{Conv, ConvTranspose, MatMul, Rounding};
use nncc_core::{Buffer, DType, Quant, Shape, Tensor, TensorType};

use super::operators::*;
use super::spatial::Plane;
use super::tensor::{resized, same_type};
use super::unary::activation;
use super::{NnapiTensor, Result, Writer};
use crate::nnapi::FeatureLevel::V1_2;
use crate::nnapi::model::Argument;

impl Writer {
    pub(super) fn conv(
        &mut self,
        conv: &Conv,
        inputs: &[NnapiTensor],
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let mut plane = Plane::new(
            conv.layout,
            &conv.axes(inputs[0].shape(), inputs[1].shape())?,
        )?;
        let (filter, bias) = self.filter_and_bias(&plane, conv, inputs, y)?;
        let x = plane.input(&inputs[0])?;
        let channels = x.shape()[3];
        let [count, .., depth] = plane.filter(filter.shape());
        let x = if plane.has_blind_windows() {
            self.take_padding(&mut plane, &x)?
        } else {
            x
        };

        let mut parameters = plane.parameters();
        let (activation, rest) = activation(conv.clamp);
        let (operator, filter) = if depth == channels {
            parameters.push(activation);
            (CONV_2D, filter)
        } else if depth == 1 {
            parameters.extend([Argument::size(count / channels), activation]);
            (DEPTHWISE_CONV_2D, self.transposed(&filter, &[3, 1, 2, 0])?)
        } else {
            require!(
                plane.dilations().is_none(),
                "NNAPI does not dilate a convolution in groups"
            );
            parameters.extend([
                Argument::size(channels / depth),
                activation,
                Argument::Flag(false),
            ]);
            (GROUPED_CONV_2D, filter)
        };
        if let Some(dilations) = plane.dilations() {
            self.needs(V1_2, "dilation")?;
            parameters.extend([Argument::Flag(false)].into_iter().chain(dilations));
        }
        let sums = self.apply(
            operator,
            &[&x, &filter, &bias],
            &parameters,
            &plane.output(y)?,
        )?;
        self.clamp(sums, rest)
    }

    pub(super) fn conv_transpose(
        &mut self,
        transpose: &ConvTranspose,
        inputs: &[NnapiTensor],
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let conv = &transpose.conv;
        let sizes = &y.shape[1..y.shape.rank() - 1];
        let axes = transpose.axes(inputs[0].shape(), inputs[1].shape(), Some(sizes))?;
        let mut plane = Plane::of(conv.layout, &axes)?;
        let (filter, bias) =
            self.filter_and_bias(&plane, conv, &inputs[..inputs.len().min(3)], y)?;
        let x = plane.input(&inputs[0])?;
        let is_plain = plane.dilations().is_none() && filter.shape()[3] == x.shape()[3];
        require!(
            is_plain,
            "NNAPI's transposed convolution has neither groups nor dilation"
        );
        let x = self.reach_outputs(&mut plane, x)?;
        let (activation, rest) = activation(conv.clamp);
        let parameters = [plane.parameters(), vec![activation, Argument::Flag(false)]].concat();
        let sums = self.apply(
            TRANSPOSE_CONV_2D,
            &[&x, &filter, &bias],
            &parameters,
            &plane.output(y)?,
        )?;
        self.clamp(sums, rest)
    }

    pub(super) fn matmul(
        &mut self,
        product: &MatMul,
        inputs: &[NnapiTensor],
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let mut a = inputs[0].clone();
        let b = &inputs[1];
        rounds_alike(inputs, y, product.rounding)?;
        same_type(b, y)?;
        let (batches, matrix) = b.shape().split_at(b.shape().rank().saturating_sub(2));
        require!(
            batches.iter().all(|&length| length == 1),
            "NNAPI multiplies by one matrix, not by a batch"
        );
        let weights = match *matrix {
            [_, _] if product.transpose_b => b.reshaped(matrix)?,
            [_, _] => self.transposed(&b.reshaped(matrix)?, &[1, 0])?,
            _ => b.reshaped([1, b.shape().count()])?,
        };
        let columns = weights.shape()[0];
        let depth = weights.shape()[1];
        let rows = y.shape.count() / columns;
        if let (true, &[.., _, each]) = (product.transpose_a, a.shape().dims()) {
            a = self.transposed(&a.reshaped([rows / each, depth, each])?, &[0, 2, 1])?;
        }
        let bias = self.bias(inputs, &weights, y)?;
        let (activation, rest) = activation(product.clamp);
        let tensors = [&a.reshaped([rows, depth])?, &weights, &bias];
        let sums = self.apply(
            FULLY_CONNECTED,
            &tensors,
            &[activation],
            &resized(y, [rows, columns])?,
        )?;
        self.clamp(sums, rest)
    }

    fn filter_and_bias(
        &self,
        plane: &Plane,
        conv: &Conv,
        inputs: &[NnapiTensor],
        y: &TensorType,
    ) -> Result<(NnapiTensor, NnapiTensor)> {
        rounds_alike(inputs, y, conv.rounding)?;
        let mut filter = inputs[1].reshaped(plane.filter(inputs[1].shape()))?;
        match filter
            .ty
            .quant
            .as_ref()
            .filter(|quant| quant.axis().is_some())
        {
            None => same_type(&filter, y)?,
            Some(quant) => {
                let symmetric = quant
                    .zero_points()
                    .iter()
                    .all(|&zero_point| zero_point == 0);
                require!(
                    symmetric && filter.ty.dtype == DType::I8 && filter.constant().is_some(),
                    "NNAPI has a scale for each channel only on constant, symmetric int8 filters"
                );
                // NNAPI wants every scale above zero. The least one has the same multiplier, which
                // is 0.
                let scales: Vec<_> = quant
                    .scales()
                    .iter()
                    .map(|scale| scale.max(f32::MIN_POSITIVE))
                    .collect();
                filter.ty.quant = Some(Quant::per_axis(0, &scales, quant.zero_points())?);
            }
        }
        let bias = self.bias(inputs, &filter, y)?;
        Ok((filter, bias))
    }

    /// NNAPI always takes a bias, and wants to be told its scale unless each channel has its own.
    fn bias(
        &self,
        inputs: &[NnapiTensor],
        weights: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let dtype = if y.quant.is_some() {
            DType::I32
        } else {
            y.dtype
        };
        let mut ty = TensorType::new(dtype, Shape::new([weights.shape()[0]])?);
        let output = y.quant.as_ref().and_then(Quant::uniform);
        if let (Some((a, _)), Some((b, _)), Some((scale, _))) =
            (inputs[0].quant(), weights.quant(), output)
        {
            ty.quant = Some(Quant::per_tensor(a * b, 0)?);
            if scale <= a * b {
                self.needs(V1_2, "an output with finer steps than its sums")?;
            }
        }
        let Some(bias) = inputs.get(2).filter(|bias| bias.shape().count() > 0) else {
            return Ok(Tensor::new(ty.clone(), Buffer::zeroed(ty.bytes())?.into())?.into());
        };
        require!(
            y.quant.is_none() || bias.constant().is_some(),
            "its quantised bias is not a constant"
        );
        Ok(NnapiTensor {
            ty,
            source: bias.source.clone(),
        })
    }
}

/// Checks the types of the input and the output, and that the sums are rounded twice, as Android's
/// all are.
fn rounds_alike(inputs: &[NnapiTensor], y: &TensorType, rounding: Rounding) -> Result {
    require!(
        inputs[0].ty.dtype.is_float() || y.quant.is_some(),
        "NNAPI does not give plain sums of integers"
    );
    same_type(&inputs[0], y)?;
    require!(inputs[0].shape().count() > 0, "NNAPI has no empty tensors");
    require!(
        y.quant.is_none() || rounding == Rounding::FixedPoint,
        "NNAPI would round its sums differently"
    );
    Ok(())
}
