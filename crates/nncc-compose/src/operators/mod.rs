//! Operators that several formats have, each written once on expressions.

mod blocks;
mod blockwise;
mod integer_lstm;
mod lstm;
mod normalize;
mod search;

pub use self::blocks::{Blocks, batch_to_space, channel_shuffle, space_to_batch};
pub use self::blockwise::{BlockwiseWeights, unpack_codes};
pub use self::integer_lstm::{IntegerGate, IntegerLstm, IntegerLstmStep};
pub use self::lstm::{FloatLstm, Gate, GateRole, LstmStep, symmetric_clamp};
pub use self::normalize::{LocalResponse, l2_normalize};
pub use self::search::{non_zero, reverse_sequences, true_indices};
