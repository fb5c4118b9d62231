//! Proof that an instruction set is present, and the way from there to code that uses it.

use crate::Target;
use crate::simd::{self, Simd};

/// An instruction set that this machine is known to have.
#[derive(Clone, Copy, Debug)]
pub struct Isa(Present);

/// Each row is a [`Target`], its feature, where it can be built, and its vectors. With one feature
/// on, nothing is left to choose at run time, and no other set's code is linked.
macro_rules! sets {
    ($($target:ident, $feature:literal, $where:meta, $simd:ty;)*) => {
        #[derive(Clone, Copy, Debug)]
        enum Present {
            $(#[cfg(all(feature = $feature, $where))] $target($simd),)*
            #[cfg(feature = "emulated")]
            Emulated,
        }

        impl Isa {
            /// Whether this crate was built with the feature for `target`.
            pub const fn is_included(target: Target) -> bool {
                match target {
                    $(Target::$target => cfg!(feature = $feature),)*
                }
            }

            /// `target`, if the processor has it and this build includes its kernels.
            #[inline]
            pub fn detect(target: Target) -> Option<Self> {
                match target {
                    $(#[cfg(all(feature = $feature, $where))]
                    Target::$target => <$simd>::detect().map(|simd| Self(Present::$target(simd))),)*
                    #[allow(unreachable_patterns)]
                    _ => None,
                }
            }

            /// Which one it is.
            #[inline(always)]
            pub fn target(self) -> Target {
                match self.0 {
                    $(#[cfg(all(feature = $feature, $where))] Present::$target(_) => Target::$target,)*
                    #[cfg(feature = "emulated")]
                    Present::Emulated => Target::Avx512,
                }
            }

            /// # Safety
            ///
            /// As for the work's own `run`.
            #[inline(always)]
            pub(crate) unsafe fn dispatch<W: Vectorised>(self, work: W) -> W::Output {
                // SAFETY: the caller's promise is passed on.
                unsafe {
                    match self.0 {
                        $(#[cfg(all(feature = $feature, $where))] Present::$target(simd) => simd.perform(work),)*
                        #[cfg(feature = "emulated")]
                        Present::Emulated => simd::Portable::<16>.perform(work),
                    }
                }
            }
        }
    };
}

sets! {
    Portable, "portable", all(), simd::Portable<4>;
    Avx2, "avx2", target_arch = "x86_64", simd::Avx2<false>;
    AvxVnni, "avx-vnni", target_arch = "x86_64", simd::Avx2<true>;
    Avx512, "avx512", target_arch = "x86_64", simd::Avx512;
    Neon, "neon", all(target_arch = "aarch64", target_feature = "neon"), simd::Neon<{ simd::BASE }>;
    NeonDot, "neon-dot", all(target_arch = "aarch64", target_feature = "neon"), simd::Neon<{ simd::DOT }>;
    NeonI8mm, "neon-i8mm", all(target_arch = "aarch64", target_feature = "neon"), simd::Neon<{ simd::I8MM }>;
    Simd128, "simd128", target_arch = "wasm32", simd::Simd128;
    Scalar, "scalar", all(), simd::Portable<1>;
    Dsp, "dsp", all(), simd::Portable<1>;
    Helium, "helium", target_arch = "arm", simd::Portable<1>;
}

impl Isa {
    /// As [`detect`](Self::detect), for code that was compiled for `target`. Where the system does
    /// not tell, the processor is taken to be the one that was named, and else traps.
    #[inline]
    pub fn expect(target: Target) -> Option<Self> {
        #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
        // SAFETY: these instructions are undefined on other processors, which is a trap.
        match target {
            _ if simd::detect::IS_POSSIBLE => {}
            #[cfg(feature = "neon-dot")]
            Target::NeonDot => {
                return Some(Self(Present::NeonDot(unsafe { simd::Neon::assumed() })));
            }
            #[cfg(feature = "neon-i8mm")]
            Target::NeonI8mm => {
                return Some(Self(Present::NeonI8mm(unsafe { simd::Neon::assumed() })));
            }
            _ => {}
        }
        Self::detect(target)
    }

    /// What every machine has.
    #[cfg(feature = "portable")]
    pub const PORTABLE: Self = Self(Present::Portable(simd::Portable));

    /// Behaves as [`Target::Avx512`] does, slowly and on any machine.
    #[cfg(feature = "emulated")]
    pub const EMULATED_AVX512: Self = Self(Present::Emulated);

    /// The fastest that is present.
    #[cfg(feature = "portable")]
    pub fn best() -> Self {
        Target::ALL
            .into_iter()
            .find_map(Self::detect)
            .unwrap_or(Self::PORTABLE)
    }
}

/// Work that is written once for all instruction sets. `run`, and all it calls with vectors, must
/// be `#[inline(always)]`: only inlined code is compiled with the set's instructions.
pub(crate) trait Vectorised {
    type Output;

    /// Sets that differ only in products which the work does not use share one copy of it.
    const PRODUCTS: Products = Products::None;

    unsafe fn run<S: Simd>(self, s: S) -> Self::Output;
}

/// The sums of 8-bit products that some work uses.
pub(crate) enum Products {
    None,
    /// [`Ints::dot`](crate::simd::Ints::dot), and all that depends on [`Target::dot_depth`].
    Dots,
    /// Also [`Simd::multiply_matrices`], and [`Target::tile_depth`].
    Matrices,
}

impl Isa {
    /// Runs `work` with the instruction set's vectors at the compiler's disposal. That covers only
    /// what is inlined into it, so the closure should be `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn vectorised<R>(self, work: impl FnOnce() -> R) -> R {
        struct Closure<W>(W);
        impl<R, W: FnOnce() -> R> Vectorised for Closure<W> {
            type Output = R;

            #[inline(always)]
            unsafe fn run<S: Simd>(self, _: S) -> R {
                self.0()
            }
        }
        // SAFETY: `Closure` asks nothing of its caller.
        unsafe { self.dispatch(Closure(work)) }
    }

    /// Asks for bytes that will be read soon.
    #[inline(always)]
    pub(crate) fn prefetch(self, bytes: &[u8]) {
        struct Fetch<'a>(&'a [u8]);
        impl Vectorised for Fetch<'_> {
            type Output = ();

            #[inline(always)]
            unsafe fn run<S: Simd>(self, s: S) {
                for line in self.0.chunks(64) {
                    s.prefetch_near(line.as_ptr());
                }
            }
        }
        // SAFETY: `Fetch` asks nothing of its caller.
        unsafe { self.dispatch(Fetch(bytes)) }
    }
}

/// Implements [`CpuKernel`](crate::CpuKernel) for a type with a `tasks` field and the method
/// `unsafe fn compute<S: Simd>(&self, s: S, args: &Args<_>, task: usize)`. After the type come the
/// struct of its operands, perhaps its [`Products`] and a method that may fail it, and further methods of the trait. The `unsafe`
/// is the promise that its contract is true.
macro_rules! vectorised_kernel {
    (unsafe $kernel:ident($operands:ident) $(with $products:ident)? $(after $check:ident)? { $($method:item)* }) => {
        // SAFETY: whoever invokes this macro has written `unsafe`.
        unsafe impl $crate::CpuKernel for $kernel {
            type Operands = $operands;

            fn tasks(&self) -> usize {
                self.tasks
            }

            $($method)*

            unsafe fn run(&self, args: &$crate::Args<$operands>, task: usize) -> Result<(), $crate::Fault> {
                struct Call<'a>(&'a $kernel, &'a $crate::Args<$operands>, usize);
                impl $crate::isa::Vectorised for Call<'_> {
                    type Output = ();

                    $(const PRODUCTS: $crate::isa::Products = $crate::isa::Products::$products;)?

                    #[inline(always)]
                    unsafe fn run<S: $crate::simd::Simd>(self, s: S) {
                        // SAFETY: the promise made to `CpuKernel::run` is passed on.
                        unsafe { self.0.compute(s, self.1, self.2) }
                    }
                }
                // SAFETY: likewise.
                $(unsafe { self.$check(args) }?;)?
                // SAFETY: likewise.
                unsafe { args.isa.dispatch(Call(self, args, task)) };
                Ok(())
            }
        }
    };
}
pub(crate) use vectorised_kernel;
