//! The union of an operator's option tables, and the enumerations that several of them hold.

use nncc_core::op::{Clamp, Padding, Unary, Window};
use planus::{SliceWithStartOffset, TableRead};

use crate::Error;
use crate::error::{Result, unsupported};
use crate::schema::*;

/// A table that an operator may carry.
pub(crate) trait Options<'a>: TableRead<'a> {
    /// Its tags in the union; several where the format has tables that are laid out alike.
    const TAGS: &'static [u8];

    /// The options of `operator`. As in LiteRT, a missing table or one of another kind gives the defaults.
    fn of(operator: OperatorRef<'a>) -> Result<Self> {
        const OPTIONS_FIELD: usize = 4;
        // The offset of the table, a field list with no entries, and the table's offset back to that.
        const EMPTY: &[u8] = &[8, 0, 0, 0, 4, 0, 4, 0, 4, 0, 0, 0];

        if Self::TAGS.contains(&operator.options_tag()?)
            && let Some(options) = operator.0.access(OPTIONS_FIELD, "Operator", "options")?
        {
            return Ok(options);
        }
        let empty = SliceWithStartOffset { buffer: EMPTY, offset_from_start: 0 };
        Ok(Self::from_buffer(empty, 0).expect("the empty table is well formed"))
    }
}

macro_rules! tags {
    ($($table:ident: $tags:expr,)*) => {
        $(impl<'a> Options<'a> for $table<'a> {
            const TAGS: &'static [u8] = &$tags;
        })*
    };
}

tags! {
    ConvOptionsRef: [1],
    DepthwiseOptionsRef: [2],
    PoolOptionsRef: [5],
    SvdfOptionsRef: [6],
    FullyConnectedOptionsRef: [8],
    SoftmaxOptionsRef: [9],
    ConcatenationOptionsRef: [10],
    ActivationOptionsRef: [11, 12, 21, 28, 29],
    LocalResponseOptionsRef: [13],
    LstmOptionsRef: [14],
    ResizeBilinearOptionsRef: [15],
    ReshapeOptionsRef: [17],
    BlockOptionsRef: [19, 94],
    GatherOptionsRef: [23],
    ReducerOptionsRef: [27],
    SqueezeOptionsRef: [30],
    StridedSliceOptionsRef: [32],
    TransposeConvOptionsRef: [49],
    PackOptionsRef: [59, 64],
    OneHotOptionsRef: [61],
    SequenceLstmOptionsRef: [71],
    ResizeNearestOptionsRef: [74],
    LeakyReluOptionsRef: [75],
    MirrorPadOptionsRef: [77],
    IfOptionsRef: [92],
    WhileOptionsRef: [93],
    BatchMatMulOptionsRef: [101],
    CumsumOptionsRef: [102],
    CallOnceOptionsRef: [103],
    VarHandleOptionsRef: [111],
    GeluOptionsRef: [116],
    RmsNormOptionsRef: [250],
    InstanceNormOptionsRef: [254],
}

/// What RELU_N1_TO_1 does, whether it is fused or an operator.
pub(crate) const RELU_N1_TO_1: Clamp = Clamp { min: -1.0, max: 1.0 };

/// The function that the code of a fused activation stands for.
pub(crate) fn activation(code: i8) -> Result<Option<Unary>> {
    Ok(Some(match code {
        0 => return Ok(None),
        1 => Unary::Clamp(Clamp::RELU),
        2 => Unary::Clamp(RELU_N1_TO_1),
        3 => Unary::Clamp(Clamp::RELU6),
        4 => Unary::Tanh,
        _ => unsupported!("fused activations of code {code}"),
    }))
}

/// A window from a padding code, and strides and dilations as `[height, width]`.
pub(crate) fn window(padding: i8, strides: [i32; 2], dilations: [i32; 2]) -> Result<Window> {
    let padding = match padding {
        0 => Padding::SameUpper,
        1 => Padding::Valid,
        _ => unsupported!("paddings of code {padding}"),
    };
    Ok(Window {
        strides: positive("strides", strides)?,
        dilations: positive("dilations", dilations)?,
        padding,
    })
}

/// Lengths that must be at least 1.
pub(crate) fn positive(what: &str, lengths: [i32; 2]) -> Result<Vec<usize>> {
    let checked = lengths.iter().map(|&length| usize::try_from(length).ok().filter(|&length| length > 0));
    let invalid = || Error::invalid(format!("expected positive {what}, found {lengths:?}"));
    checked.collect::<Option<_>>().ok_or_else(invalid)
}
