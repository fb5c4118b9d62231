//! Once a session has run, it runs again without the allocator. The count covers all threads, so
//! this file has one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use enco::{Input, Model, Options};
use enco_generate::{Generator, Settings};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: likewise.
        unsafe { System.dealloc(start, layout) }
    }
}

/// State and a loop, around a product that is large enough to be shared among threads.
const RECURRENT: &str = "
    input %x: float32[256, 256]
    state %memory: float32[256, 256]
    const %twice: int64[] = 2
    const %yes: bool[] = 1
    %sum = Binary(kind: Add) %x, %memory
    %y = loop 1 %twice, %yes, %sum {
      input %i: int64
      input %go: bool
      input %v: float32
      %square = MatMul() %v, %v
      output %go
      output %square
    }
    %memory = copy %y
    output %y
";

/// Open lengths, which are bound, and one that depends on a value.
const OPEN: &str = "
    input %x: float32 dims [n, 256]
    %square = MatMul() %x, %x
    %peak = Reduce(kind: Max, keep_dims: false) %square
    %end: int64 = Cast %peak
    const %one: int64[] = 1
    %steps = Range %one, %end, %one
    output %square
    output %steps
";

#[test]
fn running_a_plan_allocates_nothing() {
    for threads in [1, 2] {
        let options = Options::default().threads(NonZeroUsize::new(threads).unwrap());
        let sample = Model::load_with("models/shapes.tflite", &options).unwrap();
        check(
            &sample,
            Input::new(&[1, 32, 32, 3], &[0i8; 3072]).named("image"),
        );
        check_decoding(&Generator::load_with("models/counter", &options).unwrap());
        let recurrent = Model::from_code(RECURRENT.parse().unwrap(), &options).unwrap();
        check(&recurrent, Input::new(&[256, 256], &vec![0f32; 65536]));
        let open = Model::from_code(OPEN.parse().unwrap(), &options).unwrap();
        check(&open, Input::new(&[256, 256], &vec![1f32; 65536]));
    }
}

fn check(model: &Model, input: Input<'_>) {
    let mut session = model.session();
    let mut allocations = |runs: usize| {
        let before = ALLOCATIONS.load(Ordering::Relaxed);
        (0..runs).for_each(|_| assert!(session.run(&[input]).is_ok()));
        ALLOCATIONS.load(Ordering::Relaxed) - before
    };
    assert!(
        allocations(3) > 0,
        "the first run plans, and that is counted"
    );
    assert_eq!(allocations(10), 0);
}

/// While the cache has room, which a prompt leaves for more than a hundred tokens.
fn check_decoding(generator: &Generator) {
    let prompt = generator
        .tokenize(&"1 2 3 4 5 6 7 8 9<end>".repeat(12))
        .unwrap();
    for settings in [
        Settings::default().draft(0),
        Settings::default(),
        Settings::default().top_p(0.9),
    ] {
        let mut tokens = generator.tokens();
        tokens.start(&prompt, &settings.ignore_eos(true)).unwrap();
        let mut allocations = |count: usize| {
            let before = ALLOCATIONS.load(Ordering::Relaxed);
            assert_eq!(tokens.by_ref().take(count).flatten().count(), count);
            ALLOCATIONS.load(Ordering::Relaxed) - before
        };
        assert!(allocations(25) > 0);
        assert_eq!(allocations(80), 0);
    }
}
