//! The sample's IR as imported, and after every pass.

use coco_ir::Code;
use enco_passes::{NoEvaluator, Pipeline};
use nncc_core::Blob;

use crate::{SAMPLE, image};

/// The sample, split. `observer` is shown each pass's name and result.
pub(crate) fn specialized(mut observer: impl FnMut(&str, &Code)) -> Code {
    let mut code = enco_tflite::import(&Blob::copy_of(SAMPLE).unwrap()).unwrap();
    observer("import", &code);
    Pipeline::prepare(&NoEvaluator)
        .run_observed(&mut code, &mut observer)
        .unwrap();
    Pipeline::specialize(&[image().shape().clone()], &NoEvaluator)
        .run_observed(&mut code, observer)
        .unwrap();
    code
}

/// Each pass shows the lines that it removed and those that it added.
#[test]
fn the_sample_after_every_pass() {
    let mut story = String::new();
    let mut before = String::new();
    specialized(|pass, code| {
        let after = code.brief().to_string();
        story += &format!("== {pass}\n");
        for (sign, these, others) in [('-', &before, &after), ('+', &after, &before)] {
            let changed = these
                .lines()
                .filter(|line| !others.lines().any(|other| other == *line));
            story.extend(changed.map(|line| format!("{sign} {line}\n")));
        }
        before = after;
    });
    insta::assert_snapshot!(story);
}
