//! Recurrent layers. Their state is tensors that the file marks as variable.

mod float_lstm;
mod integer_lstm;
mod lstm;
mod micro_lstm;
mod rnn;
mod sequence;
mod svdf;

use coco_ir::ObjectId;

pub(super) use self::lstm::{bidirectional_lstm, lstm, sequence_lstm};
pub(super) use self::rnn::{rnn, sequence_rnn};
pub(super) use self::svdf::svdf;
use crate::error::Result;
use crate::node::Node;
use crate::options;

/// Applies the activation of this code.
fn activate(node: &Node, code: i8, x: ObjectId) -> Result<ObjectId> {
    options::activation(code)?.map_or(Ok(x), |function| node.unary(function, x))
}
