//! Operators that move elements, or mix a few by a table.

use nncc_core::op::{Coordinates, Indexing, PadMode, Resize};
use nncc_core::{DType, Shape, View};

use super::{Call, Selector};
use crate::Result;
use crate::epilogue::Output;
use crate::shader::Shader;
use crate::tensor::DeviceTensor;

/// The most entries in the table of one axis.
const MAX_TABLE: usize = 1 << 20;

/// How one axis is made anew: for each output, the same number of inputs. Without weights that is
/// one.
struct Table {
    axis: usize,
    outputs: usize,
    sources: Vec<i32>,
    weights: Option<Vec<f32>>,
}

impl Selector<'_> {
    pub(super) fn tile(&mut self, call: Call<'_>) -> Result {
        let x = &call.inputs[0];
        let axes = x
            .view
            .dims
            .iter()
            .zip(&x.view.strides)
            .zip(call.shape.iter());
        let (dims, strides) = axes
            .flat_map(|((&own, &stride), all)| [(all / own, 0), (own, stride)])
            .unzip();
        self.copy(
            &x.viewed(View {
                offset: 0,
                dims,
                strides,
            }),
            call.y,
        )
    }

    pub(super) fn concat(&mut self, axis: usize, call: Call<'_>) -> Result {
        let mut place = View::dense(call.shape);
        for part in call.inputs {
            place.dims[axis] = part.view.dims[axis];
            self.copy(part, call.y.value.viewed(place.clone()).into())?;
            place.offset += place.dims[axis] * place.strides[axis] as usize;
        }
        Ok(())
    }

    pub(super) fn pad(&mut self, mode: PadMode, call: Call<'_>) -> Result {
        let amounts = call.operands[1]
            .value
            .ok_or("the amounts must be constant")?
            .integers()?;
        let pairs = amounts.as_chunks::<2>().0.iter().enumerate();
        let x = call.input_shape(0);
        if mode != PadMode::Constant {
            let table = |(axis, &pair): (usize, _)| {
                let outputs = check_table(call.shape[axis], 1)?;
                let sources = (0..outputs)
                    .map(|at| mode.source(x[axis], pair, at) as i32)
                    .collect();
                Ok(Table {
                    axis,
                    outputs,
                    sources,
                    weights: None,
                })
            };
            let tables = pairs
                .filter(|(_, pair)| **pair != [0, 0])
                .map(table)
                .collect::<Result<_>>()?;
            return self.resample(tables, call);
        }
        let mut from = View::dense(x);
        let mut into = View::dense(call.shape);
        for (axis, &[before, after]) in pairs {
            let kept = (x[axis] as i64 + before.min(0) + after.min(0)).max(0) as usize;
            from.dims[axis] = kept;
            into.dims[axis] = kept;
            from.offset += -before.min(0) as usize * from.strides[axis] as usize;
            into.offset += before.max(0) as usize * into.strides[axis] as usize;
        }
        if from.count() == 0 {
            decline!("it keeps nothing of its input");
        }
        let filler = call
            .inputs
            .get(2)
            .map_or_else(|| DeviceTensor::table(&[0f32]), |value| Ok(value.clone()))?;
        self.copy(
            &filler.arranged(&[], &[])?.broadcast(call.shape),
            call.y.clone(),
        )?;
        self.copy(
            &call.inputs[0].viewed(from),
            call.y.value.viewed(into).into(),
        )
    }

    pub(super) fn resize(&mut self, resize: &Resize, call: Call<'_>) -> Result {
        if let Coordinates::Crop { .. } = resize.coordinates {
            decline!("the GPU has no kernel that crops as it resizes");
        }
        let mut tables = Vec::new();
        for line in resize.lines(call.operands)? {
            let axis = line.axis.axis;
            let outputs = check_table(line.axis.output, line.taps())?;
            tables.push(if resize.interpolation.is_nearest() {
                Table {
                    axis,
                    outputs,
                    sources: (0..outputs).map(|n| line.nearest(n) as i32).collect(),
                    weights: None,
                }
            } else {
                let taps = (0..outputs).flat_map(|n| line.weights(n));
                let (sources, weights) =
                    taps.map(|(source, weight)| (source as i32, weight)).unzip();
                Table {
                    axis,
                    outputs,
                    sources,
                    weights: Some(weights),
                }
            });
        }
        self.resample(tables, call)
    }

    /// Applies the tables in turn.
    fn resample(&mut self, tables: Vec<Table>, call: Call<'_>) -> Result {
        let mut x = call.inputs[0].clone();
        let mut shape = call.input_shape(0).clone();
        for (
            n,
            Table {
                axis,
                outputs,
                sources,
                weights,
            },
        ) in tables.iter().enumerate()
        {
            let mut dims = shape.to_vec();
            let [outer, length, inner] = shape.around(*axis);
            dims[*axis] = *outputs;
            shape = Shape::new(dims)?;
            let y = if n + 1 == tables.len() {
                call.y.clone()
            } else {
                self.buffer(DType::F32, &shape).into()
            };
            let mut shader = rows(
                &x,
                [outer, length, inner],
                &DeviceTensor::table(sources)?,
                *outputs,
            )?;
            if let Some(weights) = weights {
                shader.numbers([("TAPS", weights.len() / outputs)]);
                shader.read("weights", &DeviceTensor::table(weights)?)?;
                shader.line(include_str!("../shaders/interpolate.wgsl"));
                self.map("Interpolate", shader, weights.len() / outputs, &y)?;
            } else {
                self.pick(shader, false, &y)?;
            }
            x = y.value;
        }
        if tables.is_empty() {
            self.copy(&x, call.y)
        } else {
            Ok(())
        }
    }

    pub(super) fn gather(&mut self, indexing: Indexing, call: Call<'_>) -> Result {
        let Indexing::Slices { axis, batch } = indexing else {
            decline!("the GPU gathers only slices")
        };
        let x = call.input_shape(0);
        let indices = &call.inputs[1];
        let [outer, length, inner] = x.around(x.axis(axis)?);
        let batches = x[..batch].iter().product::<usize>();
        let shader = rows(
            &call.inputs[0],
            [outer / batches, length, inner],
            indices,
            indices.count() / batches,
        )?;
        let known = call.operands[1]
            .value
            .map(|indices| indices.integers())
            .transpose()?;
        let range = -(length as i64)..length as i64;
        self.pick(
            shader,
            !known.is_some_and(|known| known.iter().all(|index| range.contains(index))),
            &call.y,
        )
    }

    /// Gathers rows. If an index `may_stray`, the shader tells the host.
    fn pick(&mut self, mut shader: Shader, may_stray: bool, y: &Output) -> Result {
        let mut raise = String::new();
        if may_stray {
            let alarm = self.buffer(DType::U32, &Shape::default());
            self.alarms.push((self.sizes.len() - 1, self.name.clone()));
            raise = format!(
                "atomicStore(&{}[0], 1u);",
                shader.bind(&alarm.storage, "atomic<u32>")
            );
        }
        shader.line(format_args!("fn raise_alarm() {{ {raise} }}"));
        shader.line(include_str!("../shaders/gather.wgsl"));
        self.map("Gather", shader, 0, y).map(drop)
    }
}

/// The start of a shader that makes `picks` rows from each of `x`'s matrices.
fn rows(
    x: &DeviceTensor,
    [outer, length, inner]: [usize; 3],
    indices: &DeviceTensor,
    picks: usize,
) -> Result<Shader> {
    let mut shader = Shader::new(inner);
    shader.numbers([
        ("OUTER", outer),
        ("LENGTH", length),
        ("INNER", inner),
        ("PICKS", picks),
    ]);
    shader.read("x", x)?;
    shader.read_indices(indices);
    Ok(shader)
}

fn check_table(outputs: usize, taps: usize) -> Result<usize> {
    if outputs.saturating_mul(taps) > MAX_TABLE {
        decline!("an axis needs over the limit of {MAX_TABLE} weights");
    }
    Ok(outputs)
}
