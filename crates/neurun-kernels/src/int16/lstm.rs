//! The step of an integer LSTM.

use super::functions::inverse_root;
use super::gates::{ONE, divide, sigmoid, tanh};
use super::steps::{LANES, combine, saturate, update};
use crate::operands::operands;
use crate::{Clause, Fault, Isa, List, Multiplier, Number, Plain, Slices, StepOutput};

/// The factors that bring each term to a gate's scale.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct GateScales {
    pub input: Multiplier,
    pub recurrent: Multiplier,
    pub peephole: Multiplier,
    pub norm: Multiplier,
    /// Stands for a variance below 1.
    pub least_variance: i32,
}

operands! {
    /// `work` has [`IntegerLstm::work_bytes`].
    IntegerLstmOperands { input_sums, recurrent_sums, cell, peepholes, norm_weights, norm_biases => hidden, next_cell, work }
}

/// The gates of one step.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerLstm {
    pub units: usize,
    /// Input, forget, cell and output. Without the first, the input gate is one less the forget
    /// gate.
    pub gates: List<GateScales>,
    /// The integer bits of the cell, from 0 to 6.
    pub cell_bits: u32,
    /// The greatest stored magnitude of the cell.
    pub clip: i32,
    /// From a product of two gates to the output's steps.
    pub hidden: Multiplier,
    pub output: StepOutput,
}

impl Plain for IntegerLstm {
    type Operands = IntegerLstmOperands;

    fn contract(&self) -> IntegerLstmOperands<Clause, Clause> {
        let gates = self.gates.len() * self.units;
        let cells = Clause::of(Number::I16, self.units).or_more();
        IntegerLstmOperands {
            input_sums: Clause::ints(gates).or_more(),
            recurrent_sums: Clause::ints(gates).or_more(),
            cell: cells,
            peepholes: Clause::of(Number::I16, gates).optional(),
            norm_weights: Clause::of(Number::I16, gates).optional(),
            norm_biases: Clause::ints(gates).optional(),
            hidden: self.output.clause(),
            next_cell: cells,
            work: Clause::packed(self.work_bytes()),
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        isa.vectorised(
            #[inline(always)]
            || self.rows(operands),
        );
        Ok(())
    }
}

/// The inputs from which the gates are computed.
struct GateTerms<'a> {
    input_sums: &'a [i32],
    recurrent_sums: &'a [i32],
    peepholes: &'a [i16],
    norm_weights: &'a [i16],
    norm_biases: &'a [i32],
}

impl IntegerLstm {
    /// The size of the last output.
    pub fn work_bytes(&self) -> usize {
        3 * self.units.next_multiple_of(LANES) * size_of::<i32>()
    }

    #[inline(always)]
    fn rows(&self, operands: Slices<'_, Self>) {
        let Self {
            units,
            cell_bits,
            clip,
            hidden,
            output,
            ..
        } = *self;
        let y = operands.hidden.elements::<u8>();
        let cells = operands.next_cell.elements::<i16>();
        let work = operands.work.elements::<i32>();
        let (a, rest) = work.split_at_mut(units.next_multiple_of(LANES));
        let (b, c) = rest.split_at_mut(a.len());
        // The lanes past the last unit are computed too, and must stay in range.
        [&mut *a, &mut *b, &mut *c]
            .into_iter()
            .for_each(|lanes| lanes[units..].fill(0));
        let terms = &GateTerms {
            input_sums: operands.input_sums.elements(),
            recurrent_sums: operands.recurrent_sums.elements(),
            peepholes: operands.peepholes.elements(),
            norm_weights: operands.norm_weights.elements(),
            norm_biases: operands.norm_biases.elements(),
        };
        let last = self.gates.len() - 1;
        for (row, (cell, old)) in cells
            .chunks_exact_mut(units)
            .zip(operands.cell.elements::<i16>().chunks_exact(units))
            .enumerate()
        {
            let forget = &mut *a;
            let admit = &mut *b;
            let news = &mut *c;
            self.gate(terms, row, last - 2, old, forget);
            sigmoids(forget, units);
            if last == 3 {
                self.gate(terms, row, 0, old, admit);
                sigmoids(admit, units);
            } else {
                combine(admit, forget, units, |_, forget| ONE - forget);
            }
            self.gate(terms, row, last - 1, old, news);
            combine(
                news,
                admit,
                units,
                #[inline(always)]
                |news, admit| divide(tanh(news, 3) * admit, 15 + cell_bits),
            );
            for (((new, cell), &old), &forget) in
                news.iter_mut().zip(&mut *cell).zip(old).zip(&*forget)
            {
                *new = saturate(divide(forget * i32::from(old), 15) + *new)
                    .max(-clip)
                    .min(clip);
                *cell = *new as i16;
            }
            self.gate(terms, row, last, cell, a);
            combine(
                a,
                c,
                units,
                #[inline(always)]
                |gate, cell| hidden.apply(sigmoid(gate) * tanh(cell, cell_bits)),
            );
            output.write(&a[..units], y, row * units);
        }
    }

    /// The argument of a gate's function, with three integer bits.
    #[inline(always)]
    fn gate(
        &self,
        terms: &GateTerms<'_>,
        row: usize,
        index: usize,
        cell: &[i16],
        gate: &mut [i32],
    ) {
        let scales = self.gates[index];
        let units = self.units;
        let gate = &mut gate[..units];
        let own = index * units..;
        let [input, recurrent] = [terms.input_sums, terms.recurrent_sums]
            .map(|sums| &sums[row * self.gates.len() * units..][own.clone()]);
        for ((gate, &input), &recurrent) in gate.iter_mut().zip(input).zip(recurrent) {
            *gate = saturate(
                saturate(scales.input.apply(input)).wrapping_add(scales.recurrent.apply(recurrent)),
            );
        }
        for ((gate, &weight), &cell) in gate
            .iter_mut()
            .zip(terms.peepholes.get(own.clone()).unwrap_or(&[]))
            .zip(cell)
        {
            *gate = saturate(
                gate.wrapping_add(scales.peephole.apply(i32::from(weight) * i32::from(cell))),
            );
        }
        if !terms.norm_weights.is_empty() {
            normalize(
                gate,
                &terms.norm_weights[own.clone()],
                &terms.norm_biases[own],
                scales,
            );
        }
    }
}

#[inline(always)]
#[allow(
    clippy::redundant_closure,
    reason = "a function that is passed by name is not inlined"
)]
fn sigmoids(gate: &mut [i32], units: usize) {
    update(
        gate,
        units,
        #[inline(always)]
        |x| sigmoid(x),
    );
}

/// The mean and the normalised values have ten fractional bits.
#[inline(always)]
fn normalize(gate: &mut [i32], weights: &[i16], biases: &[i32], scales: GateScales) {
    let count = gate.len() as i64;
    let mean = gate.iter().map(|&x| i64::from(x)).sum::<i64>() * 1024 / count;
    let energy = gate.iter().map(|&x| i64::from(x * x)).sum::<i64>() * ((1 << 20) / count);
    let variance = ((energy - mean * mean) / (1 << 20)) as i32;
    let inverse = inverse_root(if variance < 1 {
        scales.least_variance
    } else {
        variance
    });
    for ((x, &weight), &bias) in gate.iter_mut().zip(weights).zip(biases) {
        let weighed =
            i64::from(inverse.apply(1024 * *x - mean as i32)) * i64::from(weight) + i64::from(bias);
        *x = saturate(
            scales
                .norm
                .apply(((weighed + if weighed > 0 { 512 } else { -512 }) / 1024) as i32),
        );
    }
}
