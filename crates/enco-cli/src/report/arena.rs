//! The arena as a picture: steps from left to right, and offsets from the bottom up.

use std::fmt;

use enco::Routine;
use neurun_core::LiveRange;

use super::text::{Text, bytes, percent};

pub(super) fn write(f: &mut fmt::Formatter<'_>, routine: &Routine) -> fmt::Result {
    writeln!(f, "<section id=arena><h2>Arena</h2>")?;
    let program = match routine {
        Routine::Static(program) => program,
        Routine::Staged(staged) => {
            writeln!(
                f,
                "<p>Some shapes depend on values. This is the part that is planned ahead.</p>"
            )?;
            staged.head()
        }
    };
    let Some((peak, most)) = program.fullest().filter(|&(_, most)| most > 0) else {
        return writeln!(f, "<p>No step needs memory of its own.</p></section>");
    };
    let steps: Vec<_> = program.steps().collect();
    let size = program.arena_bytes();
    let across = |step: usize| percent(step as f64, steps.len() as f64);
    let up = |offset: usize| percent(offset as f64, size as f64);
    writeln!(
        f,
        "<p><i class=\"key tensor\"></i>tensor <i class=\"key scratch\"></i>scratch"
    )?;
    writeln!(
        f,
        "<i class=\"key peak\"></i>fullest: {} at <q>{}</q></p>",
        bytes(most),
        Text(&steps[peak].name)
    )?;
    writeln!(
        f,
        "<figure><span>{}</span><span>0</span><svg class=arena>",
        bytes(size)
    )?;
    for LiveRange {
        writer,
        place,
        steps,
        is_read,
    } in program.live_ranges()
    {
        let class = if is_read { "tensor" } else { "scratch" };
        let writer = Text(writer);
        let size = bytes(place.len());
        let x = across(steps.start);
        // A picture counts from the top.
        let y = 100.0 - up(place.end);
        let width = across(steps.len());
        let height = up(place.len());
        writeln!(
            f,
            r#"<rect class={class} x="{x:.3}%" y="{y:.3}%" width="{width:.3}%" height="{height:.3}%"><title>{size} at offset {}, steps {} to {}: {writer}</title></rect>"#,
            place.start,
            steps.start + 1,
            steps.end
        )?;
    }
    let middle = across(peak).midpoint(across(peak + 1));
    writeln!(
        f,
        r#"<line class=peak x1="{middle:.3}%" x2="{middle:.3}%" y2="100%"/>"#
    )?;
    writeln!(
        f,
        "</svg><figcaption><span>step 1</span><span>{}</span></figcaption></figure></section>",
        steps.len()
    )
}
