//! Prints a kernel's parameters as a Rust expression.
//!
//! Every named type is at the root of the kernels' crate, which the expression knows as `k`. A
//! sequence is a `List`, and a tuple is an array.

use std::cell::RefCell;
use std::fmt::Display;

use serde::ser::{self, Impossible, Serialize};

/// The longest expression that stays on one line.
const WIDTH: usize = 84;

pub(super) fn literal(
    value: &(impl Serialize + ?Sized),
    parameters: &Parameters,
) -> Result<String> {
    value.serialize(Printer(parameters))
}

/// Where numbers go that may depend on the weights, which are all but lengths and strides. By
/// default they are printed like the rest.
#[derive(Default)]
pub(super) struct Parameters(Option<RefCell<Vec<u8>>>);

impl Parameters {
    /// They are collected, and the expression reads them by way of a variable `state`.
    pub(super) fn apart() -> Self {
        Self(Some(RefCell::default()))
    }

    pub(super) fn are_apart(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0.map(RefCell::into_inner).unwrap_or_default()
    }

    fn take(&self, ty: &str, value: &[u8]) -> Option<String> {
        let mut bytes = self.0.as_ref()?.borrow_mut();
        let at = bytes.len().next_multiple_of(value.len());
        bytes.resize(at, 0);
        bytes.extend(value);
        Some(format!("parameter::<{ty}>(state, {at})"))
    }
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

struct Printer<'a>(&'a Parameters);

struct Compound<'a> {
    parameters: &'a Parameters,
    open: String,
    items: Vec<String>,
    close: &'static str,
}

impl<'a> Printer<'a> {
    fn compound(self, open: impl Into<String>, close: &'static str) -> Result<Compound<'a>> {
        Ok(Compound {
            parameters: self.0,
            open: open.into(),
            items: Vec::new(),
            close,
        })
    }
}

macro_rules! integers {
    ($($method:ident $ty:ty),*) => {
        $(fn $method(self, value: $ty) -> Result<String> {
            Ok(self.0.take(stringify!($ty), &value.to_le_bytes()).unwrap_or_else(|| value.to_string()))
        })*
    };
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
            if let Some(read) = self.0.take(stringify!($ty), &value.to_le_bytes()) {
                return Ok(read);
            }
            Ok(match value {
                $ty::INFINITY => concat!(stringify!($ty), "::INFINITY").into(),
                $ty::NEG_INFINITY => concat!(stringify!($ty), "::NEG_INFINITY").into(),
                _ if value.is_nan() => format!("{}::from_bits({:#x})", stringify!($ty), value.to_bits()),
                _ => format!("{value:?}"),
            })
        })*
    };
}

impl<'a> ser::Serializer for Printer<'a> {
    type Ok = String;
    type Error = Unprintable;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;
    type SerializeMap = Impossible<String, Unprintable>;

    as_debugged!(serialize_bool bool, serialize_char char, serialize_str &str, serialize_i64 i64);
    integers!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32);
    integers!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32);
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
        Ok(format!("Some({})", literal(value, self.0)?))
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
        Ok(format!("k::{name}({})", literal(value, self.0)?))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<String> {
        Ok(format!("k::{name}::{variant}({})", literal(value, self.0)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'a>> {
        self.compound("k::List::of(&[", "])")
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound<'a>> {
        self.compound("[", "]")
    }

    fn serialize_tuple_struct(self, name: &str, _: usize) -> Result<Compound<'a>> {
        self.compound(format!("k::{name}("), ")")
    }

    fn serialize_tuple_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound<'a>> {
        self.compound(format!("k::{name}::{variant}("), ")")
    }

    fn serialize_struct(self, name: &str, _: usize) -> Result<Compound<'a>> {
        self.compound(format!("k::{name} {{ "), " }")
    }

    fn serialize_struct_variant(
        self,
        name: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Compound<'a>> {
        self.compound(format!("k::{name}::{variant} {{ "), " }")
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
        $(impl ser::$kind for Compound<'_> {
            type Ok = String;
            type Error = Unprintable;

            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &str,)? value: &T) -> Result<()> {
                self.items.push([$($key, ": ",)? literal(value, self.parameters)?.as_str()].concat());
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
        insta::assert_snapshot!(literal(&value, &Parameters::default()).unwrap(), @r"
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
