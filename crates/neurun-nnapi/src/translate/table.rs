//! Every operation code that is implemented.

use nncc_core::Op;
use nncc_core::op::{BinaryKind, Clamp, PadMode, PoolKind, ReduceKind, Reshape, Unary};

use super::blocks::*;
use super::call::RELU1;
use super::domain::*;
use super::elementwise::*;
use super::index::*;
use super::integer_lstm::quantized_lstm;
use super::linear::*;
use super::movement::*;
use super::recurrent::*;
use super::reduce::*;
use super::spatial::*;
use super::{Call, Operator};
use crate::error::Result;

const POOL: &[&str] = &["Siiiiiiiii|b", "Siiiiii|b"];
const NEAREST: &[&str] = &["Siib|b|b", "Sffb|b|b"];
const SEQUENCE_LSTM: &str = "SSSSSSSSSSSSSSSSSSSSiffb|SSSS>F|SS";
const BIDIRECTIONAL_LSTM: &str =
    "SSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSSiffbbSSSSSSSS>F|S*";

pub(super) static OPERATORS: &[Operator] = &[
    operator(0, "ADD", NUMBERS_4D, &["SSi"], |call| {
        sum(call, BinaryKind::Add)
    }),
    operator(1, "AVERAGE_POOL_2D", REALS_4D, POOL, |call| {
        pool(call, PoolKind::Average)
    }),
    operator(2, "CONCATENATION", REALS_4D, &["S*i"], concatenation),
    operator(
        3,
        "CONV_2D",
        REALS_4D,
        &["STTiiiiiii|b|ii", "STTiiii|b|ii"],
        conv,
    ),
    operator(
        4,
        "DEPTHWISE_CONV_2D",
        REALS_4D,
        &["STTiiiiiiii|b|ii", "STTiiiii|b|ii"],
        depthwise,
    ),
    operator(5, "DEPTH_TO_SPACE", REALS_4D, &["Si|b"], depth_to_space),
    operator(6, "DEQUANTIZE", ANY_4D, &["T>F"], dequantize),
    operator(7, "EMBEDDING_LOOKUP", NUMBERS, &["IS"], |call| {
        gather(call, 1, 0, 0)
    }),
    operator(8, "FLOOR", FLOATS_4D, &["S>F"], |call| {
        unary(call, Unary::Floor)
    }),
    operator(9, "FULLY_CONNECTED", REALS_4D, &["SSTi"], fully_connected),
    operator(
        10,
        "HASHTABLE_LOOKUP",
        NUMBERS,
        &["IIS>TT"],
        hashtable_lookup,
    ),
    operator(11, "L2_NORMALIZATION", REALS_4D, &["S|i"], l2_normalize),
    operator(
        12,
        "L2_POOL_2D",
        FLOATS_4D,
        &["Fiiiiiiiii|b>F", "Fiiiiii|b>F"],
        l2_pool,
    ),
    operator(
        13,
        "LOCAL_RESPONSE_NORMALIZATION",
        FLOATS_4D,
        &["Sifff|i>F"],
        local_response,
    ),
    operator(14, "LOGISTIC", REALS_4D, &["S"], logistic),
    operator(15, "LSH_PROJECTION", ANY, &["FTFi>I"], lsh_projection),
    operator(
        16,
        "LSTM",
        FLOATS,
        &["SSSSSSSSSSSSSSSSSSSSiff|SSSS>FSSS"],
        lstm,
    ),
    operator(17, "MAX_POOL_2D", REALS_4D, POOL, |call| {
        pool(call, PoolKind::Max)
    }),
    operator(18, "MUL", NUMBERS_4D, &["SSi"], multiply),
    operator(19, "RELU", REALS_4D, &["S"], |call| relu(call, Clamp::RELU)),
    operator(20, "RELU1", REALS_4D, &["S"], |call| relu(call, RELU1)),
    operator(21, "RELU6", REALS_4D, &["S"], |call| {
        relu(call, Clamp::RELU6)
    }),
    operator(22, "RESHAPE", NUMBERS_4D, &["SI"], |call| {
        rearrange(call, Op::Reshape(Reshape::To))
    }),
    operator(
        23,
        "RESIZE_BILINEAR",
        REALS_4D,
        &["Sii|b|b|b", "Sff|b|b|b"],
        |call| resize(call, true),
    ),
    operator(24, "RNN", FLOATS, &["SSSSSi>FS"], rnn),
    operator(25, "SOFTMAX", REALS_4D, &["Sf|i"], |call| {
        softmax(call, false)
    }),
    operator(26, "SPACE_TO_DEPTH", REALS_4D, &["Si|b"], space_to_depth),
    operator(27, "SVDF", FLOATS, &["SSSSSii>FS"], svdf),
    operator(28, "TANH", REALS_4D, &["S"], tanh),
    operator(29, "BATCH_TO_SPACE_ND", REALS_4D, &["SI|b"], batch_to_space),
    operator(30, "DIV", UNQUANTISED_4D, &["SSi"], divide),
    operator(31, "MEAN", REALS_4D, &["SIi"], mean),
    operator(32, "PAD", REALS_4D, &["SI"], |call| {
        pad(call, PadMode::Constant)
    }),
    operator(
        33,
        "SPACE_TO_BATCH_ND",
        REALS_4D,
        &["SII|b"],
        space_to_batch,
    ),
    operator(34, "SQUEEZE", REALS_4D, &["S|I"], |call| {
        rearrange(call, Op::Reshape(Reshape::Squeeze))
    }),
    operator(35, "STRIDED_SLICE", REALS_4D, &["SIIIiii"], strided_slice),
    operator(36, "SUB", NUMBERS_4D, &["SSi"], |call| {
        sum(call, BinaryKind::Sub)
    }),
    operator(37, "TRANSPOSE", REALS_4D, &["S|I"], transpose),
    operator(38, "ABS", UNQUANTISED, &["S"], |call| {
        unary(call, Unary::Abs)
    }),
    operator(39, "ARGMAX", NUMBERS, &["Ti>I"], |call| {
        reduce(call, ReduceKind::ArgMax)
    }),
    operator(40, "ARGMIN", NUMBERS, &["Ti>I"], |call| {
        reduce(call, ReduceKind::ArgMin)
    }),
    operator(
        42,
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        FLOATS,
        &[BIDIRECTIONAL_LSTM],
        bidirectional_lstm,
    ),
    operator(
        43,
        "BIDIRECTIONAL_SEQUENCE_RNN",
        FLOATS,
        &["SSSSSSSSSSSSibb>F|S*"],
        bidirectional_rnn,
    ),
    operator(45, "CAST", ANY, &["T"], cast),
    operator(46, "CHANNEL_SHUFFLE", REALS_4D, &["Sii"], channel_shuffle),
    operator(48, "EQUAL", ORDERED, &["TT>B"], |call| {
        compare(call, BinaryKind::Equal, [0, 1])
    }),
    operator(49, "EXP", FLOATS, &["S>F"], |call| unary(call, Unary::Exp)),
    operator(50, "EXPAND_DIMS", NUMBERS, &["Si"], |call| {
        rearrange(call, Op::Reshape(Reshape::Unsqueeze))
    }),
    operator(51, "GATHER", NUMBERS, &["SiI"], |call| {
        gather(call, 0, call.integer(1)?, 2)
    }),
    operator(53, "GREATER", ORDERED, &["TT>B"], |call| {
        compare(call, BinaryKind::Less, [1, 0])
    }),
    operator(54, "GREATER_EQUAL", ORDERED, &["TT>B"], |call| {
        compare(call, BinaryKind::LessEqual, [1, 0])
    }),
    operator(
        55,
        "GROUPED_CONV_2D",
        REALS_4D,
        &["STTiiiiiiiib", "STTiiiiib"],
        grouped,
    ),
    operator(
        57,
        "INSTANCE_NORMALIZATION",
        FLOATS_4D,
        &["Sfffb>F"],
        instance_norm,
    ),
    operator(58, "LESS", ORDERED, &["TT>B"], |call| {
        compare(call, BinaryKind::Less, [0, 1])
    }),
    operator(59, "LESS_EQUAL", ORDERED, &["TT>B"], |call| {
        compare(call, BinaryKind::LessEqual, [0, 1])
    }),
    operator(60, "LOG", FLOATS, &["S>F"], |call| unary(call, Unary::Log)),
    operator(61, "LOGICAL_AND", ANY, &["BB>B"], |call| {
        binary(call, BinaryKind::And)
    }),
    operator(62, "LOGICAL_NOT", ANY, &["B>B"], |call| {
        unary(call, Unary::Not)
    }),
    operator(63, "LOGICAL_OR", ANY, &["BB>B"], |call| {
        binary(call, BinaryKind::Or)
    }),
    operator(64, "LOG_SOFTMAX", FLOATS, &["Sfi"], |call| {
        softmax(call, true)
    }),
    operator(65, "MAXIMUM", NUMBERS, &["SS"], |call| {
        extreme(call, BinaryKind::Max)
    }),
    operator(66, "MINIMUM", NUMBERS, &["SS"], |call| {
        extreme(call, BinaryKind::Min)
    }),
    operator(67, "NEG", UNQUANTISED, &["S"], |call| {
        unary(call, Unary::Neg)
    }),
    operator(68, "NOT_EQUAL", ORDERED, &["TT>B"], |call| {
        compare(call, BinaryKind::NotEqual, [0, 1])
    }),
    operator(69, "PAD_V2", REALS_4D, &["SIs"], |call| {
        pad(call, PadMode::Constant)
    }),
    operator(70, "POW", FLOATS, &["SS>F"], |call| {
        binary(call, BinaryKind::Pow)
    }),
    operator(71, "PRELU", REALS, &["SS"], |call| {
        binary(call, BinaryKind::Prelu)
    }),
    operator(72, "QUANTIZE", FLOATS, &["F"], quantize),
    operator(75, "REDUCE_ALL", ANY_4D, &["BIb>B"], |call| {
        reduce(call, ReduceKind::Min)
    }),
    operator(76, "REDUCE_ANY", ANY_4D, &["BIb>B"], |call| {
        reduce(call, ReduceKind::Max)
    }),
    operator(77, "REDUCE_MAX", REALS_4D, &["SIb"], |call| {
        reduce(call, ReduceKind::Max)
    }),
    operator(78, "REDUCE_MIN", REALS_4D, &["SIb"], |call| {
        reduce(call, ReduceKind::Min)
    }),
    operator(79, "REDUCE_PROD", FLOATS_4D, &["SIb"], |call| {
        reduce(call, ReduceKind::Product)
    }),
    operator(80, "REDUCE_SUM", FLOATS_4D, &["SIb"], |call| {
        reduce(call, ReduceKind::Sum)
    }),
    operator(83, "RSQRT", REALS, &["S"], |call| unary(call, Unary::Rsqrt)),
    operator(84, "SELECT", NUMBERS, &["BSS"], select),
    operator(85, "SIN", FLOATS, &["S>F"], |call| unary(call, Unary::Sin)),
    operator(86, "SLICE", NUMBERS, &["SII"], slice),
    operator(87, "SPLIT", NUMBERS, &["Sii>S*"], split),
    operator(88, "SQRT", FLOATS, &["S>F"], |call| {
        unary(call, Unary::Sqrt)
    }),
    operator(89, "TILE", NUMBERS, &["SI"], |call| {
        rearrange(call, Op::Tile)
    }),
    operator(90, "TOPK_V2", NUMBERS, &["Si>TI"], top_k),
    operator(
        91,
        "TRANSPOSE_CONV_2D",
        REALS_4D,
        &["STTiiiiiiib", "STTIiiiib"],
        transpose_conv,
    ),
    operator(
        92,
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        FLOATS,
        &[SEQUENCE_LSTM],
        sequence_lstm,
    ),
    operator(
        93,
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        FLOATS,
        &["SSSSSii>F|S"],
        sequence_rnn,
    ),
    operator(94, "RESIZE_NEAREST_NEIGHBOR", REALS_4D, NEAREST, |call| {
        resize(call, false)
    }),
    operator(
        95,
        "QUANTIZED_LSTM",
        REALS,
        &["STTTTTTTTTTTIIIITISTTTTTffffffif>TTS"],
        quantized_lstm,
    ),
    operator(98, "ELU", FLOATS, &["Sf>F"], |call| {
        unary(
            call,
            Unary::Elu {
                alpha: call.float(1)?,
            },
        )
    }),
    operator(99, "HARD_SWISH", REALS, &["S"], |call| {
        unary(call, Unary::HardSwish)
    }),
    operator(100, "FILL", ANY, &["Is"], fill),
    operator(101, "RANK", ANY, &["T>i"], rank),
    operator(102, "BATCH_MATMUL", MATRICES, &["SSbb"], batch_matmul),
    operator(103, "PACK", NUMBERS, &["iS*"], pack),
    operator(104, "MIRROR_PAD", NUMBERS, &["SIi"], mirror_pad),
    operator(105, "REVERSE", NUMBERS, &["SI"], reverse),
];

const fn operator(
    code: i32,
    name: &'static str,
    domain: Domain,
    forms: &'static [&'static str],
    convert: fn(&Call) -> Result,
) -> Operator {
    Operator {
        code,
        name,
        domain,
        forms,
        convert,
    }
}
