//! The Rust types that attributes are read as.

use crate::proto;

/// The value of one kind of attribute.
pub(crate) trait FromAttribute<'a>: Sized {
    /// The schema's number for the kind.
    const KIND: i32;
    /// The kind in words.
    const NOUN: &'static str;

    fn read(attribute: &'a proto::Attribute) -> Option<Self>;
}

macro_rules! kinds {
    ($($kind:literal, $noun:literal, $ty:ty, $read:expr;)*) => {
        $(impl<'a> FromAttribute<'a> for $ty {
            const KIND: i32 = $kind;
            const NOUN: &'static str = $noun;

            fn read(attribute: &'a proto::Attribute) -> Option<Self> {
                let read: fn(&'a proto::Attribute) -> Option<Self> = $read;
                read(attribute)
            }
        })*
    };
}

kinds! {
    1, "a float", f32, |a| Some(a.float);
    2, "an integer", i64, |a| Some(a.int);
    2, "an integer", bool, |a| Some(a.int != 0);
    3, "a string", &'a str, |a| str::from_utf8(&a.string).ok();
    4, "a tensor", &'a proto::Tensor, |a| a.tensor.as_deref();
    5, "a graph", &'a proto::Graph, |a| a.graph.as_deref();
    6, "a list of floats", &'a [f32], |a| Some(&a.floats);
    7, "a list of integers", &'a [i64], |a| Some(&a.ints);
    8, "a list of strings", Vec<&'a str>, |a| a.strings.iter().map(|s| str::from_utf8(s).ok()).collect();
    11, "a sparse tensor", &'a proto::SparseTensor, |a| a.sparse_tensor.as_deref();
}
