//! Sliding windows, pooling and resizing.

use nncc_core::TensorType;
use nncc_core::op::{
    Coordinates, FeatureLayout, Interpolation, Pool, PoolKind, Resize, ResizeAxis, Sizing,
    WindowAxis,
};

use super::operators::*;
use super::tensor::{keeps_type, resized};
use super::unary::activation;
use super::{NnapiTensor, Result, Writer};
use crate::nnapi::FeatureLevel::{V1_2, V1_3};
use crate::nnapi::model::Argument;

/// Beyond this the sum overflows on some versions of Android, so LiteRT's delegate stops here too.
const MAX_AVERAGE_TAPS: usize = 256;

/// A window over rows and columns. One over a line has a single row.
pub(super) struct Plane([WindowAxis; 2]);

impl Plane {
    /// The padding at each end becomes just what the last position reaches.
    pub(super) fn new(layout: FeatureLayout, axes: &[WindowAxis]) -> Result<Self> {
        Ok(Self(Self::of(layout, axes)?.0.map(|axis| {
            let reach = (axis.output - 1) * axis.stride + span(&axis);
            WindowAxis {
                after: reach.saturating_sub(axis.before + axis.input),
                ..axis
            }
        })))
    }

    pub(super) fn of(layout: FeatureLayout, axes: &[WindowAxis]) -> Result<Self> {
        require!(
            layout == FeatureLayout::ChannelsLast,
            "its channels do not come last"
        );
        let row = WindowAxis {
            input: 1,
            output: 1,
            kernel: 1,
            stride: 1,
            dilation: 1,
            before: 0,
            after: 0,
        };
        match *axes {
            [columns] => Ok(Self([row, columns])),
            [rows, columns] => Ok(Self([rows, columns])),
            _ => refuse!("NNAPI's windows have at most 2 axes"),
        }
    }

    fn dims(&self, shape: &[usize], length: fn(&WindowAxis) -> usize) -> [usize; 4] {
        [
            shape[0],
            length(&self.0[0]),
            length(&self.0[1]),
            shape[shape.len() - 1],
        ]
    }

    pub(super) fn input(&self, x: &NnapiTensor) -> Result<NnapiTensor> {
        x.reshaped(self.dims(x.shape(), |axis| axis.input))
    }

    pub(super) fn filter(&self, shape: &[usize]) -> [usize; 4] {
        self.dims(shape, |axis| axis.kernel)
    }

    pub(super) fn output(&self, y: &TensorType) -> Result<TensorType> {
        resized(y, self.dims(&y.shape, |axis| axis.output))
    }

    /// Whether some position sees nothing but padding, which NNAPI does not allow.
    pub(super) fn has_blind_windows(&self) -> bool {
        self.0
            .iter()
            .any(|axis| axis.before.max(axis.after) >= span(axis))
    }

    /// The explicit padding and the strides. NNAPI lists columns before rows.
    pub(super) fn parameters(&self) -> Vec<Argument> {
        let [rows, columns] = self.0;
        [
            columns.before,
            columns.after,
            rows.before,
            rows.after,
            columns.stride,
            rows.stride,
        ]
        .map(Argument::size)
        .into()
    }

    /// The dilations, unless they have no effect.
    pub(super) fn dilations(&self) -> Option<[Argument; 2]> {
        let [rows, columns] = self.0;
        let is_dilated = self.0.iter().any(|axis| span(axis) > axis.kernel);
        is_dilated.then(|| [columns.dilation, rows.dilation].map(Argument::size))
    }
}

fn span(axis: &WindowAxis) -> usize {
    (axis.kernel - 1) * axis.dilation + 1
}

impl Writer {
    /// Moves the padding from `plane` into an operation of its own.
    pub(super) fn take_padding(
        &mut self,
        plane: &mut Plane,
        x: &NnapiTensor,
    ) -> Result<NnapiTensor> {
        let [rows, columns] = plane.0.each_mut().map(|axis| {
            axis.input += axis.before + axis.after;
            [&mut axis.before, &mut axis.after].map(std::mem::take)
        });
        self.padded(x, &[[0, 0], rows, columns, [0, 0]], None)
    }

    /// NNAPI can only crop a transposed convolution, so outputs past its end must come from added
    /// zeros.
    pub(super) fn reach_outputs(
        &mut self,
        plane: &mut Plane,
        x: NnapiTensor,
    ) -> Result<NnapiTensor> {
        let [rows, columns] = plane.0.each_mut().map(|axis| {
            let end = axis.before + axis.output;
            let full = (axis.input - 1) * axis.stride + span(axis);
            let added = end.saturating_sub(full).div_ceil(axis.stride);
            axis.after = full + added * axis.stride - end;
            added
        });
        if rows + columns == 0 {
            Ok(x)
        } else {
            self.padded(&x, &[[0, 0], [0, rows], [0, columns], [0, 0]], None)
        }
    }

    pub(super) fn pool(
        &mut self,
        pool: &Pool,
        x: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        keeps_type(x, y)?;
        let axes = pool.axes(x.shape())?;
        let mut plane = Plane::new(pool.layout, &axes)?;
        require!(plane.dilations().is_none(), "NNAPI does not dilate a pool");
        let mut x = plane.input(x)?;
        if pool.kind == PoolKind::PaddedAverage
            && plane.0.iter().any(|axis| axis.before + axis.after > 0)
        {
            let overhangs = plane
                .0
                .iter()
                .rev()
                .zip(axes.iter().rev())
                .any(|(a, b)| a.after > b.after);
            require!(!overhangs, "NNAPI cannot count only a part of the padding");
            self.may_restate(&x)?;
            x = self.take_padding(&mut plane, &x)?;
        }
        require!(
            !plane.has_blind_windows(),
            "NNAPI does not pool over padding alone"
        );
        let [rows, columns] = plane.0;
        let (activation, rest) = activation(pool.clamp);
        if pool.kind != PoolKind::Max && x.quant().is_some() {
            let fits = rows.kernel.saturating_mul(columns.kernel) <= MAX_AVERAGE_TAPS;
            require!(
                fits,
                "Android's quantised average may overflow beyond {MAX_AVERAGE_TAPS} taps"
            );
        }
        let own = vec![
            Argument::size(columns.kernel),
            Argument::size(rows.kernel),
            activation,
        ];
        let operator = if pool.kind == PoolKind::Max {
            MAX_POOL_2D
        } else {
            AVERAGE_POOL_2D
        };
        let pooled = self.apply(
            operator,
            &[&x],
            &[plane.parameters(), own].concat(),
            &plane.output(y)?,
        )?;
        self.clamp(pooled, rest)
    }

    pub(super) fn resize(
        &mut self,
        resize: &Resize,
        axes: &[ResizeAxis],
        x: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        keeps_type(x, y)?;
        let axes: Vec<_> = axes
            .iter()
            .filter(|axis| axis.input != axis.output || axis.scale != 1.0)
            .collect();
        let first = match x.shape().rank() {
            4 if axes.iter().all(|axis| matches!(axis.axis, 1 | 2)) => 1,
            _ => axes.iter().map(|axis| axis.axis).min().unwrap_or(0),
        };
        require!(
            axes.iter().all(|axis| axis.axis <= first + 1),
            "NNAPI resizes two neighbouring axes"
        );
        let image = |shape: &[usize]| {
            let rest = shape.iter().skip(first + 2).product();
            let [rows, columns] =
                [first, first + 1].map(|axis| shape.get(axis).copied().unwrap_or(1));
            [shape[..first].iter().product(), rows, columns, rest]
        };
        let x = x.reshaped(image(x.shape()))?;
        let dims = image(&y.shape);
        let (operator, coordinates) = self.sampling(resize, &axes, &x)?;
        // Early drivers disagree on whether the width or the height comes first.
        if dims[1] != dims[2] {
            self.needs(V1_2, "a resize to an oblong")?;
        }
        let mut parameters = vec![Argument::size(dims[2]), Argument::size(dims[1])];
        if coordinates != Coordinates::Asymmetric {
            self.needs(V1_3, "a resize that aligns corners or centres")?;
            let corners = coordinates == Coordinates::AlignCorners;
            parameters.extend([false, corners, !corners].map(Argument::Flag));
        } else if resize.interpolation.is_nearest() {
            parameters.push(Argument::Flag(false));
        }
        self.apply(operator, &[&x], &parameters, &resized(y, dims)?)
    }

    /// NNAPI has LiteRT's rules. Those of ONNX round positions in another way.
    fn sampling(
        &self,
        resize: &Resize,
        axes: &[&ResizeAxis],
        x: &NnapiTensor,
    ) -> Result<(Operator, Coordinates)> {
        use Coordinates::{AlignCorners, Asymmetric, HalfPixel, HalfPixelOrFirst};
        use Interpolation::{Floor, FloorOrCeil, Linear, NearestDown, NearestUp};

        let is_litert = resize.sizing == Sizing::Lengths;
        let is_stretched = axes
            .iter()
            .all(|axis| axis.scale == axis.output as f32 / axis.input as f32);
        // No position is rounded then, and none lies halfway between two inputs.
        let doubles = is_stretched
            && axes.iter().all(|axis| {
                axis.output % axis.input == 0 && (axis.output / axis.input).is_power_of_two()
            });
        let coordinates = match resize.coordinates {
            HalfPixelOrFirst if axes.iter().all(|axis| axis.output > 1) => HalfPixel,
            other => other,
        };
        Ok(match (resize.interpolation, coordinates) {
            (Floor, Asymmetric) | (NearestUp, AlignCorners | HalfPixel) if is_litert => {
                require!(
                    coordinates == resize.coordinates,
                    "NNAPI would pick other elements"
                );
                (RESIZE_NEAREST_NEIGHBOR, coordinates)
            }
            (Floor | FloorOrCeil, Asymmetric) | (NearestUp | NearestDown, HalfPixel) if doubles => {
                (RESIZE_NEAREST_NEIGHBOR, Asymmetric)
            }
            (Linear, Asymmetric | AlignCorners | HalfPixel)
                if is_stretched && !resize.antialias && !resize.exclude_outside =>
            {
                require!(
                    x.quant().is_none(),
                    "Android would round a quantised interpolation differently"
                );
                if !is_litert {
                    self.may_restate(x)?;
                }
                (RESIZE_BILINEAR, coordinates)
            }
            _ => refuse!("NNAPI has no resize that samples in this way"),
        })
    }
}
