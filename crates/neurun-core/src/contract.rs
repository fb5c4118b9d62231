//! What a kernel asks of its buffers. Pushing a step checks its slots against this, and planning
//! relies on nothing else.

use std::borrow::Cow;

use nncc_core::{ALIGN, Blob, DType, TensorType};

/// A kernel's operands, in the order in which it is given their buffers.
#[derive(Clone, Debug, Default)]
pub struct Contract {
    /// Those that it only reads.
    pub inputs: Vec<Clause>,
    /// Those that it writes, scratch included.
    pub outputs: Vec<Clause>,
    /// Whether it only copies its one input to its one output. The planner then tries to make the
    /// two one buffer, and leaves the step out.
    pub is_copy: bool,
}

impl Contract {
    /// The contract with these clauses.
    pub fn new(inputs: impl Into<Vec<Clause>>, outputs: impl Into<Vec<Clause>>) -> Self {
        Self {
            inputs: inputs.into(),
            outputs: outputs.into(),
            is_copy: false,
        }
    }
}

/// What a kernel asks of one operand.
#[derive(Clone, Debug)]
#[must_use]
pub struct Clause {
    pub(crate) name: Cow<'static, str>,
    pub(crate) dtype: DType,
    pub(crate) bytes: usize,
    pub(crate) align: usize,
    pub(crate) is_overwritable: bool,
    pub(crate) is_updated: bool,
    pub(crate) pixel_bytes: Option<usize>,
    pub(crate) constant: Option<Blob>,
}

impl Clause {
    /// All of a tensor, with no gaps.
    pub fn tensor(name: impl Into<Cow<'static, str>>, ty: &TensorType) -> Self {
        Self::elements(name, ty.dtype, ty.shape.count())
    }

    /// This many elements, with no gaps.
    pub fn elements(name: impl Into<Cow<'static, str>>, dtype: DType, count: usize) -> Self {
        Self {
            name: name.into(),
            dtype,
            bytes: count.saturating_mul(dtype.size()),
            align: dtype.size(),
            is_overwritable: false,
            is_updated: false,
            pixel_bytes: None,
            constant: None,
        }
    }

    /// Working memory, aligned to [`ALIGN`]. It is an output, and must be a
    /// [temporary](crate::Steps::temporary).
    pub fn scratch(bytes: usize) -> Self {
        Self {
            align: ALIGN,
            ..Self::elements("scratch", DType::U8, bytes)
        }
    }

    /// For an input: whether the first output may be the very same buffer.
    pub fn overwritable(self, is_overwritable: bool) -> Self {
        Self {
            is_overwritable,
            ..self
        }
    }

    /// For an output: whether it keeps the bytes that the kernel does not write. So several steps
    /// can each write a part.
    pub fn updated(self, is_updated: bool) -> Self {
        Self { is_updated, ..self }
    }

    /// Allows equal gaps between pixels of this many elements. The buffer then runs from the first
    /// pixel to the end of the last, so its length tells the stride. The gaps belong to other
    /// tensors, and the kernel must not touch them.
    pub fn strided(self, pixel: usize) -> Self {
        let pixel_bytes = pixel.saturating_mul(self.dtype.size());
        let has_pixels = pixel_bytes > 0 && self.bytes.is_multiple_of(pixel_bytes);
        Self {
            pixel_bytes: has_pixels.then_some(pixel_bytes),
            ..self
        }
    }

    /// For an input: only this very constant will do, as for a table of offsets that the kernel
    /// does not check.
    pub fn only(self, constant: Blob) -> Self {
        Self {
            constant: Some(constant),
            ..self
        }
    }

    /// The operand's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// See [`updated`](Self::updated).
    pub fn is_updated(&self) -> bool {
        self.is_updated
    }

    /// The size of its elements, without any gaps.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
