//! Each operator's shape rule, with the operator written as text.

use nncc_core::{DType, Op, Operand, Shape, Tensor, TensorType};

/// Applies `op` to float inputs of the given shapes, followed by constant integer lists.
#[track_caller]
fn check(op: &str, shapes: &[&[usize]], lists: &[&[i64]], expected: &str) {
    let parsed: Op = op.parse().unwrap();
    assert_eq!(
        parsed.to_string().parse::<Op>().unwrap().to_string(),
        parsed.to_string()
    );
    let types: Vec<_> = shapes
        .iter()
        .map(|&dims| TensorType::new(DType::F32, Shape::new(dims).unwrap()))
        .collect();
    let lists: Vec<_> = lists
        .iter()
        .map(|list| Tensor::vector(list).unwrap())
        .collect();
    let inputs: Vec<_> = types
        .iter()
        .map(Operand::from)
        .chain(lists.iter().map(Operand::from))
        .collect();
    let found = match parsed.infer(&inputs) {
        Ok(shapes) => shapes
            .iter()
            .map(Shape::to_string)
            .collect::<Vec<_>>()
            .join(" "),
        Err(error) => error.to_string(),
    };
    assert_eq!(found, expected);
}

#[test]
fn defaults_are_left_out_of_the_text() {
    let text = "Conv(window: (strides: [2, 2], padding: SameUpper), clamp: (min: 0.0, max: inf))";
    assert_eq!(text.parse::<Op>().unwrap().to_string(), text);
    assert!("Conv(stride: 2)".parse::<Op>().is_err());
}

#[test]
fn convolutions() {
    check(
        "Conv()",
        &[&[1, 5, 6, 4], &[8, 3, 3, 2]],
        &[],
        "[1, 3, 4, 8]",
    );
    check(
        "Conv(layout: ChannelsFirst, window: (dilations: [2]))",
        &[&[2, 4, 9], &[6, 3, 4]],
        &[],
        "[2, 6, 5]",
    );
    check(
        "Conv()",
        &[&[1, 2, 2, 1], &[1, 3, 3, 1]],
        &[],
        "a window of 3 does not fit a padded length of 2",
    );
    let unsuited = "the filter [8, 1, 1, 3] does not suit an input with 4 channels";
    check("Conv()", &[&[1, 5, 6, 4], &[8, 1, 1, 3]], &[], unsuited);
}

#[test]
fn pools() {
    check("Pool(kind: Average)", &[&[1, 5, 6, 4]], &[], "[1, 1, 1, 4]");
    check(
        "Pool(size: [3], window: (strides: [2]), ceil: true)",
        &[&[1, 6, 4]],
        &[],
        "[1, 3, 4]",
    );
    check(
        "Pool(size: [1], window: (strides: [2]), ceil: true)",
        &[&[1, 2, 4]],
        &[],
        "[1, 1, 4]",
    );
}

#[test]
fn matrix_products() {
    check(
        "MatMul()",
        &[&[2, 1, 3, 4], &[5, 4, 6]],
        &[],
        "[2, 5, 3, 6]",
    );
    check(
        "MatMul(transpose_a: true, transpose_b: true)",
        &[&[4, 3], &[6, 4]],
        &[],
        "[3, 6]",
    );
    check("MatMul()", &[&[4], &[4]], &[], "[]");
}

#[test]
fn reshapes() {
    check("Reshape(ToOrCopy)", &[&[2, 3, 4]], &[&[0, -1]], "[2, 12]");
    check(
        "Reshape(To)",
        &[&[2, 3]],
        &[&[4, -1]],
        "cannot reshape [2, 3] to [4, -1]",
    );
    check(
        "Reshape(To)",
        &[&[2, 3], &[2]],
        &[],
        "the output shape depends on the value of input 1",
    );
    check("Reshape(Squeeze)", &[&[1, 3, 1]], &[], "[3]");
    check(
        "Reshape(Unsqueeze)",
        &[&[3, 4]],
        &[&[-1, 0]],
        "[1, 3, 4, 1]",
    );
    check("Reshape(Flatten(-1))", &[&[2, 3, 4]], &[], "[6, 4]");
}

#[test]
fn views() {
    check("Transpose", &[&[2, 3, 4]], &[&[2, 0, 1]], "[4, 2, 3]");
    check(
        "Transpose",
        &[&[2, 3]],
        &[&[1, -1]],
        "axis 1 is listed twice",
    );
    check("Slice", &[&[10, 3]], &[&[-1], &[i64::MIN], &[-3]], "[4, 3]");
    check(
        "Slice",
        &[&[10, 3]],
        &[&[5], &[i64::MAX], &[1], &[1]],
        "[10, 0]",
    );
    check(
        "Part(axis: -1, index: 2, count: 3)",
        &[&[2, 7]],
        &[],
        "[2, 1]",
    );
    check(
        "Part(axis: 0, index: 1, count: 2)",
        &[&[7]],
        &[&[2, -1]],
        "[5]",
    );
}

#[test]
fn joins_pads_and_reductions() {
    check("Concat(-1)", &[&[2, 3], &[2, 4]], &[], "[2, 7]");
    check(
        "Concat(0)",
        &[&[2, 3], &[2, 4]],
        &[],
        "cannot join [2, 3] and [2, 4] along axis 0",
    );
    check("Pad(Constant)", &[&[2, 3]], &[&[1, 2, 0, -1]], "[5, 2]");
    check("Reduce(kind: Mean)", &[&[2, 3, 4]], &[&[1, -2]], "[2, 4]");
    check(
        "Reduce(kind: Sum, keep_dims: true)",
        &[&[2, 3]],
        &[],
        "[1, 1]",
    );
}

#[test]
fn resizes() {
    check(
        "Resize(axes: [-1, 1])",
        &[&[1, 2, 4]],
        &[&[7, 3]],
        "[1, 3, 7]",
    );
    check(
        "Resize(sizing: Scales)",
        &[&[1, 2, 4]],
        &[&[1, 3, 2]],
        "[1, 6, 8]",
    );
    check(
        "Resize(sizing: Scales)",
        &[&[4]],
        &[&[0]],
        "cannot resize by a scale of 0",
    );
    check(
        "Resize(sizing: NotLarger)",
        &[&[2, 4]],
        &[&[7, 8]],
        "[4, 8]",
    );
    check(
        "Resize(sizing: NotSmaller)",
        &[&[2, 4]],
        &[&[7, 8]],
        "[7, 14]",
    );
    check(
        "Resize()",
        &[&[2, 4]],
        &[&[7]],
        "expected 2 new lengths or scales, found 1",
    );
}

#[test]
fn a_rank_can_be_known_without_the_lengths() {
    use nncc_core::op::PartialOperand;
    let open = |rank| PartialOperand {
        rank: Some(rank),
        ..PartialOperand::default()
    };
    let rank = |op: &str, inputs: &[PartialOperand]| {
        op.parse::<nncc_core::Op>().unwrap().infer_rank(inputs, 0)
    };
    assert_eq!(rank("MatMul()", &[open(4), open(1)]), Some(3));
    assert_eq!(rank("Binary(kind: Add)", &[open(2), open(3)]), Some(3));
    assert_eq!(
        rank("Binary(kind: Add)", &[open(2), PartialOperand::default()]),
        None
    );
    assert_eq!(rank("Reshape(To)", &[open(2), open(1)]), None);
    let most = || open(nncc_core::MAX_RANK);
    let gather = "Gather(Slices(axis: 0, batch: 0))";
    assert_eq!(rank(gather, &[most(), open(1)]), most().rank);
    assert_eq!(rank(gather, &[most(), open(2)]), None);
}
