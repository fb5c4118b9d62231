//! Matrix products, and the convolutions that are computed as such.

use nncc_core::op::{BinaryKind, Clamp, Conv, ConvTranspose, MatMul, WindowAxis};
use nncc_core::{DType, Shape};

use super::window::{self, Combine};
use super::{Call, Selector};
use crate::Result;
use crate::epilogue::{Epilogue, Output};
use crate::shader::{Shader, THREADS};
use crate::tensor::DeviceTensor;

/// About how many workgroups a large card needs before all of it is busy.
const BUSY: usize = 128;

/// `batches` products of `[rows, depth]` by `[depth, columns]`.
struct Product<'a> {
    batches: usize,
    rows: usize,
    columns: usize,
    /// The depth is this for each tap of the window.
    tap_depth: usize,
    window: &'a [WindowAxis],
    /// Whether the batches are groups of channels, which lie side by side in `left` and in the
    /// result.
    grouped: bool,
    left: DeviceTensor,
    /// Its last two axes are the depth and the columns, or the reverse if `right_by_depth`.
    right: DeviceTensor,
    right_by_depth: bool,
}

impl Selector<'_> {
    pub(super) fn conv(&mut self, conv: &Conv, call: Call<'_>) -> Result {
        window::require_channels_last(conv.layout)?;
        let x = call.input_shape(0);
        let filter = call.input_shape(1);
        let window = conv.axes(x, filter)?;
        let tap_depth = filter[filter.rank() - 1];
        let groups = x[x.rank() - 1] / tap_depth;
        let channels = filter[0];
        let left = call.inputs[0].clone();
        let right = call.inputs[1].clone();
        let y = finished(&call, conv.clamp);
        if tap_depth == 1 && groups > 1 {
            let weights = right
                .arranged(&[channels, filter.count() / channels], &[1, 0])?
                .packed()?;
            let repeated = left
                .arranged(&[x.count(), 1], &[0, 1])?
                .broadcast(&[x.count(), channels / groups]);
            return self.window(Combine::Weighted(weights), &window, channels, &repeated, &y);
        }
        let rows = call.shape.count() / channels;
        let columns = channels / groups;
        let product = Product {
            batches: groups,
            rows,
            columns,
            tap_depth,
            window: &window,
            grouped: true,
            left,
            right,
            right_by_depth: true,
        };
        self.product("Conv", product, &y)
    }

    /// Each pixel times the whole filter, and then the sums of what overlaps. No product is with an
    /// inserted zero.
    pub(super) fn conv_transpose(&mut self, transpose: &ConvTranspose, call: Call<'_>) -> Result {
        window::require_channels_last(transpose.conv.layout)?;
        let x = call.input_shape(0);
        let filter = call.input_shape(1);
        let sizes = call.operands.get(3).map(|_| &call.shape[1..x.rank() - 1]);
        let window = transpose.axes(x, filter, sizes)?;
        let tap_depth = filter[filter.rank() - 1];
        let groups = x[x.rank() - 1] / tap_depth;
        let channels = filter[0];
        let rows = x.count() / x[x.rank() - 1];
        let taps = filter.count() / channels / tap_depth;
        let dims = [rows, groups, taps, channels / groups];
        let patches = self.buffer(DType::F32, &Shape::new(dims)?);
        let product = Product {
            batches: groups,
            rows,
            columns: taps * channels / groups,
            tap_depth,
            window: &[],
            grouped: true,
            left: call.inputs[0].clone(),
            right: call.inputs[1]
                .arranged(&[groups, channels / groups, taps, tap_depth], &[0, 2, 1, 3])?,
            right_by_depth: true,
        };
        self.product("ConvTranspose", product, &patches.clone().into())?;
        let patches = patches.arranged(&dims, &[0, 2, 1, 3])?;
        let y = finished(&call, transpose.conv.clamp);
        self.window(Combine::Overlaps, &window, channels, &patches, &y)
    }

    pub(super) fn matmul(&mut self, matmul: &MatMul, call: Call<'_>) -> Result {
        // As [batch..., kept, depth].
        let by_depth = |x: &DeviceTensor, swap: bool| match x.view.dims[..] {
            [depth] => x.broadcast(&[1, depth]),
            _ if swap => transposed(x),
            _ => x.clone(),
        };
        let a = by_depth(&call.inputs[0], matmul.transpose_a);
        let b = by_depth(&call.inputs[1], !matmul.transpose_b);
        let ([a_batch @ .., rows, depth], [b_batch @ .., columns, _]) =
            (&a.view.dims[..], &b.view.dims[..])
        else {
            unreachable!("both have two axes");
        };
        let batch = Shape::new(a_batch)?.broadcast(&Shape::new(b_batch)?)?;
        let left = a.broadcast(&[batch.dims(), &[*rows, *depth]].concat());
        // With one matrix on the right, those on the left are just more rows.
        let (batches, right) = match b_batch.iter().product() {
            1usize => (1, b.clone()),
            _ => (
                batch.count(),
                b.broadcast(&[batch.dims(), &[*columns, *depth]].concat()),
            ),
        };
        let right_by_depth = right.view.strides.last() == Some(&1);
        let product = Product {
            batches,
            rows: batch.count() / batches * rows,
            columns: *columns,
            tap_depth: *depth,
            window: &[],
            grouped: false,
            left,
            right: if right_by_depth {
                right
            } else {
                transposed(&right)
            },
            right_by_depth,
        };
        self.product("MatMul", product, &finished(&call, matmul.clamp))
    }

    fn product(&mut self, kernel: &'static str, product: Product<'_>, y: &Output) -> Result {
        let Product {
            batches,
            rows,
            columns,
            tap_depth,
            window,
            grouped,
            ..
        } = product;
        let depth = window.iter().map(|axis| axis.kernel).product::<usize>() * tap_depth;
        let tiles = |side: usize| batches * rows.div_ceil(side) * columns.div_ceil(side);
        let steps = |side: usize| depth.div_ceil(4 * THREADS / side);
        // A step multiplies `side / 16` vectors in each thread, and its loads and barriers cost
        // about as much as one.
        let cost = |&side: &usize| {
            tiles(side).max(BUSY) as u128 * (steps(side) * (side / 16 + 1) + 64 / side) as u128
        };
        let side = [64, 32, 16]
            .into_iter()
            .min_by_key(cost)
            .expect("there are three");

        let mut shader = Shader::new(columns);
        shader.numbers([
            ("SIDE", side),
            ("ROWS", rows),
            ("COLUMNS", columns),
            ("DEPTH", depth),
        ]);
        let (channels, left_batch, output_row, output_batch) = match grouped {
            true => (batches * tap_depth, tap_depth, batches * columns, columns),
            false => (depth, rows * depth, columns, rows * columns),
        };
        shader.numbers([
            ("TAP_DEPTH", tap_depth),
            ("CHANNELS", channels),
            ("LEFT_BATCH", left_batch),
        ]);
        shader.numbers([("OUTPUT_ROW", output_row), ("OUTPUT_BATCH", output_batch)]);
        shader.define("RIGHT_BY_DEPTH", product.right_by_depth);
        window::define_taps(&mut shader, window, false)?;
        shader.read("left", &product.left)?;
        shader.read("right", &product.right)?;
        shader.line(include_str!("../shaders/product.wgsl"));
        let dispatch = self.dispatch(
            kernel,
            shader,
            tiles(side),
            steps(side) * (side / 16 + 2),
            y,
        )?;
        dispatch.macs = Some((batches * rows * columns) as u64 * depth as u64);
        Ok(())
    }
}

fn transposed(x: &DeviceTensor) -> DeviceTensor {
    let rank = x.view.dims.len();
    x.viewed(
        x.view.permuted(
            &(0..rank - 2)
                .chain([rank - 1, rank - 2])
                .collect::<Vec<_>>(),
        ),
    )
}

/// The call's output, after its bias and this clamp.
fn finished(call: &Call<'_>, clamp: Clamp) -> Output {
    let mut epilogue = Epilogue::default();
    if let Some(bias) = call.inputs.get(2).filter(|bias| bias.count() > 0) {
        let dims = vec![call.shape.count() / bias.count(), bias.count()];
        let repeated = bias.viewed(nncc_core::View {
            offset: 0,
            dims,
            strides: vec![0, 1],
        });
        epilogue = epilogue.then_with(BinaryKind::Add, repeated);
    }
    epilogue.extend(Epilogue::clamp(clamp));
    call.y.clone().after(epilogue)
}
