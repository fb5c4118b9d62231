#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tensor {
    name: *const u8,
    dtype: *const u8,
    rank: usize,
    dims: *const usize,
    bytes: usize,
    scale: f32,
    zero_point: i32,
}

// SAFETY: it points only at constants.
unsafe impl Sync for Tensor {}

fn status(work: impl FnOnce() -> Result<(), Error>) -> core::ffi::c_int {
    match work() {
        Ok(()) => 0,
        Err(Error::Cpu) => 1,
        Err(Error::Memory) => 2,
        Err(Error::Step(..) | Error::Loop) => 3,
        Err(Error::SelfTest(_)) => 4,
        Err(Error::TornState) => 5,
    }
}

const ERROR_WEIGHTS: core::ffi::c_int = 6;

/// The same for work that needs the state, and the weights.
unsafe fn status_with(state: *mut u8, work: impl FnOnce(*mut u8) -> Result<(), Error>) -> core::ffi::c_int {
    match checked(state, STATE_BYTES, ALIGN) {
        Ok(state) if !unsafe { has_weights(state) } => ERROR_WEIGHTS,
        state => status(|| work(state?)),
    }
}

/// `start`, if a buffer of this size and alignment can be there.
fn checked(start: *mut u8, bytes: usize, align: usize) -> Result<*mut u8, Error> {
    match bytes {
        0 => Ok(core::ptr::without_provenance_mut(ALIGN)),
        _ if start.is_null() || start.addr() % align != 0 => Err(Error::Memory),
        _ => Ok(start),
    }
}

/// The caller's pointers, for buffers of these sizes and alignments.
unsafe fn buffers<const N: usize>(
    list: *const *mut u8,
    layouts: [(usize, usize); N],
) -> Result<[*mut u8; N], Error> {
    let mut starts = [core::ptr::null_mut(); N];
    for (n, (bytes, align)) in layouts.into_iter().enumerate() {
        let start = unsafe { list.as_ref().map(|_| list.add(n).read()) };
        starts[n] = checked(start.ok_or(Error::Memory)?, bytes, align)?;
    }
    Ok(starts)
}

/// The scratch, which follows the state.
fn scratch_in(arena: *mut u8) -> *mut u8 {
    if arena.is_null() { arena } else { arena.wrapping_add(STATE_BYTES) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_invoke(
    arena: *mut u8,
    inputs: *const *mut u8,
    outputs: *const *mut u8,
) -> core::ffi::c_int {
    unsafe { net_invoke_with(arena, scratch_in(arena), inputs, outputs) }
}

#[unsafe(no_mangle)]
#[inline(never)]
pub unsafe extern "C" fn net_invoke_with(
    state: *mut u8,
    scratch: *mut u8,
    inputs: *const *mut u8,
    outputs: *const *mut u8,
) -> core::ffi::c_int {
    status_with(state, |state| {
        steps::invoke(
            checked(scratch, SCRATCH_BYTES, ALIGN)?,
            state,
            buffers(inputs, INPUT_LAYOUTS)?.map(<*mut u8>::cast_const),
            buffers(outputs, OUTPUT_LAYOUTS)?,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn net_release(_: *mut u8) {}
