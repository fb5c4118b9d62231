//! Values that an optimisation or a shortcut in a kernel could get wrong.

use enco::{Model, Options, Target};

use crate::{run, tensors};

/// The first output, which must be the same with either aim and without vectors.
fn result(text: &str, inputs: &str) -> Vec<f64> {
    let results = [
        Options::default(),
        Options::default().frugal(true),
        Options::default().isa(Target::Portable),
    ]
    .map(|options| Model::from_code(text.parse().unwrap(), &options).unwrap())
    .map(|model| run(&mut model.session(), &tensors(inputs)).unwrap()[0].numbers());
    assert!(
        results
            .iter()
            .all(|found| format!("{found:.3?}") == format!("{:.3?}", results[0])),
        "{results:?}"
    );
    results[0].clone()
}

#[test]
fn a_mean_of_equal_whole_numbers_survives_a_cast() {
    let text = "
        input %x: float32[256, 9]
        const %ones: float32[9, 1] = 1
        const %nine: float32[] = 9
        %sums = MatMul() %x, %ones
        %means = Binary(kind: Div) %sums, %nine
        %y: uint8 = Cast %means
        output %y";
    let rows: Vec<_> = (0..256).flat_map(|n| [n; 9]).collect();
    let expected: Vec<_> = (0..256).map(f64::from).collect();
    assert_eq!(
        result(text, &format!("float32[256, 9] = {rows:?}")),
        expected
    );
}

#[test]
fn adding_a_large_constant_and_taking_it_away_rounds() {
    let text = "
        input %x: float32[3, 2]
        const %w: float32[2, 1] = [0.125, 0.375]
        const %large: float32[] = 12582912
        %sums = MatMul() %x, %w
        %raised = Binary(kind: Add) %sums, %large
        %y = Binary(kind: Sub) %raised, %large
        output %y";
    assert_eq!(
        result(text, "float32[3, 2] = [3, 1, 1, 0, -7, -4]"),
        [1.0, 0.0, -2.0]
    );
}

#[test]
fn a_tiny_scale_does_not_erase_weights() {
    let text = "
        input %x: float32[1, 1]
        const %w: float32[1, 1] = 0.1
        const %tiny: float32[] = 1e-38
        %sums = MatMul() %x, %w
        %y = Binary(kind: Mul) %sums, %tiny
        output %y";
    assert!((result(text, "float32[1, 1] = 3e38")[0] - 0.3).abs() < 1e-5);
}

#[test]
fn equal_values_normalise_to_zeros() {
    for (shape, axis) in [("2, 80", 1), ("1, 80, 3", 1), ("1, 7, 33", 1)] {
        let text = format!(
            "input %x: float32[{shape}]\n%y = Normalize(axes: ({axis}, {axis}), epsilon: 1e-12) %x\noutput %y"
        );
        assert!(
            result(&text, &format!("float32[{shape}] = -23.02585"))
                .iter()
                .all(|&y| y == 0.0),
            "{shape}"
        );
    }
}

#[test]
fn halves_are_normalised_in_single_precision() {
    let text = "input %x: float16[1, 2]\n%y = Normalize(axes: (1, 1), epsilon: 0.0) %x\noutput %y";
    assert_eq!(result(text, "float16[1, 2] = [-512, 512]"), [-1.0, 1.0]);
}

#[test]
fn the_logarithms_of_tiny_probabilities_are_finite() {
    for function in ["Softmax()", "Unary(Sigmoid)"] {
        let text =
            format!("input %x: float32[1, 3]\n%p = {function} %x\n%y = Unary(Log) %p\noutput %y");
        let found = result(&text, "float32[1, 3] = [0, -90, -200]");
        assert!(
            (found[1] + 90.0).abs() < 1e-4 && found[2] == f64::NEG_INFINITY,
            "{found:?}"
        );
    }
}

#[test]
fn powers_of_a_half_follow_ieee_at_the_special_values() {
    const INFINITY: f64 = f64::INFINITY;
    for (exponent, expected) in [(0.5, [INFINITY, 0.0, 2.0]), (-0.5, [0.0, INFINITY, 0.5])] {
        let text = format!(
            "input %x: float32[3]\nconst %e: float32[] = {exponent}\n%y = Binary(kind: Pow) %x, %e\noutput %y"
        );
        let found = result(&text, "float32[3] = [-inf, -0.0, 4]");
        assert_eq!(format!("{found:?}"), format!("{expected:?}"));
    }
}

#[test]
fn the_mean_of_nothing_is_what_its_format_says() {
    let mean = |kind: &str| {
        let text = format!("input %x: float32[0, 1]\n%y = Reduce(kind: {kind}) %x\noutput %y");
        result(&text, "float32[0, 1] = []")[0]
    };
    assert_eq!(mean("MeanOrZero"), 0.0);
    assert!(mean("Mean").is_nan());
}

/// One product between dequantising and quantising, with a bias in this form.
fn quantised_layer(weight_scale: f32, bias: &str) -> String {
    format!(
        "input %x: uint8(0.0625, 0)[1, 2]
         const %w: int8({weight_scale:e}, 0)[2, 1] = [100, 100]
         {bias}
         %xf: float32 = Requantize(HalfEven) %x
         %wf: float32[2, 1] = Requantize(HalfEven) %w
         %sums = MatMul() %xf, %wf, %bf
         %y: uint8(0.03125, 128) = Requantize(HalfEven) %sums
         output %y"
    )
}

#[test]
fn a_bias_at_the_limit_of_int32_does_not_wrap() {
    let unit = 2f32.powi(-30);
    let bias = format!(
        "const %b: int32({unit:e}, 0)[1] = 2147483647\n%bf: float32[1] = Requantize(HalfEven) %b"
    );
    assert_eq!(
        result(&quantised_layer(16.0 * unit, &bias), "uint8[1, 2] = 200"),
        [192.0]
    );
}

#[test]
fn a_float_bias_keeps_the_precision_of_the_output() {
    let layer = quantised_layer(4.0, "const %bf: float32[1] = 0.09375");
    assert_eq!(result(&layer, "uint8[1, 2] = 0"), [131.0]);
}

#[test]
fn antialiasing_reads_only_its_own_window() {
    let text = "
        input %x: float32[12]
        const %size: int64[1] = 8
        %y = Resize(axes: [0], interpolation: Linear, coordinates: HalfPixel, antialias: true) %x, %size
        output %y";
    let found = result(text, "float32[12] = [1, 1, 1, 1, 1, NaN, 1, 1, 1, 1, 1, 1]");
    let spoilt: Vec<_> = (0..8).filter(|&n| found[n].is_nan()).collect();
    assert_eq!(spoilt, [3, 4]);
}

#[test]
fn a_spelled_out_lstm_cell_is_planned_for_size() {
    let text = "
        input %sums: float32[6, 8]
        input %last: float32[6, 2]
        %i = Part(axis: 1, index: 0, count: 4) %sums
        %f = Part(axis: 1, index: 1, count: 4) %sums
        %g = Part(axis: 1, index: 2, count: 4) %sums
        %o = Part(axis: 1, index: 3, count: 4) %sums
        %admit = Unary(Sigmoid) %i
        %forget = Unary(Sigmoid) %f
        %candidate = Unary(Tanh) %g
        %reveal = Unary(Sigmoid) %o
        %kept = Binary(kind: Mul) %forget, %last
        %news = Binary(kind: Mul) %admit, %candidate
        %cell = Binary(kind: Add) %kept, %news
        %squashed = Unary(Tanh) %cell
        %hidden = Binary(kind: Mul) %reveal, %squashed
        output %hidden";
    let found = result(text, "float32[6, 8] = 0; float32[6, 2] = 2");
    assert!(
        found
            .iter()
            .all(|hidden| (hidden - 1f64.tanh() / 2.0).abs() < 1e-6),
        "{found:?}"
    );
}
