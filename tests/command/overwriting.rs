//! No command loses a file of the user's, or leaves one of its own that is out of date.

use std::fs;

use crate::{Desk, IMAGE, MODEL};

const THREE: &[u8] =
    b"const %a: int32[1] = 1\nconst %b: int32[1] = 2\noutput %a\noutput %b\noutput %a";
const NEGATE: &[u8] = b"input %x: int32[1]\n%y = Unary(Neg) %x\noutput %y";

/// The folder `out` has an earlier run's three outputs.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("three.coco", THREE);
    desk.write("negate.coco", NEGATE);
    desk.succeeds("run three.coco -o out");
    desk
}

#[test]
fn a_run_replaces_all_the_outputs_of_an_earlier_one() {
    let desk = desk();
    desk.write("out/output_notes.npy", IMAGE);
    for value in [5, 6i32] {
        desk.succeeds(&format!("run negate.coco --set x={value} -o out"));
        assert!(
            desk.read("out/output_0.npy")
                .ends_with(&(-value).to_ne_bytes())
        );
    }
    assert!(!desk.has("out/output_1.npy") && !desk.has("out/output_2.npy"));
    assert!(desk.has("out/output_notes.npy"));
}

#[test]
fn a_run_spares_its_inputs_under_any_name() {
    let desk = desk();
    let path = |name: &str| desk.0.path().join(name);
    fs::hard_link(path("out/output_0.npy"), path("hard.npy")).unwrap();
    let mut lines = vec![
        "-i out/output_0.npy -o out",
        "-i x=./out/../out/output_0.npy -o out/",
        "-i out/output_0.npy -o new/../out",
        "-i out/output_1.npy -o out",
        "--set x=out/output_0.npy -o out",
        "-i hard.npy -o out",
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("out/output_0.npy", path("soft.npy")).unwrap();
        std::os::unix::fs::symlink("out", path("alias")).unwrap();
        lines.extend(["-i soft.npy -o out", "-i out/output_0.npy -o alias"]);
    }
    for line in lines {
        desk.refuses(&format!("run negate.coco {line}"), "this command reads it");
        assert!(
            desk.read("out/output_0.npy").ends_with(&1i32.to_ne_bytes())
                && desk.has("out/output_1.npy")
        );
    }
}

#[test]
fn a_run_spares_files_that_others_wrote() {
    for name in ["out/output_0.npy", "out/output_7.npy"] {
        for contents in [IMAGE, MODEL] {
            let desk = desk();
            desk.write(name, contents);
            desk.refuses(
                "run negate.coco --set x=5 -o out",
                "this command did not write it",
            );
            assert!(desk.read(name) == contents && desk.has("out/output_1.npy"));
        }
    }
}

#[test]
fn no_command_writes_over_a_model_or_an_input() {
    let desk = Desk::new();
    for path in [
        "shapes.tflite",
        "new/../shapes.tflite",
        "shapes.tflite/",
        "image.npy",
    ] {
        for flag in ["report -o", "bench --trace"] {
            desk.refuses(
                &format!("{flag} {path} shapes.tflite -i image.npy --seconds 0"),
                "this command reads it",
            );
        }
    }
    assert!(desk.read("shapes.tflite") == MODEL && desk.read("image.npy") == IMAGE);

    for path in ["a/src/weights.bin", "b/.enco-net-rust"] {
        desk.write(path, MODEL);
        desk.refuses(
            &format!("compile {path} --emit rust --name net -o {}", &path[..1]),
            "is not as enco wrote it",
        );
        assert_eq!(desk.read(path), MODEL);
    }
}
