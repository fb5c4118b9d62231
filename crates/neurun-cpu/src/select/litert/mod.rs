//! The integer arithmetic that is LiteRT's own. It has the first say on any operation with a quantised operand.

use nncc_core::Op;

use super::{Result, Selector, Value, lookup};

impl Selector<'_> {
    /// Appends the calls for `op` and returns true, if it has a rule here.
    pub(super) fn litert(&mut self, op: &Op, inputs: &[Value], outputs: &[Value]) -> Result<bool> {
        let (x, y) = (&inputs[0], &outputs[0]);
        match op {
            Op::Unary(unary) if x.is_bytes() && y.is_bytes() => {
                self.look_up(&lookup::unary(*unary, x, y)?, x, y)?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
