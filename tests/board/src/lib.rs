//! Property tests of the integer kernels for microcontrollers, whose inner loops only those cores
//! can run. The step `board` of `.ci/run` links this into firmware for QEMU.

#![no_std]

extern crate alloc;

mod case;
mod firmware;
mod layers;

use neurun_kernels::{Isa, Target};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};

use crate::case::Case;

const CASES: u32 = 300;

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let tests: [(&str, fn(&mut Case) -> Result<(), TestCaseError>); 6] = [
        ("convolution", layers::conv),
        ("fully connected", layers::gemv),
        ("depthwise", layers::depthwise),
        ("pool", layers::pool),
        ("add", layers::add),
        ("copy", layers::copy),
    ];
    for isa in Target::ALL.into_iter().filter_map(Isa::detect) {
        for (name, test) in tests {
            let rng = TestRng::deterministic_rng(RngAlgorithm::XorShift);
            let mut runner = TestRunner::new_with_rng(ProptestConfig::with_cases(CASES), rng);
            let outcome = runner.run(&any::<u64>().no_shrink(), |seed| {
                test(&mut Case::new(isa, seed))
            });
            if let Err(failure) = outcome {
                panic!("{} {name}: {failure}", isa.target());
            }
            firmware::print(format_args!("{} {name}: passed", isa.target()));
        }
    }
    0
}
