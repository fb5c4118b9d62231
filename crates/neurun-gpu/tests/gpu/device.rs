//! Limits, failures and sharing.

use std::sync::Arc;

use neurun_core::Pins;
use neurun_gpu::wgpu::Limits;
use neurun_gpu::{Adapter, Gpu};
use nncc_core::Tensor;

use crate::harness::{Net, cpu, parts};

fn within(limits: Limits) -> Gpu {
    Adapter::all()[0].open_within(limits).unwrap()
}

/// A product of squares, to which this many others are added.
fn sums(side: usize, addends: usize) -> Net {
    let mut net = Net::default();
    let x = net.input(&[side, side]);
    let mut y = net.apply("MatMul()", &[x, x]);
    for _ in 0..addends {
        let addend = net.input(&[side, side]);
        y = net.apply("Binary(kind: Add)", &[y, addend]);
    }
    net.output(y);
    net
}

#[test]
fn bindings_and_workgroups_stay_within_the_limits() {
    gpu!();
    let few = Limits {
        max_storage_buffers_per_shader_stage: 8,
        max_compute_workgroups_per_dimension: 4,
        ..Limits::default()
    };
    let gpu = within(few);
    let net = sums(40, 9);
    let program = net.on(&gpu).unwrap();
    net.check(&program);
    assert_eq!(parts(&program)[10..], ["MatMul", "Elementwise", "download"]);
    assert!(
        sums(300, 0)
            .on(&gpu)
            .err()
            .unwrap()
            .to_string()
            .contains("too much work for one dispatch")
    );
}

#[test]
fn a_tensor_that_is_too_large_stays_on_the_cpu_and_an_arena_is_an_error() {
    gpu!();
    let gpu = within(Limits {
        max_storage_buffer_binding_size: 4096,
        max_buffer_size: 16384,
        ..Limits::default()
    });
    let plan = |net: &Net| net.plan(vec![Arc::new(gpu.clone()), cpu()], Pins::default());
    assert_eq!(
        parts(&plan(&sums(32, 0)).unwrap()),
        ["upload", "MatMul", "download"]
    );
    assert_eq!(parts(&plan(&sums(33, 0)).unwrap()), [""; 0]);
    let error = plan(&sums(32, 4)).err().unwrap().to_string();
    assert!(
        error.contains("the GPU needs 24576 bytes in one buffer, and allows 16384"),
        "{error}"
    );
}

#[test]
fn a_lost_device_is_an_error() {
    gpu!();
    let gpu = within(Limits::default());
    let net = sums(4, 0);
    let program = net.on(&gpu).unwrap();
    net.check(&program);
    gpu.device().destroy();
    for _ in 0..2 {
        assert!(
            net.run(&program)
                .unwrap_err()
                .to_string()
                .ends_with("the GPU was lost; load the model again")
        );
    }
    let other = sums(5, 1);
    assert!(
        other
            .on(&gpu)
            .err()
            .unwrap()
            .to_string()
            .contains("the GPU was lost")
    );
}

#[test]
fn an_index_out_of_range_fails_that_run_alone() {
    let gpu = gpu!();
    let mut net = Net::default();
    let table = net.weights(&[5, 4]);
    let indices = net.given(Tensor::vector(&[0i64, -5]).unwrap());
    net.result("Gather(Slices(axis: 0, batch: 0))", &[table, indices]);
    let program = net.on(&gpu).unwrap();
    for index in [5, -6, 1 << 32, (-1 << 32) + 1, i64::MIN] {
        let mut stray = net.clone();
        stray.inputs[0] = Tensor::vector(&[1, index]).unwrap();
        assert!(
            stray
                .run(&program)
                .unwrap_err()
                .to_string()
                .ends_with("an index is out of range in \"0\"")
        );
        net.check(&program);
    }
}

#[test]
fn threads_share_a_program() {
    let gpu = gpu!();
    let mut net = sums(8, 1);
    let program = net.on(&gpu).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            net.inputs[1] = net.noise(&[8, 8]);
            let net = net.clone();
            let program = &program;
            scope.spawn(move || (0..10).for_each(|_| net.check(program)));
        }
    });
}
