use core::ops::Range;
use core::ptr;

use neurun_kernels as k;

use super::{ALIGN, Error, SCRATCH_BYTES};

const _: () = assert!(cfg!(target_endian = "little"), "the weights are little-endian");

#[repr(C, align(64))]
struct Aligned<const N: usize>([u8; N]);

/// Is shown the number of each step that has run, and its first output.
type Observer<'a> = Option<&'a dyn Fn(usize, *const [u8])>;

/// The caller's buffers, for one run.
struct Memory<'a> {
    observer: Observer<'a>,
    isa: k::Isa,
    state: *mut u8,
    scratch: *mut u8,
    inputs: [*const u8; INPUTS],
    outputs: [*mut u8; OUTPUTS],
}

impl Memory<'_> {
    fn state(&self, range: Range<usize>) -> *mut [u8] {
        part(self.state, range)
    }

    fn scratch(&self, range: Range<usize>) -> *mut [u8] {
        part(self.scratch, range)
    }

    fn input(&self, n: usize, range: Range<usize>) -> *const [u8] {
        part(self.inputs[n].cast_mut(), range)
    }

    fn output(&self, n: usize, range: Range<usize>) -> *mut [u8] {
        part(self.outputs[n], range)
    }

    unsafe fn copy(&self, from: *const [u8], into: *mut [u8]) {
        k::move_bytes(self.isa, from, into.cast());
    }

    #[inline(never)]
    unsafe fn call(
        &self,
        step: usize,
        kernel: &impl k::CpuKernel,
        inputs: &[*const [u8]],
        outputs: &[*mut [u8]],
    ) -> Result<(), Error> {
        on_step(step, false);
        let outcome = kernel.run_all(self.isa, inputs, outputs);
        on_step(step, true);
        if let (true, Some(observer), Some(&output)) = (IS_OBSERVABLE, self.observer, outputs.first()) {
            observer(step, output);
        }
        outcome.map_err(|fault| Error::Step(step, fault))
    }
}

pub(super) fn isa() -> Result<k::Isa, Error> {
    k::Isa::expect(KERNELS).ok_or(Error::Cpu)
}

/// The first place in `bytes` that can be the scratch.
pub(super) fn aligned(bytes: &mut [u8]) -> Result<*mut u8, Error> {
    let start = bytes.as_ptr().addr().wrapping_neg() % ALIGN;
    bytes.get_mut(start..start + SCRATCH_BYTES).map(<[u8]>::as_mut_ptr).ok_or(Error::Memory)
}

/// Each buffer must have its size and alignment, and none that is written may overlap another.
pub(super) unsafe fn invoke(
    scratch: *mut u8,
    state: *mut u8,
    inputs: [*const u8; INPUTS],
    outputs: [*mut u8; OUTPUTS],
) -> Result<(), Error> {
    program(&Memory { observer: None, isa: isa()?, state, scratch, inputs, outputs })
}

const fn part(start: *mut u8, range: Range<usize>) -> *mut [u8] {
    ptr::slice_from_raw_parts_mut(start.wrapping_add(range.start), range.end - range.start)
}

const unsafe fn weights(state: *mut u8, range: Range<usize>) -> *const [u8] {
    part(weights_start(state).cast_mut(), range)
}

const unsafe fn copy(from: *const [u8], into: *mut [u8]) {
    ptr::copy(from.cast::<u8>(), into.cast(), from.len());
}

unsafe fn holds(condition: *const [u8]) -> bool {
    condition.cast::<u8>().read() != 0
}

unsafe fn integer(value: *const [u8]) -> i64 {
    value.cast::<i64>().read()
}

unsafe fn stack(number: i64, row: *const [u8], rows: *mut [u8]) -> Result<(), Error> {
    let end = usize::try_from(number + 1).ok().and_then(|count| count.checked_mul(row.len()));
    let end = end.filter(|&end| end <= rows.len()).ok_or(Error::Loop)?;
    Ok(copy(row, part(rows.cast(), end - row.len()..end)))
}
