//! The result code of each mistake.

use std::ptr;

use neuralnetworks::*;

use crate::client::*;

fn relu() -> Draft {
    Draft::of("RELU", &[ramp(&[2])], 1, &[ramp(&[2])])
}

#[test]
fn null_pointers() {
    let mut draft = relu();
    // SAFETY: null is always allowed.
    let statuses = unsafe {
        [
            ANeuralNetworksModel_create(None),
            ANeuralNetworksModel_finish(None),
            ANeuralNetworksModel_addOperand(Some(&mut draft.model), None),
            ANeuralNetworksModel_setOperandValue(Some(&mut draft.model), 0, ptr::null(), 8),
            ANeuralNetworksModel_addOperation(
                Some(&mut draft.model),
                0,
                1,
                ptr::null(),
                1,
                ptr::null(),
            ),
            ANeuralNetworksCompilation_create(None, Some(&mut ptr::null_mut())),
            ANeuralNetworksExecution_setInput(None, 0, None, ptr::null(), 0),
            ANeuralNetworksExecution_compute(None),
            ANeuralNetworksEvent_wait(None),
            ANeuralNetworks_getDeviceCount(None),
        ]
    };
    assert_eq!(statuses, [code("UNEXPECTED_NULL"); 10]);
    ANeuralNetworksEvent_free(None);
}

#[test]
fn bad_operands_and_operations() {
    let mut draft = relu();
    let bad = code("BAD_DATA");
    let bytes = Value::new::<u8>("TENSOR_QUANT8_ASYMM", &[1], &[]);
    let huge = Value {
        dims: vec![u32::MAX; 3],
        ..ramp(&[1])
    };
    let scalar = Value {
        dims: vec![1],
        ..int(0)
    };
    for value in [
        Value { code: -1, ..int(0) },
        scalar,
        huge,
        ramp(&[1]).scaled(1.0, 0),
        bytes.clone(),
        bytes.scaled(1.0, 256),
    ] {
        assert_eq!(draft.operand(&value), Err(bad), "{value:?}");
    }
    assert_eq!(
        [
            draft.set(2, &[0; 8]),
            draft.set(u32::MAX, &[0; 8]),
            draft.set(0, &[0; 7])
        ],
        [bad; 3]
    );
    assert_eq!(
        [
            draft.add("RELU", &[0], &[9]),
            draft.add("RELU", &[0], &[]),
            draft.add("WHILE", &[0], &[1])
        ],
        [bad; 3]
    );
    assert_eq!(
        [
            draft.add("ADD", &[0, 0], &[1]),
            draft.add("ADD", &[0, 0, 0], &[1])
        ],
        [bad; 2]
    );
    assert_eq!(
        [draft.identify(&[0], &[0]), draft.identify(&[0], &[2])],
        [bad; 2]
    );
    assert_eq!(draft.finish(), 0);
}

#[test]
fn bad_graphs() {
    let finish = |edges: &[[u32; 2]]| {
        let mut draft = Draft::new();
        (0..3).for_each(|n| assert_eq!(draft.operand(&ramp(&[2])), Ok(n)));
        edges
            .iter()
            .for_each(|&[x, y]| assert_eq!(draft.add("RELU", &[x], &[y]), 0));
        assert_eq!(draft.identify(&[0], &[1]), 0);
        draft.finish()
    };
    assert_eq!(finish(&[[2, 1], [0, 2]]), 0);
    let statuses = [
        finish(&[]),
        finish(&[[2, 1]]),
        finish(&[[2, 1], [1, 2]]),
        finish(&[[0, 1], [0, 1]]),
    ];
    assert_eq!(statuses, [code("BAD_DATA"); 4]);
}

#[test]
fn bad_parameters_fail_the_compilation() {
    let compile =
        |name: &str, inputs: &[Value]| Draft::of(name, inputs, 1, &[ramp(&[1])]).compile().err();
    let image = [ramp(&[1, 3, 3, 1])];
    let statuses = [
        compile("ADD", &[ramp(&[2]), ramp(&[3]), int(0)]),
        compile("ADD", &[ramp(&[2]), ramp(&[2]), int(4)]),
        compile("MAX_POOL_2D", &with(&image, &[1, 0, 1, 1, 1, 0], &[])),
        compile("SPACE_TO_DEPTH", &with(&image, &[2], &[])),
        compile("SPACE_TO_DEPTH", &with(&image, &[i32::MAX], &[])),
        compile("SLICE", &[ramp(&[2]), list(&[1]), list(&[2])]),
    ];
    assert_eq!(statuses, [Some(code("BAD_DATA")); 6]);
}

#[test]
fn calls_out_of_order() {
    let mut draft = relu();
    let state = code("BAD_STATE");
    assert_eq!(
        created(|out| ANeuralNetworksCompilation_create(Some(&draft.model), out)).err(),
        Some(state)
    );
    assert_eq!(draft.finish(), 0);
    assert_eq!(
        [
            draft.finish(),
            draft.set(0, &[0; 8]),
            draft.add("RELU", &[0], &[1]),
            draft.identify(&[0], &[1])
        ],
        [state; 4]
    );

    let mut compilation =
        created(|out| ANeuralNetworksCompilation_create(Some(&draft.model), out)).unwrap();
    assert_eq!(
        created(|out| ANeuralNetworksExecution_create(Some(&compilation), out)).err(),
        Some(state)
    );
    assert_eq!(
        ANeuralNetworksCompilation_setPreference(Some(&compilation), 3),
        code("BAD_DATA")
    );
    assert_eq!(
        [(); 2].map(|()| ANeuralNetworksCompilation_finish(Some(&mut compilation))),
        [0, state]
    );
    assert_eq!(
        ANeuralNetworksCompilation_setPreference(Some(&compilation), 0),
        state
    );

    let mut run = Run::new(&compilation);
    assert_eq!(
        ANeuralNetworksExecution_getOutputOperandRank(Some(&run.execution), 0, Some(&mut 0)),
        state
    );
    assert_eq!(
        [run.input(0, &ramp(&[2])), run.output(0, 8), run.compute()],
        [0; 3]
    );
    assert_eq!([run.compute(), run.input(0, &ramp(&[2]))], [state; 2]);
}

#[test]
fn bad_arguments() {
    let mut run = Run::new(&relu().compile().unwrap());
    let short = Value {
        bytes: vec![0; 4],
        ..ramp(&[2])
    };
    let inputs = [
        (1, ramp(&[2])),
        (-1, ramp(&[2])),
        (0, ramp(&[3])),
        (0, list(&[1, 2])),
        (0, short),
    ];
    assert_eq!(
        inputs.map(|(index, x)| run.input(index, &x)),
        [code("BAD_DATA"); 5]
    );
    assert_eq!(run.compute(), code("BAD_DATA"));
}

#[test]
fn an_index_out_of_range_fails_the_execution() {
    let lookup = Draft::of(
        "EMBEDDING_LOOKUP",
        &[list(&[0]), ramp(&[3, 1])],
        1,
        &[ramp(&[1])],
    )
    .compile()
    .unwrap();
    for index in [3, -1] {
        let mut run = Run::new(&lookup);
        assert_eq!(
            [
                run.input(0, &list(&[index])),
                run.output(0, 4),
                run.compute()
            ],
            [0, 0, code("OP_FAILED")]
        );
    }
}
