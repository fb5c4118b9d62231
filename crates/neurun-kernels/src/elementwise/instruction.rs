//! The operations of a [`Formula`](crate::Formula). Each maps a block of floats.

use super::binary::by_arithmetic;
use crate::quantize::whole_steps;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
use crate::{Arithmetic, FloatBinary, Function, math};

/// What an [`Instruction`] reads.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Argument {
    /// The formula's source of this number.
    Source(u8),
    /// What an earlier instruction gave.
    Result(u8),
    /// One number for all elements.
    Constant(f32),
}

/// One operation on floats. A boolean is 0 or 1, and a byte is its stored value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum Instruction {
    Unary {
        function: Function,
        x: Argument,
    },
    /// For the arithmetic that [`Instruction::has`].
    Binary {
        arithmetic: Arithmetic,
        a: Argument,
        b: Argument,
        min: f32,
        max: f32,
    },
    /// As [`Compare`](crate::Compare).
    Compare {
        a: Argument,
        b: Argument,
        less: bool,
        equal: bool,
        otherwise: bool,
    },
    /// Whether two `i32`, which no other instruction takes, are the same or else differ.
    Match {
        a: Argument,
        b: Argument,
        same: bool,
    },
    Select {
        condition: Argument,
        a: Argument,
        b: Argument,
    },
    /// To the nearest float16.
    RoundToHalf {
        x: Argument,
    },
    /// As [`Quantize`](crate::Quantize).
    Quantize {
        x: Argument,
        scale: Argument,
        zero_point: Argument,
        ties_to_even: bool,
        min: f32,
        max: f32,
    },
    Dequantize {
        x: Argument,
        scale: Argument,
        zero_point: Argument,
    },
}

/// Where the block of each source and of each result lies.
pub(super) struct Blocks<'a> {
    pub(super) sources: &'a [Place],
    pub(super) results: *const f32,
    pub(super) pitch: usize,
    /// The next block of the first source, which a slow instruction has the time to fetch.
    pub(super) ahead: *const f32,
}

/// The vectors that the cheap instructions map in one round.
pub(super) const UNROLL: usize = 4;

/// A block, or [`UNROLL`] vectors that stand for all of it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) start: *const f32,
    /// All ones, or zero.
    mask: usize,
}

impl Place {
    #[inline(always)]
    pub(super) fn block(start: *const f32) -> Self {
        Self { start, mask: !0 }
    }

    #[inline(always)]
    pub(super) fn vector(start: *const f32) -> Self {
        Self { start, mask: 0 }
    }

    #[inline(always)]
    unsafe fn load<S: Simd>(self, s: S, at: usize, vector: usize, count: usize) -> S::F {
        // SAFETY: the caller stays inside the block.
        unsafe { s.load(self.start.add(at & self.mask).add(vector * S::LANES), count) }
    }
}

impl Blocks<'_> {
    /// A constant is written to `spare`.
    #[inline(always)]
    fn place<S: Simd>(&self, s: S, argument: Argument, spare: *mut f32) -> Place {
        match argument {
            Argument::Source(n) => self.sources[usize::from(n)],
            Argument::Result(n) => {
                Place::block(self.results.wrapping_add(usize::from(n) * self.pitch))
            }
            Argument::Constant(value) => {
                for vector in 0..UNROLL {
                    // SAFETY: only `Instruction::run` calls this, with room for the vectors.
                    unsafe { s.store(spare.add(vector * S::LANES), s.float(value), S::LANES) };
                }
                Place::vector(spare)
            }
        }
    }
}

impl Instruction {
    /// Whether [`Binary`](Self::Binary) has this arithmetic.
    pub fn has(arithmetic: Arithmetic) -> bool {
        use Arithmetic::*;
        FloatBinary::has(arithmetic) || matches!(arithmetic, FloorDiv | Rem | FloorMod | Pow)
    }

    /// Writes `len` results. They may take the place of an argument.
    #[inline(always)]
    pub(super) unsafe fn run<S: Simd>(
        &self,
        s: S,
        blocks: &Blocks<'_>,
        into: *mut f32,
        len: usize,
    ) {
        #[repr(align(64))]
        struct Spares([[f32; UNROLL * MAX_LANES]; 3]);
        let mut spares = core::mem::MaybeUninit::<Spares>::uninit();
        // SAFETY: no reference is made.
        let spares = unsafe { &raw mut (*spares.as_mut_ptr()).0 }.cast::<f32>();
        macro_rules! place {
            ($argument:expr, $n:literal) => {
                blocks.place(s, $argument, spares.wrapping_add($n * UNROLL * MAX_LANES))
            };
        }
        macro_rules! map {
            ($($x:ident = $place:expr),+ => $y:expr) => {
                map!(true, $($x = $place),+ => $y)
            };
            ($is_cheap:literal, $($x:ident = $place:expr),+ => $y:expr) => {{
                $(let $x = $place;)+
                let mut at = 0;
                // SAFETY: the caller vouches for the blocks.
                unsafe {
                    while $is_cheap && at + UNROLL * S::LANES <= len {
                        for vector in 0..UNROLL {
                            $(let $x = $x.load(s, at, vector, S::LANES);)+
                            s.store(into.add(at + vector * S::LANES), $y, S::LANES);
                        }
                        at += UNROLL * S::LANES;
                    }
                    while at < len {
                        $(let $x = $x.load(s, at, 0, len - at);)+
                        s.store(into.add(at), $y, len - at);
                        at += S::LANES;
                    }
                }
            }};
        }
        match *self {
            Self::Unary { function, x } => {
                let mut place = place!(x, 0);
                if place.mask == 0 {
                    map!(x = place => x);
                    place = Place::block(into);
                }
                // SAFETY: the caller vouches for the blocks.
                unsafe { function.map(s, (place.start, 0), (into, 0), [1, len], blocks.ahead) }
            }
            Self::Binary {
                arithmetic,
                a,
                b,
                min,
                max,
            } => {
                let left = place!(a, 0);
                let right = place!(b, 1);
                macro_rules! zip {
                    (|$a:ident, $b:ident| $y:expr) => {
                        zip!(true, |$a, $b| $y)
                    };
                    ($is_cheap:literal, |$a:ident, $b:ident| $y:expr) => {
                        map!($is_cheap, $a = left, $b = right => ($y).clamp(s.float(min), s.float(max)))
                    };
                }
                by_arithmetic!(s, arithmetic, zip,
                    Arithmetic::FloorDiv => zip!(false, |a, b| math::floor(s, a / b)),
                    Arithmetic::Rem => zip!(false, |a, b| math::rem(s, a, b)),
                    Arithmetic::FloorMod => zip!(false, |a, b| math::floor_mod(s, a, b)),
                    Arithmetic::Pow => zip!(false, |a, b| math::pow(s, a, b)),
                    _ => unreachable!(),
                )
            }
            Self::Compare {
                a,
                b,
                less,
                equal,
                otherwise,
            } => {
                let less = s.float(less.into());
                let equal = s.float(equal.into());
                let otherwise = s.float(otherwise.into());
                map!(a = place!(a, 0), b = place!(b, 1) => a.if_less(b, less, a.if_equal(b, equal, otherwise)))
            }
            Self::Match { a, b, same } => {
                let differs = s.float((!same).into());
                let same = s.float(same.into());
                map!(a = place!(a, 0), b = place!(b, 1) => (a.as_ints() ^ b.as_ints()).to_floats().if_equal(s.float(0.0), same, differs))
            }
            Self::Select { condition, a, b } => {
                map!(holds = place!(condition, 0), a = place!(a, 1), b = place!(b, 2) => s.float(0.0).if_less(holds, a, b))
            }
            Self::RoundToHalf { x } => map!(x = place!(x, 0) => math::round_to_half(s, x)),
            Self::Quantize {
                x,
                scale,
                zero_point,
                ties_to_even,
                min,
                max,
            } => {
                map!(x = place!(x, 0), scale = place!(scale, 1), zero = place!(zero_point, 2) => {
                    (whole_steps(s, x / scale, ties_to_even).to_floats() + zero).clamp(s.float(min), s.float(max))
                })
            }
            Self::Dequantize {
                x,
                scale,
                zero_point,
            } => {
                map!(x = place!(x, 0), scale = place!(scale, 1), zero = place!(zero_point, 2) => (x - zero) * scale)
            }
        }
    }
}
