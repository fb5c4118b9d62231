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
    assert!(
        older.contains(r#""reason":"ADD of int8 needs feature level 1.3""#),
        "{older}"
    );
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
    assert!(
        desk.succeeds("inspect real.coco --show nnapi")
            .ends_with("0 on the host\n")
    );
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
        desk.succeeds(&format!(
            "compile net.coco --emit nnapi --feature-level 1.0 -o {folder}"
        ));
    }
    assert_eq!(
        desk.read("a/.enco-net-nnapi"),
        desk.read("b/.enco-net-nnapi")
    );
    assert!(desk.has("a/CMakeLists.txt") && desk.has("a/net.S") && !desk.has("a/libnet_host.a"));
    assert_eq!(
        desk.read("a/net.bin")[..16],
        [1f32, 3.0, 2.0, 4.0].map(f32::to_le_bytes).concat()
    );
    let source = String::from_utf8(desk.read("a/net.cpp")).unwrap();
    for line in [
        r#"// "\x2a/\n#error \\""#,
        "m.add(ANEURALNETWORKS_FULLY_CONNECTED, {t0, t1, t2, ANEURALNETWORKS_FUSED_RELU}, {t3});",
        r#"{"a\042\077\077/\012", "float32", 2, input0, 8, 0.0f, 0},"#,
    ] {
        assert!(
            source.lines().any(|found| found.trim() == line),
            "{line} is not in {source}"
        );
    }
}

#[test]
fn the_self_test_also_knows_the_answer_with_the_multipliers_of_android() {
    let desk = Desk::new();
    // Each sum is its bias, and lies where the last bits of the multiplier decide.
    let text = "
        input %x: int8(0.011, 0)[1, 1, 1, 1]
        const %w: int8(axis 0, [0.0013, 0.0017], [0, 0])[2, 1, 1, 1] = [0, 0]
        const %b: int32[2] = [1080419, 697860]
        %y: int8(0.3, 0) = Conv() %x, %w, %b
        output %y";
    desk.write("net.coco", text.as_bytes());
    let answers = |model: &str| {
        desk.succeeds(&format!(
            "compile {model} --emit nnapi --name net --self-test -o out"
        ));
        let data = desk.read("out/net.bin");
        let source = String::from_utf8(desk.read("out/net.cpp")).unwrap();
        let places = source
            .split("agree<uint8_t>(outputs[0], net_data + ")
            .skip(1);
        let offsets = places.map(|rest| rest.split_once(',').unwrap().0.parse::<usize>().unwrap());
        offsets
            .map(|offset| [data[offset], data[offset + 1]])
            .collect::<Vec<_>>()
    };
    assert_eq!(answers("net.coco"), [[52, 43], [51, 44]]);
    desk.write(
        "clear.coco",
        text.replace("1080419, 697860", "1050000, 690000")
            .as_bytes(),
    );
    assert_eq!(answers("clear.coco"), [[50, 43]]);

    let text = "
        input %x: int8(0.011, 0)[1, 1]
        const %w: int8(0.0013, 0)[2, 1] = [0, 0]
        const %b: int32[2] = [1080419, 2024475]
        %y: int8(0.3, 0) = MatMul(transpose_b: true) %x, %w, %b
        output %y";
    desk.write("dense.coco", text.as_bytes());
    assert_eq!(answers("dense.coco").last(), Some(&[51, 96]));
}
