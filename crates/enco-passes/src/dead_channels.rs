//! Dead channel elimination.

use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::op::FeatureLayout;
use nncc_core::{Buffer, DType, Op, Quant, Result, Shape, Tensor, TensorType};

use crate::edit::{insert, replace};
use crate::pattern::{Call, Term};
use crate::{Error, Pass};

/// The most operators between two dense convolutions.
const MAX_BETWEEN: usize = 8;

/// Removes the channels for which a quantised convolution has only weights of zero, back through
/// depthwise convolutions, pools and activations to the filters that compute them. Training with
/// weight decay leaves such channels, in some small networks most of them.
///
/// Floats keep theirs, since zero times NaN is NaN. It comes after
/// [`KernelLayoutConversion`](crate::KernelLayoutConversion).
pub struct DeadChannelElimination;

impl Pass for DeadChannelElimination {
    fn name(&self) -> &str {
        "dead channel elimination"
    }

    fn run(&self, code: &mut Code) -> crate::Result<()> {
        // With its dead filters gone, a layer may turn out to read fewer channels itself.
        let mut open = code.module.all_instrs();
        while let Some(instr) = open.pop() {
            if code.module[instr].block().is_none() {
                continue;
            }
            if let Some(chain) = Call::at(code, instr).and_then(Chain::ending_in) {
                let first = chain
                    .narrow(code)
                    .map_err(|cause| Error::at(&code.module, instr, cause))?;
                open.push(first);
            }
        }
        Ok(())
    }
}

struct Chain {
    /// From the convolution that computes the channels to the last operator before their reader.
    writers: Vec<InstrId>,
    reader: InstrId,
    kept: Vec<usize>,
}

impl Chain {
    fn ending_in(reader: Call<'_>) -> Option<Self> {
        let Op::Conv(conv) = reader.op else {
            return None;
        };
        let filters = filters_of(reader)?;
        let &channels = filters.shape().last()?;
        let kept = kept_channels(&filters).filter(|kept| kept.len() < channels)?;
        let mut writers = Vec::new();
        let mut x = reader.input(0)?;
        while writers.len() <= MAX_BETWEEN {
            let call = x.call().filter(|_| x.is_private() && has_one_scale(x))?;
            writers.insert(0, call.instr);
            match call.op {
                Op::Unary(_) => {}
                Op::Pool(pool) if pool.layout == conv.layout => {}
                Op::Conv(earlier) if earlier.layout == conv.layout => {
                    let shape = filters_of(call)?.shape().clone();
                    let input_channels = channels_of(call.input(0)?, conv.layout)?;
                    (shape[0] == channels).then_some(())?;
                    if shape.last() == Some(&input_channels) {
                        return Some(Self {
                            writers,
                            reader: reader.instr,
                            kept,
                        });
                    }
                    (shape.last() == Some(&1) && input_channels == channels).then_some(())?;
                }
                _ => return None,
            }
            x = call.input(0)?;
        }
        None
    }

    /// Writes the chain anew, and returns its first convolution.
    fn narrow(&self, code: &mut Code) -> Result<InstrId> {
        let mut x = code.module[self.writers[0]].inputs()[0];
        let mut first = None;
        for &instr in &self.writers {
            let (op, mut inputs) = call_on(code, instr, x);
            for constant in &mut inputs[1..] {
                *constant = self.picked(code, *constant, 0)?;
            }
            let old = code.module[code.module[instr].outputs()[0]].clone();
            x = insert(code, instr, op, &inputs, old.element())?;
            code.module.rename(x, old.name());
            code.module.names_mut(instr).clear();
            first = first.or(code.module.bag_of(x).producer());
        }
        let (op, mut inputs) = call_on(code, self.reader, x);
        let rank = code.module[inputs[1]].shape().map_or(1, Shape::rank);
        inputs[1] = self.picked(code, inputs[1], rank - 1)?;
        replace(code, self.reader, op, &inputs);
        Ok(first.expect("a chain has a first writer"))
    }

    /// The kept indices of a constant along an axis, unless it is an empty bias.
    fn picked(&self, code: &mut Code, constant: ObjectId, axis: usize) -> Result<ObjectId> {
        let value = code
            .value(constant)
            .expect("the chain's weights are constants");
        if value.shape().count() == 0 {
            return Ok(constant);
        }
        let ty = value.ty();
        let [_, len, inner] = ty.shape.around(axis);
        let bytes = inner * ty.dtype.size();
        let rows = value.bytes().chunks_exact(len * bytes);
        let data: Vec<u8> = rows
            .flat_map(|row| self.kept.iter().flat_map(|n| &row[n * bytes..][..bytes]))
            .copied()
            .collect();
        let mut dims = ty.shape.to_vec();
        dims[axis] = self.kept.len();
        let mut quant = ty.quant.clone();
        if let Some(old) = ty.quant.as_ref().filter(|quant| quant.axis() == Some(axis)) {
            let (scales, zero_points): (Vec<_>, Vec<_>) =
                self.kept.iter().map(|&n| old.channel(n)).unzip();
            quant = Some(Quant::per_axis(axis, &scales, &zero_points)?);
        }
        let ty = TensorType {
            dtype: ty.dtype,
            quant,
            shape: Shape::new(dims)?,
        };
        let name = code.module[constant].name().to_owned();
        Ok(code.add_constant(&name, Tensor::new(ty, Buffer::copy_of(&data)?.into())?))
    }
}

/// The operator of an instruction, and its inputs with `x` as the first.
fn call_on(code: &Code, instr: InstrId, x: ObjectId) -> (Op, Vec<ObjectId>) {
    let op = code.module[instr]
        .op()
        .expect("a chain is made of operators");
    (
        op.clone(),
        [&[x], &code.module[instr].inputs()[1..]].concat(),
    )
}

/// The channels of a feature map, whose other lengths may be open.
fn channels_of(mut x: Term<'_>, layout: FeatureLayout) -> Option<usize> {
    for _ in 0..MAX_BETWEEN {
        if let Some(shape) = x.object().shape() {
            return shape.get(layout.channel_axis(shape.rank().max(1))).copied();
        }
        let call = x.call()?;
        match call.op {
            Op::Conv(conv) if conv.layout == layout => {
                return call.input(1)?.object().shape()?.first().copied();
            }
            Op::Pool(pool) if pool.layout == layout => {}
            Op::Unary(_) | Op::Requantize(_) => {}
            // One channel may be broadcast to more.
            Op::Binary(_) => {
                let earlier = call
                    .input(1)?
                    .call()
                    .filter(|call| matches!(call.op, Op::Conv(_)));
                let conv = earlier.or(call
                    .input(0)?
                    .call()
                    .filter(|call| matches!(call.op, Op::Conv(_))))?;
                return channels_of(conv.output, layout).filter(|&channels| channels > 1);
            }
            _ => return None,
        }
        x = call.input(0)?;
    }
    None
}

fn has_one_scale(x: Term<'_>) -> bool {
    x.object()
        .quant()
        .is_some_and(|quant| quant.axis().is_none())
}

/// The 8-bit filters of a convolution, if they and its bias are constants of its own.
fn filters_of(conv: Call<'_>) -> Option<Tensor> {
    let filters = conv.input(1).filter(|filters| filters.is_private())?;
    let value = filters.code.value(filters.id)?;
    let has_plain_bias = conv.input(2).is_none_or(|bias| {
        bias.code.value(bias.id).is_some_and(|bias| {
            bias.shape().count() == 0 || bias.shape().dims() == [value.shape()[0]]
        })
    });
    let suits = matches!(value.ty().dtype, DType::I8 | DType::U8)
        && value
            .ty()
            .quant
            .as_ref()?
            .axis()
            .is_none_or(|axis| axis == 0)
        && value.shape().count() > 0
        && has_one_scale(conv.input(0)?)
        && conv.inputs.len() <= 3;
    (suits && has_plain_bias).then(|| value.into_owned())
}

/// The channels that some filter reads, and as many others as fill up the vectors.
fn kept_channels(filters: &Tensor) -> Option<Vec<usize>> {
    let shape = filters.shape();
    let channels = *shape.last()?;
    let taps = shape.count() / (shape[0] * channels);
    let quant = filters.ty().quant.as_ref()?;
    let mut is_read = vec![false; channels];
    for (n, weights) in filters.bytes().chunks_exact(channels).enumerate() {
        let zero = quant.channel(n / taps).1 as u8;
        is_read
            .iter_mut()
            .zip(weights)
            .for_each(|(is_read, &weight)| *is_read |= weight != zero);
        if !is_read.contains(&false) {
            return None;
        }
    }
    let read = is_read.iter().filter(|&&is_read| is_read).count();
    let unit = match read {
        ..=8 => 8,
        9..=128 => 16,
        _ => 32,
    };
    let mut spare = read.max(1).next_multiple_of(unit) - read;
    let mut is_kept =
        |&n: &usize| is_read[n] || spare.checked_sub(1).map(|rest| spare = rest).is_some();
    Some((0..channels).filter(&mut is_kept).collect())
}
