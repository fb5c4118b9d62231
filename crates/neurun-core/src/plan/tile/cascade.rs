//! Consecutive layers that take turns, and the memory that they then need.

use std::ops::Range;
use std::rc::Rc;

use nncc_core::ALIGN;

use super::Aim;
use super::layer::{Band, Layer};
use super::tensors::Tensors;
use crate::{OperandId, Result};

pub(super) struct Cascade<'a> {
    pub(super) layers: &'a [&'a Layer<'a>],
    /// The layers' outputs, in their order, and then what they read from elsewhere.
    pub(super) streams: Vec<Stream>,
    /// For each layer, the stream of each read.
    pub(super) sources: Vec<Vec<usize>>,
    pub(super) turns: Vec<Turn>,
    pub(super) overlap: Option<Overlap>,
}

/// A tensor that a cascade reads or writes.
pub(super) struct Stream {
    pub(super) tensor: OperandId,
    /// The most of it that is held at once, if the whole never exists.
    pub(super) window: Option<usize>,
    /// Whether some rows of one band are still to be read when the next is written.
    pub(super) keeps_rows: bool,
    /// As a layer and one of its reads.
    readers: Vec<(usize, usize)>,
}

pub(super) struct Turn {
    pub(super) layer: usize,
    pub(super) rows: Range<usize>,
    /// The first byte of the layer's output that is still to be read.
    pub(super) kept_from: usize,
}

/// An output that is written over the rows of an input that are done with. The input starts `shift`
/// bytes after it.
#[derive(Clone, Copy)]
pub(super) struct Overlap {
    pub(super) input: usize,
    pub(super) output: usize,
    pub(super) shift: usize,
}

impl<'a> Cascade<'a> {
    /// Cuts each layer into at most `bands`. `end` is the number of the group after the last layer.
    pub(super) fn new(
        layers: &'a [&'a Layer<'a>],
        aim: Aim,
        bands: usize,
        end: usize,
        tensors: &Tensors,
    ) -> Self {
        let ends_here = |tensor| tensors.dies_before(tensor, end);
        let stream = |tensor, window| Stream {
            tensor,
            window,
            keeps_rows: false,
            readers: Vec::new(),
        };
        let mut streams: Vec<_> = layers
            .iter()
            .map(|x| stream(x.output, ends_here(x.output).then_some(0)))
            .collect();
        let mut sources = vec![Vec::new(); layers.len()];
        for (n, layer) in layers.iter().enumerate() {
            for (position, read) in layer.reads.iter().enumerate() {
                let source = streams
                    .iter()
                    .position(|x| x.tensor == read.tensor)
                    .unwrap_or_else(|| {
                        streams.push(stream(read.tensor, None));
                        streams.len() - 1
                    });
                streams[source].readers.push((n, position));
                sources[n].push(source);
            }
        }
        let largest = |among: Range<usize>, suits: &dyn Fn(OperandId) -> bool| {
            let sizes = among.map(|n| (tensors.bytes[streams[n].tensor], n));
            sizes
                .filter(|&(bytes, n)| bytes > 0 && suits(streams[n].tensor))
                .max()
                .map(|(_, n)| n)
        };
        let pair = largest(layers.len()..streams.len(), &ends_here)
            .zip(largest(0..layers.len(), &|y| !ends_here(y)));
        let overlap = pair
            .filter(|_| aim == Aim::Memory)
            .map(|(input, output)| Overlap {
                input,
                output,
                shift: 0,
            });
        let mut cascade = Self {
            layers,
            streams,
            sources,
            turns: Vec::new(),
            overlap,
        };
        cascade.take_turns(aim, bands);
        cascade.overlap = cascade
            .overlap
            .filter(|&overlap| cascade.saving(overlap, tensors) > 0);
        cascade
    }

    /// The whole output that is furthest behind goes next, after just the bands that it waits for.
    fn take_turns(&mut self, aim: Aim, bands: usize) {
        let layers = self.layers;
        let mut next: Vec<_> = layers
            .iter()
            .map(|layer| aim.band(layer.rows, bands, 0))
            .collect();
        let mut taken = vec![0; layers.len()];
        let whole: Vec<_> = (0..layers.len())
            .filter(|&n| self.streams[n].window.is_none())
            .collect();
        let mut waiting = Vec::new();
        loop {
            let progress =
                |&n: &usize| next[n].start as u64 * u64::from(u16::MAX) / layers[n].rows as u64;
            let behind = || {
                whole
                    .iter()
                    .copied()
                    .filter(|&n| !next[n].is_empty())
                    .min_by_key(progress)
            };
            let Some(n) = waiting.pop().or_else(behind) else {
                return;
            };
            let rows = next[n].clone();
            let lacking = layers[n]
                .reads
                .iter()
                .zip(&self.sources[n])
                .find(|&(read, &source)| {
                    source < layers.len()
                        && layers[source].bytes(&next[source]).start < read.bytes(&rows).end
                });
            if let Some((_, &source)) = lacking {
                waiting.extend([n, source]);
                continue;
            }
            let written = layers[n].bytes(&rows);
            let kept_from = self
                .unread(n, &next)
                .map_or(written.start, |start| start.min(written.start));
            self.streams[n].keeps_rows |= kept_from < written.start;
            if let Some(window) = &mut self.streams[n].window {
                *window = (*window).max(written.end - kept_from);
            }
            // Every turn of the output must end before what is unread of the input.
            if let Some(overlap) = self.overlap.filter(|overlap| overlap.output == n) {
                let ahead = self
                    .unread(overlap.input, &next)
                    .map_or(0, |start| written.end.saturating_sub(start));
                self.overlap = Some(Overlap {
                    shift: overlap.shift.max(ahead.next_multiple_of(ALIGN)),
                    ..overlap
                });
            }
            taken[n] += 1;
            next[n] = aim.band(layers[n].rows, bands, taken[n]);
            self.turns.push(Turn {
                layer: n,
                rows,
                kept_from,
            });
        }
    }

    /// The steps of each turn.
    pub(super) fn compile_bands(&self) -> Result<Vec<Rc<Band>>> {
        self.turns
            .iter()
            .map(|turn| self.layers[turn.layer].band(&turn.rows))
            .collect()
    }

    /// The first byte of a stream that a band from `next` on reads.
    fn unread(&self, stream: usize, next: &[Range<usize>]) -> Option<usize> {
        let readers = self.streams[stream]
            .readers
            .iter()
            .filter(|&&(n, _)| !next[n].is_empty());
        readers
            .map(|&(n, position)| self.layers[n].reads[position].bytes(&next[n]).start)
            .min()
    }

    /// The size of the block that holds both sides of an overlap.
    pub(super) fn shared_bytes(&self, overlap: Overlap, tensors: &Tensors) -> usize {
        let [input, output] =
            [overlap.input, overlap.output].map(|n| tensors.bytes[self.streams[n].tensor]);
        output.max(overlap.shift + input)
    }

    fn saving(&self, overlap: Overlap, tensors: &Tensors) -> usize {
        let apart: usize = [overlap.input, overlap.output]
            .map(|n| tensors.bytes[self.streams[n].tensor])
            .iter()
            .sum();
        apart.saturating_sub(self.shared_bytes(overlap, tensors))
    }

    /// The memory that it takes, given the size of the tensors that are `alive` at its start. The
    /// working memory is judged from a band in the middle of each layer.
    pub(super) fn bytes(&self, bands: usize, alive: usize, tensors: &Tensors) -> Result<usize> {
        let mut total = alive;
        let mut working = 0;
        for (layer, stream) in self.layers.iter().zip(&self.streams) {
            let height = layer.rows.div_ceil(bands);
            let start = layer.rows / height / 2 * height;
            let band = layer.band(&(start..start + height))?;
            working = working.max(band.working.bytes);
            total += band.carried_bytes.unwrap_or(0).next_multiple_of(ALIGN);
            total += stream
                .window
                .unwrap_or(tensors.bytes[stream.tensor])
                .next_multiple_of(ALIGN);
        }
        Ok(total + working
            - self
                .overlap
                .map_or(0, |overlap| self.saving(overlap, tensors)))
    }
}
