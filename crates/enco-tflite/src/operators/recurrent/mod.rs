//! Recurrent layers. Their state is tensors that the file marks as variable.

mod lstm;
mod lstm_cells;
mod rnn;
mod sequence;
mod svdf;

pub(super) use self::lstm::{bidirectional_lstm, lstm, sequence_lstm};
pub(super) use self::rnn::{rnn, sequence_rnn};
pub(super) use self::svdf::svdf;
