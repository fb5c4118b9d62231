//! The graph: a row for each node, beside a drawing of the edges.

use std::fmt;

use enco::{Node, Outline, Section};

use super::lanes;
use super::text::{Text, percent, time};
use super::times::{Layers, Time};

/// The height of a row in pixels, as in the style sheet.
const ROW: usize = 24;
/// The most pixels for one lane, and for all.
const LANE: f64 = 14.0;
const LANES: f64 = 140.0;
const DOT_RADIUS: usize = 4;

pub(super) fn write(
    f: &mut fmt::Formatter<'_>,
    outline: &Outline,
    layers: &Layers<'_>,
) -> fmt::Result {
    let Outline {
        nodes, sections, ..
    } = outline;
    writeln!(f, "<section id=graph><h2>Graph</h2>")?;
    writeln!(
        f,
        "<p>In the order in which it runs. Those marked ↑ are timed with an earlier one.</p>"
    )?;
    writeln!(f, "<div class=scroll><div class=graph>")?;
    let indent = edges(f, outline)?;
    let slowest = layers.slowest();
    let mut sections = sections.iter().peekable();
    for (n, (node, layer)) in nodes.iter().zip(&layers.times).enumerate() {
        if let Some(Section { title, depth, .. }) = sections.next_if(|section| section.start == n) {
            writeln!(
                f,
                r#"<h3 style="padding-left:{indent}px">{}{}</h3>"#,
                "› ".repeat(*depth),
                Text(title)
            )?;
        }
        let name = Text(&node.name);
        let op = Text(&node.op);
        let result = Text(&node.result);
        let backend = Text(node.backend.as_deref().unwrap_or_default());
        let colour = colour(node);
        write!(
            f,
            r#"<div class="node {colour}" style="padding-left:{indent}px"><b title="{op}">{op}</b>"#
        )?;
        write!(
            f,
            r#"<span title="{name}"><bdi>{name}</bdi></span><code title="{result}">{result}</code><em>{backend}</em>"#
        )?;
        match layer {
            Time::Own(layer) => {
                let kernels = Vec::from_iter(layer.kernels.iter().copied()).join(", ");
                let share = percent(layer.time.as_secs_f64(), slowest.as_secs_f64());
                write!(
                    f,
                    r#"<time title="{}">{}</time>"#,
                    Text(&kernels),
                    time(layer.time)
                )?;
                write!(f, r#"<i class=bar style="width:{share:.1}%"></i>"#)?;
            }
            Time::Shared => write!(f, "<small>↑</small>")?,
            Time::Unknown => {}
        }
        writeln!(f, "</div>")?;
    }
    writeln!(f, "</div></div></section>")
}

/// Draws the edges and a dot for each node, and returns their width.
fn edges(
    f: &mut fmt::Formatter<'_>,
    Outline {
        nodes, sections, ..
    }: &Outline,
) -> Result<usize, fmt::Error> {
    let lanes = lanes::assign(&nodes.iter().map(|node| &*node.sources).collect::<Vec<_>>());
    let count = lanes.iter().max().map_or(1, |last| last + 1) as f64;
    let pitch = LANE.min(LANES / count);
    let place = |n: usize| {
        // Each section's title takes a row too.
        let row = n + sections.partition_point(|section| section.start <= n);
        (LANE + pitch * lanes[n] as f64, row * ROW + ROW / 2)
    };
    let width = (2.0 * LANE + pitch * (count - 1.0)) as usize;
    write!(
        f,
        r#"<svg width={width} height={}><path d=""#,
        (nodes.len() + sections.len()) * ROW
    )?;
    for (n, node) in nodes.iter().enumerate() {
        let (x, y) = place(n);
        for &source in &node.sources {
            // An edge runs down its source's lane, and curves over in the last row.
            let (x0, y0) = place(source);
            let turn = y - ROW;
            let middle = y - ROW / 2;
            write!(
                f,
                "M{x0:.1} {y0}V{turn}C{x0:.1} {middle} {x:.1} {middle} {x:.1} {y}"
            )?;
        }
    }
    writeln!(f, r#""/>"#)?;
    for (n, node) in nodes.iter().enumerate() {
        let (x, y) = place(n);
        writeln!(
            f,
            r#"<circle class={} cx={x:.1} cy={y} r="{DOT_RADIUS}"/>"#,
            colour(node)
        )?;
    }
    writeln!(f, "</svg>")?;
    Ok(width)
}

/// A class of the style sheet, which is never text of the model's or of a backend's.
fn colour(node: &Node) -> &'static str {
    node.backend.as_deref().map_or("port", |name| {
        ["cpu", "gpu", "host"]
            .into_iter()
            .find(|&known| known == name)
            .unwrap_or("other")
    })
}
