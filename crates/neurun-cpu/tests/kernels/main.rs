//! Each operator against a naive version, on every instruction set, with one thread and with
//! several.

#![allow(missing_docs)]

/// Seeded property tests, with this many cases each.
macro_rules! properties {
    ($cases:literal; $($test:tt)*) => {
        proptest::proptest! {
            #![proptest_config(proptest::prelude::ProptestConfig {
                cases: $cases,
                rng_seed: proptest::test_runner::RngSeed::Fixed(1),
                failure_persistence: None,
                max_shrink_iters: 200,
                ..Default::default()
            })]
            $($test)*
        }
    };
}

mod attention;
mod batches;
mod blockwise;
mod by_channel;
mod caching;
mod chain;
mod contracts;
mod elementwise;
mod fixed_point;
mod formulas;
mod fourier;
mod fusion;
mod guarded;
mod harness;
mod held;
mod linear;
mod locality;
mod microcontrollers;
mod movement;
mod network;
mod reduce;
mod requantized;
mod rolling;
mod search;
mod signal;
mod sparse;
mod spatial;
mod state;
mod views;
