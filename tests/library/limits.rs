//! Small models that ask for vast memory or time. CI runs these again under a cap on both.

use std::fmt::Write;

use enco::{Model, Options, Routine};
use insta::assert_snapshot;

use crate::{model, run, tensors};

/// The first refusal on the way from `text` to a plan, or the number of steps in that.
pub(crate) fn planned(text: &str) -> String {
    let plan = || -> Result<_, Box<dyn std::error::Error>> {
        let model = Model::from_code(text.parse()?, &Options::default())?;
        let shapes = model
            .inputs()
            .iter()
            .map(|port| port.default_shape())
            .collect::<Result<Vec<_>, _>>()?;
        let Routine::Static(program) = &*model.plan(&shapes)? else {
            return Ok("staged".into());
        };
        Ok(format!("{} steps", program.steps().count()))
    };
    plan().unwrap_or_else(|error| error.to_string().replace("\n ", ""))
}

/// The lines for each number below `count`.
fn repeated(count: usize, lines: impl Fn(usize) -> String) -> String {
    (0..count).fold(String::new(), |mut text, n| {
        writeln!(text, "{}", lines(n)).map(|()| text).unwrap()
    })
}

/// The mebibytes of the constants that are left once the model is loaded.
fn weights(model: &Model) -> usize {
    model
        .code()
        .data
        .iter()
        .map(|(_, value)| value.bytes().len())
        .sum::<usize>()
        >> 20
}

#[test]
fn declared_shapes_cost_nothing_until_they_are_refused() {
    let texts = [
        "input %x: float32[65536, 32768]",
        "input %x: float32[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]",
        "const %c: float64[2000000000] = 1",
        "input %x: float32[2000000000]\n%y = Unary(Tanh) %x\noutput %y",
        "input %x: float64[2000000000]\n%y = Unary(Tanh) %x\noutput %y",
        "input %a: int8[65536, 1]\ninput %b: int8[65536]\n%y = Binary(kind: Add) %a, %b",
        "input %x: float32[1]\nconst %to: int8[70000] = 1\n%y = Reshape(To) %x, %to",
    ];
    assert_snapshot!(texts.map(planned).join("\n"), @r"
    line 1: a tensor of shape [65536, 32768] is over the limit of 2147483647 elements
    line 1: a tensor of rank 13 is over the limit of 12 axes
    line 1: the values are over the limit of 134217992 bytes
    1 steps
    a run needs 32000000000 bytes, over the limit of 17179869184; use smaller inputs
    line 3: a tensor of shape [65536, 65536] is over the limit of 2147483647 elements
    line 3: input 1 has 70000 elements, over the limit of 65536
    ");
}

#[test]
fn tables_that_follow_from_shapes_are_bounded() {
    let texts = [
        "input %x: int8[2]
         const %amounts: int64[2] = [0, 2000000000]
         %y = Pad(Reflect) %x, %amounts",
        "input %x: int8(1.0, 0)[1, 1, 500000000, 1]
         const %to: int64[2] = [2, 500000000]
         %y = Resize(axes: [1, 2], interpolation: Linear) %x, %to",
        "input %x: float32[1, 1, 1]
         const %w: float32[1, 1, 1] = 1
         %y = ConvTranspose(conv: (window: (strides: [2000000000]))) %x, %w",
        "input %x: int8(1.0, 0)[1, 1, 1000000000, 2]
         const %w: int8(1.0, 0)[2, 1, 1, 1] = 1
         %y = Conv() %x, %w",
        "input %a: int8(1.0, 0)[1, 1]
         input %b: int8(1.0, 0)[1, 1000000000]
         %y: int16(1.0, 0) = MatMul() %a, %b",
    ];
    assert_snapshot!(texts.map(|text| planned(&format!("{text}\noutput %y"))).join("\n"), @r#"
    no backend can run these operations: 1 x Pad, first at "y": it needs a table of 2000000002 entries, over the limit of 67108864
    no backend can run these operations: 1 x Resize, first at "y": only the rows and columns of quantised images can be interpolated
    no backend can run these operations: 1 x ConvTranspose, first at "y": it needs a table of 1999999992 entries, over the limit of 67108864
    no backend can run these operations: 1 x Conv, first at "y": it needs a table of 125000000 entries, over the limit of 67108864
    no backend can run these operations: 1 x MatMul, first at "y": it needs a table of 4000000000 entries, over the limit of 67108864
    "#);
}

#[test]
fn a_constant_cannot_grow_fold_after_fold() {
    let doubling = repeated(30, |n| format!("%{} = Concat(0) %{n}, %{n}", n + 1));
    let model = model(&format!("const %0: float32[1] = 1\n{doubling}output %30"));
    // The next would be held together with this one.
    assert_eq!(
        (weights(&model), model.code().module.all_instrs().len()),
        (64, 6)
    );
}

#[test]
fn modest_constants_cannot_add_up() {
    let view =
        |n| format!("%{n} = View(offset: {n}, dims: [262144], strides: [0]) %c\noutput %{n}");
    let model = model(&format!(
        "const %c: float32[5000] = 1\n{}",
        repeated(5000, view)
    ));
    assert_eq!(weights(&model), 128);
}

#[test]
fn weights_are_converted_however_long_the_chain() {
    let chain = repeated(200, |n| format!("%{} = Unary(Neg) %{n}", n + 1));
    let model = model(&format!(
        "const %0: float32[262144] = 1\n{chain}output %200"
    ));
    assert!(model.code().module.all_instrs().is_empty());
}

#[test]
fn long_arithmetic_on_constants_is_left_to_the_run() {
    let ops = [
        "Conv(window: (padding: SameUpper)) %c, %c",
        "Pool(size: [500, 500], window: (padding: SameUpper)) %c",
        "Conv(window: (strides: [500000, 1], dilations: [2000, 1], padding: SameUpper)) %c, %c",
    ];
    for op in ops {
        let model = model(&format!(
            "const %c: float32[1, 500, 500, 1] = 1\n%y = {op}\noutput %y"
        ));
        assert_eq!(model.code().module.all_instrs().len(), 1, "{op}");
    }
}

#[test]
fn the_deepest_nesting_fits_a_thread_and_takes_no_exponential_time() {
    // Each loop's value changes its shape, so that every guess about it fails.
    let nested = |depth: usize| {
        let open = |n| {
            let inputs = format!(
                "input %i{n}: int64\ninput %go{n}: bool\ninput %v{}: int8",
                n + 1
            );
            format!("%y{n} = loop 1 %once, %yes, %v{n} {{\n{inputs}")
        };
        let close = |n| {
            format!(
                "%z{n} = Concat(0) %y{}, %one\noutput %go{n}\noutput %z{n}\n}}",
                n + 1
            )
        };
        format!(
            "input %v0: int8[1]\nconst %one: int8[1] = 1\nconst %once: int64[] = 1\nconst %yes: bool[] = 1
             {}%y{depth} = copy %v{depth}\n{}output %y0",
            repeated(depth, open),
            repeated(depth, |n| close(depth - 1 - n)),
        )
    };
    let outputs = run(&mut model(&nested(32)).session(), &tensors("int8[1] = 1"));
    assert_eq!(outputs.unwrap(), tensors("int8[33] = 1"));
    assert!(planned(&nested(33)).ends_with("control flow is nested over the limit of 32 levels"));
}

#[test]
fn an_instruction_cannot_read_what_it_leads_to() {
    let cycle =
        "input %x: float32[1]\n%a = Unary(Neg) %x\n%b = Unary(Neg) %a\n%a = Unary(Neg) %b @back";
    assert_snapshot!(planned(cycle), @r#"
    the Neg that writes "a": "a" is written 2 times
    Neg "back": "a" is written 2 times
    "#);
}

#[test]
fn a_loop_without_a_limit_of_its_own_is_given_one() {
    let text = "
        input %n: int64[]
        const %yes: bool[] = 1
        const %zero: int64[] = 0
        %last = loop 1 %n, %yes, %zero {
          input %i: int64
          input %go: bool
          input %v: int64
          output %go
          output %i
        }
        output %last";
    let mut session = model(text).session();
    let mut last = |limit: i64| run(&mut session, &tensors(&format!("int64[] = {limit}")));
    assert_eq!(last(1_100_000).unwrap(), tensors("int64[] = 1099999"));
    assert_snapshot!(last(i64::MAX).unwrap_err(), @r#"a loop seems endless: it is over the limit of 1048576 trips"#);
}
