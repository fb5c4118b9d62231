//! Sessions whose shapes change with every run, against models that are fixed at each shape.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use enco::{Input, Model, Options, Tensor};
use neurun_core::{Action, Step};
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
    /// Over the tokens as an image, with a filter of this size. A second one has a stride, and is
    /// resized back.
    Convolution(usize),
    /// Splits the width into heads, puts those first, and takes away each head's mean.
    Heads,
    /// Joins the tokens to themselves, and takes every other one from the end.
    Interleaved,
    /// Multiplies one half of a product by a function of the other.
    Gated,
    /// Adds a mean over rows that a loop gathers, one more in each trip.
    Grown,
    /// Takes one of two branches, by whether there is a cache.
    Branched,
}

fn layers() -> impl Strategy<Value = Vec<Layer>> {
    let attention = (prop::sample::select(vec![0.25, 0.5]), any::<bool>())
        .prop_map(|(scale, is_masked)| Layer::Attention { scale, is_masked });
    let others = prop::sample::select(vec![
        Layer::Dense,
        Layer::Residual,
        Layer::Position,
        Layer::Cropped,
        Layer::Convolution(1),
        Layer::Convolution(3),
        Layer::Heads,
        Layer::Interleaved,
        Layer::Gated,
        Layer::Grown,
        Layer::Branched,
    ]);
    prop::collection::vec(prop_oneof![1 => attention, 4 => others], 1..8)
}

fn wave(dims: &[usize], phase: usize) -> Tensor {
    let count: usize = dims.iter().product();
    let values: Vec<_> = (0..count)
        .map(|n| ((n * n + phase * 7) as f32).sin())
        .collect();
    Tensor::from_slice(dims, &values).unwrap()
}

const CONSTANTS: &str = "
    const %first: int64[1] = 0
    const %two: float32[] = 2
    const %last: int64[1] = -1
    const %rows: int64[2] = [-1, 8]
    const %swap: int64[3] = [1, 0, 2]
";

/// The instructions from `%x0`, `%mask` and each layer's `%past`, and the names of their results.
fn body(layers: &[Layer]) -> (String, Vec<String>) {
    let mut text = CONSTANTS.to_owned();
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
            Layer::Convolution(size) => {
                let filters = wave(&[2, 2, size, size], n).numbers();
                format!(
                    "const %image#: int64[4] = [1, 2, -1, 4]
                    const %w#: float32[2, 2, {size}, {size}] layout nchw = {filters:?}
                    %planes# = Reshape(To) %x#, %image#
                    %fine# = Conv(layout: ChannelsFirst, window: (padding: SameUpper)) %planes#, %w#
                    %coarse# = Conv(layout: ChannelsFirst, window: (strides: [2, 1], padding: SameUpper)) %fine#, %w#
                    %dims#: int64 = Shape %planes#
                    %resized# = Resize(sizing: Lengths) %coarse#, %dims#
                    %sum# = Binary(kind: Add) %fine#, %resized#
                    %bounded# = Unary(Tanh) %sum#
                    %next = Reshape(To) %bounded#, %rows"
                )
            }
            Layer::Heads => "const %split#: int64[3] = [-1, 2, 4]
                const %inner#: int64[2] = [1, 2]
                %inside# = Reshape(To) %x#, %split#
                %heads# = Transpose %inside#, %swap
                %mean# = Reduce(kind: Mean, keep_dims: true) %heads#, %inner#
                %centred# = Binary(kind: Sub) %heads#, %mean#
                %next = Reshape(To) %centred#, %rows"
                .to_owned(),
            Layer::Interleaved => "const %before#: int64[1] = -1000
                const %step#: int64[1] = -2
                %both# = Concat(0) %x#, %x0
                %next = Slice %both#, %last, %before#, %step#, %first"
                .to_owned(),
            Layer::Gated => format!(
                "{dense}
                %up# = MatMul(transpose_b: true) %x#, %w#
                %gate# = Unary(Sigmoid) %q#
                %next = Binary(kind: Mul) %gate#, %up#"
            ),
            Layer::Grown => "const %yes#: bool[] = 1
                const %axis#: int64[] = 0
                %shape#: int64 = Shape %past#
                %trips# = Gather(Slices(axis: 0, batch: 0)) %shape#, %axis#
                %all#: float32 = loop 1 %trips#, %yes#, %x#, %x0 {
                    input %trip#: int64
                    input %go#: bool
                    input %so_far#: float32
                    input %more#: float32
                    %longer# = Concat(0) %so_far#, %more#
                    output %go#
                    output %longer#
                }
                %mean# = Reduce(kind: Mean, keep_dims: true) %all#, %first
                %next = Binary(kind: Add) %x#, %mean#"
                .to_owned(),
            Layer::Branched => "%shape#: int64 = Shape %past#
                %length# = Gather(Slices(axis: 0, batch: 0)) %shape#, %first
                %is_empty#: bool = Binary(kind: Equal) %length#, %first
                %next: float32 = if %is_empty#, %x# {
                    input %a#: float32
                    %negated# = Unary(Neg) %a#
                    output %negated#
                } else {
                    input %b#: float32
                    %sine# = Unary(Sin) %b#
                    output %sine#
                }"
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
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_run_gives_what_a_model_fixed_at_its_shapes_does(
        layers in layers(),
        lengths in prop::collection::vec((prop_oneof![Just(1usize), 1..20usize], 0..6usize), 10),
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
fn a_longer_cache_binds_one_attention_and_no_layer_again() {
    let layers = [Layer::Attention {
        scale: 0.5,
        is_masked: true,
    }; 3];
    let mut session = decoder(&layers, None, &Options::default()).session();
    // Holding the kernels keeps their addresses apart.
    let [before, after] = [4, 5].map(|past| {
        let inputs = inputs(layers.len(), 1, past);
        let inputs: Vec<_> = inputs.iter().map(Input::from).collect();
        let mut kernels = HashMap::new();
        let note = |step: &Step| {
            if let Action::Kernel(kernel) = &step.action {
                kernels.insert(Arc::as_ptr(kernel).addr(), kernel.clone());
            }
        };
        session.run_observed(&inputs, note).unwrap();
        kernels
    });
    let counts = ["TokenAttention", "FloatConv"].map(|name| {
        let all = after.iter().filter(|(_, kernel)| kernel.name() == name);
        let new = all
            .clone()
            .filter(|(address, _)| !before.contains_key(address));
        (new.count(), all.count())
    });
    assert_eq!(counts, [(1, 1), (0, 3)]);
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

/// A table of embeddings that is large enough to be held packed, and is the last layer too.
fn tied() -> (String, Tensor) {
    let table = wave(&[1100, 64], 0);
    let text = format!(
        "input %ids: int64 dims [n]
        const %table: float32[1100, 64] = {:?}
        %x = Gather(Slices(axis: 0, batch: 0)) %table, %ids
        %columns = Transpose %table
        %y = MatMul() %x, %columns
        output %y",
        table.numbers()
    );
    (text, table)
}

#[test]
fn weights_that_are_held_packed_are_still_there_for_other_options_and_outputs() {
    let (text, table) = tied();
    let table = table.numbers();
    let row = |n: usize| &table[n * 64..][..64];
    let product = |n: usize| row(7).iter().zip(row(n)).map(|(a, b)| a * b).sum::<f64>();
    let held = model(&text);
    let others = [
        held.with_options(&Options::default().unoptimized(true))
            .unwrap(),
        held.with_options(&Options::default().isa(enco::Target::Portable))
            .unwrap(),
        model(&held.source().to_string()),
    ];
    let ids = tensors("int64[1] = 7");
    for model in others.iter().chain([&held]) {
        let found = run(&mut model.session(), &ids).unwrap()[0].numbers();
        assert!((0..1100).all(|n| (found[n] - product(n)).abs() < 1e-4));
    }
    let inner = held.with_outputs(&["x"]).unwrap();
    assert_eq!(
        run(&mut inner.session(), &ids).unwrap()[0].numbers(),
        row(7)
    );
}

#[test]
fn a_loop_appends_pieces_of_any_length_along_any_axis() {
    let mut session = model(
        "
        input %trips: int64[]
        input %first: float32 dims [a, b]
        input %source: float32 dims [c, d]
        const %yes: bool[] = 1
        %y: float32 = loop 1 %trips, %yes, %first, %source {
            input %trip: int64[]
            input %go: bool[]
            input %old: float32
            input %all: float32
            const %zero: int64[1] = 0
            const %one: int64[1] = 1
            view %end: int64[1] = %trip
            %piece = Slice %all, %zero, %end, %one, %one
            %new = Concat(-1) %old, %piece
            output %go
            output %new
        }
        output %y
    ",
    )
    .session();
    let mut result = |trips: usize, source: &str| {
        let inputs = tensors(&format!(
            "int64[] = {trips}; float32[2, 1] = [8, 9]; {source}"
        ));
        run(&mut session, &inputs).map(|outputs| outputs[0].numbers())
    };
    let source = "float32[2, 2] = [1, 2, 3, 4]";
    assert_eq!(
        result(3, source).unwrap(),
        [8.0, 1.0, 1.0, 2.0, 9.0, 3.0, 3.0, 4.0]
    );
    assert_eq!(result(0, source).unwrap(), [8.0, 9.0]);
    let error = result(2, "float32[3, 1] = 0").unwrap_err().to_string();
    assert!(error.contains("[2, 1] and [3, 0]"), "{error}");
}

#[test]
fn lengths_that_were_bound_ahead_give_the_same_results() {
    let layers = [
        Layer::Position,
        Layer::Attention {
            scale: 0.5,
            is_masked: true,
        },
        Layer::Cropped,
    ];
    let mut session = decoder(&layers, None, &Options::default()).session();
    for past in 0..40 {
        let inputs = inputs(layers.len(), 1, past);
        let mut fresh = decoder(&layers, None, &Options::default()).session();
        assert_eq!(
            run(&mut session, &inputs).unwrap(),
            run(&mut fresh, &inputs).unwrap()
        );
    }
}
