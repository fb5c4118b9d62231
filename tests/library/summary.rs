//! What a model tells of itself.

use std::fs;

use enco::{Model, Options, Quant, Shape};
use insta::assert_snapshot;

use crate::cases::STATIC;
use crate::{SAMPLE, answer, image, model, run, sample, tensors};

#[test]
fn a_summary_has_a_plan_once_the_shapes_are_known() {
    let model = model(
        "input %x: float32 dims [n, 16]
         const %w: float32[1] = 2
         %a = Unary(Tanh) %x
         %b = Softmax(axis: 0, beta: 1.0) %a
         %c = Binary(kind: Mul) %b, %w
         %y = Concat(0) %a, %c
         output %y",
    );
    let open = model.summary(None).unwrap();
    assert_eq!(
        open.no_plan.unwrap(),
        r#"input "x" leaves the length of axis 0, "n", open"#
    );
    assert_eq!(
        (open.weights, open.weight_bytes, open.operators["Tanh"]),
        (1, 4, 1)
    );
    let plan = model
        .summary(Some(&[Shape::new([64, 16]).unwrap()]))
        .unwrap()
        .plan
        .unwrap();
    assert_eq!(plan.output_shapes, [[128, 16]]);
    assert!((1..=plan.arena_bytes).contains(&plan.arena_lower_bound));
    assert!(
        model
            .summary(Some(&[Shape::new([64, 17]).unwrap()]))
            .is_err()
    );
}

#[test]
fn every_unsupported_node_is_listed() {
    let custom = |name: &str, x: &str| {
        format!(
            "%{name}: float32[1] = Custom(name: \"Warp\", outputs: [(F32, [1])]) %{x} @{name}\n"
        )
    };
    let text = format!(
        "input %x: float32[1]\n{}{}output %b",
        custom("a", "x"),
        custom("b", "a")
    );
    let summary = model(&text).summary(None).unwrap();
    let nodes: Vec<_> = summary
        .unsupported
        .iter()
        .map(|node| (&*node.name, &*node.op))
        .collect();
    assert_eq!(nodes, [("a", "Warp"), ("b", "Warp")]);
    assert!(summary.to_string().contains(r#"2 x Warp, first at "a""#));
}

#[test]
fn the_outline_follows_values_through_branches() {
    let model = model(STATIC[1].text);
    let outline = model
        .outline(&[Shape::default(), Shape::new([2]).unwrap()])
        .unwrap();
    let lines = outline.nodes.iter().enumerate().map(|(n, node)| {
        let section = outline
            .sections
            .iter()
            .rfind(|section| section.start <= n)
            .unwrap();
        let backend = node.backend.as_deref().unwrap_or("-");
        format!(
            "{n}: {} {:?} on {backend} in {} at {}",
            node.op, node.sources, section.title, section.depth
        )
    });
    assert_snapshot!(lines.collect::<Vec<_>>().join("\n"), @"
    0: Input [] on - in inputs at 0
    1: Input [] on - in inputs at 0
    2: If [0, 1] on host in host at 0
    3: Mul [2] on cpu in subnet 0 at 1
    4: EndIf [3, 2] on host in host at 0
    5: Output [4] on - in outputs at 0
    ");
}

#[test]
fn real_numbers_are_rounded_saturated_and_given_back() {
    let mut port = sample().outputs()[0].clone();
    let encode =
        |port: &enco::Port, values: &[f64]| port.encode(Shape::new([2, 2]).unwrap(), values);
    assert_eq!(port.range(), Some([0.0, 255.0 / 256.0]));
    assert_eq!(
        encode(&port, &[-1.0, 0.25, 0.501, 9.0])
            .unwrap()
            .integers()
            .unwrap(),
        [-128, -64, 0, 127]
    );
    assert!(encode(&port, &[0.0]).is_err());
    port.quant = Quant::per_axis(0, &[1.0, 0.5], &[0, 1]).ok();
    assert_eq!(
        encode(&port, &[1.0, 2.0, 1.0, 2.0])
            .unwrap()
            .integers()
            .unwrap(),
        [1, 2, 3, 5]
    );

    let reals = sample().session().run(&[(&image()).into()]).unwrap()[0]
        .reals()
        .unwrap();
    assert_eq!(
        reals,
        answer().map(|stored| (f64::from(stored) + 128.0) / 256.0)
    );
}

#[test]
fn the_text_form_loads_like_any_file() {
    let text = format!(
        "\u{feff}{}",
        sample().code().to_string().replace('\n', "\r\n")
    );
    let mut session = Model::from_bytes(text.as_bytes(), &Options::default())
        .unwrap()
        .session();
    assert_eq!(
        run(&mut session, &[image()]).unwrap()[0]
            .values::<i8>()
            .unwrap(),
        answer()
    );
}

#[test]
fn a_caffe_model_loads_from_bytes() {
    let network = b"input: 'x' input_shape { dim: 2 } layer { type: 'ReLU' bottom: 'x' top: 'y' }";
    let mut session = Model::from_caffe(network, b"", &Options::default())
        .unwrap()
        .session();
    assert_eq!(
        run(&mut session, &tensors("float32[2] = [-1, 3]")).unwrap(),
        tensors("float32[2] = [0, 3]")
    );
}

#[test]
fn overwriting_its_file_does_not_affect_a_model() {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/overwritten.tflite");
    fs::write(path, SAMPLE).unwrap();
    let model = Model::load(path).unwrap();
    fs::write(path, vec![0xff; SAMPLE.len()]).unwrap();
    assert_eq!(
        run(&mut model.session(), &[image()]).unwrap()[0]
            .values::<i8>()
            .unwrap(),
        answer()
    );
}
