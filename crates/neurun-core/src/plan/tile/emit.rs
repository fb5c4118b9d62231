//! Writes the steps of a cascade.

use std::ops::Range;
use std::rc::Rc;

use super::cascade::{Cascade, Overlap, Turn};
use super::layer::Band;
use super::tensors::Tensors;
use crate::plan::schedule::{Buffer, Schedule};
use crate::{Graph, Slot, Step};

/// Where the bytes of a stream are in the current turn: byte `first` lies at `offset`.
struct Home {
    slot: Slot,
    offset: usize,
    first: usize,
    /// The stream's own tensor, if the slot holds different bytes in turn.
    stands_for: Option<Slot>,
}

impl Home {
    fn new(slot: Slot) -> Self {
        Self {
            slot,
            offset: 0,
            first: 0,
            stands_for: None,
        }
    }

    fn part(&self, bytes: &Range<usize>) -> Buffer {
        let start = self.offset + bytes.start - self.first;
        let stands_for = self.stands_for.clone().map(|tensor| (tensor, bytes.start));
        Buffer {
            slot: self.slot.clone(),
            bytes: start..start + bytes.len(),
            stands_for,
        }
    }
}

/// `bands` has the steps of each turn.
pub(super) fn write(
    cascade: &Cascade<'_>,
    bands: &[Rc<Band>],
    graph: &Graph,
    tensors: &Tensors,
    schedule: &mut Schedule,
) {
    let Cascade {
        layers,
        streams,
        sources,
        turns,
        overlap,
    } = cascade;
    let name = |stream: usize| &*graph[streams[stream].tensor].name;
    let all = |stream: usize| 0..tensors.bytes[streams[stream].tensor];
    let tensor = |stream: usize| Slot::Operand(streams[stream].tensor);
    let shared = |slot: Slot, stream: usize| Home {
        stands_for: Some(tensor(stream)),
        ..Home::new(slot)
    };

    let mut homes = Vec::new();
    for (n, stream) in streams.iter().enumerate() {
        homes.push(match stream.window {
            Some(bytes) if stream.keeps_rows => shared(schedule.temporary(bytes), n),
            _ => Home::new(tensor(n)),
        });
    }
    if let &Some(
        overlap @ Overlap {
            input,
            output,
            shift,
        },
    ) = overlap
    {
        let slot = schedule.temporary(cascade.shared_bytes(overlap, tensors));
        homes[input] = Home {
            offset: shift,
            ..shared(slot.clone(), input)
        };
        homes[output] = shared(slot, output);
        let whole = Buffer::new(tensor(input), all(input));
        schedule.steps.push(Step::copy(
            name(input),
            whole,
            homes[input].part(&all(input)),
        ));
    }
    let working = schedule.temporary(
        bands
            .iter()
            .map(|band| band.working.bytes)
            .max()
            .unwrap_or(0),
    );

    // Only the last layer can accumulate.
    let mut carried = None;
    for (
        &Turn {
            layer: n,
            ref rows,
            kept_from,
        },
        band,
    ) in turns.iter().zip(bands)
    {
        let written = layers[n].bytes(rows);
        let home = &mut homes[n];
        match streams[n].window {
            // Such a band is a tensor like any other, and shares its memory with those before and
            // after it.
            Some(_) if !streams[n].keeps_rows => {
                *home = Home {
                    first: written.start,
                    ..Home::new(schedule.temporary(written.len()))
                };
            }
            // The window is full, so the rows that are still needed move to its start.
            Some(window) if written.end - home.first > window => {
                let kept = kept_from..written.start;
                let from = home.part(&kept);
                home.first = kept_from;
                if !kept.is_empty() {
                    schedule
                        .steps
                        .push(Step::copy(&band.steps.label.name, from, home.part(&kept)));
                }
            }
            _ => {}
        }
        let reads = layers[n].reads.iter().zip(&sources[n]);
        let mut operands: Vec<_> = reads
            .map(|(read, &source)| homes[source].part(&read.bytes(rows)))
            .collect();
        operands.push(homes[n].part(&written));
        let mut temporaries = Vec::new();
        for (&start, &bytes) in band.working.offsets.iter().zip(&band.steps.temporaries) {
            let stands_for = Some((schedule.temporary(bytes), 0));
            temporaries.push(Buffer {
                slot: working.clone(),
                bytes: start..start + bytes,
                stands_for,
            });
        }
        if let Some(bytes) = band.carried_bytes {
            let sums = Buffer::new(schedule.temporary(bytes), 0..bytes);
            temporaries[0] = carried
                .replace(sums.clone())
                .unwrap_or_else(|| sums.clone());
            temporaries[1] = sums;
        }
        schedule
            .steps
            .extend(band.steps_on(&operands, &temporaries));
    }

    if let &Some(Overlap { output, .. }) = overlap {
        let whole = Buffer::new(tensor(output), all(output));
        schedule.steps.push(Step::copy(
            name(output),
            homes[output].part(&all(output)),
            whole,
        ));
    }
}
