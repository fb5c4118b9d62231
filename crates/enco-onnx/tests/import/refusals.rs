//! What is refused, and in which words.

use insta::assert_snapshot;

use crate::net::*;

fn refusal(net: Net) -> String {
    net.import().unwrap_err().to_string()
}

fn net() -> Net {
    Net::new(19).declared("x", &[1, 2, 3], counting(&[1, 2, 3]))
}

#[test]
fn all_unsupported_operators_are_listed_wherever_they_are() {
    let body = |operator: &str| {
        Net::body("x")
            .node(&format!("y = {operator} x"), [])
            .outputs("y")
    };
    let net = net()
        .function("Used", body("ImageDecoder"), vec![])
        .function("Unused", body("Other"), vec![]);
    let net = net
        .node("a = ImageDecoder x", [])
        .node("b = local.Used a", [])
        .node("c = Loop b", [graph("body", body("my.Op\n"))]);
    assert_snapshot!(refusal(net), @r"unsupported operators: ImageDecoder (2), my.Op\n (1)");
}

#[test]
fn an_error_names_its_node_and_those_around_it() {
    let faulty = net().constant("w", counting(&[4])).node("y = Add x w", []);
    assert_snapshot!(refusal(faulty), @r#"Add node "y": the shapes [1, 2, 3] and [4] do not broadcast"#);
    let body = Net::body("x")
        .constant("n", list(&[1]))
        .node("inner = Mul x n", [])
        .outputs("inner");
    let faulty = net().node(
        "outer = Scan x",
        [int("num_scan_inputs", 1), graph("body", body)],
    );
    assert_snapshot!(refusal(faulty), @r#"Scan node "outer": Mul node "inner": cannot mix float32 and int64"#);
}

#[test]
fn attributes_are_checked() {
    assert_snapshot!(refusal(net().node("y = Concat x x", [])), @r#"Concat node "y": the attribute axis is missing"#);
    assert_snapshot!(refusal(net().node("y = Softmax x", [float("axis", 1.0)])), @r#"Softmax node "y": the attribute axis is not an integer"#);
    assert_snapshot!(refusal(net().node("y = Gelu x", [text("approximate", "fast")])), @r#"Gelu node "y": nodes whose approximate is "fast" are not supported"#);
    assert_snapshot!(refusal(net().node("y = Cast x", [int("to", 17)])), @r#"Cast node "y": floats of 8 bits or fewer are not supported"#);
}

#[test]
fn what_has_no_one_meaning_in_inference_is_refused() {
    assert_snapshot!(refusal(net().node("y mean = BatchNormalization x x x x x", [int("training_mode", 1)])), @r#"BatchNormalization node "y": nodes in training mode are not supported"#);
    let window = [
        ints("kernel_shape", &[2]),
        ints("dilations", &[2]),
        ints("strides", &[2]),
        ints("pads", &[1, 0]),
        int("ceil_mode", 1),
        int("count_include_pad", 1),
    ];
    assert_snapshot!(refusal(net().node("y = AveragePool x", window)), @r#"AveragePool node "y": dilated averages with count_include_pad whose last window may overhang the padding, on which engines disagree, are not supported"#);
    assert_snapshot!(refusal(Net::new(30).input("x", counting(&[1])).node("y = Relu x", [])), @"models of opset 30, outside 1 to 29, are not supported");
    let old = || Net::new(6).input("x", counting(&[1]));
    assert_snapshot!(refusal(old().node("y = PRelu x x", [])), @r#"PRelu node "y": such nodes before opset 7 are not supported"#);
    assert_snapshot!(refusal(old().node("y = Add x x", [int("broadcast", 1)])), @r#"Add node "y": such nodes with the attribute broadcast are not supported"#);
}

#[test]
fn a_graph_must_define_each_name_once_and_without_a_cycle() {
    assert_snapshot!(refusal(net().node("y = Neg z", [])), @r#"Neg node "y": nothing defines "z""#);
    assert_snapshot!(refusal(net().node("x = Constant", [int("value_int", 1)])), @r#"Constant node "x": "x" is defined twice"#);
    assert_snapshot!(refusal(net().node("a = Add x b", []).node("b = Neg a", [])), @r#"node "a": it depends on itself"#);
}

#[test]
fn attributes_and_inputs_that_nothing_reads_are_refused() {
    assert_snapshot!(refusal(net().node("y = Relu x", [float("alpha", 0.5)])), @r#"Relu node "y": such nodes with the attribute alpha are not supported"#);
    assert_snapshot!(refusal(net().node("y = Add x x x", [])), @r#"Add node "y": such nodes with an input 2 are not supported"#);
    let twice = [int("axis", 0), int("axis", 1)];
    assert_snapshot!(refusal(net().node("y = Softmax x", twice)), @r#"Softmax node "y": such nodes with the attribute axis are not supported"#);
    let conv = |attribute| {
        net()
            .constant("w", counting(&[2, 1, 1]))
            .node("y = Conv x w", [attribute])
    };
    assert_snapshot!(refusal(conv(int("group", 1))), @r#"Conv node "y": 2 channels are not 1 groups of 1"#);
    assert_snapshot!(refusal(conv(ints("kernel_shape", &[2]))), @r#"Conv node "y": the kernel_shape [2] does not suit the filter [2, 1, 1]"#);
}

#[test]
fn those_that_cannot_change_a_result_are_not() {
    net()
        .node("y = Dropout x _", [int("seed", 1), int("__tool", 2)])
        .check(&[counting(&[1, 2, 3])]);
}
