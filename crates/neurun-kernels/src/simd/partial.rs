//! Parts of vectors in memory, for instruction sets that have no masks for bytes.

#![allow(dead_code, reason = "each instruction set takes what it lacks")]

use core::mem::transmute_copy;

#[inline(always)]
pub(super) unsafe fn read_up_to_8(from: *const u8, count: usize) -> u64 {
    // SAFETY: every piece lies within the caller's `count` bytes. Pieces may overlap, as equal bits
    // do no harm.
    unsafe {
        let word = |at: usize| u64::from(from.add(at).cast::<u32>().read_unaligned()) << (8 * at);
        let byte = |at: usize| u64::from(*from.add(at)) << (8 * at);
        match count {
            8.. => from.cast::<u64>().read_unaligned(),
            4.. => word(0) | word(count - 4),
            1.. => byte(0) | byte(count / 2) | byte(count - 1),
            0 => 0,
        }
    }
}

#[inline(always)]
pub(super) unsafe fn write_up_to_8(into: *mut u8, bytes: u64, count: usize) {
    // SAFETY: as for reading.
    unsafe {
        let word = |at: usize| {
            into.add(at)
                .cast::<u32>()
                .write_unaligned((bytes >> (8 * at)) as u32)
        };
        let byte = |at: usize| *into.add(at) = (bytes >> (8 * at)) as u8;
        match count {
            8.. => into.cast::<u64>().write_unaligned(bytes),
            4.. => [0, count - 4].into_iter().for_each(word),
            1.. => [0, count / 2, count - 1].into_iter().for_each(byte),
            0 => {}
        }
    }
}

// From here on `V` is a vector of 16 bytes, and the functions are those of `Simd`.

#[inline(always)]
pub(super) unsafe fn load_ints<V>(from: *const i32, count: usize) -> V {
    // SAFETY: the caller vouches for `count` lanes.
    unsafe {
        if count >= 4 {
            return from.cast::<V>().read_unaligned();
        }
        let lane = |n: usize| {
            if n < count {
                from.add(n).read_unaligned()
            } else {
                0
            }
        };
        transmute_copy(&[lane(0), lane(1), lane(2), 0])
    }
}

#[inline(always)]
pub(super) unsafe fn store_ints<V>(into: *mut i32, value: V, count: usize) {
    // SAFETY: the caller vouches for `count` lanes.
    unsafe {
        if count >= 4 {
            return into.cast::<V>().write_unaligned(value);
        }
        let lanes: [i32; 4] = transmute_copy(&value);
        unrolled!(n in 0..count, { into.add(n).write_unaligned(lanes[n]) });
    }
}

#[inline(always)]
pub(super) unsafe fn load_packed<V>(from: *const u8, count: usize) -> V {
    // SAFETY: the caller vouches for `count` bytes.
    unsafe {
        if count >= 16 {
            return from.cast::<V>().read_unaligned();
        }
        transmute_copy(&[
            read_up_to_8(from, count),
            read_up_to_8(from.wrapping_add(8), count.saturating_sub(8)),
        ])
    }
}

#[inline(always)]
pub(super) unsafe fn store_packed<V, const PARTS: usize>(
    into: *mut u8,
    bytes: V,
    part: usize,
    count: usize,
) {
    /// It is rare, so it stays out of the loops that call it.
    #[cold]
    #[inline(never)]
    unsafe fn write_some(into: *mut u8, bytes: u128, count: usize) {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            write_up_to_8(into, bytes as u64, count);
            write_up_to_8(
                into.wrapping_add(8),
                (bytes >> 64) as u64,
                count.saturating_sub(8),
            );
        }
    }

    // SAFETY: the caller vouches for `count` bytes.
    unsafe {
        match PARTS {
            _ if count < 16 / PARTS => write_some(
                into,
                transmute_copy::<V, u128>(&bytes) >> (128 / PARTS * part),
                count,
            ),
            1 => into.cast::<V>().write_unaligned(bytes),
            2 => into
                .cast::<u64>()
                .write_unaligned(transmute_copy::<V, [u64; 2]>(&bytes)[part]),
            _ => into
                .cast::<u32>()
                .write_unaligned(transmute_copy::<V, [u32; 4]>(&bytes)[part]),
        }
    }
}

/// Implements the methods of [`Simd`](super::Simd) that have a namesake here.
#[allow(unused_macros)]
macro_rules! partial_methods {
    () => {
        #[inline(always)]
        unsafe fn load_ints(self, from: *const i32, count: usize) -> Self::I {
            // SAFETY: the caller's promise is passed on.
            I(unsafe { partial::load_ints(from, count) })
        }

        #[inline(always)]
        unsafe fn store_ints(self, into: *mut i32, value: Self::I, count: usize) {
            // SAFETY: likewise.
            unsafe { partial::store_ints(into, value.0, count) }
        }

        #[inline(always)]
        unsafe fn load_packed(self, from: *const u8, count: usize) -> Self::I {
            // SAFETY: likewise.
            I(unsafe { partial::load_packed(from, count) })
        }

        #[inline(always)]
        unsafe fn store_packed<const PARTS: usize>(
            self,
            into: *mut u8,
            bytes: Self::I,
            part: usize,
            count: usize,
        ) {
            // SAFETY: likewise.
            unsafe { partial::store_packed::<_, PARTS>(into, bytes.0, part, count) }
        }
    };
}
#[allow(unused_imports)]
pub(super) use partial_methods;
