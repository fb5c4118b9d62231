//! The union of an operator's option tables, and the enumerations that several of them hold.

use nncc_compose::{invalid, unsupported};
use nncc_core::op::{Clamp, Padding, Unary, Window};
use planus::errors::ErrorKind;
use planus::table_reader::Table;
use planus::{SliceWithStartOffset, TableRead};

use crate::error::Result;
use crate::fields::{FIRST_UNION, SECOND_UNION};
use crate::schema::*;

/// A table that an operator may carry.
pub(crate) trait Options<'a>: TableRead<'a> {
    /// Its tags in the union; several where the format has tables that are laid out alike.
    const TAGS: &'static [u8];

    /// The field of the operator that holds the tag. The table follows it.
    const TAG_FIELD: usize = FIRST_UNION;

    /// The options of `operator`. As in LiteRT, a missing table or one of another kind gives the
    /// defaults.
    fn of(operator: OperatorRef<'a>) -> Result<Self> {
        // The offset of the table, a field list with no entries, and the table's offset back to
        // that.
        const EMPTY: &[u8] = &[8, 0, 0, 0, 4, 0, 4, 0, 4, 0, 0, 0];

        if Self::TAGS.contains(
            &operator
                .0
                .access(Self::TAG_FIELD, "Operator", "options_tag")?
                .unwrap_or(0),
        ) && let Some(options) = operator
            .0
            .access(Self::TAG_FIELD + 1, "Operator", "options")?
        {
            return Ok(options);
        }
        let empty = SliceWithStartOffset {
            buffer: EMPTY,
            offset_from_start: 0,
        };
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

/// Declares a table of scalars in place, which spares regenerating the schema. Each field has its
/// position.
macro_rules! scalar_tables {
    ($($table:ident: $tags:tt in $tag_field:ident {
        $($position:literal $field:ident: $ty:ty = $default:expr),*
    })*) => {$(
        pub(crate) struct $table<'a>(Table<'a>);

        impl $table<'_> {
            $(pub(crate) fn $field(&self) -> Result<$ty> {
                Ok(self.0.access($position, stringify!($table), stringify!($field))?.unwrap_or($default))
            })*
        }

        impl<'a> TableRead<'a> for $table<'a> {
            fn from_buffer(buffer: SliceWithStartOffset<'a>, offset: usize) -> Result<Self, ErrorKind> {
                Table::from_buffer(buffer, offset).map(Self)
            }
        }

        impl<'a> Options<'a> for $table<'a> {
            const TAGS: &'static [u8] = &$tags;
            const TAG_FIELD: usize = $tag_field;
        }
    )*};
}

scalar_tables! {
    SumOptions: [11, 28] in FIRST_UNION { 1 powers_of_two: bool = true }
    ConvSumOptions: [1] in FIRST_UNION { 6 sum_type: i8 = 0 }
    TransposeConvSumOptions: [49] in FIRST_UNION { 4 sum_type: i8 = 0 }
    RnnOptions: [7] in FIRST_UNION { 0 activation: i8 = 0, 1 asymmetric_inputs: bool = false }
    SequenceRnnOptions: [31] in FIRST_UNION {
        0 time_major: bool = false, 1 activation: i8 = 0, 2 asymmetric_inputs: bool = false
    }
    FakeQuantOptions: [58] in FIRST_UNION { 0 min: f32 = 0.0, 1 max: f32 = 0.0, 2 bits: i32 = 0, 3 narrow_range: bool = false }
    BidirectionalLstmOptions: [69] in FIRST_UNION {
        0 activation: i8 = 0, 1 cell_clip: f32 = 0.0, 2 projection_clip: f32 = 0.0, 3 merge_outputs: bool = false,
        4 time_major: bool = true, 5 asymmetric_inputs: bool = false
    }
    ReverseSequenceOptions: [87] in FIRST_UNION { 0 sequence_axis: i32 = 0, 1 batch_axis: i32 = 0 }
    Conv3dOptions: [106] in FIRST_UNION {
        0 padding: i8 = 0, 1 stride_depth: i32 = 0, 2 stride_width: i32 = 0, 3 stride_height: i32 = 0,
        4 activation: i8 = 0, 5 dilation_depth: i32 = 1, 6 dilation_width: i32 = 1, 7 dilation_height: i32 = 1
    }
    CompositeOptions: [21] in SECOND_UNION { 1 decomposition: i32 = 0 }
}

impl<'a> FullyConnectedOptionsRef<'a> {
    /// The code of the type that 16-bit inputs are summed in, or 0 if the bias alone tells.
    pub(crate) fn sum_type(&self) -> Result<i8> {
        Ok(self
            .0
            .access(4, "FullyConnectedOptions", "sum_type")?
            .unwrap_or(0))
    }

    /// Names a scheme of quantisation that overrules the tensors' own.
    pub(crate) fn quant_spec(&self) -> Result<&'a [u8]> {
        Ok(self
            .0
            .access(5, "FullyConnectedOptions", "quant_spec")?
            .unwrap_or_default())
    }
}

impl OperatorRef<'_> {
    /// The offset and the size of custom options that lie after the FlatBuffer, as a large model's
    /// weights do.
    pub(crate) fn appended_options(&self) -> Result<[u64; 2]> {
        let offset = self
            .0
            .access(9, "Operator", "large_custom_options_offset")?;
        let size = self.0.access(10, "Operator", "large_custom_options_size")?;
        Ok([offset, size].map(Option::unwrap_or_default))
    }
}

/// The code of a fused activation that is none.
pub(crate) const NO_ACTIVATION: i8 = 0;

/// What RELU_N1_TO_1 does, whether it is fused or an operator.
pub(crate) const RELU_N1_TO_1: Clamp = Clamp {
    min: -1.0,
    max: 1.0,
};

/// The function that the code of a fused activation stands for.
pub(crate) fn activation(code: i8) -> Result<Option<Unary>> {
    Ok(Some(match code {
        NO_ACTIVATION => return Ok(None),
        1 => Unary::Clamp(Clamp::RELU),
        2 => Unary::Clamp(RELU_N1_TO_1),
        3 => Unary::Clamp(Clamp::RELU6),
        4 => Unary::Tanh,
        _ => unsupported!("fused activations of code {code}"),
    }))
}

/// A window from a padding code, and strides and dilations in the order of the axes.
pub(crate) fn window<const N: usize>(
    padding: i8,
    strides: [i32; N],
    dilations: [i32; N],
) -> Result<Window> {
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
pub(crate) fn positive<const N: usize>(what: &str, lengths: [i32; N]) -> Result<Vec<usize>> {
    let checked = lengths
        .iter()
        .map(|&length| usize::try_from(length).ok().filter(|&length| length > 0));
    let invalid = || invalid!("expected positive {what}, found {lengths:?}");
    Ok(checked.collect::<Option<_>>().ok_or_else(invalid)?)
}
