//! Times a call on a model of one tiny step, through the driver and through the C interface.

use std::hint::black_box;
use std::ptr::{null, null_mut};
use std::time::Instant;

use enco::{DType, Input};
use enco_capi::*;

const MODEL: &str = "
input %a: float32[4]
input %b: float32[4]
%y = Binary(kind: Add) %a, %b
output %y
";
const ROUNDS: usize = 50;
const CALLS: u32 = 2000;

fn microseconds(mut call: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..CALLS).for_each(|_| call());
    1e6 * start.elapsed().as_secs_f64() / f64::from(CALLS)
}

fn main() -> enco::Result<()> {
    let dims = [4];
    let values = [1f32; 4];
    let mut session = enco::Model::from_bytes(MODEL.as_bytes(), &Default::default())?.session();
    let inputs = [Input::new(&dims, &values); 2];
    let mut from_rust = || assert!(black_box(session.run(&inputs)).is_ok());

    let mut model = null_mut();
    let mut session = null_mut();
    // SAFETY: every pointer is valid.
    unsafe {
        enco_model_from_bytes(MODEL.as_ptr().cast(), MODEL.len(), null(), &mut model);
        enco_session_new(model, &mut session);
    }
    let tensors = [Tensor {
        name: null(),
        dtype: type_code(DType::F32),
        rank: dims.len(),
        dims: dims.as_ptr(),
        data: values.as_ptr().cast(),
        bytes: size_of_val(&values),
    }; 2];
    let from_c = || {
        // SAFETY: as above.
        let status =
            unsafe { enco_session_run(session, tensors.as_ptr(), tensors.len(), &mut null()) };
        assert_eq!(status, Status::Ok);
    };

    // The best of several turns leaves out what else the machine was doing.
    let mut rust = f64::INFINITY;
    let mut c = f64::INFINITY;
    for _ in 0..ROUNDS {
        rust = rust.min(microseconds(&mut from_rust));
        c = c.min(microseconds(from_c));
    }
    println!("Rust {rust:.3} µs, C {c:.3} µs");
    Ok(())
}
