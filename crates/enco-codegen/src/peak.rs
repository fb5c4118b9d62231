//! Describes what fills the arena when it is fullest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use neurun_core::Program;

/// Lines that name the fullest step, and each tensor that is alive during it.
pub(crate) fn describe(program: &Program) -> String {
    let Some((peak, _)) = program.fullest() else {
        return String::new();
    };
    // A node that is rolled has several rows alive.
    let mut sizes = BTreeMap::<_, usize>::new();
    for live in program
        .live_ranges()
        .into_iter()
        .filter(|live| live.steps.contains(&peak))
    {
        *sizes.entry((live.writer, live.is_read)).or_default() += live.place.len();
    }
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let lines = sizes.iter().map(|((writer, is_read), bytes)| {
        let kind = if *is_read { "result" } else { "working memory" };
        format!("\n  {bytes:>10} bytes: {kind} of {writer:?}")
    });
    let node = program.steps().nth(peak).map_or("", |step| &step.name);
    format!(
        "\n  the scratch is fullest at node {node:?}{}",
        lines.collect::<String>()
    )
}
