//! Codes of a few bits, packed into words without gaps. The first code has the lowest bits.

use nncc_compose::{Result, ensure, invalid};
use nncc_core::DType;
use nncc_core::op::BinaryKind;

use crate::expr::Expr;
use crate::node::Node;

/// Codes are the digits of numbers, and those are what is packed.
struct Groups {
    radix: i64,
    /// What each digit of a number is worth.
    places: Vec<i64>,
    /// The bits of a number.
    width: i64,
}

impl Groups {
    fn of(node: &Node<'_>) -> Result<Self> {
        let (radix, size) = match node.get::<i64>("bits")? {
            Some(bits @ 1..=8) => (1 << bits, 1),
            Some(bits) => return Err(invalid!("codes cannot have {bits} bits")),
            None => (node.count("radix", None)?, node.count("group_size", None)?),
        };
        ensure!((2..=256).contains(&radix), "radix cannot be {radix}");
        let limit = radix.checked_pow(size as u32);
        let limit = limit.ok_or_else(|| invalid!("{size} digits of base {radix} pass 63 bits"))?;
        Ok(Self {
            radix,
            places: (0..size as u32).map(|n| radix.pow(n)).collect(),
            width: ((limit - 1).ilog2() + 1).into(),
        })
    }

    fn size(&self) -> i64 {
        self.places.len() as i64
    }
}

pub(super) fn pack<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let groups = Groups::of(node)?;
    let axis = node.axis(-1)?;
    let dtype = node.dtype("output_type")?.unwrap_or(DType::U8);
    let word = word_bits(dtype)?;
    let codes = node.input(0)?.move_axis(axis, -1).cast(DType::I64);
    let count = ceil_div(codes.dim(-1), groups.size());
    let digits = codes.fitted(-1, count * groups.size(), 0.0);
    let digits = digits.reshape((codes.dims(0, -1), count, groups.size()));
    let numbers = (digits * &groups.places[..]).sum(-1);
    let words = ceil_div(count * groups.width, word);
    let words = recut(numbers, groups.width, word, words);
    Ok(words.cast(dtype).move_axis(-1, axis))
}

pub(super) fn unpack<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let groups = Groups::of(node)?;
    let axis = node.axis(-1)?;
    let [words, length] = node.first()?;
    let word = word_bits(words.dtype())?;
    let words = words.move_axis(axis, -1).cast(DType::I64);
    let count = ceil_div(length, groups.size());
    let numbers = recut(words, word, groups.width, count);
    let digits = numbers.unsqueeze(-1) / &groups.places[..] % groups.radix;
    let codes = digits.reshape((words.dims(0, -1), count * groups.size()));
    let codes = codes.slice(-1, 0, length).cast(DType::U8);
    Ok(codes.move_axis(-1, axis))
}

fn word_bits(dtype: DType) -> Result<i64> {
    match dtype {
        DType::U8 => Ok(8),
        DType::U32 => Ok(32),
        _ => Err(invalid!("expected words of uint8 or uint32, found {dtype}")),
    }
}

fn ceil_div(length: Expr<'_>, divisor: i64) -> Expr<'_> {
    (length + (divisor - 1)) / divisor
}

/// Takes the last axis as a stream of fields of `from` bits, and cuts that into `count` fields of
/// `to` bits. The stream goes on with zeros.
fn recut<'a>(fields: Expr<'a>, from: i64, to: i64, count: Expr<'a>) -> Expr<'a> {
    // The most further fields that a new one reaches into.
    let reach = (to + from - 2) / from;
    let fields = fields.fitted(-1, fields.dim(-1) + reach, 0.0);
    let starts = fields.composer.range(count) * to;
    let first = starts / from;
    let skipped = starts % from;
    let mut bits = fields.gather(-1, first) >> skipped;
    for n in 1..=reach {
        let next = fields.gather(-1, first + n);
        bits = bits | next.binary(BinaryKind::ShiftLeft, -skipped + n * from);
    }
    bits & (i64::MAX >> (63 - to))
}
