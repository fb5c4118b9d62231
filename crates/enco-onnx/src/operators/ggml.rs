//! `DequantizePacked`, which decodes the blocks of GGML's formats into floats.
//!
//! The numbers here are the places of fields in a block, in bytes. Formats that index a codebook of
//! vectors are left out.

use std::ops::Range;

use nncc_compose::{Result, ensure, unsupported};
use nncc_core::{DType, Shape};

use crate::expr::{Expr, declared_as};
use crate::node::Node;

/// Gives `[blocks, elements]`.
type Decoder = for<'a> fn(Blocks<'a>) -> Expr<'a>;

/// The name, the elements and the bytes of a block, and how it is decoded.
#[rustfmt::skip]
const FORMATS: &[(&str, usize, usize, Decoder)] = &[
    ("iq4_nl", 32, 18, |b| b.half(0) * looked_up(&NONLINEAR, b.planes(2..18, 4, 16))),
    ("iq4_xs", 256, 136, iq4_xs),
    ("mxfp4", 32, 17, mxfp4),
    ("nvfp4", 64, 36, nvfp4),
    ("q1_0", 128, 18, |b| b.half(0) * (b.planes(2..18, 1, 1) * 2 - 1)),
    ("q2_0", 64, 18, |b| b.half(0) * (b.planes(2..18, 2, 1) - 1)),
    ("q2_k", 256, 84, q2_k),
    ("q3_k", 256, 110, q3_k),
    ("q4_0", 32, 18, |b| b.half(0) * (b.planes(2..18, 4, 16) - 8)),
    ("q4_1", 32, 20, |b| b.half(0) * b.planes(4..20, 4, 16) + b.half(2)),
    ("q4_k", 256, 144, |b| with_six_bit_factors(b, b.planes(16..144, 4, 32))),
    ("q5_0", 32, 22, |b| b.half(0) * (five_bits(b, 2) - 16)),
    ("q5_1", 32, 24, |b| b.half(0) * five_bits(b, 4) + b.half(2)),
    ("q5_k", 256, 176, q5_k),
    ("q6_k", 256, 210, q6_k),
    ("q8_0", 32, 34, |b| b.half(0) * b.signed(2..34)),
    ("q8_1", 32, 36, |b| b.half(0) * b.signed(4..36)),
    ("q8_k", 256, 292, |b| b.float(0..4, DType::U32, DType::F32) * b.signed(4..260)),
    ("tq1_0", 256, 54, tq1_0),
    ("tq2_0", 256, 66, |b| b.half(64) * (b.planes(0..64, 2, 32) - 1)),
];

/// What the codes of the two IQ4 formats stand for.
const NONLINEAR: [f32; 16] = [
    -127.0, -104.0, -83.0, -65.0, -49.0, -35.0, -22.0, -10.0, 1.0, 13.0, 25.0, 38.0, 53.0, 69.0,
    89.0, 113.0,
];

/// Twice the floats of 4 bits. The scales are halved to match.
const DOUBLED_E2M1: [f32; 16] = [
    0.0, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 0.0, -1.0, -2.0, -3.0, -4.0, -6.0, -8.0, -12.0,
];

pub(super) fn dequantize_packed<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let format: &str = node.need("format")?;
    let is_named = |name| format.strip_prefix("gguf:") == Some(name);
    let Some(&(_, elements, bytes, decode)) = FORMATS.iter().find(|x| is_named(x.0)) else {
        unsupported!("weights in the format {format:?}")
    };
    let shape = Shape::from_signed(node.need("shape")?)?;
    ensure!(
        shape.last().is_some_and(|row| row.is_multiple_of(elements)),
        "the rows of {shape} are not made of blocks of {elements}"
    );
    let x = node.input(0)?;
    ensure!(
        x.dtype() == DType::U8,
        "expected bytes, found {}",
        x.dtype()
    );
    let blocks = x.reshape([(shape.count() / elements) as i64, bytes as i64]);
    let y = decode(Blocks(blocks)).reshape(shape.dims());
    let dtype = node.dtype("output_dtype")?.unwrap_or(DType::F32);
    Ok(declared_as(y, dtype))
}

/// `[blocks, bytes]`. Its fields come as f32, which holds their small integers exactly.
#[derive(Clone, Copy)]
struct Blocks<'a>(Expr<'a>);

impl<'a> Blocks<'a> {
    fn bytes(self, range: Range<i64>) -> Expr<'a> {
        self.0.slice(1, range.start, range.end)
    }

    fn signed(self, range: Range<i64>) -> Expr<'a> {
        self.bytes(range).bits_as(DType::I8).cast(DType::F32)
    }

    fn half(self, start: i64) -> Expr<'a> {
        self.float(start..start + 2, DType::U16, DType::F16)
    }

    /// A little-endian float of `dtype`, which has the size of `word`.
    fn float(self, range: Range<i64>, word: DType, dtype: DType) -> Expr<'a> {
        let places: Vec<i64> = (0..dtype.size()).map(|n| 1 << (8 * n)).collect();
        let bits = (self.bytes(range).cast(DType::I64) * places).sum(1);
        bits.unsqueeze(1).cast(word).bits_as(dtype).cast(DType::F32)
    }

    /// Codes of this many `bits`. Each run of `group` bytes gives the lowest code of all its bytes,
    /// then the next one of all, and so on.
    fn planes(self, range: Range<i64>, bits: u8, group: i64) -> Expr<'a> {
        let count = self.0.dim(0);
        let length = range.end - range.start;
        let shifts: Vec<u8> = (0..8).step_by(bits.into()).collect();
        let runs = self.bytes(range).reshape((count, length / group, 1, group));
        let shifted = runs >> self.0.composer.vector(&shifts).unsqueeze(1);
        let codes = shifted & ((1i64 << bits) - 1);
        let codes = codes.reshape((count, length * shifts.len() as i64));
        codes.cast(DType::F32)
    }
}

fn looked_up<'a>(table: &[f32], codes: Expr<'a>) -> Expr<'a> {
    let table = codes.composer.vector(table);
    table.gather(0, codes.cast(DType::I32))
}

/// Each factor of a block, repeated for the `length` elements that share it.
fn spread(factors: Expr<'_>, length: i64) -> Expr<'_> {
    let repeated = factors.unsqueeze(2).broadcast([length]);
    repeated.matrix(1)
}

/// 4 bytes with the fifth bits, and 16 with the others.
fn five_bits(blocks: Blocks<'_>, start: i64) -> Expr<'_> {
    let low = start + 4;
    blocks.planes(start..low, 1, 1) * 16 + blocks.planes(low..low + 16, 4, 16)
}

fn q2_k(blocks: Blocks<'_>) -> Expr<'_> {
    let [scales, offsets] = blocks.planes(0..16, 4, 16).parts(1);
    let scaled = spread(blocks.half(80) * scales, 16) * blocks.planes(16..80, 2, 32);
    scaled - spread(blocks.half(82) * offsets, 16)
}

fn q3_k(blocks: Blocks<'_>) -> Expr<'_> {
    let scales = blocks.planes(96..104, 4, 8) + blocks.planes(104..108, 2, 4) * 16 - 32;
    let codes = blocks.planes(32..96, 2, 32) + blocks.planes(0..32, 1, 32) * 4 - 4;
    spread(blocks.half(108) * scales, 16) * codes
}

fn q5_k(blocks: Blocks<'_>) -> Expr<'_> {
    let codes = blocks.planes(48..176, 4, 32) + blocks.planes(16..48, 1, 32) * 16;
    with_six_bit_factors(blocks, codes)
}

/// Applies 8 scales and 8 offsets. The first 4 of each have a byte's low 6 bits. The others have its
/// top 2 bits, and a nibble of the last 4 bytes.
fn with_six_bit_factors<'a>(blocks: Blocks<'a>, codes: Expr<'a>) -> Expr<'a> {
    let [scale_nibbles, offset_nibbles] = blocks.planes(12..16, 4, 4).parts(1);
    let factors = |bytes: Range<i64>, nibbles: Expr<'a>| {
        let bytes = blocks.bytes(bytes);
        let later = (bytes >> 6).cast(DType::F32) * 16 + nibbles;
        (bytes & 63).cast(DType::F32).concat(1, &[later])
    };
    let scales = blocks.half(0) * factors(4..8, scale_nibbles);
    let offsets = blocks.half(2) * factors(8..12, offset_nibbles);
    spread(scales, 32) * codes - spread(offsets, 32)
}

fn q6_k(blocks: Blocks<'_>) -> Expr<'_> {
    let codes = blocks.planes(0..128, 4, 64) + blocks.planes(128..192, 2, 32) * 16 - 32;
    spread(blocks.half(208) * blocks.signed(192..208), 16) * codes
}

fn iq4_xs(blocks: Blocks<'_>) -> Expr<'_> {
    let scales = blocks.planes(4..8, 4, 1) + blocks.planes(2..4, 2, 1) * 16 - 32;
    let values = looked_up(&NONLINEAR, blocks.planes(8..136, 4, 16));
    spread(blocks.half(0) * scales, 32) * values
}

/// A byte is a fraction of 256, whose digits in base 3 are the codes.
fn tq1_0(blocks: Blocks<'_>) -> Expr<'_> {
    let digits = |bytes: Range<i64>, count: u32| {
        let powers: Vec<_> = (0..count).map(|n| 3i32.pow(n)).collect();
        let powers = blocks.0.composer.vector(&powers).unsqueeze(1);
        let fractions = (blocks.bytes(bytes).cast(DType::I32).unsqueeze(1) * powers) & 255;
        ((fractions * 3) >> 8).matrix(1)
    };
    let codes = digits(0..32, 5).concat(1, &[digits(32..48, 5), digits(48..52, 4)]);
    blocks.half(52) * (codes.cast(DType::F32) - 1)
}

/// The scale is a power of two.
fn mxfp4(blocks: Blocks<'_>) -> Expr<'_> {
    let scales: Vec<_> = (-128..128).map(|power| 2f64.powi(power) as f32).collect();
    looked_up(&scales, blocks.bytes(0..1)) * looked_up(&DOUBLED_E2M1, blocks.planes(1..17, 4, 16))
}

/// The scales are floats of 8 bits without a sign. Their NaN counts as zero.
fn nvfp4(blocks: Blocks<'_>) -> Expr<'_> {
    let scale = |code: i32| match ((code >> 3) & 15, (code & 7) as f32) {
        _ if code == 0x7f => 0.0,
        (0, fraction) => fraction / 1024.0,
        (exponent, fraction) => (8.0 + fraction) * 2f32.powi(exponent - 11),
    };
    let scales: Vec<_> = (0..256).map(scale).collect();
    let values = looked_up(&DOUBLED_E2M1, blocks.planes(4..36, 4, 8));
    spread(looked_up(&scales, blocks.bytes(0..4)), 16) * values
}
