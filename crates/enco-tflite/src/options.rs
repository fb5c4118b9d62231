//! The union of an operator's option tables, and the enumerations that several of them hold.

use nncc_compose::{invalid, unsupported};
use nncc_core::op::{Clamp, Padding, Unary, Window};
use planus::{SliceWithStartOffset, TableRead};

use crate::error::Result;
use crate::fields::FIRST_UNION;
use crate::schema::OperatorRef;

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
