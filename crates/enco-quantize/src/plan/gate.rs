//! A hard swish on bytes whose input and output have factors. It becomes the product of its input and
//! a gate, for which alone the input is multiplied back.

use nncc_core::op::Unary;

use super::{Grid, Plan};
use crate::network::{Network, NodeId, Value};

/// The gate is a sixth of the input plus a half, and saturates where these grids end.
const HALF_STEPS: i8 = 127;
pub(crate) const SIXTHS: Grid = Grid {
    scale: 0.5 / HALF_STEPS as f32,
    zero_point: 0,
};
pub(crate) const GATE: Grid = Grid {
    scale: SIXTHS.scale,
    zero_point: -HALF_STEPS,
};

impl Plan {
    pub(crate) fn is_gated(&self, network: &Network, id: NodeId) -> bool {
        let node = &network.nodes[id];
        self.is_on_bytes(id)
            && node.function() == Some(Unary::HardSwish)
            && self.factors[node.outputs[0]].is_some()
    }
}

/// With the gate's rounding, in the float model's units.
pub(crate) fn hard_swish(input: &Value) -> Value {
    input.map(Default::default(), &[()], |x, ()| {
        x * (SIXTHS.round(x / 6.0) + 0.5).max(0.0)
    })
}
