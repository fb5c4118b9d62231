//! What one core can do at best, for a profile to compare steps with.

use std::hint::black_box;
use std::ptr;
use std::time::{Duration, Instant};

use neurun_kernels::{Busy, CpuKernel, Isa};

/// Rates of one core, per second.
#[derive(Clone, Copy, Debug)]
pub struct Peak {
    /// Multiply-accumulates in f32.
    pub float_macs: f64,
    /// Multiply-accumulates on 8-bit numbers.
    pub integer_macs: f64,
    /// Bytes read and written by a copy that stays in the second-level cache.
    pub bytes: f64,
}

impl Peak {
    /// Measures for some tens of milliseconds.
    pub fn measure(isa: Isa) -> Self {
        const ROUNDS: usize = 20_000;
        const COPY_BYTES: usize = 128 << 10;
        let macs = |integer: bool, depth: usize| {
            let mut result = [0u32];
            let outputs = [ptr::from_mut(bytemuck::cast_slice_mut(&mut result))];
            let kernel = Busy {
                integer,
                rounds: ROUNDS,
                tasks: 1,
            };
            // SAFETY: the one task writes four aligned bytes.
            let time = least_time(|| _ = unsafe { kernel.run_all(isa, &[], &outputs) });
            (ROUNDS * Busy::SUMS * isa.target().lanes() * depth) as f64 / time
        };
        let from = vec![1u8; COPY_BYTES];
        let mut into = vec![0; COPY_BYTES];
        let copy = least_time(|| black_box(&mut into).copy_from_slice(&from));
        Self {
            float_macs: macs(false, 1),
            integer_macs: macs(true, isa.target().dot_depth()),
            bytes: 2.0 * COPY_BYTES as f64 / copy,
        }
    }
}

fn least_time(mut work: impl FnMut()) -> f64 {
    let begun = Instant::now();
    let mut least = Duration::MAX;
    while least == Duration::MAX || begun.elapsed() < Duration::from_millis(10) {
        let start = Instant::now();
        work();
        least = least.min(start.elapsed());
    }
    least.as_secs_f64()
}
