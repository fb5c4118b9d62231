//! Conversion between element types.

use crate::{Clause, Fault, Isa, Plain, Scalar, Slices, UnaryOperands};

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum Number {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
}

/// Converts stored values. Floats become integers by truncation, and integers wrap.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Cast {
    pub from: Number,
    pub into: Number,
}

impl Plain for Cast {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands {
            x: Clause::any(self.from),
            y: Clause::any(self.into),
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        // The common pairs have loops that the compiler vectorises.
        match (self.from, self.into) {
            _ if isa.target().is_microcontroller() => self.any(operands),
            (Number::F32, Number::F16) => in_vectors(isa, operands, f32_to_half),
            (Number::F16, Number::F32) => in_vectors(isa, operands, half_to_f32),
            (Number::U8, Number::F32) => in_vectors::<u8, _>(isa, operands, f32::from),
            (Number::I32, Number::F32) => in_vectors(isa, operands, i32::single),
            (Number::I64, Number::F32) => in_vectors(isa, operands, i64::single),
            (Number::F32, Number::I64 | Number::U64) => truncate(isa, operands, |whole| whole),
            (Number::F32, Number::I32 | Number::U32) => {
                truncate(isa, operands, |whole| whole as u32)
            }
            (Number::F32, Number::I8 | Number::U8) => truncate(isa, operands, |whole| whole as u8),
            _ => self.any(operands),
        }
        Ok(())
    }
}

fn in_vectors<X: Scalar, Y: Scalar>(
    isa: Isa,
    operands: Slices<'_, Cast>,
    function: impl Fn(X) -> Y,
) {
    isa.vectorised(
        #[inline(always)]
        || {
            for (y, &x) in operands.y.elements().iter_mut().zip(operands.x.elements()) {
                *y = function(x);
            }
        },
    );
}

/// From f32, to what `wrap` makes of its [`Value::whole`].
fn truncate<Y: Scalar>(isa: Isa, operands: Slices<'_, Cast>, wrap: impl Fn(u64) -> Y) {
    const LIMIT: f32 = -(i32::MIN as f32);
    let x = operands.x.elements::<f32>();
    let y = operands.y.elements::<Y>();
    let mut all_fit = true;
    isa.vectorised(
        #[inline(always)]
        || {
            let mut misfits = 0;
            for (y, &x) in y.iter_mut().zip(x) {
                let fits = x.abs() < LIMIT;
                // SAFETY: it is finite and in range.
                let whole: i32 = unsafe { if fits { x } else { 0.0 }.to_int_unchecked() };
                misfits |= u32::from(!fits);
                *y = wrap(whole as u64);
            }
            all_fit = misfits == 0;
        },
    );
    if !all_fit {
        y.iter_mut().zip(x).for_each(|(y, x)| *y = wrap(x.whole()));
    }
}

impl Cast {
    fn any(&self, operands: Slices<'_, Self>) {
        match self.from {
            Number::Bool => self.write(operands, |x: u8| u8::from(x != 0)),
            Number::I8 => self.write(operands, |x: i8| x),
            Number::U8 => self.write(operands, |x: u8| x),
            Number::I16 => self.write(operands, |x: i16| x),
            Number::U16 => self.write(operands, |x: u16| x),
            Number::I32 => self.write(operands, |x: i32| x),
            Number::U32 => self.write(operands, |x: u32| x),
            Number::I64 => self.write(operands, |x: i64| x),
            Number::U64 => self.write(operands, |x: u64| x),
            Number::F16 => self.write(operands, half_to_f32),
            Number::F32 => self.write(operands, |x: f32| x),
            Number::F64 => self.write(operands, |x: f64| x),
        }
    }

    fn write<X: Scalar, V: Value>(&self, operands: Slices<'_, Self>, read: impl Fn(X) -> V) {
        fn map<X: Scalar, Y: Scalar>(operands: Slices<'_, Cast>, function: impl Fn(X) -> Y) {
            operands
                .y
                .elements()
                .iter_mut()
                .zip(operands.x.elements())
                .for_each(|(y, &x)| *y = function(x));
        }
        match self.into {
            Number::Bool => map(operands, |x| u8::from(read(x).double() != 0.0)),
            Number::I8 | Number::U8 => map(operands, |x| read(x).whole() as u8),
            Number::I16 | Number::U16 => map(operands, |x| read(x).whole() as u16),
            Number::I32 | Number::U32 => map(operands, |x| read(x).whole() as u32),
            Number::I64 | Number::U64 => map(operands, |x| read(x).whole()),
            Number::F16 => map(operands, |x| f64_to_half(read(x).double())),
            Number::F32 => map(operands, |x| read(x).single()),
            Number::F64 => map(operands, |x| read(x).double()),
        }
    }
}

trait Value: Copy {
    /// The low 64 bits of the integer part.
    fn whole(self) -> u64;
    fn single(self) -> f32;
    fn double(self) -> f64;
}

macro_rules! values {
    ($($ty:ty),*: |$x:ident| $whole:expr) => {
        $(impl Value for $ty {
            fn whole(self) -> u64 {
                let $x = self;
                $whole
            }

            fn single(self) -> f32 {
                self as _
            }

            fn double(self) -> f64 {
                self as _
            }
        })*
    };
}
values!(i8, u8, i16, u16, i32, u32, i64, u64: |x| x as _);
values!(f32, f64: |x| if x < 0.0 { x as i64 as u64 } else { x as u64 });

#[inline(always)]
fn half_to_f32(half: u16) -> f32 {
    let sign = u32::from(half & 0x8000) << 16;
    let rest = i32::from(half & 0x7fff);
    let subnormal = (rest as f32 / (1 << 24) as f32).to_bits();
    let bias = if rest >= 0x7c00 { 255 - 31 } else { 127 - 15 };
    let normal = ((rest << 13) + (bias << 23)) as u32;
    f32::from_bits(sign | if rest < 0x400 { subnormal } else { normal })
}

/// As [`f64_to_half`].
#[inline(always)]
fn f32_to_half(x: f32) -> u16 {
    let sign = x.to_bits() >> 16 & 0x8000;
    let magnitude = (x.to_bits() & !(1 << 31)).min(65536f32.to_bits());
    let exponent = (magnitude >> 23).max(127 - 14);
    let rounder = f32::from_bits((exponent + 13) << 23);
    let places = (f32::from_bits(magnitude) + rounder).to_bits() - rounder.to_bits();
    (sign
        | if x.is_nan() {
            0x7e00
        } else {
            ((exponent - (127 - 14)) << 10) + places
        }) as u16
}

/// Rounds to the nearest, ties to even.
fn f64_to_half(x: f64) -> u16 {
    let sign = (x.to_bits() >> 48) as u16 & 0x8000;
    if x.is_nan() {
        return sign | 0x7e00;
    }
    // Adding a power of two whose last place is the half's own rounds there, and leaves the count
    // of such places.
    let magnitude = x.abs().min(65536.0);
    let exponent = (magnitude.to_bits() >> 52).max(1023 - 14);
    let rounder = f64::from_bits((exponent + 42) << 52);
    let places = (magnitude + rounder).to_bits() - rounder.to_bits();
    sign | (((exponent - (1023 - 14)) << 10) + places) as u16
}
