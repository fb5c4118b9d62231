//! The inner loops for Helium, whose `vmladava` adds sixteen products to an even-numbered register.
//!
//! Loads alternate with multiplies, which the core overlaps. A loop that ends in `letp` masks the
//! lanes past its count. A load that widens, or a store that narrows, takes its address from a low
//! register.

use core::arch::asm;

use super::{Loops, Row, Runs, Staged, Taps};
use crate::micro::requantize::Block;
use crate::micro::{Activation, CHUNK, MicroAddition, MicroDepthwise, MicroRequantize, MicroRule};
use crate::{ByteOutput, IntegerBinary, Target};

pub(in crate::micro) struct Helium;

const VECTOR_BYTES: usize = 16;

impl Loops for Helium {
    const TARGET: Target = Target::Helium;
    type Sums = [[i32; CHUNK]; Staged::pixels(Self::TARGET)];

    #[inline(always)]
    unsafe fn stage(staged: &Staged, pixel: usize, at: usize, from: *const u8, runs: &Runs) {
        let size = staged.input.size();
        // SAFETY: the caller vouches for the activations and the taps.
        unsafe {
            asm!(
                "vdup.8 q1, {flip}",
                "2:",
                "mov {load}, {from}",
                "mov {store}, {into}",
                "dlstp.8 lr, {bytes}",
                "3:",
                "vldrb.u8 q0, [{load}], #16",
                "veor q0, q0, q1",
                "vstrb.8 q0, [{store}], #16",
                "letp lr, 3b",
                "add {from}, {from}, {source_step}",
                "add {into}, {into}, {staged_step}",
                "subs {count}, {count}, #1",
                "bne 2b",
                flip = in(reg) staged.input.offset(),
                bytes = in(reg) runs.len * size,
                source_step = in(reg) runs.source_step,
                staged_step = in(reg) runs.tap_step * size,
                count = inout(reg) runs.count => _,
                from = inout(reg) from => _,
                into = inout(reg) staged.start.add(pixel * staged.steps * VECTOR_BYTES + at * size) => _,
                load = out(reg) _,
                store = out(reg) _,
                out("lr") _, out("q0") _, out("q1") _,
                options(nostack),
            );
        }
    }

    #[inline(always)]
    unsafe fn fill(staged: &Staged, pixel: usize, value: i16) {
        let halfword = match staged.input {
            Activation::I16 => value as u16,
            _ => u16::from(value as u8) * 0x101,
        };
        // SAFETY: the scratch has these steps.
        unsafe {
            asm!(
                "vdup.16 q0, {halfword}",
                "dls lr, {steps}",
                "2:",
                "vstrb.8 q0, [{into}], #16",
                "le lr, 2b",
                halfword = in(reg) u32::from(halfword),
                steps = in(reg) staged.steps,
                into = inout(reg) staged.start.add(pixel * staged.steps * VECTOR_BYTES) => _,
                out("lr") _, out("q0") _,
                options(nostack),
            );
        }
    }

    /// It takes all fourteen registers, so it saves `r6` and `r7`, which Rust keeps for itself.
    #[inline(never)]
    unsafe fn multiply(
        staged: &Staged,
        mut packed: *const i32,
        sums: *mut i32,
        len: usize,
    ) -> *const i32 {
        let row_bytes = staged.steps * VECTOR_BYTES;
        macro_rules! tiles {
            ($bits:literal, $step:literal) => {
                asm!(
                    "push {{r6, r7}}",
                    "mov r7, r0",
                    "2:",
                    "ldrd r0, r2, [r5], #8",
                    "mov r4, r0",
                    "mov r6, r2",
                    "mov r8, r0",
                    "mov r10, r2",
                    "add r3, r1, r11",
                    "add r12, r3, r11",
                    "dlstp.8 lr, r11",
                    "3:",
                    concat!("vldrb.s", $bits, " q0, [r5], #", $step),
                    "vldrb.u8 q1, [r1], #16",
                    concat!("vmladava.s", $bits, " r0, q1, q0"),
                    "vldrb.u8 q2, [r3], #16",
                    concat!("vmladava.s", $bits, " r4, q2, q0"),
                    "vldrb.u8 q3, [r12], #16",
                    concat!("vmladava.s", $bits, " r8, q3, q0"),
                    concat!("vldrb.s", $bits, " q0, [r5], #", $step),
                    concat!("vmladava.s", $bits, " r2, q1, q0"),
                    concat!("vmladava.s", $bits, " r6, q2, q0"),
                    concat!("vmladava.s", $bits, " r10, q3, q0"),
                    "letp lr, 3b",
                    "sub r1, r1, r11",
                    "strd r4, r6, [r7, #{chunk}]",
                    "strd r8, r10, [r7, #2 * {chunk}]",
                    "strd r0, r2, [r7], #8",
                    "cmp r7, r9",
                    "blo 2b",
                    "pop {{r6, r7}}",
                    chunk = const 4 * CHUNK,
                    inout("r0") sums => _,
                    inout("r1") staged.start => _,
                    in("r9") sums.wrapping_add(len),
                    in("r11") row_bytes,
                    inout("r5") packed,
                    out("r2") _, out("r3") _, out("r4") _, out("r12") _, out("r8") _, out("r10") _, out("lr") _,
                    out("q0") _, out("q1") _, out("q2") _, out("q3") _,
                )
            };
        }
        // SAFETY: the caller vouches for the taps, the filters and the sums.
        unsafe {
            match staged.input {
                Activation::I16 => tiles!(16, 8),
                _ => tiles!(8, 16),
            }
        }
        packed
    }

    #[inline(never)]
    unsafe fn multiply_row(
        row: &Row,
        mut packed: *const i32,
        sums: *mut i32,
        len: usize,
    ) -> *const i32 {
        let steps = 1 + (row.end.addr() - row.second.addr()) / VECTOR_BYTES;
        macro_rules! tiles {
            ($bits:literal, $step:literal, $flip:literal) => {
                asm!(
                    "vmov.i8 q3, #0x80",
                    "2:",
                    "ldm r5!, {{r0, r2, r4, r8}}",
                    "vldrb.u8 q0, [r3]",
                    "mov r1, r12",
                    "dls lr, r9",
                    "b 4f",
                    "3:",
                    "vldrb.u8 q0, [r1], #16",
                    "4:",
                    $flip,
                    ".irp sum, r0, r2, r4, r8",
                    concat!("vldrb.s", $bits, " q1, [r5], #", $step),
                    concat!("vmladava.s", $bits, " \\sum, q0, q1"),
                    ".endr",
                    "le lr, 3b",
                    "stm r10!, {{r0, r2, r4, r8}}",
                    "cmp r10, r11",
                    "blo 2b",
                    in("r3") row.start,
                    in("r12") row.second,
                    in("r9") steps,
                    inout("r10") sums => _,
                    in("r11") sums.wrapping_add(len),
                    inout("r5") packed,
                    out("r0") _, out("r1") _, out("r2") _, out("r4") _, out("r8") _, out("lr") _,
                    out("q0") _, out("q1") _, out("q3") _,
                    options(nostack),
                )
            };
        }
        // SAFETY: the caller vouches for the row, the filters and the sums.
        unsafe {
            match row.input {
                Activation::I8 => tiles!(8, 16, ""),
                Activation::U8 => tiles!(8, 16, "veor q0, q0, q3"),
                Activation::I16 => tiles!(16, 8, ""),
            }
        }
        packed
    }

    /// One vector sums the even channels of a block, and another the odd ones. Two blocks go
    /// together while there are two, and share the address of each tap.
    #[inline(never)]
    unsafe fn multiply_taps(
        taps: &Taps,
        mut offset: usize,
        mut packed: *const i32,
        mut sums: *mut i32,
        len: usize,
    ) -> *const i32 {
        let block = MicroDepthwise::block(Self::TARGET);
        let block_bytes = (2 + taps.count) * VECTOR_BYTES;
        macro_rules! blocks {
            ($load:literal, $bytes:literal) => {{
                if len >= 2 * block {
                    asm!(
                        "2:",
                        "add {other}, {packed}, {block_bytes}",
                        "vld20.32 {{q0, q1}}, [{packed}]",
                        "vld21.32 {{q0, q1}}, [{packed}]!",
                        "vld20.32 {{q5, q6}}, [{other}]",
                        "vld21.32 {{q5, q6}}, [{other}]!",
                        "mov {tap}, {taps}",
                        "dls lr, {count}",
                        "3:",
                        "ldr r0, [{tap}], #4",
                        "vldrh.u16 q3, [{packed}], #16",
                        "add r0, r0, {offset}",
                        concat!($load, " q2, [r0]"),
                        "vmullb.s16 q4, q2, q3",
                        "vadd.i32 q0, q0, q4",
                        "vmullt.s16 q4, q2, q3",
                        "vldrh.u16 q3, [{other}], #16",
                        "vadd.i32 q1, q1, q4",
                        concat!($load, " q2, [r0, #", $bytes, "]"),
                        "vmullb.s16 q4, q2, q3",
                        "vadd.i32 q5, q5, q4",
                        "vmullt.s16 q4, q2, q3",
                        "vadd.i32 q6, q6, q4",
                        "le lr, 3b",
                        "vst20.32 {{q0, q1}}, [{sums}]",
                        "vst21.32 {{q0, q1}}, [{sums}]!",
                        "vst20.32 {{q5, q6}}, [{sums}]",
                        "vst21.32 {{q5, q6}}, [{sums}]!",
                        "mov {packed}, {other}",
                        concat!("add {offset}, {offset}, #2 * ", $bytes),
                        "cmp {sums}, {end}",
                        "blo 2b",
                        taps = in(reg) taps.start,
                        count = in(reg) taps.count,
                        block_bytes = in(reg) block_bytes,
                        end = in(reg) sums.add(len / (2 * block) * 2 * block),
                        offset = inout(reg) offset,
                        packed = inout(reg) packed,
                        sums = inout(reg) sums,
                        tap = out(reg) _,
                        other = out(reg) _,
                        out("r0") _, out("lr") _,
                        out("q0") _, out("q1") _, out("q2") _, out("q3") _, out("q4") _, out("q5") _, out("q6") _,
                        options(nostack),
                    );
                }
                if !len.is_multiple_of(2 * block) {
                    asm!(
                        "vld20.32 {{q0, q1}}, [{packed}]",
                        "vld21.32 {{q0, q1}}, [{packed}]!",
                        "dls lr, {count}",
                        "2:",
                        "ldr r0, [{tap}], #4",
                        "vldrh.u16 q3, [{packed}], #16",
                        "add r0, r0, {offset}",
                        concat!($load, " q2, [r0]"),
                        "vmullb.s16 q4, q2, q3",
                        "vadd.i32 q0, q0, q4",
                        "vmullt.s16 q4, q2, q3",
                        "vadd.i32 q1, q1, q4",
                        "le lr, 2b",
                        "vst20.32 {{q0, q1}}, [{sums}]",
                        "vst21.32 {{q0, q1}}, [{sums}]",
                        count = in(reg) taps.count,
                        offset = in(reg) offset,
                        sums = in(reg) sums,
                        packed = inout(reg) packed,
                        tap = inout(reg) taps.start => _,
                        out("r0") _, out("lr") _, out("q0") _, out("q1") _, out("q2") _, out("q3") _, out("q4") _,
                        options(nostack),
                    );
                }
            }};
        }
        // SAFETY: the caller vouches for the taps, the filter and the sums.
        unsafe {
            match taps.input {
                Activation::I8 => blocks!("vldrb.s16", 8),
                Activation::U8 => blocks!("vldrb.u16", 8),
                Activation::I16 => blocks!("vldrh.u16", 16),
            }
        }
        packed
    }

    #[inline(always)]
    unsafe fn accumulate(
        input: Activation,
        is_max: bool,
        x: *const u8,
        sums: *mut i32,
        len: usize,
    ) {
        macro_rules! each {
            ($load:literal, $combine:literal) => {
                asm!(
                    "dlstp.32 lr, {len}",
                    "2:",
                    concat!($load, " q0, [r0], #4"),
                    "vldrw.u32 q1, [{sums}]",
                    concat!($combine, " q0, q0, q1"),
                    "vstrw.32 q0, [{sums}], #16",
                    "letp lr, 2b",
                    len = in(reg) len,
                    sums = inout(reg) sums => _,
                    inout("r0") x => _,
                    out("lr") _, out("q0") _, out("q1") _,
                    options(nostack),
                )
            };
        }
        // SAFETY: the caller vouches for `len` of each.
        unsafe {
            match (input, is_max) {
                (Activation::U8, true) => each!("vldrb.u32", "vmax.s32"),
                (Activation::U8, false) => each!("vldrb.u32", "vadd.i32"),
                (_, true) => each!("vldrb.s32", "vmax.s32"),
                (_, false) => each!("vldrb.s32", "vadd.i32"),
            }
        }
    }

    #[inline(never)]
    unsafe fn add(
        input: Activation,
        addition: &MicroAddition,
        [a, b]: [*const u8; 2],
        sums: *mut i32,
        len: usize,
    ) {
        // `$sum` finds the terms in `q0` and `q1`, and leaves its result in `q0`.
        macro_rules! each {
            ($load:literal, [$($sum:literal),+], $($operands:tt)+) => {
                asm!(
                    "dlstp.32 lr, lr",
                    "2:",
                    concat!($load, " q0, [r0], #4"),
                    concat!($load, " q1, [r1], #4"),
                    $($sum,)+
                    "vstrw.32 q0, [r2], #16",
                    "letp lr, 2b",
                    $($operands)+,
                    inout("r0") a => _, inout("r1") b => _, inout("r2") sums => _, inout("lr") len => _,
                    out("q0") _, out("q1") _, out("q2") _,
                    options(nostack),
                )
            };
        }
        macro_rules! terms {
            ($load:literal) => {
                match *addition {
                    MicroAddition::FixedPoint { zero_points, entries } => each!(
                        $load,
                        [
                            "vsub.i32 q0, q0, {a_zero}",
                            "vshl.i32 q0, q0, #{left}",
                            "vqrdmulh.s32 q0, q0, {a_mantissa}",
                            "vshr.s32 q2, q0, #31",
                            "vadd.i32 q0, q0, q2",
                            "vrshl.s32 q0, {a_exponent}",
                            "vsub.i32 q1, q1, {b_zero}",
                            "vshl.i32 q1, q1, #{left}",
                            "vqrdmulh.s32 q1, q1, {b_mantissa}",
                            "vshr.s32 q2, q1, #31",
                            "vadd.i32 q1, q1, q2",
                            "vrshl.s32 q1, {b_exponent}",
                            "vadd.i32 q0, q0, q1"
                        ],
                        left = const IntegerBinary::SUM_SHIFT,
                        a_zero = in(reg) zero_points[0],
                        a_mantissa = in(reg) entries[0][0],
                        a_exponent = in(reg) entries[0][1],
                        b_zero = in(reg) zero_points[1],
                        b_mantissa = in(reg) entries[1][0],
                        b_exponent = in(reg) entries[1][1]
                    ),
                    MicroAddition::Fused { ratios, offset } => each!(
                        $load,
                        [
                            "vcvt.f32.s32 q1, q1",
                            "vdup.32 q2, {offset}",
                            "vfma.f32 q2, q1, {b_ratio}",
                            "vcvt.f32.s32 q0, q0",
                            "vfma.f32 q2, q0, {a_ratio}",
                            "vcvtn.s32.f32 q0, q2"
                        ],
                        a_ratio = in(reg) ratios[0].to_bits(),
                        b_ratio = in(reg) ratios[1].to_bits(),
                        offset = in(reg) offset.to_bits()
                    ),
                }
            };
        }
        // SAFETY: the caller vouches for `len` of each.
        unsafe {
            match input {
                Activation::U8 => terms!("vldrb.u32"),
                _ => terms!("vldrb.s32"),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy(from: *const u8, into: *mut u8, len: usize) {
        // SAFETY: the caller vouches for both. The loop goes upwards, and so only where that
        // overwrites nothing that it has yet to read.
        unsafe {
            if into.addr().wrapping_sub(from.addr()) < len {
                return super::portable::copy(from, into, len);
            }
            asm!(
                "wlstp.8 lr, {len}, 3f",
                "2:",
                "vldrb.u8 q0, [{from}], #16",
                "vstrb.8 q0, [{into}], #16",
                "letp lr, 2b",
                "3:",
                len = in(reg) len,
                from = inout(reg) from => _,
                into = inout(reg) into => _,
                out("lr") _, out("q0") _,
                options(nostack),
            );
        }
    }

    #[inline(never)]
    unsafe fn requantize(how: &MicroRequantize, block: &Block) {
        let ByteOutput {
            zero_point,
            min,
            max,
        } = how.output;
        // `$rule` rescales `q0`, by the entries at `r2`. Those are loaded whole, whatever is masked.
        macro_rules! store {
            ($ty:ty, $store:literal, $($rule:literal),*) => {
                block.for_pixels(|sums, y: *mut $ty| asm!(
                    "vdup.32 q3, {min}",
                    "vdup.32 q4, {max}",
                    "dlstp.32 lr, {len}",
                    "2:",
                    "vldrw.u32 q0, [r1], #16",
                    $($rule,)*
                    "vqadd.s32 q0, q0, {zero_point}",
                    "vmax.s32 q0, q0, q3",
                    "vmin.s32 q0, q0, q4",
                    $store,
                    "letp lr, 2b",
                    min = in(reg) min,
                    max = in(reg) max,
                    zero_point = in(reg) zero_point,
                    len = in(reg) block.len,
                    inout("r0") y => _, inout("r1") sums => _, inout("r2") block.entries => _,
                    out("lr") _, out("q0") _, out("q1") _, out("q2") _, out("q3") _, out("q4") _,
                    options(nostack),
                ))
            };
        }
        macro_rules! each {
            ($($rule:literal),*) => {
                match how.element_bytes {
                    1 => store!(u8, "vstrb.32 q0, [r0], #4", $($rule),*),
                    _ => store!(i16, "vstrh.32 q0, [r0], #8", $($rule),*),
                }
            };
        }
        macro_rules! by_entries {
            ($($rule:literal),+) => {
                match how.per_channel {
                    true => each!("vld20.32 {{q1, q2}}, [r2]", "vld21.32 {{q1, q2}}, [r2]!", $($rule),+),
                    false => each!("vld20.32 {{q1, q2}}, [r2]", "vld21.32 {{q1, q2}}, [r2]", $($rule),+),
                }
            };
        }
        // SAFETY: the caller vouches for the sums and their places, and the table has spare entries.
        unsafe {
            match how.rule {
                // After a ReLU it does not matter which way negative ties go.
                MicroRule::RoundTwice
                    if min >= zero_point && how.per_channel && how.element_bytes == 1 =>
                {
                    store!(
                        u8,
                        "vstrb.32 q0, [r0], #4",
                        "vld20.32 {{q1, q2}}, [r2]",
                        "vld21.32 {{q1, q2}}, [r2]!",
                        "vqrdmulh.s32 q0, q0, q1",
                        "vrshl.s32 q0, q0, q2"
                    )
                }
                MicroRule::RoundTwice => by_entries!(
                    "vqrdmulh.s32 q0, q0, q1",
                    "vshr.s32 q1, q0, #31",
                    "vadd.i32 q0, q0, q1",
                    "vrshl.s32 q0, q0, q2"
                ),
                MicroRule::RoundOnce => {
                    by_entries!("vqdmulh.s32 q0, q0, q1", "vrshl.s32 q0, q0, q2")
                }
                MicroRule::HalfEven => by_entries!(
                    "vcvt.f32.s32 q0, q0",
                    "vmul.f32 q0, q0, q1",
                    "vcvtn.s32.f32 q0, q0"
                ),
                _ => each!(),
            }
        }
    }
}
