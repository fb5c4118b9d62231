//! Runs each step on copies of its buffers that touch pages which fault, so that any stray access
//! ends the test.

use std::cell::RefCell;
use std::ptr;

use memmap2::MmapMut;
use neurun_core::{Action, Location, Program, Stage};
use nncc_core::Tensor;

/// A multiple of every system's page.
const GUARD_BYTES: usize = 64 << 10;

/// The end of each buffer that touches a guard.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Start,
    End,
}

/// Memory between two guards.
struct Pages(MmapMut);

impl Pages {
    fn new(bytes: usize) -> Self {
        let mut map =
            MmapMut::map_anon(bytes.next_multiple_of(GUARD_BYTES) + 2 * GUARD_BYTES).unwrap();
        for start in [0, map.len() - GUARD_BYTES] {
            // SAFETY: these are whole pages of the map, which nothing here reads.
            let status = unsafe {
                libc::mprotect(
                    map.as_mut_ptr().add(start).cast(),
                    GUARD_BYTES,
                    libc::PROT_NONE,
                )
            };
            assert_eq!(status, 0);
        }
        Self(map)
    }

    /// A copy of `bytes`. Mapping is slow, so the pages are kept for as long as they are large
    /// enough.
    fn hold(&mut self, bytes: &[u8], side: Side) -> *mut [u8] {
        if self.0.len() < bytes.len() + 2 * GUARD_BYTES {
            *self = Self::new(bytes.len());
        }
        let start = match side {
            Side::Start => GUARD_BYTES,
            Side::End => self.0.len() - GUARD_BYTES - bytes.len(),
        };
        self.0[start..][..bytes.len()].copy_from_slice(bytes);
        ptr::from_mut(&mut self.0[start..][..bytes.len()])
    }
}

/// The bytes of each output of a program that has no control flow and no state.
pub(crate) fn run(program: &Program, inputs: &[Tensor], side: Side) -> Vec<Vec<u8>> {
    thread_local!(static PAGES: RefCell<Vec<Pages>> = const { RefCell::new(Vec::new()) });
    assert!(
        program
            .stages()
            .iter()
            .all(|stage| matches!(stage, Stage::Steps(_)))
    );
    let mut arena = vec![0xa5; program.arena_bytes()];
    let mut outputs: Vec<_> = program
        .outputs()
        .iter()
        .map(|ty| vec![0xa5; ty.bytes()])
        .collect();
    PAGES.with_borrow_mut(|pages| {
        for step in program.steps() {
            pages.resize_with(pages.len().max(step.buffers().count()), || Pages::new(0));
            let bytes = |location: &Location| match location {
                Location::Arena(range) => arena[range.clone()].to_vec(),
                Location::Input(n, range) => inputs[*n].bytes()[range.clone()].to_vec(),
                Location::Output(n, range) => outputs[*n][range.clone()].to_vec(),
                Location::Constant(bytes) => bytes.to_vec(),
                Location::State(_) => unreachable!(),
            };
            let copies: Vec<_> = step
                .buffers()
                .zip(&mut *pages)
                .map(|(location, pages)| pages.hold(&bytes(location), side))
                .collect();
            let (reads, writes) = copies.split_at(step.inputs.len());
            let results = match &step.action {
                Action::Copy => reads,
                Action::Kernel(kernel) => {
                    let reads: Vec<_> = reads.iter().map(|buffer| buffer.cast_const()).collect();
                    // SAFETY: the copies have the sizes of the buffers that the program was checked
                    // with. Each touches the edge of a page and is a whole number of elements, so
                    // it is aligned.
                    unsafe { kernel.run(&reads, writes) }.unwrap();
                    writes
                }
            };
            for (location, &result) in step.outputs.iter().zip(results) {
                let memory = if let Location::Output(n, _) = location {
                    &mut outputs[*n]
                } else {
                    &mut arena
                };
                // SAFETY: the pages are still there, and the kernel is done with them.
                memory[location.range()].copy_from_slice(unsafe { &*result });
            }
        }
    });
    outputs
}
