//! Shapes, buffers, threads and devices.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::{ptr, thread};

use neuralnetworks::*;

use crate::client::*;

/// Doubles a vector of any length.
fn doubling() -> Box<Compilation> {
    Draft::of(
        "MUL",
        &[omitted(), floats(&[1], &[2]), int(0)],
        1,
        &[omitted()],
    )
    .compile()
    .unwrap()
}

#[test]
fn executions_of_one_compilation_run_at_once() {
    let compilation = &*doubling();
    thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                // There are more lengths than the compilation keeps programs.
                for length in 1..40 {
                    let x: Vec<u32> = (0..length).map(|n| 100 * thread + n).collect();
                    let y: Vec<u32> = x.iter().map(|x| 2 * x).collect();
                    expect(
                        "MUL",
                        Run::new(compilation),
                        &[floats(&[length], &x)],
                        &[floats(&[length], &y)],
                    );
                }
            });
        }
    });
}

#[test]
fn started_executions_have_their_own_intermediate_tensors() {
    let compilation = Draft::of("L2_NORMALIZATION", &[ramp(&[4096])], 1, &[omitted()])
        .compile()
        .unwrap();
    let started = [1.0, -2.0, 4.0, -8.0].map(|value: f64| {
        let mut run = Run::new(&compilation);
        assert_eq!(
            [
                run.input(0, &floats(&[4096], &[value; 4096])),
                run.output(0, 4 * 4096)
            ],
            [0; 2]
        );
        (
            created(|out| ANeuralNetworksExecution_startCompute(Some(&mut run.execution), out))
                .unwrap(),
            run,
            value,
        )
    });
    ANeuralNetworksCompilation_free(Some(compilation));
    for (event, run, value) in started {
        assert_eq!(ANeuralNetworksEvent_wait(Some(&event)), 0);
        assert_eq!(
            run.buffers[1],
            floats(&[4096], &[value.signum() / 64.0; 4096]).bytes
        );
    }
}

#[test]
fn a_parameter_may_change_between_executions() {
    let compilation = Draft::of("RESHAPE", &[ramp(&[6]), list(&[0, 0])], 2, &[omitted()])
        .compile()
        .unwrap();
    for dims in [[2, 3], [3, 2], [2, 3]] {
        expect(
            "RESHAPE",
            Run::new(&compilation),
            &[ramp(&[6]), list(&dims.map(|dim| dim as i32))],
            &[ramp(&dims)],
        );
    }
}

#[test]
fn a_short_output_tells_its_dimensions_and_is_left_alone() {
    let mut run = Run::new(&doubling());
    assert_eq!(
        [run.input(0, &ramp(&[3])), run.output(0, 8), run.compute()],
        [0, 0, code("OUTPUT_INSUFFICIENT_SIZE")]
    );
    assert_eq!((run.dims(0), &run.buffers[1]), (vec![3], &vec![0xAA; 8]));
}

#[test]
fn buffers_need_no_alignment() {
    expect(
        "MUL",
        Run {
            skew: 1,
            ..Run::new(&doubling())
        },
        &[ramp(&[2])],
        &[floats(&[2], &[2, 4])],
    );
}

#[test]
fn a_memory_holds_constants_and_overlapping_arguments() {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&ramp(&[5]).bytes).unwrap();
    let map = |size: usize, protection: i32| {
        // SAFETY: the file is open.
        created(|out| unsafe {
            ANeuralNetworksMemory_createFromFd(size, protection, file.as_raw_fd(), 0, out)
        })
    };
    let memory = map(20, 3).unwrap();
    let read_only = map(20, 1).unwrap();
    let bad = code("BAD_DATA");
    assert_eq!(map(21, 3).err(), Some(bad));

    let mut draft = Draft::of("ADD", &[ramp(&[3]), ramp(&[1]), int(0)], 1, &[omitted()]);
    let set = |offset: usize| {
        ANeuralNetworksModel_setOperandValueFromMemory(
            Some(&mut draft.model),
            1,
            Some(&read_only),
            offset,
            4,
        )
    };
    assert_eq!([17, usize::MAX, 16].map(set), [bad, bad, 0]);
    let mut run = Run::new(&draft.compile().unwrap());
    // SAFETY: no type is given.
    let statuses = unsafe {
        [
            ANeuralNetworksExecution_setInputFromMemory(
                Some(&mut run.execution),
                0,
                None,
                Some(&memory),
                0,
                12,
            ),
            ANeuralNetworksExecution_setOutputFromMemory(
                Some(&mut run.execution),
                0,
                None,
                Some(&read_only),
                4,
                12,
            ),
            ANeuralNetworksExecution_setOutputFromMemory(
                Some(&mut run.execution),
                0,
                None,
                Some(&memory),
                4,
                12,
            ),
        ]
    };
    ANeuralNetworksMemory_free(Some(memory));
    assert_eq!((statuses, run.compute()), ([0, bad, 0], 0));
    let mut bytes = vec![0; 20];
    file.read_exact_at(&mut bytes, 0).unwrap();
    assert_eq!(bytes, floats(&[5], &[1, 6, 7, 8, 5]).bytes);
}

#[test]
fn the_device_tells_which_operations_it_runs() {
    let mut device = ptr::null();
    let mut level = 0;
    assert_eq!(
        [1, 0].map(|index| ANeuralNetworks_getDevice(index, Some(&mut device))),
        [code("BAD_DATA"), 0]
    );
    // SAFETY: a device is never freed.
    ANeuralNetworksDevice_getFeatureLevel(unsafe { device.as_ref() }, Some(&mut level));
    assert_eq!(level, i64::from(code("FEATURE_LEVEL_4")));

    // The second operation's shape is computed by the first, and the third has too many axes.
    let mut draft = Draft::new();
    for value in [
        list(&[1]),
        list(&[1]),
        list(&[1]),
        ramp(&[1; 5]),
        ramp(&[1; 5]),
    ] {
        draft.operand(&value).unwrap();
    }
    let added = [
        draft.add("ABS", &[0], &[1]),
        draft.add("RESHAPE", &[0, 1], &[2]),
        draft.add("RELU", &[3], &[4]),
    ];
    assert_eq!(
        (added, draft.identify(&[0, 3], &[2, 4]), draft.finish()),
        ([0; 3], 0, 0)
    );
    let mut supported = [false, true, true];
    // SAFETY: there is one device, and a flag for each operation.
    let status = unsafe {
        ANeuralNetworksModel_getSupportedOperationsForDevices(
            Some(&draft.model),
            &device,
            1,
            supported.as_mut_ptr(),
        )
    };
    assert_eq!((status, supported), (0, [true, false, false]));
}

#[test]
fn a_compilation_for_the_device_has_bursts_timing_and_timeouts() {
    let mut device = ptr::null();
    let mut draft = Draft::of("NEG", &[ramp(&[1])], 1, &[omitted()]);
    assert_eq!(
        [
            ANeuralNetworks_getDevice(0, Some(&mut device)),
            draft.finish()
        ],
        [0; 2]
    );
    // SAFETY: there is one device.
    let create = |out: Option<&mut _>| unsafe {
        ANeuralNetworksCompilation_createForDevices(Some(&draft.model), &device, 1, out)
    };
    let mut compilation = created(create).unwrap();
    assert_eq!(ANeuralNetworksCompilation_finish(Some(&mut compilation)), 0);
    let [own, other] = [&compilation, &doubling()]
        .map(|of| created(|out| ANeuralNetworksBurst_create(Some(of), out)).unwrap());
    let [mut run, mut late] = [(); 2].map(|()| {
        let mut run = Run::new(&compilation);
        assert_eq!([run.input(0, &ramp(&[1])), run.output(0, 4)], [0; 2]);
        run
    });

    assert_eq!(
        ANeuralNetworksExecution_setMeasureTiming(Some(&mut run.execution), true),
        0
    );
    let statuses = [other, own]
        .map(|burst| ANeuralNetworksExecution_burstCompute(Some(&mut run.execution), Some(&burst)));
    assert_eq!(
        (statuses, &run.buffers[1]),
        ([code("BAD_DATA"), 0], &floats(&[1], &[-1]).bytes)
    );
    let mut nanoseconds = u64::MAX;
    assert_eq!(
        ANeuralNetworksExecution_getDuration(Some(&run.execution), 0, Some(&mut nanoseconds)),
        0
    );
    assert_ne!(nanoseconds, u64::MAX);

    assert_eq!(
        ANeuralNetworksExecution_setTimeout(Some(&mut late.execution), 1),
        0
    );
    assert_eq!(late.compute(), code("MISSED_DEADLINE_TRANSIENT"));
}
