//! Kernels for microcontrollers: little code, next to no scratch, and weights that keep their size.
//!
//! Activations are `i8`, `u8` or `i16`. The input's zero point stands in the padding, and its share
//! of each sum has been taken off the bias, so the inner loops multiply stored values. They leave a
//! few sums on the stack for one [`MicroRequantize`] to write, which keeps its constants out of
//! their registers. Only those [loops] differ from core to core.

/// Evaluates an expression in which `$loops` names the inner loops for an [`Isa`](crate::Isa).
macro_rules! with_loops {
    ($isa:expr, |$loops:ident| $work:expr) => {
        match $isa.target() {
            #[cfg(all(target_arch = "arm", feature = "helium"))]
            $crate::Target::Helium => {
                type $loops = $crate::micro::loops::Helium;
                $work
            }
            #[cfg(all(target_arch = "arm", feature = "dsp"))]
            $crate::Target::Dsp => {
                type $loops = $crate::micro::loops::Dsp;
                $work
            }
            _ => {
                type $loops = $crate::micro::loops::Portable;
                $work
            }
        }
    };
}

mod add;
mod conv;
mod depthwise;
mod float;
mod gather;
mod gemv;
mod layout;
mod loops;
mod pool;
mod requantize;

pub use add::{MicroAdd, MicroAddOperands, MicroAddition};
pub use conv::MicroConv;
pub use depthwise::MicroDepthwise;
pub use float::MicroFloatConv;
pub use gemv::MicroGemv;
pub use layout::{Activation, MicroLayout};
pub use pool::{MicroPool, MicroPoolOperands, MicroPooling};
pub use requantize::{MicroRequantize, MicroRule};

use core::ops::Range;

use crate::Axis;
use crate::operands::operands;

operands! {
    /// Those of the integer products for microcontrollers. The filters are packed, with their
    /// biases. Where a kernel takes them, `zero_points` has an `i32` for each filter, and `carried`
    /// one for each sum to start from.
    MicroOperands { x, filters, scales, zero_points, carried => y }
}

/// The channels of a pixel whose sums wait on the stack together.
const CHUNK: usize = 32;

/// Copies `from` to `into`, which may overlap it, as quickly as the core can.
///
/// # Safety
///
/// Both are valid for the length of `from`.
#[inline]
pub unsafe fn move_bytes(isa: crate::Isa, from: *const [u8], into: *mut u8) {
    if !isa.target().is_microcontroller() {
        // SAFETY: the caller's promise is passed on.
        return unsafe { from.cast::<u8>().copy_to(into, from.len()) };
    }
    // SAFETY: likewise.
    with_loops!(isa, |L| unsafe {
        <L as loops::Loops>::copy(from.cast(), into, from.len())
    })
}

/// [`Axis::taps`], of which a library then has one copy.
#[inline(never)]
fn taps(axis: &Axis, output: usize) -> Range<usize> {
    axis.taps(output)
}

/// Takes each filter's zero point, times the total of the taps, off its sum.
#[inline(never)]
unsafe fn correct(sums: *mut i32, len: usize, zero_points: *const i32, total: i32) {
    for n in 0..len {
        // SAFETY: the caller vouches for `len` of each.
        unsafe {
            *sums.add(n) = (*sums.add(n)).wrapping_sub(total.wrapping_mul(*zero_points.add(n)))
        }
    }
}
