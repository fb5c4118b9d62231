//! Loop nests for kernels that walk two strided buffers.

use neurun_kernels::{List, Loop};

/// The nest with these lengths and strides, over as few levels as possible. No length is zero.
pub(super) fn nest(dims: &[usize], a: &[isize], b: &[isize]) -> List<Loop> {
    let mut levels: Vec<Loop> = Vec::new();
    for ((&len, &a), &b) in dims.iter().zip(a).zip(b).filter(|((len, _), _)| **len != 1) {
        match levels.last_mut() {
            Some(outer) if (outer.a, outer.b) == (a * len as isize, b * len as isize) => {
                *outer = Loop {
                    len: outer.len * len,
                    a,
                    b,
                };
            }
            _ => levels.push(Loop { len, a, b }),
        }
    }
    List::of(if levels.is_empty() {
        &[Loop { len: 1, a: 1, b: 1 }]
    } else {
        &levels
    })
}
