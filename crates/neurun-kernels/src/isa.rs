//! Instruction sets: their names, what packing must know of them, and proof that one is present.

use core::fmt;

use crate::simd::Simd;

/// An instruction set that kernels are written for, whether or not this machine has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Target {
    /// Plain Rust, which the compiler vectorises as it can.
    Portable,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512 F, BW, DQ and VL, with VNNI.
    Avx512,
}

impl Target {
    /// All of them, best first.
    pub const ALL: [Self; 3] = [Self::Avx512, Self::Avx2, Self::Portable];

    /// The name that users write.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    /// The 32-bit lanes in a vector.
    pub const fn lanes(self) -> usize {
        match self {
            Self::Portable => 4,
            Self::Avx2 => 8,
            Self::Avx512 => 16,
        }
    }

    /// The most vectors across a tile of a matrix product: six rows of them nearly fill the registers.
    pub const fn tile_vectors(self) -> usize {
        match self {
            Self::Portable | Self::Avx2 => 2,
            Self::Avx512 => 4,
        }
    }

    /// The integer products that one lane sums in one step: four of bytes, or two of 16-bit numbers.
    pub const fn dot_depth(self) -> usize {
        match self {
            Self::Portable | Self::Avx2 => 2,
            Self::Avx512 => 4,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An instruction set that this machine is known to have.
#[derive(Clone, Copy, Debug)]
pub struct Isa(Present);

#[derive(Clone, Copy, Debug)]
enum Present {
    Portable,
    #[cfg(all(target_arch = "x86_64", feature = "avx2"))]
    Avx2(crate::simd::Avx2),
    #[cfg(all(target_arch = "x86_64", feature = "avx512"))]
    Avx512(crate::simd::Avx512),
    #[cfg(feature = "emulated")]
    Emulated,
}

impl Isa {
    /// What every machine has.
    pub const PORTABLE: Self = Self(Present::Portable);

    /// Behaves as [`Target::Avx512`] does, slowly and on any machine.
    #[cfg(feature = "emulated")]
    pub const EMULATED_AVX512: Self = Self(Present::Emulated);

    /// `target`, if the processor has it and this build includes its kernels.
    #[inline]
    pub fn detect(target: Target) -> Option<Self> {
        match target {
            Target::Portable => Some(Self::PORTABLE),
            #[cfg(all(target_arch = "x86_64", feature = "avx2"))]
            Target::Avx2 => crate::simd::Avx2::detect().map(|simd| Self(Present::Avx2(simd))),
            #[cfg(all(target_arch = "x86_64", feature = "avx512"))]
            Target::Avx512 => crate::simd::Avx512::detect().map(|simd| Self(Present::Avx512(simd))),
            #[allow(unreachable_patterns)]
            _ => None,
        }
    }

    /// The fastest that is present.
    pub fn best() -> Self {
        Target::ALL.into_iter().find_map(Self::detect).unwrap_or(Self::PORTABLE)
    }

    /// Which one it is.
    pub fn target(self) -> Target {
        struct Which;
        impl Vectorised for Which {
            type Output = Target;

            unsafe fn run<S: Simd>(self, _: S) -> Target {
                S::TARGET
            }
        }
        // SAFETY: `Which` asks nothing of its caller.
        unsafe { self.dispatch(Which) }
    }

    /// # Safety
    ///
    /// As for the work's own `run`.
    #[inline(always)]
    pub(crate) unsafe fn dispatch<W: Vectorised>(self, work: W) -> W::Output {
        macro_rules! with {
            ($simd:expr) => {
                $simd.enable(
                    #[inline(always)]
                    // SAFETY: the caller's promise is passed on.
                    || unsafe { work.run($simd) },
                )
            };
        }
        match self.0 {
            Present::Portable => with!(crate::simd::Portable::<4>),
            #[cfg(all(target_arch = "x86_64", feature = "avx2"))]
            Present::Avx2(simd) => with!(simd),
            #[cfg(all(target_arch = "x86_64", feature = "avx512"))]
            Present::Avx512(simd) => with!(simd),
            #[cfg(feature = "emulated")]
            Present::Emulated => with!(crate::simd::Portable::<16>),
        }
    }
}

/// Work that is written once for all instruction sets. `run`, and all it calls with vectors, must be
/// `#[inline(always)]`: only inlined code is compiled with the set's instructions.
pub(crate) trait Vectorised {
    type Output;

    unsafe fn run<S: Simd>(self, s: S) -> Self::Output;
}

/// Implements [`Kernel`](crate::Kernel) for a type with a `tasks` field and the method
/// `unsafe fn compute<S: Simd>(&self, s: S, args: &Args, task: usize)`. Further trait methods may follow.
macro_rules! vectorised_kernel {
    ($kernel:ty $(, $method:item)*) => {
        impl $crate::Kernel for $kernel {
            fn tasks(&self) -> usize {
                self.tasks
            }

            $($method)*

            unsafe fn run(&self, args: &$crate::Args<'_>, task: usize) -> Result<(), $crate::Fault> {
                struct Call<'a>(&'a $kernel, &'a $crate::Args<'a>, usize);
                impl $crate::isa::Vectorised for Call<'_> {
                    type Output = ();

                    #[inline(always)]
                    unsafe fn run<S: $crate::simd::Simd>(self, s: S) {
                        // SAFETY: the promise made to `Kernel::run` is passed on.
                        unsafe { self.0.compute(s, self.1, self.2) }
                    }
                }
                // SAFETY: likewise.
                unsafe { args.isa.dispatch(Call(self, args, task)) };
                Ok(())
            }
        }
    };
}
pub(crate) use vectorised_kernel;
