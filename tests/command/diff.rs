//! `enco diff`

use serde_json::Value;

use crate::{Desk, IMAGE, exits};

#[test]
fn a_departure_is_named_and_exits_with_1() {
    let desk = Desk::new();
    let text = desk.succeeds("inspect shapes.tflite --show text");
    desk.write(
        "edited.coco",
        text.replace("Pool(kind: Max", "Pool(kind: Average")
            .as_bytes(),
    );
    assert!(
        desk.succeeds("diff shapes.tflite edited.coco -i image.npy")
            .contains("greatest loss  \"max_pool1\"")
    );
    let output = exits(
        &mut desk.command("diff shapes.tflite edited.coco -i image.npy --tolerance 0 --json"),
        1,
    );
    let diff: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(diff["first_departure"]["name"], "max_pool1");
}

#[test]
fn a_folder_of_saved_tensors_goes_by_their_names() {
    let desk = Desk::new();
    desk.succeeds("run shapes.tflite -i image.npy -o saved");
    desk.succeeds("run shapes.tflite -i image.npy --tensor conv2 -o inner");
    desk.write("saved/image.npy", IMAGE);
    desk.write("saved/conv2.npy", &desk.read("inner/output_0.npy"));
    let line = "diff shapes.tflite -i image.npy --saved saved";
    assert_eq!(
        desk.succeeds(line),
        "compared       1 tensor(s) and 1 output(s), on 1 sample(s)\nidentical\n"
    );
    desk.write("saved/add1.npy", &desk.read("inner/output_0.npy"));
    assert!(
        exits(&mut desk.command(line), 1)
            .stderr
            .ends_with(b"the results differ, first at \"add1\"\n")
    );
    desk.write("other/image.npy", IMAGE);
    desk.refuses(
        "diff shapes.tflite -i image.npy --saved other",
        "other: no array there has the name",
    );
}

#[test]
fn samples_are_found_below_their_folder_among_other_files() {
    let desk = Desk::new();
    for (path, bytes) in [
        ("a.npy", IMAGE),
        ("more/B.NPY", IMAGE),
        ("._a.npy", b"junk"),
        ("labels.txt", b"junk"),
    ] {
        desk.write(&format!("samples/{path}"), bytes);
    }
    assert!(
        desk.succeeds("diff shapes.tflite --samples samples")
            .contains("on 2 sample(s)")
    );
    desk.write("samples/c.png", b"junk");
    desk.refuses(
        "diff shapes.tflite --samples samples",
        "c.png: expected a .npy file",
    );
}

#[test]
fn a_way_is_not_compared_with_itself() {
    let desk = Desk::new();
    for flags in [
        "--isa portable --against portable",
        "--against cpu",
        "shapes.tflite --against portable",
    ] {
        exits(&mut desk.command(&format!("diff shapes.tflite {flags}")), 2);
    }
}
