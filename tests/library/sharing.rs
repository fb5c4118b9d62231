//! Many threads on one model. `enco-driver`'s example `soak` does the same at length, and watches
//! the memory.

use std::collections::HashSet;
use std::sync::{Arc, Barrier};
use std::thread;

use enco::{Model, Tensor};

use crate::{model, run, sample};

const THREADS: usize = 8;

/// Each thread takes the inputs in an order of its own, so a result that strays into another
/// session shows.
fn check(load: fn() -> Model, inputs: Vec<Tensor>, runs: usize) {
    let mut alone = load().session();
    let cases: Arc<[_]> = inputs
        .into_iter()
        .map(|x| [x])
        .map(|x| (run(&mut alone, &x).unwrap(), x))
        .collect();
    assert!(
        cases
            .iter()
            .map(|(answer, _)| answer)
            .collect::<HashSet<_>>()
            .len()
            > 1
    );
    // Nothing is planned for this one yet, so the threads race to do that too.
    let shared = load();
    let start = Arc::new(Barrier::new(THREADS));
    let threads = (0..THREADS).map(|first| {
        let mut session = shared.session();
        let cases = cases.clone();
        let start = start.clone();
        thread::spawn(move || {
            start.wait();
            for (answer, inputs) in cases.iter().cycle().skip(first).take(runs) {
                assert_eq!(&run(&mut session, inputs).unwrap(), answer);
            }
        })
    });
    threads
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|thread| thread.join().unwrap());
}

#[test]
fn eight_threads_get_the_results_of_one() {
    let stripes = |width: usize| -> Vec<i8> {
        (0..3072)
            .map(|n| {
                if (n / width).is_multiple_of(2) {
                    -90
                } else {
                    70
                }
            })
            .collect()
    };
    let images =
        [3, 24, 200, 768].map(|width| Tensor::from_slice([1, 32, 32, 3], &stripes(width)).unwrap());
    check(sample, images.into(), 200);
}

#[test]
fn so_they_do_while_they_change_shapes_and_contend_for_the_pool() {
    let square = || model("input %x: float32 dims [n, n]\n%y = MatMul() %x, %x\noutput %y");
    let matrix = |n: usize| {
        Tensor::from_slice(
            [n, n],
            &(0..n * n).map(|k| (k as f32).sin()).collect::<Vec<_>>(),
        )
    };
    check(square, [3, 190, 256].map(|n| matrix(n).unwrap()).into(), 12);
}
