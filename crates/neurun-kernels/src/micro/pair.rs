//! Two 16-bit numbers, which the DSP extension keeps in one register and multiplies at once.

/// In memory it is two `i16`, aligned to four bytes at most.
pub(super) trait Halves: Copy {
    /// Of four bytes at any address, the first and third, and the second and fourth.
    unsafe fn split(from: *const i8) -> [Self; 2];
    fn halves(self) -> [i32; 2];
    /// Adds both products to `sum`, wrapping.
    fn dot(self, other: Self, sum: i32) -> i32;
}

#[cfg(not(all(target_arch = "arm", feature = "dsp")))]
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pair(i16, i16);

#[cfg(not(all(target_arch = "arm", feature = "dsp")))]
impl Halves for Pair {
    #[inline(always)]
    unsafe fn split(from: *const i8) -> [Self; 2] {
        // SAFETY: the caller vouches for four bytes.
        unsafe {
            [
                Self((*from).into(), (*from.add(2)).into()),
                Self((*from.add(1)).into(), (*from.add(3)).into()),
            ]
        }
    }

    #[inline(always)]
    fn halves(self) -> [i32; 2] {
        [self.0.into(), self.1.into()]
    }

    #[inline(always)]
    fn dot(self, other: Self, sum: i32) -> i32 {
        let [a, b] = self.halves();
        let [c, d] = other.halves();
        sum.wrapping_add(a * c).wrapping_add(b * d)
    }
}

#[cfg(all(target_arch = "arm", feature = "dsp"))]
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pair(i32);

/// The result of one instruction, whose intrinsic is not stable.
#[cfg(all(target_arch = "arm", feature = "dsp"))]
macro_rules! instruction {
    ($text:literal, $($operand:expr),*) => {{
        let result: i32;
        // SAFETY: the feature says that the core has the instruction, which touches only its
        // registers.
        unsafe { core::arch::asm!($text, lateout(reg) result, $(in(reg) $operand,)* options(pure, nomem, nostack)) };
        result
    }};
}

#[cfg(all(target_arch = "arm", feature = "dsp"))]
impl Halves for Pair {
    #[inline(always)]
    unsafe fn split(from: *const i8) -> [Self; 2] {
        // SAFETY: the caller vouches for four bytes.
        let word = unsafe { from.cast::<i32>().read_unaligned() };
        [
            Self(instruction!("sxtb16 {}, {}", word)),
            Self(instruction!("sxtb16 {}, {}, ror #8", word)),
        ]
    }

    #[inline(always)]
    fn halves(self) -> [i32; 2] {
        [(self.0 as i16).into(), self.0 >> 16]
    }

    #[inline(always)]
    fn dot(self, other: Self, sum: i32) -> i32 {
        instruction!("smlad {}, {}, {}, {}", self.0, other.0, sum)
    }
}
