//! A model that hands its input back, so that a test sees the very tensor that a file becomes.

use crate::Desk;

pub(crate) fn desk(input: &str, file: &[u8]) -> Desk {
    let desk = Desk::new();
    desk.write(
        "same.coco",
        format!("input %x: {input}\noutput %x").as_bytes(),
    );
    desk.write("file", file);
    desk
}

/// The stored elements, as `run` prints them.
pub(crate) fn tensor(input: &str, file: &[u8], flags: &str) -> String {
    let printed = desk(input, file).succeeds(&format!("run same.coco -i file {flags}"));
    printed.trim_end().split_once(" = ").unwrap().1.to_owned()
}

#[track_caller]
pub(crate) fn refuses(input: &str, file: &[u8], flags: &str, reason: &str) {
    desk(input, file).refuses(&format!("run same.coco -i file {flags}"), reason);
}
