//! The split for NNAPI, and the files for it. `.ci/run` builds and runs those.

use crate::Desk;

#[test]
fn a_host_block_lies_between_two_subnets() {
    let desk = Desk::new();
    desk.write("split.coco", include_bytes!("../nnapi/split.coco"));
    let expected = r#"subnet 0
  Conv "first\n*/ \\"
  MaxPool "pool"
host
  LeakyRelu "bend": NNAPI has no such function of int8
subnet 1
  Add "mix"
  Mul "gate"
  MatMul "classify"
NNAPI 1.3: 5 instruction(s) in 2 subnet(s), 1 on the host
"#;
    assert_eq!(desk.succeeds("inspect split.coco --show nnapi"), expected);
    let older = desk.succeeds("inspect split.coco --feature-level 1.2 --json");
    assert!(older.contains(r#""reason":"ADD of int8 needs feature level 1.3""#), "{older}");
}

#[test]
fn a_function_is_not_restated_if_its_last_bit_could_change_an_integer() {
    let desk = Desk::new();
    let swish = "input %x: float32[4]\n%y = Unary(Swish) %x\noutput %y\n";
    desk.write(
        "ranked.coco",
        format!("{swish}%best: int32 = Reduce(kind: ArgMax) %y\noutput %best").as_bytes(),
    );
    desk.write("real.coco", swish.as_bytes());
    desk.write(
        "rounded.coco",
        format!("{swish}%q: int8(0.1, 0) = Requantize(FixedPoint) %y\noutput %q").as_bytes(),
    );
    assert!(desk.succeeds("inspect real.coco --show nnapi").ends_with("0 on the host\n"));
    for model in ["rounded", "ranked"] {
        assert!(
            desk.succeeds(&format!("inspect {model}.coco --show nnapi"))
                .contains("makes integers from floats")
        );
    }
}

#[test]
fn a_model_without_host_blocks_is_only_sources_and_is_the_same_each_time() {
    let desk = Desk::new();
    let text = r#"
        input %"a\"??/\n": float32[1, 2]
        const %w: float32[2, 2] = [1, 2, 3, 4]
        %y = MatMul(clamp: (min: 0.0)) %"a\"??/\n", %w @"*/\n#error \\"
        output %y"#;
    desk.write("net.coco", text.as_bytes());
    for folder in ["a", "b"] {
        desk.succeeds(&format!("compile net.coco --emit nnapi --feature-level 1.0 -o {folder}"));
    }
    assert_eq!(desk.read("a/.enco-net-nnapi"), desk.read("b/.enco-net-nnapi"));
    assert!(desk.has("a/CMakeLists.txt") && desk.has("a/net.S") && !desk.has("a/libnet_host.a"));
    assert_eq!(desk.read("a/net.bin")[..16], [1f32, 3.0, 2.0, 4.0].map(f32::to_le_bytes).concat());
    let source = String::from_utf8(desk.read("a/net.cpp")).unwrap();
    for line in [
        r#"// "\x2a/\n#error \\""#,
        "m.add(ANEURALNETWORKS_FULLY_CONNECTED, {t0, t1, t2, ANEURALNETWORKS_FUSED_RELU}, {t3});",
        r#"{"a\042\077\077/\012", "float32", 2, input0, 8, 0.0f, 0},"#,
    ] {
        assert!(source.lines().any(|found| found.trim() == line), "{line} is not in {source}");
    }
}
