//! What a kernel asks of one operand, and promises about it.

use crate::Number;

/// One operand's part of a [contract](crate::CpuKernel::contract).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Clause {
    /// The type of its elements.
    pub element: Element,
    /// How many it has.
    pub count: Count,
    /// Whether it may be empty instead.
    pub is_optional: bool,
    /// For an input: the first output may be the very same buffer.
    pub is_overwritable: bool,
    /// For an output: it keeps what the kernel does not write, and the kernel may read that.
    pub is_updated: bool,
    /// For an input: it holds offsets or shifts that are not checked, so only its selector's own
    /// table will do.
    pub is_trusted: bool,
    /// The elements of a pixel, if there may be gaps between pixels. The buffer then runs from the
    /// first pixel to the end of the last, and the kernel touches nothing in the gaps.
    pub pixel: Option<usize>,
}

/// The type of an operand's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// This one.
    Number(Number),
    /// Any of this many bytes.
    Sized(usize),
    /// Any. The count is then in bytes.
    Any,
}

/// The number of an operand's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Count {
    Exactly(usize),
    AtLeast(usize),
}

impl Clause {
    /// Exactly `count` elements.
    pub const fn new(element: Element, count: usize) -> Self {
        Self {
            element,
            count: Count::Exactly(count),
            is_optional: false,
            is_overwritable: false,
            is_updated: false,
            is_trusted: false,
            pixel: None,
        }
    }

    /// `count` elements of one type.
    pub const fn of(number: Number, count: usize) -> Self {
        Self::new(Element::Number(number), count)
    }

    /// Any number of elements of one type, for a kernel that goes by the lengths of its slices.
    pub const fn any(number: Number) -> Self {
        Self::of(number, 0).or_more()
    }

    /// `count` of `f32`.
    pub const fn floats(count: usize) -> Self {
        Self::of(Number::F32, count)
    }

    /// `count` of `i32`.
    pub const fn ints(count: usize) -> Self {
        Self::of(Number::I32, count)
    }

    /// `count` elements of this many bytes, whatever they mean.
    pub const fn sized(bytes: usize, count: usize) -> Self {
        Self::new(Element::Sized(bytes), count)
    }

    /// `count` of `i8`, `u8` or booleans.
    pub const fn bytes(count: usize) -> Self {
        Self::sized(1, count)
    }

    /// This many bytes in a layout of the kernel's own, as words.
    pub const fn packed(bytes: usize) -> Self {
        Self::sized(size_of::<u32>(), bytes.div_ceil(size_of::<u32>()))
    }

    /// Makes the count a lower bound.
    pub const fn or_more(self) -> Self {
        let (Count::Exactly(count) | Count::AtLeast(count)) = self.count;
        Self {
            count: Count::AtLeast(count),
            ..self
        }
    }

    /// Sets [`is_optional`](Self::is_optional).
    pub const fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    /// Sets [`is_overwritable`](Self::is_overwritable).
    pub const fn overwritable(self) -> Self {
        self.overwritable_if(true)
    }

    /// The same, on a condition.
    pub const fn overwritable_if(self, is_overwritable: bool) -> Self {
        Self {
            is_overwritable,
            ..self
        }
    }

    /// Sets [`is_updated`](Self::is_updated).
    pub const fn updated(self) -> Self {
        Self {
            is_updated: true,
            ..self
        }
    }

    /// Sets [`is_trusted`](Self::is_trusted).
    pub const fn trusted(self) -> Self {
        Self {
            is_trusted: true,
            ..self
        }
    }

    /// Sets [`pixel`](Self::pixel).
    pub const fn strided(self, pixel: usize) -> Self {
        self.strided_if(true, pixel)
    }

    /// The same, on a condition.
    pub const fn strided_if(self, allowed: bool, pixel: usize) -> Self {
        Self {
            pixel: if allowed && pixel > 0 {
                Some(pixel)
            } else {
                None
            },
            ..self
        }
    }
}
