//! NNAPI's operations and types, and the feature level at which each came.

use nncc_core::{DType, TensorType};

use super::Result;
use crate::nnapi::FeatureLevel::{self, V1_0, V1_1, V1_2, V1_3};

/// The families of tensors that NNAPI computes with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Float,
    Quantised,
    Integer,
    Boolean,
}

impl Kind {
    pub(super) fn of(ty: &TensorType) -> Result<Self> {
        Ok(
            match (ty.dtype, ty.quant.as_ref().map(|quant| quant.axis())) {
                (DType::F32 | DType::F16, _) => Self::Float,
                (DType::U8 | DType::I8, Some(None)) => Self::Quantised,
                (DType::I32, None) => Self::Integer,
                (DType::Bool, _) => Self::Boolean,
                (dtype, None) => refuse!("NNAPI has no plain {dtype} tensors"),
                (dtype, Some(None)) => refuse!("NNAPI does not compute with quantised {dtype}"),
                (_, Some(Some(_))) => {
                    refuse!("NNAPI has a scale for each channel only on a convolution's filter")
                }
            },
        )
    }

    pub(super) fn can_reshape(self) -> bool {
        RESHAPE.since(self).is_some()
    }
}

/// The operand code of a tensor, and the level that it needs. Filters and biases have types of
/// their own.
pub(super) fn code(ty: &TensorType) -> Result<(&'static str, FeatureLevel)> {
    let per_channel = ty
        .quant
        .as_ref()
        .is_some_and(|quant| quant.axis().is_some());
    Ok(match ty.dtype {
        DType::I8 if per_channel => ("QUANT8_SYMM_PER_CHANNEL", V1_2),
        DType::I32 => ("INT32", V1_0),
        dtype => match Kind::of(ty).map(|_| dtype)? {
            DType::F32 => ("FLOAT32", V1_0),
            DType::F16 => ("FLOAT16", V1_2),
            DType::U8 => ("QUANT8_ASYMM", V1_0),
            DType::I8 => ("QUANT8_ASYMM_SIGNED", V1_3),
            _ => ("BOOL8", V1_2),
        },
    })
}

#[derive(Clone, Copy)]
pub(super) struct Operator {
    pub(super) code: &'static str,
    levels: [Option<FeatureLevel>; 4],
}

impl Operator {
    /// The first level at which its first input may be of this kind.
    pub(super) fn since(self, kind: Kind) -> Option<FeatureLevel> {
        self.levels[kind as usize]
    }
}

macro_rules! operators {
    ($($($code:ident)+: $levels:tt;)+) => {
        $($(pub(super) const $code: Operator = Operator { code: stringify!($code), levels: levels!$levels };)+)+
    };
}

macro_rules! levels {
    (@ -) => { None };
    (@ $level:ident) => { Some($level) };
    ($($level:tt)+) => { [$(levels!(@ $level)),+] };
}

// The columns are those of `Kind`. Kinds that Android computes by other rules are left out.
// Before 1.2, PAD leaves open what a quantised tensor is padded with.
operators! {
    CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED AVERAGE_POOL_2D MAX_POOL_2D: [V1_0 V1_0 - -];
    CONCATENATION RESHAPE LOGISTIC RELU RELU1 RELU6 SOFTMAX: [V1_0 V1_0 - -];
    ADD MUL: [V1_0 V1_0 V1_3 -];
    TANH: [V1_0 V1_2 - -];
    FLOOR RESIZE_BILINEAR: [V1_0 - - -];
    DEQUANTIZE: [- V1_0 - -];
    STRIDED_SLICE TRANSPOSE: [V1_1 V1_1 - -];
    PAD: [V1_1 V1_2 - -];
    SUB: [V1_1 V1_2 V1_3 -];
    DIV MEAN: [V1_1 - - -];
    GROUPED_CONV_2D TRANSPOSE_CONV_2D PAD_V2 PRELU RESIZE_NEAREST_NEIGHBOR: [V1_2 V1_2 - -];
    REDUCE_MAX REDUCE_MIN: [V1_2 V1_2 - -];
    ARGMAX ARGMIN GATHER MAXIMUM MINIMUM TILE: [V1_2 V1_2 V1_2 -];
    EQUAL NOT_EQUAL LESS LESS_EQUAL: [V1_2 - V1_2 V1_2];
    EXP LOG LOG_SOFTMAX POW QUANTIZE REDUCE_PROD REDUCE_SUM RSQRT SIN SQRT: [V1_2 - - -];
    CAST NEG: [V1_2 - V1_2 -];
    ABS: [V1_2 - V1_3 -];
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY SELECT: [- - - V1_2];
    HARD_SWISH: [V1_3 V1_3 - -];
    ELU: [V1_3 - - -];
}
