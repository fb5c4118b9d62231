//! Activations and normalisations, as exporters spell them.

use enco_passes::{GateRecognition, NoEvaluator, NormalizationRecognition, Pipeline};
use insta::assert_snapshot;

use crate::{after_all, assert_unchanged};

/// Code from lines such as `y Mul x 0.5`, where a number is a constant and `Mean` is over the last
/// axis.
fn spelled(lines: &str) -> String {
    let mut text = "input %x: float32[2, 3]\nconst %last: int64[1] = -1\n".to_owned();
    text += "const %gamma: float32[3] = 2\nconst %beta: float32[3] = 3\n";
    for line in lines.split(';') {
        let [name, op, ref operands @ ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let mut operand = |word: &&str| match word.parse::<f32>() {
            Ok(_) => {
                text += &format!("const %\"{name}{word}\": float32[] = {word}\n");
                format!("%\"{name}{word}\"")
            }
            Err(_) => format!("%{word}"),
        };
        text = match &operands.iter().map(&mut operand).collect::<Vec<_>>()[..] {
            [x] if op == "Mean" => {
                format!("{text}%{name} = Reduce(kind: Mean, keep_dims: true) {x}, %last\n")
            }
            [x] => format!("{text}%{name} = Unary({op}) {x}\n"),
            pair => format!("{text}%{name} = Binary(kind: {op}) {}\n", pair.join(", ")),
        };
    }
    text + "output %y"
}

/// The instructions that are left of each.
fn recognised(forms: &[&str]) -> String {
    let left = |lines: &&str| {
        let text = after_all(Pipeline::prepare(&NoEvaluator), &spelled(lines));
        text.lines()
            .filter(|line| line.starts_with('%'))
            .collect::<Vec<_>>()
            .join("; ")
    };
    forms.iter().map(left).collect::<Vec<_>>().join("\n")
}

#[test]
fn gates_in_any_grouping() {
    assert_snapshot!(recognised(&[
        "a Div x 1.4142135; b Erf a; c Add b 1; d Mul x c; y Mul d 0.5",
        "h Mul 0.5 x; a Mul x 0.70710678; b Erf a; c Add 1 b; y Mul c h",
        "p Pow x 3; q Mul p 0.044715; r Add x q; s Mul r 0.7978846; t Tanh s; u Add t 1; v Div u 2; y Mul x v",
        "p Mul x 0.044715; q Mul p x; r Add q 1; k Mul x 0.7978846; s Mul k r; t Tanh s; u Add t 1; h Mul x 0.5; y Mul h u",
        "s Sigmoid x; y Mul s x",
        "s HardSigmoid(slope:0.16666667,offset:0.5) x; y Mul x s",
        "a Add x 3; c Clamp(min:0.0,max:6.0) a; m Mul x c; y Div m 6",
        "a Div x 6; b Add a 0.5; c Clamp(min:0.0,max:1.0) b; y Mul x c",
    ]), @r"
    %y: float32[2, 3] = Unary(Gelu) %x
    %y: float32[2, 3] = Unary(Gelu) %x
    %y: float32[2, 3] = Unary(GeluTanh) %x
    %y: float32[2, 3] = Unary(GeluTanh) %x
    %y: float32[2, 3] = Unary(Swish) %x
    %y: float32[2, 3] = Unary(HardSwish) %x
    %y: float32[2, 3] = Unary(HardSwish) %x
    %y: float32[2, 3] = Unary(HardSwish) %x
    ");
}

#[test]
fn other_gates_stay() {
    for lines in [
        "a Div x 1.41; b Erf a; c Add b 1; d Mul x c; y Mul d 0.5",
        "a Div x 1.4142135; b Erf a; c Add b 1; y Mul x c",
        "n Neg x; s Sigmoid n; y Mul s x",
        "s HardSigmoid(slope:0.2,offset:0.5) x; y Mul x s",
    ] {
        assert_unchanged(GateRecognition, &spelled(lines));
    }
}

#[test]
fn normalisations() {
    assert_snapshot!(recognised(&[
        "m Mean x; d Sub x m; p Pow d 2; v Mean p; e Add v 0.25; r Sqrt e; n Div d r; s Mul n gamma; y Add s beta",
        "p Mul x x; v Mean p; e Add v 0.25; r Sqrt e; i Div 1 r; n Mul x i; y Mul gamma n",
        "m Mean x; q SquaredDifference x m; v Mean q; e Add v 0.25; i Rsqrt e; g Mul i gamma; a Mul x g; b Mul m g; \
         c Sub beta b; y Add a c",
        "m Mean x; d Sub x m; f Sub x m; p Square f; v Mean p; e Add v 0.25; r Sqrt e; n Div d r; y Mul n 2",
    ]), @r"
    %y: float32[2, 3] = Normalize(axes: (1, 1), epsilon: 0.25) %x, %gamma, %beta
    %y: float32[2, 3] = Normalize(axes: (1, 1), epsilon: 0.25, rms: true) %x, %gamma
    %y: float32[2, 3] = Normalize(axes: (1, 1), epsilon: 0.25) %x, %gamma, %beta
    %n: float32[2, 3] = Normalize(axes: (1, 1), epsilon: 0.25) %x; %y: float32[2, 3] = Binary(kind: Mul) %n, %y2
    ");
}

#[test]
fn other_quotients_stay() {
    for lines in [
        "m Mean x; d Sub x m; p Square d; v Mean p; e Add v 0.25; r Sqrt e; y Div x r",
        "m Mean x; d Sub x m; p Square d; v Mean p; r Sqrt v; e Add r 0.25; y Div d e",
        "m Mean x; d Sub x m; p Square x; v Mean p; e Add v 0.25; r Sqrt e; y Div d r",
    ] {
        assert_unchanged(NormalizationRecognition, &spelled(lines));
    }
}
