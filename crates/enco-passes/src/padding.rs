//! Padding folding.

use coco_ir::{Code, FeatureLayout, InstrId, ObjectId};
use nncc_core::op::{Conv, PadMode, Padding, Pool, PoolKind, Window, WindowAxis};
use nncc_core::{Op, Shape};

use crate::edit::{discard, is_state};
use crate::{Pass, Result};

/// Lets a convolution or a pool do the padding of its input itself, where that gives the same
/// values.
///
/// The `Pad` stays for as long as anything else reads it.
pub struct PaddingFolding;

impl Pass for PaddingFolding {
    fn name(&self) -> &str {
        "padding folding"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            let Some((pad, op)) = folded(code, instr) else {
                continue;
            };
            let module = &mut code.module;
            *module
                .op_mut(instr)
                .expect("only operators are folded into") = op;
            module.set_input(instr, 0, pad.input);
            let names = module[pad.instr].names().to_vec();
            module.names_mut(instr).splice(..0, names);
            if !module.bag_of(pad.output).is_used() {
                discard(code, pad.instr);
            }
        }
        Ok(())
    }
}

/// The padding before `instr`, and the operator that does the work of both.
fn folded(code: &Code, instr: InstrId) -> Option<(Pad, Op)> {
    let op = code.module[instr].op()?;
    let &input = code.module[instr].inputs().first()?;
    let pad = matches!(op, Op::Conv(_) | Op::Pool(_)).then(|| Pad::that_writes(code, input))??;
    let op = match op {
        Op::Conv(conv) if pad.is_zero => Op::Conv(Conv {
            window: pad.widen(&conv.window, conv.layout)?,
            ..conv.clone()
        }),
        Op::Pool(pool) if !pool.size.is_empty() => Op::Pool(fold_into_pool(code, &pad, pool)?),
        _ => return None,
    };
    Some((pad, op))
}

fn fold_into_pool(code: &Code, pad: &Pad, pool: &Pool) -> Option<Pool> {
    let mut folded = Pool {
        window: pad.widen(&pool.window, pool.layout)?,
        ..pool.clone()
    };
    let input = &code.module[pad.input];
    let padded = &code.module[pad.output];
    let unpadded = |axes: Vec<WindowAxis>| axes.iter().all(|axis| axis.before + axis.after == 0);
    let exact = match pool.kind {
        PoolKind::Max => pad.is_lowest,
        // A quantised average rounds stored values, whose zero is not the real one.
        _ if !pad.is_zero || !input.dtype().is_float() || pool.ceil => false,
        PoolKind::Average => unpadded(pool.axes(padded.shape()?).ok()?),
        PoolKind::PaddedAverage => true,
    };
    if pool.kind == PoolKind::Average {
        folded.kind = PoolKind::PaddedAverage;
    }
    (exact && same_windows(pool, padded.shape()?, &folded, input.shape()?)?).then_some(folded)
}

/// Whether `new` has as many windows as `old`, each with a tap inside the map.
fn same_windows(old: &Pool, padded: &Shape, new: &Pool, input: &Shape) -> Option<bool> {
    Some(
        old.axes(padded)
            .ok()?
            .iter()
            .zip(new.axes(input).ok()?)
            .all(|(old, new)| {
                let first_reaches = (new.kernel - 1) * new.dilation >= new.before;
                let last_starts_in_time =
                    new.output.saturating_sub(1) * new.stride < new.before + new.input;
                let cannot_step_over = new.dilation <= new.input;
                old.output == new.output && first_reaches && last_starts_in_time && cannot_step_over
            }),
    )
}

/// A `Pad` with constant amounts and value, which neither crops nor changes the type.
struct Pad {
    instr: InstrId,
    input: ObjectId,
    output: ObjectId,
    amounts: Vec<[usize; 2]>,
    /// It fills with a real zero.
    is_zero: bool,
    /// It fills with a value that no element can be below. For floats that is only minus infinity.
    is_lowest: bool,
}

impl Pad {
    fn that_writes(code: &Code, output: ObjectId) -> Option<Self> {
        let module = &code.module;
        let instr = module.bag_of(output).producer()?;
        let home = module.bag_of(output).home();
        let (Some(Op::Pad(PadMode::Constant)), &[input, amounts, ref fill @ ..]) =
            (module[instr].op(), module[instr].inputs())
        else {
            return None;
        };
        let element = module[input].element();
        // State may be updated between the padding and its reader.
        if is_state(module, input)
            || !module[output].has_type_of(&module[home])
            || module[output].element() != element
        {
            return None;
        }
        let zero = f64::from(
            element
                .quant
                .as_ref()
                .map_or(Some((1.0, 0)), |quant| quant.uniform())?
                .1,
        );
        let fill = match *fill {
            [] => zero,
            [fill] if module[fill].element() == element => code
                .value(fill)
                .filter(|fill| fill.shape().count() == 1)?
                .numbers()[0],
            _ => return None,
        };
        let lowest = element
            .dtype
            .quantised_range()
            .map_or(f64::NEG_INFINITY, |range| f64::from(*range.start()));
        let amounts = code.value(amounts)?.integers().ok()?;
        let (pairs, []) = amounts.as_chunks::<2>() else {
            return None;
        };
        let pairs = pairs
            .iter()
            .map(|&[before, after]| Some([before.try_into().ok()?, after.try_into().ok()?]));
        let amounts = pairs.collect::<Option<_>>()?;
        Some(Self {
            instr,
            input,
            output,
            amounts,
            is_zero: fill == zero,
            is_lowest: fill == lowest,
        })
    }

    /// `window` with this padding added to its own, if this pads only spatial axes.
    fn widen(&self, window: &Window, layout: FeatureLayout) -> Option<Window> {
        let rank = self.amounts.len();
        if rank < 3
            || self.amounts[0] != [0, 0]
            || self.amounts[layout.channel_axis(rank)] != [0, 0]
        {
            return None;
        }
        let mut amounts = self.amounts[layout.spatial_axes(rank)].to_vec();
        match &window.padding {
            Padding::Valid => {}
            Padding::Explicit(own) if own.len() == amounts.len() => {
                let pairs = amounts
                    .as_flattened_mut()
                    .iter_mut()
                    .zip(own.as_flattened());
                pairs.for_each(|(amount, &own)| *amount = amount.saturating_add(own));
            }
            _ => return None,
        }
        Some(Window {
            padding: Padding::Explicit(amounts),
            ..window.clone()
        })
    }
}
