//! Prints a kernel's parameters as a Rust expression.
//!
//! Every named type is at the root of the kernels' crate, which the expression knows as `k`. A
//! sequence is a `List`, and a tuple is an array.

use std::fmt::Display;

use serde::ser::{self, Impossible, Serialize};

/// The longest expression that stays on one line.
const WIDTH: usize = 84;

pub(super) fn literal(value: &(impl Serialize + ?Sized)) -> Result<String> {
    value.serialize(Printer)
}

type Result<T> = std::result::Result<T, Unprintable>;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unprintable(String);

impl ser::Error for Unprintable {
    fn custom<T: Display>(cause: T) -> Self {
        Self(cause.to_string())
    }
}

/// `items` between brackets, on one line if they fit and else each on its own.
pub(super) fn bracketed(open: &str, items: &[String], close: &str) -> String {
    let line = format!("{open}{}{close}", items.join(", "));
    if line.len() <= WIDTH && !line.contains('\n') {
        return line;
    }
    let lines: String = items
        .iter()
        .map(|item| super::indent(&format!("{item},")))
        .collect();
    format!("{}\n{lines}{}", open.trim_end(), close.trim_start())
}

struct Printer;

struct Compound {
    open: String,
    items: Vec<String>,
    close: &'static str,
}

fn compound(open: impl Into<String>, close: &'static str) -> Result<Compound> {
    Ok(Compound {
        open: open.into(),
        items: Vec::new(),
        close,
    })
}

macro_rules! as_debugged {
    ($($method:ident $ty:ty),*) => {
        $(fn $method(self, value: $ty) -> Result<String> {
            Ok(format!("{value:?}"))
        })*
    };
}

macro_rules! floats {
    ($($method:ident $ty:ident),*) => {
        $(fn $method(self, value: $ty) -> Result<String> {
            Ok(match value {
                $ty::INFINITY => concat!(stringify!($ty), "::INFINITY").into(),
                $ty::NEG_INFINITY => concat!(stringify!($ty), "::NEG_INFINITY").into(),
                _ if value.is_nan() => format!("{}::from_bits({:#x})", stringify!($ty), value.to_bits()),
                _ => format!("{value:?}"),
            })
        })*
    };
}

impl ser::Serializer for Printer {
    type Ok = String;
    type Error = Unprintable;
    type SerializeSeq = Compound;
    type SerializeTuple = Compound;
    type SerializeTupleStruct = Compound;
    type SerializeTupleVariant = Compound;
    type SerializeStruct = Compound;
    type SerializeStructVariant = Compound;
    type SerializeMap = Impossible<String, Unprintable>;

    as_debugged!(serialize_bool bool, serialize_char char, serialize_str &str);
    as_debugged!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64);
    as_debugged!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32);
    floats!(serialize_f32 f32, serialize_f64 f64);

    fn serialize_u64(self, value: u64) -> Result<String> {
        // It may be `usize::MAX`, which is smaller on the device.
        Ok(if value == u64::MAX {
            "!0".into()
        } else {
            value.to_string()
        })
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<String> {
        Ok(format!("&{bytes:?}"))
    }

    fn serialize_none(self) -> Result<String> {
        Ok("None".into())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<String> {
        Ok(format!("Some({})", literal(value)?))
    }

    fn serialize_unit(self) -> Result<String> {
        Ok("()".into())
    }

    fn serialize_unit_struct(self, name: &str) -> Result<String> {
        Ok(format!("k::{name}"))
    }

    fn serialize_unit_variant(self, name: &str, _: u32, variant: &str) -> Result<String> {
        Ok(format!("k::{name}::{variant}"))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &str,
        value: &T,
    ) -> Result<String> {
        Ok(format!("k::{name}({})", literal(value)?))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<String> {
        Ok(format!("k::{name}::{variant}({})", literal(value)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound> {
        compound("k::List::of(&[", "])")
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound> {
        compound("[", "]")
    }

    fn serialize_tuple_struct(self, name: &str, _: usize) -> Result<Compound> {
        compound(format!("k::{name}("), ")")
    }

    fn serialize_tuple_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound> {
        compound(format!("k::{name}::{variant}("), ")")
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<Compound> {
        compound(format!("k::{name} {{ "), " }")
    }

    fn serialize_struct_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound> {
        compound(format!("k::{name}::{variant} {{ "), " }")
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap> {
        Err(Unprintable("a map cannot be a constant".into()))
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<String> {
        self.serialize_str(&value.to_string())
    }
}

macro_rules! compounds {
    ($($kind:ident $method:ident($($key:ident)?)),*) => {
        $(impl ser::$kind for Compound {
            type Ok = String;
            type Error = Unprintable;

            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &str,)? value: &T) -> Result<()> {
                self.items.push([$($key, ": ",)? literal(value)?.as_str()].concat());
                Ok(())
            }

            fn end(self) -> Result<String> {
                Ok(bracketed(&self.open, &self.items, self.close))
            }
        })*
    };
}
compounds!(SerializeSeq serialize_element(), SerializeTuple serialize_element());
compounds!(SerializeTupleStruct serialize_field(), SerializeTupleVariant serialize_field());
compounds!(SerializeStruct serialize_field(key), SerializeStructVariant serialize_field(key));

#[cfg(test)]
mod tests {
    use neurun_kernels::List;

    use super::*;

    #[derive(serde::Serialize)]
    enum Form {
        Unit,
        Newtype(Option<i32>),
        Tuple(usize, bool),
        Struct { floats: [f32; 5], exact: f64 },
    }

    #[test]
    fn every_form_is_a_rust_expression() {
        let floats = [-0.0, 1e-45, f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
        let forms = [
            Form::Unit,
            Form::Newtype(Some(i32::MIN)),
            Form::Tuple(usize::MAX, true),
        ];
        let value = (
            forms,
            Form::Struct { floats, exact: 0.1 },
            List::of(&[1, 2]),
        );
        insta::assert_snapshot!(literal(&value).unwrap(), @r"
        [
            [k::Form::Unit, k::Form::Newtype(Some(-2147483648)), k::Form::Tuple(!0, true)],
            k::Form::Struct {
                floats: [-0.0, 1e-45, f32::from_bits(0x7fc00000), f32::INFINITY, f32::NEG_INFINITY],
                exact: 0.1,
            },
            k::List::of(&[1, 2]),
        ]
        ");
    }
}
