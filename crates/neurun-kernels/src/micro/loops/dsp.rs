//! The inner loops for Arm's DSP extension, whose `smlad` adds two products of 16-bit numbers.
//!
//! The tiles take all fourteen registers, so they save `r6` and `r7`, which Rust keeps for itself,
//! and hold their outer loops' variables on the stack. Activations are loaded as unaligned words.

use core::arch::asm;

use super::portable::{self, Quad, Stored, Widen};
use super::{Loops, Row, Runs, Staged, Taps};
use crate::Target;
use crate::micro::{Activation, CHUNK};

pub(in crate::micro) struct Dsp;

/// The steps in one round of the convolution's loop, and the size of each one's code.
const UNROLLED_STEPS: usize = 4;
const STEP_BYTES: usize = 14 * 4;

impl Widen for Dsp {
    #[inline(always)]
    unsafe fn widen<X: Stored>(from: *const X, into: *mut Quad) {
        let (even, odd): (u32, u32);
        // SAFETY: the caller vouches for both, and the instructions touch only their registers.
        unsafe {
            let word = from.cast::<u32>().read_unaligned();
            if X::TYPE == Activation::I16 {
                let next = from.cast::<u32>().add(1).read_unaligned();
                even = next << 16 | word & 0xffff;
                odd = word >> 16 | next & 0xffff_0000;
            } else {
                let word = if X::TYPE == Activation::U8 {
                    word ^ 0x8080_8080
                } else {
                    word
                };
                asm!(
                    "sxtb16 {even}, {word}",
                    "sxtb16 {odd}, {word}, ror #8",
                    word = in(reg) word, even = out(reg) even, odd = lateout(reg) odd,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            *into.cast() = [even, odd];
        }
    }
}

impl Loops for Dsp {
    const TARGET: Target = Target::Dsp;
    type Sums = [[i32; CHUNK]; Staged::pixels(Self::TARGET)];

    #[inline(never)]
    unsafe fn stage(staged: &Staged, pixel: usize, at: usize, from: *const u8, runs: &Runs) {
        // SAFETY: the caller's promise is passed on.
        unsafe { portable::stage::<Self>(staged, pixel, at, from, runs) }
    }

    /// Each tile jumps into the unrolled loop so that it ends on a whole round.
    #[inline(never)]
    unsafe fn multiply(
        staged: &Staged,
        mut packed: *const i32,
        sums: *mut i32,
        len: usize,
    ) -> *const i32 {
        let skipped = staged.steps.wrapping_neg() % UNROLLED_STEPS;
        // SAFETY: the caller vouches for the taps, the filters and the sums.
        unsafe {
            asm!(
                "adr r4, 3f",
                "add r3, r3, r4",
                "push {{r0-r3, r6, r7}}",
                "2:",
                "ldrd r0, r1, [r12], #8",
                "mov r2, r0",
                "mov r3, r1",
                "ldr r11, [sp, #8]",
                "ldr pc, [sp, #12]",
                ".p2align 2",
                "3:",
                ".rept {steps}",
                "ldm r11!, {{r4-r7}}",
                "ldrd r8, r9, [r12], #8",
                "sxtb16 r10, r8",
                "sxtb16 r8, r8, ror #8",
                "smlad r0, r4, r10, r0",
                "smlad r2, r6, r10, r2",
                "smlad r0, r5, r8, r0",
                "smlad r2, r7, r8, r2",
                "sxtb16 r10, r9",
                "sxtb16 r9, r9, ror #8",
                "smlad r1, r4, r10, r1",
                "smlad r3, r6, r10, r3",
                "smlad r1, r5, r9, r1",
                "smlad r3, r7, r9, r3",
                ".endr",
                "cmp r11, lr",
                "bne 3b",
                "ldrd r4, r5, [sp]",
                "strd r2, r3, [r4, #{chunk}]",
                "stm r4!, {{r0, r1}}",
                "str r4, [sp]",
                "cmp r4, r5",
                "blo 2b",
                "pop {{r0-r3, r6, r7}}",
                steps = const UNROLLED_STEPS,
                chunk = const 4 * CHUNK,
                inout("r0") sums => _,
                inout("r1") sums.wrapping_add(len) => _,
                inout("r2") staged.start => _,
                // The lowest bit of an address says that the code there is Thumb.
                inout("r3") skipped * STEP_BYTES + 1 => _,
                inout("r12") packed,
                in("lr") staged.start.add(staged.steps * size_of::<[Quad; 2]>()),
                out("r4") _, out("r5") _, out("r8") _, out("r9") _, out("r10") _, out("r11") _,
            );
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
        // `$load` reads a step from `r11` on and moves that on. `$widen` leaves it in `r4` and `r5`.
        macro_rules! tiles {
            ([$($load:literal),+], [$($widen:literal),+]) => {
                asm!(
                    "push {{r0-r3, r6, r7}}",
                    "2:",
                    "ldm r12!, {{r0-r3}}",
                    "ldr r11, [sp, #8]",
                    $($load,)+
                    "ldr r11, [sp, #12]",
                    "b 4f",
                    "3:",
                    $($load,)+
                    "4:",
                    $($widen,)+
                    "ldm r12!, {{r6-r9}}",
                    "sxtb16 r10, r6",
                    "sxtb16 r6, r6, ror #8",
                    "smlad r0, r4, r10, r0",
                    "smlad r0, r5, r6, r0",
                    "sxtb16 r10, r7",
                    "sxtb16 r7, r7, ror #8",
                    "smlad r1, r4, r10, r1",
                    "smlad r1, r5, r7, r1",
                    "sxtb16 r10, r8",
                    "sxtb16 r8, r8, ror #8",
                    "smlad r2, r4, r10, r2",
                    "smlad r2, r5, r8, r2",
                    "sxtb16 r10, r9",
                    "sxtb16 r9, r9, ror #8",
                    "smlad r3, r4, r10, r3",
                    "smlad r3, r5, r9, r3",
                    "cmp r11, lr",
                    "bne 3b",
                    "ldrd r4, r5, [sp]",
                    "stm r4!, {{r0-r3}}",
                    "str r4, [sp]",
                    "cmp r4, r5",
                    "blo 2b",
                    "pop {{r0-r3, r6, r7}}",
                    inout("r0") sums => _,
                    inout("r1") sums.wrapping_add(len) => _,
                    inout("r2") row.start => _,
                    inout("r3") row.second => _,
                    inout("r12") packed,
                    in("lr") row.end,
                    out("r4") _, out("r5") _, out("r8") _, out("r9") _, out("r10") _, out("r11") _,
                )
            };
        }
        // SAFETY: the caller vouches for the row, the filters and the sums.
        unsafe {
            match row.input {
                Activation::I8 => tiles!(
                    ["ldr r5, [r11], #4"],
                    ["sxtb16 r4, r5", "sxtb16 r5, r5, ror #8"]
                ),
                Activation::U8 => tiles!(
                    ["ldr r5, [r11], #4"],
                    [
                        "eor r5, r5, #0x80808080",
                        "sxtb16 r4, r5",
                        "sxtb16 r5, r5, ror #8"
                    ]
                ),
                Activation::I16 => tiles!(
                    ["ldr r6, [r11], #4", "ldr r5, [r11], #4"],
                    ["pkhbt r4, r6, r5, lsl #16", "pkhtb r5, r5, r6, asr #16"]
                ),
            }
        }
        packed
    }

    #[inline(never)]
    unsafe fn multiply_taps(
        taps: &Taps,
        offset: usize,
        mut packed: *const i32,
        sums: *mut i32,
        len: usize,
    ) -> *const i32 {
        // `$tap` has the tap's address in `r5` and its weights in `r6` and `r7`.
        macro_rules! blocks {
            ($bytes:literal, $($tap:literal),+) => {
                asm!(
                    "push {{r0, r1, r6, r7}}",
                    "2:",
                    "ldm r12!, {{r0-r3}}",
                    "ldr r8, [sp]",
                    "3:",
                    "ldr r5, [r8], #4",
                    "ldrd r6, r7, [r12], #8",
                    $($tap,)+
                    "cmp r8, r9",
                    "bne 3b",
                    "stm r11!, {{r0-r3}}",
                    concat!("add r10, r10, #", $bytes),
                    "cmp r11, lr",
                    "blo 2b",
                    "pop {{r0, r1, r6, r7}}",
                    inout("r0") taps.start => _,
                    in("r9") taps.start.add(taps.count),
                    inout("r10") offset => _,
                    inout("r11") sums => _,
                    inout("r12") packed,
                    in("lr") sums.add(len),
                    out("r1") _, out("r2") _, out("r3") _, out("r4") _, out("r5") _, out("r8") _,
                )
            };
        }
        macro_rules! blocks_of_bytes {
            ($even:literal, $odd:literal) => {
                blocks!(
                    4,
                    "ldr r5, [r5, r10]",
                    $even,
                    $odd,
                    "smlabb r0, r4, r6, r0",
                    "smlabt r1, r5, r6, r1",
                    "smlatb r2, r4, r7, r2",
                    "smlatt r3, r5, r7, r3"
                )
            };
        }
        // SAFETY: the caller vouches for the taps, the filter and the sums.
        unsafe {
            match taps.input {
                Activation::I8 => blocks_of_bytes!("sxtb16 r4, r5", "sxtb16 r5, r5, ror #8"),
                Activation::U8 => blocks_of_bytes!("uxtb16 r4, r5", "uxtb16 r5, r5, ror #8"),
                Activation::I16 => blocks!(
                    8,
                    "add r5, r5, r10",
                    "ldr r4, [r5]",
                    "ldr r5, [r5, #4]",
                    "smlabb r0, r4, r6, r0",
                    "smlatt r1, r4, r6, r1",
                    "smlabb r2, r5, r7, r2",
                    "smlatt r3, r5, r7, r3"
                ),
            }
        }
        packed
    }
}
