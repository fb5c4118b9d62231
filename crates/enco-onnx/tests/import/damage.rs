//! Files that are cut short, corrupted, or made to be expensive.

use enco_onnx::Error;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::net::*;
use crate::proto;

fn sample() -> Vec<u8> {
    let body = Net::body("i go last")
        .node("next = Mul last c", [])
        .outputs("go next");
    Net::new(19)
        .function(
            "Twice",
            Net::body("x").node("y = Add x x", []).outputs("y"),
            vec![],
        )
        .declared("x", &[1, 2, 4], counting(&[1, 2, 4]))
        .constant("w", noise(&[2, 2, 3], 0))
        .constant("n", scalar(2i64))
        .node("c = Conv x w", [ints("pads", &[1, 1])])
        .node("d = Loop n _ c", [graph("body", body)])
        .node("y = local.Twice d", [])
        .bytes()
}

fn cause(error: Error) -> Error {
    if let Error::At { cause: inner, .. } = error {
        cause(*inner)
    } else {
        error
    }
}

#[test]
fn every_truncation_is_noticed() {
    let file = sample();
    assert!(enco_onnx::recognises(&file) && import(&file).is_ok());
    assert!((0..file.len()).all(|len| import(&file[..len]).is_err()));
    assert!(matches!(
        import(&file[..file.len() / 2]),
        Err(Error::Damaged(_))
    ));
}

#[test]
fn functions_cannot_recurse_or_multiply_without_bound() {
    let calling = |name: &str| {
        Net::body("x")
            .node(&format!("y = local.{name} x"), [])
            .node(&format!("z = local.{name} y"), [])
            .outputs("z")
    };
    let net = Net::new(19)
        .input("x", scalar(1f32))
        .node("y = local.F0 x", []);
    let error = cause(
        net.clone()
            .function("F0", calling("F0"), vec![])
            .import()
            .unwrap_err(),
    );
    assert_eq!(
        error.to_string(),
        "functions are nested over the limit of 64 levels"
    );
    let net = (0..40).fold(net, |net, n| {
        net.function(&format!("F{n}"), calling(&format!("F{}", n + 1)), vec![])
    });
    let error = cause(
        net.function("F40", Net::body("x").outputs("x"), vec![])
            .import()
            .unwrap_err(),
    );
    assert!(matches!(error, Error::Expansive(_)), "{error}");
}

#[test]
fn subgraphs_cannot_nest_without_bound() {
    let nest = |inner: Net| {
        Net::body("x")
            .node(
                "y = Scan x",
                [int("num_scan_inputs", 1), graph("body", inner)],
            )
            .outputs("y")
    };
    let mut net = Net::new(19);
    net.graph = (0..50)
        .fold(Net::body("x").outputs("x"), |inner, _| nest(inner))
        .graph;
    assert!(
        matches!(net.import(), Err(Error::Damaged(cause)) if cause.contains("recursion limit"))
    );
}

#[test]
fn a_small_file_cannot_claim_a_vast_tensor() {
    let vast = proto::Tensor {
        name: "c".into(),
        dims: vec![1 << 30],
        ..raw(&counting(&[1]))
    };
    let error = Net::new(19).stored(vast).outputs("c").import().unwrap_err();
    assert_eq!(
        cause(error).to_string(),
        "float32[1073741824] takes 4294967296 bytes, but 4 are given"
    );
    let mut net = Net::new(19).outputs("c");
    let values = proto::Tensor {
        name: "c".into(),
        ..raw(&counting(&[1]))
    };
    net.graph.sparse_initializers.push(proto::SparseTensor {
        values,
        indices: raw(&list(&[0])),
        dims: vec![1 << 30],
    });
    assert!(matches!(
        cause(net.import().unwrap_err()),
        Error::Expansive(_)
    ));
}

/// An attribute that some operator reads, with a value that may be absurd.
fn attributes() -> impl Strategy<Value = proto::Attribute> {
    const NUMBERS: &str = "axis group to k blocksize num_heads q_num_heads kv_num_heads v_num_heads size p bits K N \
        block_size num_groups left_window_size local_window_size sampling_ratio batch_dims layout opset time_axis";
    const LISTS: &str =
        "axes pads strides dilations kernel_shape perm output_shape output_padding border split";
    let number = || prop_oneof![4 => -2..5i64, 1 => select(vec![i64::MIN, i64::MAX, i32::MAX.into(), 1 << 20])];
    let name = |names: &'static str| select(names.split_whitespace().collect::<Vec<_>>());
    prop_oneof![
        (name(NUMBERS), number()).prop_map(|(name, number)| int(name, number)),
        (name(LISTS), prop::collection::vec(number(), 0..5))
            .prop_map(|(name, list)| ints(name, &list)),
        "[ij.,]{0,6}(->[ij.]{0,4})?".prop_map(|equation| text("equation", &equation)),
    ]
}

fn refused_plainly_or_valid(file: &[u8]) -> Result<(), TestCaseError> {
    match import(file) {
        Ok(code) => prop_assert_eq!(code.verify(), Ok(())),
        Err(error) => prop_assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
    Ok(())
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_corrupted_file_is_refused_plainly_or_gives_valid_code(edits in prop::collection::vec(any::<(usize, u8)>(), 1..4)) {
        let mut file = sample();
        let len = file.len();
        edits.into_iter().for_each(|(at, byte)| file[at % len] = byte);
        refused_plainly_or_valid(&file)?;
    }

    #[test]
    fn so_is_any_operator_on_any_operands(
        operator in select(enco_onnx::operators()),
        inputs in prop::collection::vec(select(vec!["_", "map", "rows", "bytes", "w", "one", "zero", "pair", "none"]), 0..10),
        outputs in select(vec!["y", "y z", "_ y z t"]),
        attributes in prop::collection::vec(attributes(), 0..24),
        opset in 7..30i64,
    ) {
        let net = Net::new(opset).input("map", counting(&[1; 4])).input("rows", counting(&[1; 3])).input("bytes", tensor(&[1, 1], &[0u8]));
        let net = net.constant("w", counting(&[2, 2, 2])).constant("one", scalar(1f32)).constant("zero", scalar(0u8));
        let net = net.constant("pair", list(&[i64::MAX, -1])).constant("none", list(&[]));
        refused_plainly_or_valid(&net.node(&format!("{outputs} = {operator} {}", inputs.join(" ")), attributes).bytes())?;
    }
}
