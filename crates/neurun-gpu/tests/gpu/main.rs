//! The GPU against the CPU, whose kernels are tested against naive versions.
//!
//! Without an adapter these tests pass and say so, unless `ENCO_REQUIRE_GPU` is set.

#![allow(missing_docs)]

/// The shared GPU, or else the end of the test.
macro_rules! gpu {
    () => {
        match crate::harness::gpu() {
            Some(gpu) => gpu,
            None => return,
        }
    };
}

mod device;
mod graphs;
mod harness;
mod kernels;
