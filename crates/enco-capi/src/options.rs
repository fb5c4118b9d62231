//! `enco_options`

use std::ffi::c_char;
use std::num::NonZeroUsize;

use enco::Target;

use crate::pointer::text;
use crate::status::{Failure, Result};

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Options {
    pub threads: usize,
    pub isa: *const c_char,
    pub signature: *const c_char,
    pub seed: u64,
    pub frugal: bool,
}

impl Options {
    /// # Safety
    ///
    /// The pointer, and those in the structure, are null or valid.
    pub(crate) unsafe fn read(pointer: *const Self) -> Result<enco::Options> {
        // SAFETY: the caller has promised it.
        let given = unsafe { pointer.as_ref() }.copied().unwrap_or_default();
        let mut options = enco::Options::default()
            .seed(given.seed)
            .frugal(given.frugal);
        if let Some(threads) = NonZeroUsize::new(given.threads) {
            options = options.threads(threads);
        }
        // SAFETY: as above.
        if let Some(name) = unsafe { text(given.isa, "isa") }? {
            options = options.isa(isa(name)?);
        }
        // SAFETY: as above.
        if let Some(key) = unsafe { text(given.signature, "signature") }? {
            options = options.signature(key);
        }
        Ok(options)
    }
}

fn isa(name: &str) -> Result<Target> {
    let target = Target::ALL.into_iter().find(|target| target.name() == name);
    target.ok_or_else(|| {
        let names = Target::ALL.map(Target::name);
        Failure::argument(format!("isa must be one of {names:?}, not {name:?}"))
    })
}
