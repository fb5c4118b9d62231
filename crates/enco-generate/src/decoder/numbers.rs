//! The small inputs of a step.

use enco::{DType, Input, Port};

/// Integers in the type and the rank that an input takes.
pub(super) struct Numbers {
    dtype: DType,
    /// It is a row of them, after axes of length 1.
    dims: Vec<usize>,
    /// Aligned for any type.
    words: Vec<u64>,
    count: usize,
}

impl Numbers {
    pub(super) fn new(port: &Port, usual_rank: usize) -> Self {
        let rank = port.dims.as_ref().map_or(usual_rank, Vec::len);
        Self {
            dtype: port.dtype,
            dims: vec![1; rank],
            words: Vec::new(),
            count: 0,
        }
    }

    pub(super) fn set(&mut self, count: usize, number: impl Fn(usize) -> usize) {
        self.count = count;
        self.words.resize(count, 0);
        if let Some(last) = self.dims.last_mut() {
            *last = count;
        }
        let words = &mut self.words[..];
        match self.dtype {
            DType::F32 => fill(words, count, |n| number(n) as f32),
            DType::F16 => fill(words, count, |n| nncc_core::f16::from_f32(number(n) as f32)),
            DType::F64 => fill(words, count, |n| number(n) as f64),
            dtype => match dtype.size() {
                1 => fill(words, count, |n| number(n) as u8),
                2 => fill(words, count, |n| number(n) as u16),
                4 => fill(words, count, |n| number(n) as u32),
                _ => fill(words, count, |n| number(n) as u64),
            },
        }
    }

    pub(super) fn input(&self) -> Input<'_> {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        Input::from_bytes(
            self.dtype,
            &self.dims,
            &bytes[..self.count * self.dtype.size()],
        )
    }
}

fn fill<T: bytemuck::Pod>(words: &mut [u64], count: usize, value: impl Fn(usize) -> T) {
    let elements = &mut bytemuck::cast_slice_mut::<_, T>(words)[..count];
    elements
        .iter_mut()
        .enumerate()
        .for_each(|(n, element)| *element = value(n));
}
