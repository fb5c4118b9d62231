//! Tells code that differs only in its names.

use std::fmt::Write;

use coco_ir::{Code, ObjectId};

/// Constants up to this size count by their contents, and larger ones by where they lie.
const SMALL_BYTES: usize = 256;

/// Text that is equal for two pieces of extracted code, without regions, only if they compute the
/// same. It holds while their constants live.
pub(super) fn signature(code: &Code) -> String {
    let module = &code.module;
    let mut text = String::new();
    let describe = |text: &mut String, id: ObjectId| {
        let object = &module[id];
        let layout = object.layout();
        let _ = write!(
            text,
            " {:?} {:?} {:?} {layout:?}",
            object.bag(),
            object.element(),
            object.view()
        );
        let _ = match code.data.get(object.bag()).map(|value| &**value.bytes()) {
            Some(bytes) if bytes.len() <= SMALL_BYTES => write!(text, " {bytes:?}"),
            Some(bytes) => write!(text, " {:p} {}", bytes.as_ptr(), bytes.len()),
            None => Ok(()),
        };
    };
    module
        .inputs()
        .iter()
        .for_each(|port| describe(&mut text, port.object));
    for instr in module.all_instrs().into_iter().map(|instr| &module[instr]) {
        let _ = write!(text, "\n{:?}", instr.kind());
        instr
            .inputs()
            .iter()
            .chain(instr.outputs())
            .for_each(|&id| describe(&mut text, id));
    }
    text.push('\n');
    module
        .outputs()
        .iter()
        .for_each(|port| describe(&mut text, port.object));
    text
}
