//! Sessions whose shapes change with every run, against models that are fixed at each shape.

use std::fmt::Write;

use enco::{Input, Model, Options, Tensor};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{model, run, tensors};

const WIDTH: usize = 8;

/// What a layer does to `[tokens, WIDTH]`.
#[derive(Clone, Copy, Debug)]
enum Layer {
    Dense,
    Residual,
    /// Over a cache of its own, to which it appends.
    Attention {
        scale: f32,
        is_masked: bool,
    },
    /// Adds the length of its cache, which follows from a shape.
    Position,
    /// Adds a sum over as many rows of its cache as a value says.
    Cropped,
}

fn layers() -> impl Strategy<Value = Vec<Layer>> {
    let attention = (prop::sample::select(vec![0.25, 0.5]), any::<bool>())
        .prop_map(|(scale, is_masked)| Layer::Attention { scale, is_masked });
    let others = prop::sample::select(vec![
        Layer::Dense,
        Layer::Residual,
        Layer::Position,
        Layer::Cropped,
    ]);
    prop::collection::vec(prop_oneof![attention, others], 1..7)
}

fn wave(dims: &[usize], phase: usize) -> Tensor {
    let count: usize = dims.iter().product();
    let values: Vec<_> = (0..count)
        .map(|n| ((n * n + phase * 7) as f32).sin())
        .collect();
    Tensor::from_slice(dims, &values).unwrap()
}

/// The instructions from `%x0`, `%mask` and each layer's `%past`, and the names of their results.
fn body(layers: &[Layer]) -> (String, Vec<String>) {
    let mut text = "const %first: int64[1] = 0\nconst %two: float32[] = 2\n".to_owned();
    let mut results = vec![format!("%x{}", layers.len())];
    for (n, layer) in layers.iter().enumerate() {
        let weights = wave(&[WIDTH, WIDTH], n).numbers();
        let dense =
            format!("const %w#: float32[{WIDTH}, {WIDTH}] = {weights:?}\n%q# = MatMul() %x#, %w#");
        let lines = match *layer {
            Layer::Dense => format!("{dense}\n%next = Unary(Tanh) %q#"),
            Layer::Residual => "%next = Binary(kind: Add) %x#, %x0".to_owned(),
            Layer::Attention { scale, is_masked } => {
                results.push(format!("%present{n}"));
                format!(
                    "{dense}
                    const %scale#: float32[] = {scale}
                    %present# = Concat(0) %past#, %q#
                    %products# = MatMul(transpose_b: true) %q#, %present#
                    %scores# = Binary(kind: Mul) %products#, %scale#
                    %logits# = Binary(kind: Add) %scores#, {}
                    %weights# = Softmax(axis: -1, beta: 1.0) %logits#
                    %next = MatMul() %weights#, %present#",
                    if is_masked { "%mask" } else { "%two" }
                )
            }
            Layer::Position => "%shape#: int64 = Shape %past#
                %length# = Gather(Slices(axis: 0, batch: 0)) %shape#, %first
                %offset#: float32 = Cast %length#
                %next = Binary(kind: Add) %x#, %offset#"
                .to_owned(),
            Layer::Cropped => "%size# = Reduce(kind: Sum, keep_dims: true) %mask
                %end#: int64 = Cast %size#
                %rows# = Slice %past#, %first, %end#
                %sum# = Reduce(kind: Sum, keep_dims: true) %rows#, %first
                %next = Binary(kind: Add) %x#, %sum#"
                .to_owned(),
        };
        let lines = lines.replace("%next", &format!("%x{}", n + 1));
        writeln!(text, "{}", lines.replace('#', &n.to_string())).unwrap();
    }
    (text, results)
}

/// A model that takes inputs of these shapes, or else of any.
fn decoder(layers: &[Layer], fixed: Option<&[Tensor]>, options: &Options) -> Model {
    let pasts = (0..layers.len()).map(|n| format!("past{n}"));
    let mut text = String::new();
    for (n, name) in ["x0".to_owned(), "mask".to_owned()]
        .into_iter()
        .chain(pasts)
        .enumerate()
    {
        let ty = fixed.map_or("float32 dims any".to_owned(), |inputs| {
            inputs[n].ty().to_string()
        });
        writeln!(text, "input %{name}: {ty}").unwrap();
    }
    let (body, results) = body(layers);
    text += &body;
    results
        .iter()
        .for_each(|result| writeln!(text, "output {result}").unwrap());
    model(&text).with_options(options).unwrap()
}

fn inputs(layers: usize, tokens: usize, past: usize) -> Vec<Tensor> {
    let pasts = (0..layers).map(|n| wave(&[past, WIDTH], n));
    [wave(&[tokens, WIDTH], 9), wave(&[past + tokens], past)]
        .into_iter()
        .chain(pasts)
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_run_gives_what_a_model_fixed_at_its_shapes_does(
        layers in layers(),
        lengths in prop::collection::vec((prop_oneof![Just(1usize), 1..20usize], 0..6usize), 6),
    ) {
        let mut session = decoder(&layers, None, &Options::default()).session();
        for (tokens, past) in lengths {
            let inputs = inputs(layers.len(), tokens, past);
            let found = run(&mut session, &inputs).unwrap();
            let fixed = decoder(&layers, Some(&inputs), &Options::default().unoptimized(true));
            let expected = run(&mut fixed.session(), &inputs).unwrap();
            prop_assert_eq!(found.len(), expected.len());
            for (found, expected) in found.iter().zip(&expected) {
                prop_assert_eq!(found.ty(), expected.ty());
                for (found, expected) in found.numbers().into_iter().zip(expected.numbers()) {
                    prop_assert!((found - expected).abs() <= 1e-4 * (1.0 + expected.abs()), "{found} {expected}");
                }
            }
        }
    }
}

#[test]
fn a_longer_cache_plans_one_attention_and_no_layer_again() {
    let layers = [Layer::Attention {
        scale: 0.5,
        is_masked: true,
    }; 3];
    // The number of kernels that the second run has and the first had not.
    let new_kernels = |options: &Options| {
        let mut session = decoder(&layers, None, options).session();
        let [before, after] = [4, 5].map(|past| {
            let inputs = inputs(layers.len(), 1, past);
            let inputs: Vec<_> = inputs.iter().map(Input::from).collect();
            let mut steps = std::collections::HashMap::new();
            session
                .run_observed(&inputs, |step| {
                    drop(steps.insert(std::ptr::from_ref(step), step.action.name()))
                })
                .unwrap();
            steps
        });
        let count = |kernel: &str| {
            after
                .iter()
                .filter(|&(step, name)| name == kernel && !before.contains_key(step))
                .count()
        };
        [count("TokenAttention"), count("FloatConv")]
    };
    assert_eq!(new_kernels(&Options::default()), [1, 0]);
    assert_eq!(new_kernels(&Options::default().segments(false)), [3, 3]);
}

#[test]
fn a_merged_decoder_takes_the_branch_that_it_is_told_to() {
    let model = model(
        "
        input %cached: bool[1]
        input %q: float32 dims [n, 1]
        input %past: float32 dims [m, 1]
        %y: float32 = if %cached, %q, %past {
            input %new: float32
            input %old: float32
            %present = Concat(0) %old, %new
            %scores = MatMul(transpose_b: true) %new, %present
            %weights = Softmax(axis: -1, beta: 1.0) %scores
            %mean = MatMul() %weights, %present
            output %mean
        } else {
            input %unused: float32
            input %kept: float32
            output %kept
        }
        output %y
    ",
    );
    let mut session = model.session();
    let mut result =
        |text: &str| run(&mut session, &tensors(text)).map(|outputs| outputs[0].numbers());
    assert_eq!(
        result("bool[1] = 1; float32[1, 1] = 0; float32[1, 1] = 6").unwrap(),
        [3.0]
    );
    assert_eq!(
        result("bool[1] = 0; float32[1, 1] = 0; float32[2, 1] = 6").unwrap(),
        [6.0; 2]
    );
    let error = result("bool[1] = 1; float32[1, 2] = 0; float32[1, 1] = 6").unwrap_err();
    assert!(
        error
            .to_string()
            .contains(r#"input "q": expected the shape [n, 1]"#),
        "{error}"
    );
}

#[test]
fn an_output_that_is_taken_outlives_later_runs_and_feeds_them() {
    let mut session =
        model("input %x: float32 dims [n]\n%y = Binary(kind: Add) %x, %x\noutput %y").session();
    assert!(session.take_output(0).is_none());
    session
        .run(&[Input::new(&[50_000], &[1f32; 50_000])])
        .unwrap();
    let first = session.take_output(0).unwrap();
    assert!(session.take_output(0).is_none() && session.take_output(1).is_none());
    let second = session.run(&[(&first).into()]).unwrap();
    assert_eq!(second[0].values::<f32>().unwrap(), [4.0; 50_000]);
    assert_eq!(first.values::<f32>().unwrap(), [2.0; 50_000]);
}
