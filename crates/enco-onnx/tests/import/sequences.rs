//! Sequences whose lengths or positions are known only at run time.

use nncc_core::Tensor;

use crate::net::*;

/// A loop that appends the first `i` columns of `x` to the sequence `all`, for each `i` below `n`.
fn prefixes(trips: i64) -> Net {
    let body = Net::body("i go list")
        .node("end = Unsqueeze i zero", [])
        .node("prefix = Slice x zero end one", [])
        .node("longer = SequenceInsert list prefix", [])
        .outputs("go longer");
    Net::new(17)
        .input("x", counting(&[2, 3]))
        .input("n", scalar(trips))
        .constant("zero", list(&[0]))
        .constant("one", list(&[1]))
        .node("none = SequenceEmpty", [])
        .node("all = Loop n _ none", [graph("body", body)])
}

#[test]
fn a_loop_appends_tensors_of_different_shapes() {
    let joined = [0.0, 0.0, 1.0, 0.0, 1.0, 2.0, 3.0, 3.0, 4.0, 3.0, 4.0, 5.0];
    prefixes(4)
        .input("back", scalar(-2i32))
        .node("y = ConcatFromSequence all", [int("axis", -1)])
        .node("z = SequenceAt all back", [])
        .node("count = SequenceLength all", [])
        .outputs("y z count")
        .check(&[
            floats(&[2, 6], &joined),
            floats(&[2, 2], &[0.0, 1.0, 3.0, 4.0]),
            scalar(4i64),
        ]);
}

#[test]
fn what_does_not_fit_together_fails_the_run() {
    let stacked = |trips| {
        let attributes = [int("axis", 0), int("new_axis", 1)];
        prefixes(trips).node("y = ConcatFromSequence all", attributes)
    };
    stacked(1).check(&[floats(&[1, 2, 0], &[])]);
    assert!(stacked(0).try_run().is_err());
    assert!(stacked(3).try_run().is_err());
    let past_the_end = prefixes(2).node("y = SequenceAt all n", []);
    assert!(past_the_end.try_run().is_err());
}

#[test]
fn branches_give_sequences_of_different_lengths() {
    let stacked = |holds: i64| {
        let body = |node| Net::body("").node(node, []).outputs("r");
        let branches = [
            graph("then_branch", body("r = SequenceInsert rows last")),
            graph("else_branch", body("r = SequenceErase rows")),
        ];
        Net::new(17)
            .input("x", counting(&[2, 2]))
            .input("last", floats(&[2], &[8.0, 9.0]))
            .input("n", scalar(holds))
            .constant("one", scalar(1i64))
            .node("rows = SplitToSequence x one", [int("keepdims", 0)])
            .node("holds = Equal n one", [])
            .node("chosen = If holds", branches)
            .node(
                "y = ConcatFromSequence chosen",
                [int("axis", 1), int("new_axis", 1)],
            )
    };
    stacked(1).check(&[floats(&[2, 3], &[0.0, 2.0, 8.0, 1.0, 3.0, 9.0])]);
    stacked(0).check(&[floats(&[2, 1], &[0.0, 1.0])]);
}

#[test]
fn positions_may_be_computed() {
    let edited = |edit: &str, position: i64| {
        Net::new(17)
            .input("a", list(&[1]))
            .input("b", list(&[2, 3]))
            .input("c", list(&[9]))
            .input("p", scalar(position))
            .node("pair = SequenceConstruct a b", [])
            .node(edit, [])
            .node("y = ConcatFromSequence edited", [int("axis", 0)])
            .try_run()
            .ok()
            .map(|outputs| Tensor::integers(&outputs[0]).unwrap())
    };
    let inserted = |position| edited("edited = SequenceInsert pair c p", position);
    assert_eq!(inserted(-2), Some(vec![9, 1, 2, 3]));
    assert_eq!(inserted(-1), Some(vec![1, 9, 2, 3]));
    assert_eq!(inserted(2), Some(vec![1, 2, 3, 9]));
    assert_eq!([inserted(-3), inserted(3)], [None, None]);
    let erased = |position| edited("edited = SequenceErase pair p", position);
    assert_eq!(erased(0), Some(vec![2, 3]));
    assert_eq!(erased(-1), Some(vec![1]));
    assert_eq!(erased(2), None);
}

#[test]
fn a_value_cannot_change_between_a_tensor_and_a_sequence() {
    let body = Net::body("i go x")
        .node("list = SequenceConstruct x", [])
        .outputs("go list");
    let net = Net::new(17)
        .input("n", scalar(1i64))
        .node("y = Loop n _ n", [graph("body", body)]);
    insta::assert_snapshot!(net.import().unwrap_err(), @r#"Loop node "y": value 0 is both a tensor and a sequence"#);
}
