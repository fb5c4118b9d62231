//! The flags that choose a GPU. Those that need one are skipped without it, unless
//! `ENCO_REQUIRE_GPU` is set.

use std::io::Write;

use serde_json::{Value, json};

use crate::{Desk, exits, refuses};

/// Two products, with a sine between them for which the GPU has no kernel.
const MIXED: &[u8] = b"
input %x: float32[8, 8]
%a = MatMul() %x, %x @first
%b = Softmax() %a @squash
%c = Unary(Sin) %b @wave
%d = MatMul() %c, %c @second
output %d";

fn json(desk: &Desk, line: &str) -> Value {
    serde_json::from_str(&desk.succeeds(&format!("{line} --json"))).unwrap()
}

fn desk_with_gpu() -> Option<Desk> {
    let desk = Desk::new();
    desk.write("mixed.coco", MIXED);
    if json(&desk, "devices")["gpus"] == json!([]) && std::env::var_os("ENCO_REQUIRE_GPU").is_none()
    {
        // The test runner would swallow `eprintln!`.
        std::io::stderr()
            .write_all(b"skipped a test of the GPU: there is no adapter\n")
            .unwrap();
        return None;
    }
    Some(desk)
}

#[test]
fn without_an_adapter_it_is_refused() {
    let desk = Desk::new();
    // OpenGL is not built in, so this hides every adapter.
    let hidden = |line| {
        let mut command = desk.command(line);
        command.env("WGPU_BACKEND", "gl");
        command
    };
    for line in [
        "run shapes.tflite -i image.npy --backend gpu",
        "inspect shapes.tflite --backend-for Conv=gpu",
    ] {
        refuses(&mut hidden(line), "no GPU adapter was found");
    }
    let devices = String::from_utf8(exits(&mut hidden("devices"), 0).stdout).unwrap();
    assert!(
        devices.contains("portable") && devices.ends_with("gpu    none found\n"),
        "{devices}"
    );
}

#[test]
fn wrong_usage_exits_with_2() {
    let desk = Desk::new();
    for flags in [
        "--backend-for Conv",
        "--backend-for Conv=npu",
        "--adapter 0",
    ] {
        exits(
            &mut desk.command(&format!("inspect shapes.tflite {flags}")),
            2,
        );
    }
    exits(
        &mut desk.command("compile shapes.tflite --emit rust -o out --backend gpu"),
        2,
    );
}

#[test]
fn inspect_shows_where_the_flags_put_things() {
    let Some(desk) = desk_with_gpu() else { return };
    let placed = |flags| {
        let placement = &json(&desk, &format!("inspect mixed.coco {flags}"))["plan"]["placement"];
        json!([
            placement["runs"],
            placement["device_kernels"],
            placement["uploads"]["bytes"]
        ])
    };
    assert_eq!(
        placed("--backend gpu"),
        json!([2, {"MatMul": 2, "Softmax": 1}, 512])
    );
    assert_eq!(
        placed("--backend gpu --backend-for softmax=cpu"),
        json!([2, {"MatMul": 2}, 512])
    );
    // The softmax alone is not worth the trip, unless it is sent.
    assert_eq!(
        placed("--backend gpu --backend-for first=cpu"),
        json!([1, {"MatMul": 1}, 256])
    );
    assert_eq!(
        placed("--backend-for Softmax=gpu"),
        json!([1, {"Softmax": 1}, 256])
    );

    let summary = desk.succeeds("inspect mixed.coco --backend gpu");
    assert!(
        summary
            .ends_with("on host    1 FloatUnary\ntransfers  2 up, 512 bytes; 2 down, 512 bytes\n"),
        "{summary}"
    );
    let picture = desk.succeeds("inspect mixed.coco --backend gpu --show dot");
    assert!(
        picture.contains("Permute [cpu to gpu run 1]") && picture.contains("label=\"gpu run 0\""),
        "{picture}"
    );
    desk.refuses(
        "inspect mixed.coco --backend gpu --adapter 99",
        "no such GPU",
    );
}

#[test]
fn a_profile_lists_transfers_and_kernels() {
    let Some(desk) = desk_with_gpu() else { return };
    let report = json(
        &desk,
        "bench mixed.coco --backend gpu --profile --seconds 0",
    );
    let parts = report["steps"][0]["device"]["parts"].as_array().unwrap();
    let kernels: Vec<_> = parts.iter().map(|part| &part["kernel"]).collect();
    assert_eq!(kernels, ["upload", "MatMul", "Softmax", "download"]);
    assert!(
        parts[1]["ms"].is_number() && report["gpu"].is_string(),
        "{report}"
    );
}

#[test]
fn a_gpu_or_a_rule_that_does_nothing_is_noted() {
    let Some(desk) = desk_with_gpu() else { return };
    let mut command =
        desk.command("run shapes.tflite -i image.npy --backend gpu --backend-for Cnov=cpu");
    let notes = String::from_utf8(exits(&mut command, 0).stderr).unwrap();
    assert!(
        notes.contains("all of this ran on the CPU")
            && notes.contains("no operator or node \"Cnov\""),
        "{notes}"
    );
}
