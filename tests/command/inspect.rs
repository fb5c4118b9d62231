//! `enco inspect`, beyond what the manual shows.

use crate::{Desk, exits};

#[test]
fn the_text_after_any_pass_runs_to_the_same_answer() {
    let desk = Desk::new();
    let passes = desk
        .succeeds("inspect shapes.tflite --show passes")
        .lines()
        .count();
    let mut texts: Vec<_> = (0..passes)
        .map(|n| desk.succeeds(&format!("inspect shapes.tflite --show text --after {n}")))
        .collect();
    assert!(texts[0].contains("= Pad(") && texts[passes - 1].contains("subnet {"));
    assert_eq!(
        desk.succeeds("inspect shapes.tflite --show text --after split"),
        texts[passes - 1]
    );
    texts.dedup();
    for text in texts {
        desk.write("step.coco", text.as_bytes());
        assert!(
            desk.succeeds("run step.coco -i image.npy")
                .ends_with("= [-124, -124, 113, -121]\n")
        );
    }
}

#[test]
fn what_is_missing_is_named() {
    let desk = Desk::new();
    desk.write("open.coco", b"input %x: float32 dims [n]\noutput %x");
    desk.write(
        "broken.coco",
        b"input %x: float32[1]\n%y = Frobnicate %x\noutput %y",
    );
    assert!(
        desk.succeeds("inspect open.coco")
            .ends_with("fix it with --shape 0=N\n")
    );
    assert!(
        desk.succeeds("inspect open.coco --shape x=5")
            .contains("float32[n], here [5]")
    );
    desk.refuses("inspect open.coco --show ir --after split", "--shape 0=N");
    desk.refuses(
        "inspect shapes.tflite --show ir --after nothing",
        "--show passes lists them",
    );
    desk.refuses("inspect broken.coco", "broken.coco: line 2: ");
    exits(
        &mut desk.command("inspect shapes.tflite --show plan --after split"),
        2,
    );
}
