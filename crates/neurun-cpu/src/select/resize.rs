//! Resampling, one axis at a time.

use neurun_kernels::{
    BilinearOperands, Gather, GatherOperands, IntegerBilinear, Interpolate, InterpolateOperands,
    UnaryOperands, Upsample,
};
use nncc_core::op::{Coordinates, Interpolation, Resize, ResizeAxis, ResizeLine, Sizing};
use nncc_core::{DType, Op, Shape, View};

use super::tensor::{no_kernel, table_len};
use super::{HostTensor, Result, Selector};

/// In bytes. Shorter pixels are gathered faster than they are copied as a part of a vector.
const LEAST_UPSAMPLED_PIXEL: usize = 16;

/// How often each of `input` elements comes in a row, if that is all that happens along the line.
fn repeats(line: &ResizeLine<'_>, input: usize) -> Option<usize> {
    let output = line.axis.output;
    let is_crop = matches!(line.resize.coordinates, Coordinates::Crop { .. });
    if is_crop || !line.resize.interpolation.is_nearest() || !output.is_multiple_of(input) {
        return None;
    }
    let factor = output / input;
    (0..output)
        .all(|n| line.nearest(n) == n / factor)
        .then_some(factor)
}

impl Selector<'_> {
    pub(super) fn resize(
        &mut self,
        resize: &Resize,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let x = &inputs[0];
        let nearest = resize.interpolation.is_nearest();
        if x.ty.element() != y.ty.element()
            || (!nearest && !x.is_bytes() && x.dtype() != DType::F32)
        {
            return no_kernel(&[x, y]);
        }
        let lines = resize.lines(&HostTensor::operands(inputs))?;
        for line in &lines {
            table_len(line.axis.output.saturating_mul(line.taps()))?;
        }
        if lines.is_empty() {
            return self.fill(x, y);
        }
        if !nearest && x.is_bytes() {
            return self.resize_bytes(resize, x, y);
        }
        if let Some(kernel) = self.upsample(&lines, x, y) {
            return self.push(kernel, UnaryOperands { x, y }).map(drop);
        }
        let mut from = x.clone();
        for (n, line) in lines.iter().enumerate() {
            let mut dims = from.shape().to_vec();
            dims[line.axis.axis] = line.axis.output;
            let into = if n + 1 == lines.len() {
                y.clone()
            } else {
                self.temporary(y.ty.element().shaped(Shape::new(dims)?))
            };
            self.resize_axis(line, &from, &into)?;
            from = into;
        }
        match resize.coordinates {
            Coordinates::Crop { outside } => self.fill_outside(&lines, outside, y),
            _ => Ok(()),
        }
    }

    /// The kernel for a resize that only repeats pixels, along their rows and columns.
    fn upsample(
        &self,
        lines: &[ResizeLine<'_>],
        x: &HostTensor,
        y: &HostTensor,
    ) -> Option<Upsample> {
        // Of axes that grow, the inner one comes first.
        let [columns, rows] = lines else { return None };
        if self.is_trial() || rows.axis.axis + 1 != columns.axis.axis || y.count() == 0 {
            return None;
        }
        let [lines, pixels, channels] = x.shape().around(columns.axis.axis);
        let element_bytes = x.dtype().size();
        let column_factor = repeats(columns, pixels)?;
        let is_of_words =
            channels * element_bytes == size_of::<u32>() && matches!(column_factor, 2 | 4);
        (is_of_words || channels * element_bytes >= LEAST_UPSAMPLED_PIXEL).then_some(Upsample {
            rows: lines,
            columns: pixels,
            channels,
            element_bytes,
            row_factor: repeats(rows, x.shape()[rows.axis.axis])?,
            column_factor,
            tasks: self.vector_tasks(y.count(), 1),
        })
    }

    fn resize_axis(&mut self, line: &ResizeLine<'_>, x: &HostTensor, y: &HostTensor) -> Result {
        let [outer, input, inner] = x.shape().around(line.axis.axis);
        let output = line.axis.output;
        // A trial reads no table, and a long one takes seconds.
        let entries = 0..if self.is_trial() { 0 } else { output };
        if line.resize.interpolation.is_nearest() {
            let sources: Vec<_> = entries.map(|n| line.nearest(n) as i64).collect();
            let kernel = Gather {
                batches: 1,
                len: input,
                inner_bytes: inner * x.dtype().size(),
            };
            self.push(
                kernel,
                GatherOperands {
                    x,
                    indices: &HostTensor::table(&sources)?,
                    y,
                },
            )?;
        } else {
            let (sources, weights): (Vec<u32>, Vec<f32>) =
                entries.flat_map(|n| line.weights(n)).unzip();
            let taps = line.taps();
            let lanes = self.target().lanes();
            let tasks = self.vector_tasks(y.count(), 2 * line.taps());
            let kernel = Interpolate {
                outer,
                input,
                output,
                inner,
                taps,
                tasks,
                transposed_rows: if inner == 1 && 2 * outer >= lanes && !self.is_frugal() {
                    lanes
                } else {
                    1
                },
            };
            self.push(
                kernel,
                InterpolateOperands {
                    x,
                    sources: &HostTensor::table(&sources)?,
                    weights: &HostTensor::table(&weights)?,
                    y,
                },
            )?;
        }
        Ok(())
    }

    /// LiteRT's bilinear rule, which weighs both axes before it rounds.
    fn resize_bytes(&mut self, resize: &Resize, x: &HostTensor, y: &HostTensor) -> Result {
        let (&[images, rows, columns, channels], &[same_images, .., same_channels]) =
            (x.shape().dims(), y.shape().dims())
        else {
            decline!("expected images with two spatial axes");
        };
        if (images, channels) != (same_images, same_channels) {
            decline!("only the rows and columns of quantised images can be interpolated");
        }
        if (resize.interpolation, resize.sizing, resize.antialias)
            != (Interpolation::Linear, Sizing::Lengths, false)
        {
            decline!("quantised images can only be interpolated by LiteRT's bilinear rule");
        }
        let signed = x.dtype() == DType::I8;
        let table = |axis: usize| {
            let input = x.shape()[axis];
            let output = y.shape()[axis];
            table_len(output.saturating_mul(3))?;
            let axis = ResizeAxis {
                axis,
                input,
                output,
                scale: output as f32 / input as f32,
                region: [0.0, 1.0],
            };
            HostTensor::table(&ResizeLine { resize, axis }.byte_table(signed))
        };
        let rows = [rows, y.shape()[1]];
        let columns = [columns, y.shape()[2]];
        let images = y.shape()[0];
        let tasks = self.vector_tasks(y.count(), 16).min(images * rows[1]);
        self.push(
            IntegerBilinear {
                images,
                rows,
                columns,
                channels,
                signed,
                tasks,
            },
            BilinearOperands {
                x,
                rows: &table(1)?,
                columns: &table(2)?,
                y,
            },
        )?;
        Ok(())
    }

    /// Overwrites the outputs whose position lies outside the input.
    fn fill_outside(&mut self, lines: &[ResizeLine<'_>], value: f32, y: &HostTensor) -> Result {
        let filler = self.apply(&Op::Cast, &[HostTensor::table(&[value])?], y.dtype())?;
        for line in lines {
            let axis = line.axis.axis;
            let mut start = 0;
            let outside: Vec<_> = (0..line.axis.output).map(|n| line.is_outside(n)).collect();
            for run in outside.chunk_by(bool::eq) {
                let mut part = View::dense(y.shape());
                part.offset = start * part.strides[axis] as usize;
                part.dims[axis] = run.len();
                if run[0] {
                    self.copy(
                        (
                            &filler,
                            &View::broadcast(filler.shape(), &Shape::new(part.dims.clone())?)?,
                        ),
                        (y, &part),
                    )?;
                }
                start += run.len();
            }
        }
        Ok(())
    }
}
