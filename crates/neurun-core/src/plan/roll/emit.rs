//! Writes the steps of a cascade.

use std::ops::Range;

use super::cascade::{Cascade, Turn};
use super::check::Ledger;
use crate::plan::tensors::Tensors;
use crate::plan::write::{Part, Script};
use crate::{Graph, Result, Slot, Step};

/// Where the bytes of a stream are in the current turn: byte `first` lies at `offset`.
struct Home {
    slot: Slot,
    offset: usize,
    first: usize,
}

impl Home {
    fn part(&self, bytes: &Range<usize>) -> Part {
        let start = self.offset + bytes.start - self.first;
        Part { slot: self.slot.clone(), bytes: Some(start..start + bytes.len()) }
    }
}

pub(super) fn write(
    cascade: &Cascade<'_>,
    graph: &Graph,
    tensors: &Tensors,
    script: &mut Script,
) -> Result<()> {
    let Cascade { layers, streams, sources, turns, overlap } = cascade;
    let bands = turns.iter().map(|turn| layers[turn.layer].band(&turn.rows)).collect::<Result<Vec<_>>>()?;
    let name = |stream: usize| &*graph[streams[stream].tensor].name;
    let all = |stream: usize| 0..tensors.bytes[streams[stream].tensor];
    let whole = |stream: usize| Slot::Operand(streams[stream].tensor);
    let mut homes: Vec<_> = (streams.iter().enumerate())
        .map(|(n, stream)| stream.window.map_or(whole(n), |bytes| script.temporary(name(n), bytes)))
        .map(|slot| Home { slot, offset: 0, first: 0 })
        .collect();
    let mut ledger = Ledger::default();
    if let &Some(overlap) = overlap {
        let (input, output) = (overlap.input, overlap.output);
        let label = format!("{} over {}", name(output), name(input));
        let slot = script.temporary(&label, cascade.shared_bytes(overlap, tensors));
        homes[input] = Home { slot: slot.clone(), offset: overlap.shift, first: 0 };
        homes[output].slot = slot;
        ledger.write(&homes[input].part(&all(input)), input, 0);
        script.steps.push(Step::copy(name(input), whole(input).into(), homes[input].part(&all(input))));
    }
    let most = bands.iter().map(|band| band.working.bytes).max().unwrap_or(0);
    let working = Home { slot: script.temporary(&bands[0].steps.name, most), offset: 0, first: 0 };

    for (&Turn { layer: n, ref rows, kept_from }, band) in turns.iter().zip(&bands) {
        let (written, home) = (layers[n].bytes(rows), &mut homes[n]);
        if streams[n].window.is_some_and(|window| written.end - home.first > window) {
            let kept = kept_from..written.start;
            let from = home.part(&kept);
            home.first = kept_from;
            if !kept.is_empty() {
                ledger.read(&from, n, kept.start)?;
                ledger.write(&home.part(&kept), n, kept.start);
                script.steps.push(Step::copy(&band.steps.name, from, home.part(&kept)));
            }
        }
        // The write is entered first, so that a read which it would spoil fails.
        let (output, mut parts) = (home.part(&written), Vec::new());
        ledger.write(&output, n, written.start);
        for (read, &source) in layers[n].reads.iter().zip(&sources[n]) {
            let bytes = read.bytes(rows);
            ledger.read(parts.push_mut(homes[source].part(&bytes)), source, bytes.start)?;
        }
        parts.push(output);
        script.steps.extend(band.steps_on(&parts, |n| {
            let start = band.working.offsets[n];
            working.part(&(start..start + band.steps.temporaries[n]))
        }));
    }

    if let Some(output) = overlap.map(|overlap| overlap.output) {
        let from = homes[output].part(&all(output));
        ledger.read(&from, output, 0)?;
        script.steps.push(Step::copy(name(output), from, whole(output).into()));
    }
    Ok(())
}
