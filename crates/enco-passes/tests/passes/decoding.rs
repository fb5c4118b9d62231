//! The rewrites for a token loop.

use enco_passes::{CacheExtraction, LogitSelection};
use insta::assert_snapshot;

use crate::{after, assert_unchanged};

const DECODER: &str = "
    input %x: float32 dims [1, n, 2]
    input %past: float32 dims [1, m, 2]
    const %head: float32[2, 3] = 1
    const %cap: float32[] = 30
    %present = Concat(1) %past, %x
    %mean = Reduce(kind: Mean, keep_dims: true) %present
    %states = Binary(kind: Add) %x, %mean
    %raw = MatMul() %states, %head
    %logits = Binary(kind: Mul) %raw, %cap
    output %logits dims [1, n, 3]
    output %present
";

fn extraction(pads_before: bool) -> CacheExtraction {
    CacheExtraction {
        pairs: vec![("past".into(), "present".into())],
        pads_before,
    }
}

fn selection() -> LogitSelection {
    LogitSelection {
        logits: "logits".into(),
    }
}

#[test]
fn a_cache_that_only_grows_is_left_to_the_caller() {
    let code = after(extraction(true), DECODER);
    assert_snapshot!(code);
    assert_unchanged(extraction(false), DECODER);
    assert_unchanged(
        extraction(true),
        &DECODER.replace("true) %present", "true) %past"),
    );
    assert_unchanged(extraction(true), &DECODER.replace("%past, %x", "%x, %past"));
}

#[test]
fn rows_are_picked_before_the_last_product() {
    let code = after(selection(), DECODER);
    assert_snapshot!(code);
    assert_unchanged(selection(), &format!("{DECODER}output %raw"));
    assert_unchanged(selection(), &DECODER.replace("%raw, %cap", "%raw, %mean"));
}
