//! Refusing fields that the format has gained since enco's schema was written.
//!
//! A reader sees only the fields that it asks for, and a new one may change what the others mean.
//! Every field up to the counts here is honoured, refused where it is read, or known to repeat what
//! the tensors say.

use nncc_compose::unsupported;
use planus::errors::ErrorKind;
use planus::table_reader::Table;
use planus::{SliceWithStartOffset, TableRead};

use crate::error::Result;
use crate::schema::OperatorRef;

pub(crate) const BUFFER: usize = 3;
pub(crate) const QUANTIZATION: usize = 7;
pub(crate) const TENSOR: usize = 11;
const OPERATOR: usize = 14;

/// An operator has two unions of option tables. Each is a field with a tag, and the table in the
/// next.
pub(crate) const FIRST_UNION: usize = 3;
pub(crate) const SECOND_UNION: usize = 11;

/// New fields take the next free position, and no table is near this one.
pub(crate) const POSITIONS: usize = 48;

/// Refuses a table that has a field after the first `known`. `noun` is a plural.
pub(crate) fn refuse_unknown(table: Table<'_>, known: usize, noun: &str) -> Result<()> {
    let is_present = |&position: &usize| !matches!(table.access::<u8>(position, "", ""), Ok(None));
    match (known..POSITIONS).find(is_present) {
        Some(position) => unsupported!("{noun} with the unknown field {position}"),
        None => Ok(()),
    }
}

/// Likewise for an operator and its options.
pub(crate) fn refuse_unknown_options(operator: OperatorRef<'_>) -> Result<()> {
    refuse_unknown(operator.0, OPERATOR, "operators")?;
    for union in [FIRST_UNION, SECOND_UNION] {
        let tag = operator
            .0
            .access(union, "Operator", "options_tag")?
            .unwrap_or(0);
        if tag != 0
            && let Some(AnyTable(options)) = operator.0.access(union + 1, "Operator", "options")?
        {
            refuse_unknown(options, known_options(union, tag), "options")?;
        }
    }
    Ok(())
}

/// How many fields the option table with this tag has. Most have none.
fn known_options(union: usize, tag: u8) -> usize {
    let tables = if union == FIRST_UNION {
        FIRST_OPTIONS
    } else {
        SECOND_OPTIONS
    };
    tables
        .iter()
        .find(|&&(_, known, _)| known == tag)
        .map_or(0, |&(.., fields)| fields)
}

/// The format's name for a table, its tag and its number of fields.
#[rustfmt::skip]
const FIRST_OPTIONS: &[(&str, u8, usize)] = &[
    ("Conv2D", 1, 7), ("DepthwiseConv2D", 2, 7), ("Pool2D", 5, 6), ("SVDF", 6, 3),
    ("RNN", 7, 2), ("FullyConnected", 8, 6), ("Softmax", 9, 1), ("Concatenation", 10, 2),
    ("Add", 11, 2), ("L2Norm", 12, 1), ("LocalResponseNormalization", 13, 4), ("LSTM", 14, 5),
    ("ResizeBilinear", 15, 4), ("Reshape", 17, 1), ("SpaceToDepth", 19, 1), ("Mul", 21, 1),
    ("Gather", 23, 2), ("Reducer", 27, 1), ("Sub", 28, 2), ("Div", 29, 1),
    ("Squeeze", 30, 1), ("SequenceRNN", 31, 3), ("StridedSlice", 32, 6), ("Split", 35, 1),
    ("Cast", 37, 2), ("ArgMax", 40, 1), ("TransposeConv", 49, 5), ("SparseToDense", 50, 1),
    ("Shape", 55, 1), ("ArgMin", 57, 1), ("FakeQuant", 58, 4), ("Pack", 59, 2),
    ("OneHot", 61, 1), ("Unpack", 64, 2), ("BidirectionalSequenceLSTM", 69, 6), ("UnidirectionalSequenceLSTM", 71, 6),
    ("ResizeNearestNeighbor", 74, 2), ("LeakyRelu", 75, 1), ("MirrorPad", 77, 1), ("SplitV", 79, 1),
    ("ReverseSequence", 87, 2), ("If", 92, 2), ("While", 93, 2), ("DepthToSpace", 94, 1),
    ("BatchMatMul", 101, 3), ("Cumsum", 102, 2), ("CallOnce", 103, 1), ("Conv3D", 106, 8),
    ("VarHandle", 111, 2), ("Gelu", 116, 1), ("RmsNorm", 250, 1), ("InstanceNorm", 254, 2),
];
#[rustfmt::skip]
const SECOND_OPTIONS: &[(&str, u8, usize)] = &[
    ("StablehloScatter", 7, 7), ("StablehloPad", 10, 3), ("StablehloReduceWindow", 13, 6), ("StablehloGather", 16, 6),
    ("StableHLOComposite", 21, 5),
];

pub(crate) struct AnyTable<'a>(pub(crate) Table<'a>);

impl<'a> TableRead<'a> for AnyTable<'a> {
    fn from_buffer(buffer: SliceWithStartOffset<'a>, offset: usize) -> Result<Self, ErrorKind> {
        Table::from_buffer(buffer, offset).map(Self)
    }
}
