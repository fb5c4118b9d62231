//! `enco_session`

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use enco::{Canceller, Input};
use smallvec::SmallVec;

use crate::pointer::{c_string, items, reference, store};
use crate::status::{Failure, Result, guarded};
use crate::{Model, Status, Tensor};

/// With no more inputs than this, a run allocates nothing.
const INLINE_INPUTS: usize = 8;

pub struct Session {
    runner: Mutex<Runner>,
    /// It is outside the lock, which a run holds.
    canceller: Canceller,
}

struct Runner {
    session: enco::Session,
    output_names: Vec<CString>,
    /// Views of the session's outputs. There are none unless the last run succeeded.
    outputs: Vec<Tensor>,
}

impl Session {
    fn new(model: &enco::Model) -> Self {
        let session = model.session();
        let canceller = session.canceller();
        let runner = Mutex::new(Runner {
            session,
            output_names: model
                .outputs()
                .iter()
                .map(|port| c_string(&port.name))
                .collect(),
            outputs: Vec::new(),
        });
        Self { runner, canceller }
    }

    fn lock(&self) -> Result<MutexGuard<'_, Runner>> {
        self.runner.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Failure::new(
                Status::Busy,
                "another thread is using this session; give each its own",
            ),
            TryLockError::Poisoned(_) => Failure::new(
                Status::Internal,
                "an earlier fault in enco has ended this session",
            ),
        })
    }
}

impl Runner {
    /// # Safety
    ///
    /// As for [`Tensor::input`].
    unsafe fn run(&mut self, tensors: &[Tensor]) -> Result<()> {
        let mut inputs = SmallVec::<[Input<'_>; INLINE_INPUTS]>::new();
        for tensor in tensors {
            // The run would overwrite or free what it reads.
            if self.outputs.iter().any(|output| output.overlaps(tensor)) {
                return Err(Failure::argument(
                    "an input points into this session's outputs; copy the elements and the dims first",
                ));
            }
            // SAFETY: the caller has promised it.
            inputs.push(unsafe { tensor.input() }?);
        }
        let outputs = self.session.run(&inputs)?.iter().zip(&self.output_names);
        self.outputs.clear();
        self.outputs
            .extend(outputs.map(|(output, name)| Tensor::of(output, name)));
        Ok(())
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_session_new(
    model: *const Model,
    session: *mut *mut Session,
) -> Status {
    // SAFETY: the header asks for pointers that are null or valid.
    guarded(|| unsafe {
        store(session, ptr::null_mut(), "session")?;
        let new = Session::new(&reference(model, "model")?.model);
        store(session, Box::into_raw(Box::new(new)), "session")
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_session_free(session: *mut Session) {
    if !session.is_null() {
        guarded(|| {
            // SAFETY: a handle is a box, which the caller gives up.
            drop(unsafe { Box::from_raw(session) });
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_session_run(
    session: *const Session,
    inputs: *const Tensor,
    count: usize,
    outputs: *mut *const Tensor,
) -> Status {
    let mut results = ptr::null();
    // SAFETY: the header asks for pointers that are null or valid.
    let status = guarded(|| unsafe {
        let mut runner = reference(session, "session")?.lock()?;
        let outcome = items(inputs, count, "inputs").and_then(|tensors| runner.run(tensors));
        outcome.inspect_err(|_| runner.outputs.clear())?;
        results = runner.outputs.as_ptr();
        Ok(())
    });
    if !outputs.is_null() {
        // SAFETY: as above.
        unsafe { outputs.write(results) };
    }
    status
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_session_copy_output(
    session: *const Session,
    index: usize,
    buffer: *mut c_void,
    capacity: usize,
) -> Status {
    guarded(|| {
        // SAFETY: the header asks for a pointer that is null or valid.
        let runner = unsafe { reference(session, "session") }?.lock()?;
        let missing = || Failure::argument(format!("the last run gave no output {index}"));
        let &Tensor { data, bytes, .. } = runner.outputs.get(index).ok_or_else(missing)?;
        let capacity = if buffer.is_null() { 0 } else { capacity };
        if capacity < bytes {
            let message = format!("output {index} has {bytes} bytes, and the buffer {capacity}");
            return Err(Failure::argument(message));
        }
        // SAFETY: the session still has the output, and the buffer has room for it.
        unsafe { ptr::copy(data.cast::<u8>(), buffer.cast(), bytes) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_session_reset(session: *const Session) -> Status {
    guarded(|| {
        // SAFETY: the header asks for a pointer that is null or valid.
        unsafe { reference(session, "session") }?
            .lock()?
            .session
            .reset();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_session_set_deadline(
    session: *const Session,
    seconds: f64,
) -> Status {
    guarded(|| {
        // SAFETY: the header asks for a pointer that is null or valid.
        let mut runner = unsafe { reference(session, "session") }?.lock()?;
        if seconds.is_nan() {
            return Err(Failure::argument("the deadline cannot be NaN"));
        }
        // A time that is too far off to count is no deadline.
        let left = Duration::try_from_secs_f64(seconds.max(0.0)).ok();
        let deadline = left.and_then(|left| Instant::now().checked_add(left));
        runner.session.set_deadline(deadline);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn enco_session_cancel(session: *const Session) -> Status {
    guarded(|| {
        // SAFETY: the header asks for a pointer that is null or valid.
        unsafe { reference(session, "session") }?.canceller.cancel();
        Ok(())
    })
}
