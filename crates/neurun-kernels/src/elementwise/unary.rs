//! Functions of one element.

use super::Rows;
use crate::isa::vectorised_kernel;
use crate::simd::Simd;
use crate::{Args, Clause, Function, TableOperands, UnaryOperands};

/// How many floats ahead of the work its input is fetched.
const FETCH_DISTANCE: usize = 256;

/// A function of each element, in f32.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatUnary {
    pub pixels: usize,
    pub channels: usize,
    pub tasks: usize,
    pub function: Function,
}

vectorised_kernel!(unsafe FloatUnary(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let floats = Clause::floats(self.pixels * self.channels).strided(self.channels);
        UnaryOperands { x: floats.overwritable(), y: floats }
    }
});

impl FloatUnary {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let Rows {
            from,
            into,
            count,
            len,
        } = Rows::<f32>::of(
            args.x,
            args.y,
            [self.pixels, self.channels],
            self.tasks,
            task,
        );
        // SAFETY: the rows lie in both buffers.
        unsafe {
            self.function.map(
                s,
                from,
                into,
                [count, len],
                from.0.wrapping_add(FETCH_DISTANCE),
            )
        };
    }
}

/// Any function of an 8-bit value, as a table of 256 bytes.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Lookup {
    pub pixels: usize,
    pub channels: usize,
    pub tasks: usize,
}

vectorised_kernel!(unsafe Lookup(TableOperands) {
    fn contract(&self) -> TableOperands<Clause, Clause> {
        let bytes = Clause::bytes(self.pixels * self.channels).strided(self.channels);
        TableOperands { x: bytes.overwritable(), table: Clause::bytes(256), y: bytes }
    }
});

impl Lookup {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<TableOperands>, task: usize) {
        let Rows {
            from,
            into,
            count,
            len,
        } = Rows::<u8>::of(
            args.x,
            args.y,
            [self.pixels, self.channels],
            self.tasks,
            task,
        );
        for row in 0..count {
            // SAFETY: the rows lie in both buffers, and the table has an entry for every byte.
            unsafe {
                s.look_up(
                    &*args.table.start(),
                    from.0.add(row * from.1),
                    into.0.add(row * into.1),
                    len,
                )
            };
        }
    }
}
