//! Operators that work along whole axes.

use nncc_core::op::{BinaryKind, Normalize, ReduceKind, Softmax};

use super::{Call, Selector};
use crate::Result;
use crate::epilogue::{Epilogue, Output};
use crate::shader::{Shader, THREADS};
use crate::tensor::DeviceTensor;

impl Selector<'_> {
    pub(super) fn reduce(&mut self, kind: ReduceKind, mask: &[bool], call: Call<'_>) -> Result {
        let combine = match kind {
            ReduceKind::Sum | ReduceKind::Mean | ReduceKind::MeanOrZero => "SUM",
            ReduceKind::Product => "PRODUCT",
            ReduceKind::Max => "GREATEST",
            ReduceKind::Min => "LEAST",
            ReduceKind::ArgMax | ReduceKind::ArgMin => {
                decline!("the GPU has no kernel for positions")
            }
        };
        // The reduced axes move up to the last of them.
        let shape = call.input_shape(0);
        let end = mask
            .iter()
            .rposition(|&reduced| reduced)
            .map_or(0, |last| last + 1);
        let mut order: Vec<_> = (0..shape.rank()).collect();
        order[..end].sort_by_key(|&axis| mask[axis]);
        let results = call.shape.count();
        let inner = shape[end..].iter().product();
        let mut lines = Lines::new([results / inner, shape.count() / results, inner], false);
        lines.shader.define("KIND", combine);
        lines.shader.define(
            "MEAN",
            matches!(kind, ReduceKind::Mean | ReduceKind::MeanOrZero),
        );
        lines.shader.line(include_str!("../shaders/reduce.wgsl"));
        self.lines(
            "Reduce",
            lines,
            &call.inputs[0].arranged(shape, &order)?,
            &call.y,
        )
    }

    pub(super) fn softmax(&mut self, softmax: &Softmax, call: Call<'_>) -> Result {
        let mut lines = Lines::new(call.shape.around(call.shape.axis(softmax.axis)?), true);
        lines.shader.define("LOGARITHM", softmax.log);
        lines.shader.read_number("beta", softmax.beta);
        lines.shader.line(include_str!("../shaders/softmax.wgsl"));
        self.lines("Softmax", lines, &call.inputs[0], &call.y)
    }

    pub(super) fn normalize(&mut self, normalize: &Normalize, call: Call<'_>) -> Result {
        let first = call.shape.axis(normalize.axes[0])?;
        let last = call.shape.axis(normalize.axes[1])?;
        let parts = [
            &call.shape[..first],
            &call.shape[first..=last],
            &call.shape[last + 1..],
        ];
        let mut lines = Lines::new(parts.map(|dims| dims.iter().product()), true);
        lines.shader.define("CENTRED", !normalize.rms);
        lines.shader.read_number("epsilon", normalize.epsilon);
        lines.shader.line(include_str!("../shaders/normalize.wgsl"));
        let mut factors = Epilogue::default();
        for (operand, kind) in call.inputs[1..]
            .iter()
            .zip([BinaryKind::Mul, BinaryKind::Add])
        {
            factors = factors.then_with(kind, operand.broadcast(call.shape));
        }
        let y = call.y.after(factors);
        self.lines("Normalize", lines, &call.inputs[0], &y)
    }

    fn lines(
        &mut self,
        kernel: &'static str,
        mut lines: Lines,
        x: &DeviceTensor,
        y: &Output,
    ) -> Result {
        lines.shader.read("x", x)?;
        self.dispatch(kernel, lines.shader, lines.workgroups, lines.rounds, y)
            .map(drop)
    }
}

/// The start of a shader that uses `lines.wgsl`.
struct Lines {
    shader: Shader,
    workgroups: usize,
    rounds: usize,
}

impl Lines {
    /// Only an operator that `keeps_shape` has whole vectors to store if it loads them along a
    /// line.
    fn new([outer, length, inner]: [usize; 3], keeps_shape: bool) -> Self {
        let one_line = keeps_shape && inner == 1 && length.is_multiple_of(4);
        let (length, inner) = if one_line {
            (length / 4, 4)
        } else {
            (length, inner)
        };
        let mut shader = Shader::new(inner);
        let lines = outer * inner / shader.width;
        // Lines that lie side by side load best together, as long as that leaves enough workgroups.
        let together = if inner > shader.width {
            (lines / 64).next_power_of_two().min(8)
        } else {
            1
        };
        let team = length
            .div_ceil(2)
            .next_power_of_two()
            .min(THREADS / together);
        shader.numbers([
            ("OUTER", outer),
            ("LENGTH", length),
            ("INNER", inner),
            ("TEAM", team),
        ]);
        shader.define("ONE_LINE", one_line);
        shader.line(include_str!("../shaders/lines.wgsl"));
        Self {
            shader,
            workgroups: lines.div_ceil(THREADS / team),
            rounds: 3 * length.div_ceil(team),
        }
    }
}
