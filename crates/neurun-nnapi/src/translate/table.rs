//! Every operation code that is implemented.

use nncc_core::Op;
use nncc_core::op::{BinaryKind, Clamp, PadMode, PoolKind, ReduceKind, Reshape, Unary};

use super::blocks::*;
use super::elementwise::*;
use super::index::*;
use super::integer_lstm::quantized_lstm;
use super::linear::*;
use super::movement::*;
use super::node::RELU1;
use super::recurrent::*;
use super::reduce::*;
use super::spatial::*;
use super::{Node, Operator};
use crate::error::Result;

const POOL: &[&str] = &["Siiiiiiiii|b", "Siiiiii|b"];
const RESIZE: &[&str] = &["Sii|b|b|b", "Sff|b|b|b"];
const BIDIRECTIONAL_LSTM: &str = "SSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSiffbbSSSSSSSS>F|S*";

pub(super) static OPERATORS: &[Operator] = &[
    operator(0, "ADD", &["SSi"], |node| binary(node, BinaryKind::Add)),
    operator(1, "AVERAGE_POOL_2D", POOL, |node| pool(node, PoolKind::Average)),
    operator(2, "CONCATENATION", &["S*i"], concatenation),
    operator(3, "CONV_2D", &["STTiiiiiii|b|ii", "STTiiii|b|ii"], conv),
    operator(4, "DEPTHWISE_CONV_2D", &["STTiiiiiiii|b|ii", "STTiiiii|b|ii"], depthwise),
    operator(5, "DEPTH_TO_SPACE", &["Si|b"], depth_to_space),
    operator(6, "DEQUANTIZE", &["T>F"], dequantize),
    operator(7, "EMBEDDING_LOOKUP", &["IS"], |node| gather(node, 1, 0, 0)),
    operator(8, "FLOOR", &["S>F"], |node| unary(node, Unary::Floor)),
    operator(9, "FULLY_CONNECTED", &["STTi"], fully_connected),
    operator(10, "HASHTABLE_LOOKUP", &["IIS>TT"], hashtable_lookup),
    operator(11, "L2_NORMALIZATION", &["S|i"], l2_normalize),
    operator(12, "L2_POOL_2D", &["Fiiiiiiiii|b>F", "Fiiiiii|b>F"], l2_pool),
    operator(13, "LOCAL_RESPONSE_NORMALIZATION", &["Sifff|i>F"], local_response),
    operator(14, "LOGISTIC", &["S"], |node| unary(node, Unary::Sigmoid)),
    operator(15, "LSH_PROJECTION", &["FTFi>I"], lsh_projection),
    operator(16, "LSTM", &["SSSSSSSSSSSSSSSSSSSSiff|SSSS>FSSS"], lstm),
    operator(17, "MAX_POOL_2D", POOL, |node| pool(node, PoolKind::Max)),
    operator(18, "MUL", &["SSi"], |node| binary(node, BinaryKind::Mul)),
    operator(19, "RELU", &["S"], |node| unary(node, Unary::Clamp(Clamp::RELU))),
    operator(20, "RELU1", &["S"], |node| unary(node, Unary::Clamp(RELU1))),
    operator(21, "RELU6", &["S"], |node| unary(node, Unary::Clamp(Clamp::RELU6))),
    operator(22, "RESHAPE", &["SI"], |node| rearrange(node, Op::Reshape(Reshape::To))),
    operator(23, "RESIZE_BILINEAR", RESIZE, |node| resize(node, true)),
    operator(24, "RNN", &["SSSSSi>FS"], rnn),
    operator(25, "SOFTMAX", &["Sf|i"], |node| softmax(node, false)),
    operator(26, "SPACE_TO_DEPTH", &["Si|b"], space_to_depth),
    operator(27, "SVDF", &["SSSSSii>FS"], svdf),
    operator(28, "TANH", &["S"], |node| unary(node, Unary::Tanh)),
    operator(29, "BATCH_TO_SPACE_ND", &["SI|b"], batch_to_space),
    operator(30, "DIV", &["SSi"], divide),
    operator(31, "MEAN", &["SIi"], |node| reduce(node, ReduceKind::Mean)),
    operator(32, "PAD", &["SI"], |node| pad(node, PadMode::Constant)),
    operator(33, "SPACE_TO_BATCH_ND", &["SII|b"], space_to_batch),
    operator(34, "SQUEEZE", &["S|I"], |node| rearrange(node, Op::Reshape(Reshape::Squeeze))),
    operator(35, "STRIDED_SLICE", &["SIIIiii"], strided_slice),
    operator(36, "SUB", &["SSi"], |node| binary(node, BinaryKind::Sub)),
    operator(37, "TRANSPOSE", &["S|I"], |node| rearrange(node, Op::Transpose)),
    operator(38, "ABS", &["S"], |node| unary(node, Unary::Abs)),
    operator(39, "ARGMAX", &["Ti>I"], |node| reduce(node, ReduceKind::ArgMax)),
    operator(40, "ARGMIN", &["Ti>I"], |node| reduce(node, ReduceKind::ArgMin)),
    operator(42, "BIDIRECTIONAL_SEQUENCE_LSTM", &[BIDIRECTIONAL_LSTM], bidirectional_lstm),
    operator(43, "BIDIRECTIONAL_SEQUENCE_RNN", &["SSSSSSSSSSSSibb>F|S*"], bidirectional_rnn),
    operator(45, "CAST", &["T"], |node| node.finish(Op::Cast, &[node.input(0)?])),
    operator(46, "CHANNEL_SHUFFLE", &["Sii"], channel_shuffle),
    operator(48, "EQUAL", &["TT>B"], |node| compare(node, BinaryKind::Equal, [0, 1])),
    operator(49, "EXP", &["S>F"], |node| unary(node, Unary::Exp)),
    operator(50, "EXPAND_DIMS", &["Si"], |node| rearrange(node, Op::Reshape(Reshape::Unsqueeze))),
    operator(51, "GATHER", &["SiI"], |node| gather(node, 0, node.integer(1)?, 2)),
    operator(53, "GREATER", &["TT>B"], |node| compare(node, BinaryKind::Less, [1, 0])),
    operator(54, "GREATER_EQUAL", &["TT>B"], |node| compare(node, BinaryKind::LessEqual, [1, 0])),
    operator(55, "GROUPED_CONV_2D", &["STTiiiiiiiib", "STTiiiiib"], grouped),
    operator(57, "INSTANCE_NORMALIZATION", &["Sfffb>F"], instance_norm),
    operator(58, "LESS", &["TT>B"], |node| compare(node, BinaryKind::Less, [0, 1])),
    operator(59, "LESS_EQUAL", &["TT>B"], |node| compare(node, BinaryKind::LessEqual, [0, 1])),
    operator(60, "LOG", &["S>F"], |node| unary(node, Unary::Log)),
    operator(61, "LOGICAL_AND", &["BB>B"], |node| binary(node, BinaryKind::And)),
    operator(62, "LOGICAL_NOT", &["B>B"], |node| unary(node, Unary::Not)),
    operator(63, "LOGICAL_OR", &["BB>B"], |node| binary(node, BinaryKind::Or)),
    operator(64, "LOG_SOFTMAX", &["Sfi"], |node| softmax(node, true)),
    operator(65, "MAXIMUM", &["SS"], |node| extreme(node, BinaryKind::Max)),
    operator(66, "MINIMUM", &["SS"], |node| extreme(node, BinaryKind::Min)),
    operator(67, "NEG", &["S"], |node| unary(node, Unary::Neg)),
    operator(68, "NOT_EQUAL", &["TT>B"], |node| compare(node, BinaryKind::NotEqual, [0, 1])),
    operator(69, "PAD_V2", &["SIs"], |node| pad(node, PadMode::Constant)),
    operator(70, "POW", &["SS>F"], |node| binary(node, BinaryKind::Pow)),
    operator(71, "PRELU", &["SS"], |node| binary(node, BinaryKind::Prelu)),
    operator(72, "QUANTIZE", &["F"], quantize),
    operator(75, "REDUCE_ALL", &["BIb>B"], |node| reduce(node, ReduceKind::Min)),
    operator(76, "REDUCE_ANY", &["BIb>B"], |node| reduce(node, ReduceKind::Max)),
    operator(77, "REDUCE_MAX", &["SIb"], |node| reduce(node, ReduceKind::Max)),
    operator(78, "REDUCE_MIN", &["SIb"], |node| reduce(node, ReduceKind::Min)),
    operator(79, "REDUCE_PROD", &["SIb"], |node| reduce(node, ReduceKind::Product)),
    operator(80, "REDUCE_SUM", &["SIb"], |node| reduce(node, ReduceKind::Sum)),
    operator(83, "RSQRT", &["S"], |node| unary(node, Unary::Rsqrt)),
    operator(84, "SELECT", &["BSS"], select),
    operator(85, "SIN", &["S>F"], |node| unary(node, Unary::Sin)),
    operator(86, "SLICE", &["SII"], slice),
    operator(87, "SPLIT", &["Sii>S*"], split),
    operator(88, "SQRT", &["S>F"], |node| unary(node, Unary::Sqrt)),
    operator(89, "TILE", &["SI"], |node| rearrange(node, Op::Tile)),
    operator(90, "TOPK_V2", &["Si>TI"], top_k),
    operator(91, "TRANSPOSE_CONV_2D", &["STTiiiiiiib", "STTIiiiib"], transpose_conv),
    operator(92, "UNIDIRECTIONAL_SEQUENCE_LSTM", &["SSSSSSSSSSSSSSSSSSSSiffb|SSSS>F|SS"], sequence_lstm),
    operator(93, "UNIDIRECTIONAL_SEQUENCE_RNN", &["SSSSSii>F|S"], sequence_rnn),
    operator(94, "RESIZE_NEAREST_NEIGHBOR", RESIZE, |node| resize(node, false)),
    operator(95, "QUANTIZED_LSTM", &["STTTTTTTTTTTIIIITISTTTTTffffffif>TTS"], quantized_lstm),
    operator(98, "ELU", &["Sf>F"], |node| unary(node, Unary::Elu { alpha: node.float(1)? })),
    operator(99, "HARD_SWISH", &["S"], |node| unary(node, Unary::HardSwish)),
    operator(100, "FILL", &["Is"], fill),
    operator(101, "RANK", &["T>i"], rank),
    operator(102, "BATCH_MATMUL", &["SSbb"], batch_matmul),
    operator(103, "PACK", &["iS*"], pack),
    operator(104, "MIRROR_PAD", &["SIi"], mirror_pad),
    operator(105, "REVERSE", &["SI"], reverse),
];

const fn operator(
    code: i32,
    name: &'static str,
    forms: &'static [&'static str],
    convert: fn(&Node) -> Result,
) -> Operator {
    Operator { code, name, forms, convert }
}
