//! Loops whose shapes, or whose number of rows, are not known ahead.

use std::ops::Range;

use enco_passes::Append;
use neurun_core::MAX_TRIPS;
use nncc_core::{DType, MAX_ELEMENTS, Recycler, TensorType};

use super::collect::{Pieces, Scan};
use super::{Frame, Owned, Run};
use crate::Result;
use crate::segmented::Loop;

/// The arguments of a loop and of its body that come before the carried values.
const CONTROLS: usize = 2;

impl Run<'_, '_, '_> {
    pub(super) fn repeat(
        &mut self,
        repeat: &Loop,
        frame: &mut Frame,
        arguments: Range<usize>,
    ) -> Result<()> {
        let first = |n: usize| {
            Ok::<_, crate::Error>(
                self.values
                    .tensor(arguments.start + n)?
                    .integers()?
                    .first()
                    .copied()
                    .unwrap_or(0),
            )
        };
        let limit = first(0)?;
        let mut goes_on = first(1)? != 0;
        let mut scans = vec![Scan::default(); repeat.scans.len()];
        // Without a trip, nothing is asked of their shapes.
        let appends = repeat.appends.iter().filter(|_| limit > 0 && goes_on);
        let start = |append: &Append| {
            let first = self
                .values
                .argument(arguments.start + CONTROLS + append.carried);
            Ok((
                append.carried,
                Pieces::new(&repeat.name, first, append.axis)?,
            ))
        };
        let mut growing = appends.map(start).collect::<Result<Vec<_>>>()?;
        let count = arguments.len();
        let scope = self.values.stack.enter(arguments);
        // In each trip the scope receives the controls, and then what the last trip has carried.
        let received = |n: usize| {
            if n < CONTROLS + repeat.carried {
                count + n
            } else {
                n
            }
        };
        let first_values: Vec<_> = (0..count)
            .map(|n| if n < CONTROLS { count + n } else { n })
            .collect();
        let later_values: Vec<_> = (0..count).map(received).collect();

        let mut trips = 0;
        while trips < limit && goes_on {
            if trips == MAX_TRIPS && limit > MAX_ELEMENTS as i64 {
                return Err(neurun_core::Error::Endless(repeat.name.clone()).into());
            }
            (self.watch)(None)
                .continue_value()
                .ok_or(neurun_core::Error::Interrupted)?;
            let controls = controls(repeat, trips, self.workspace.recycler())?;
            let stack = &mut *self.values.stack;
            stack.results.splice(..0, controls);
            stack.receive();
            let passed = stack.pass(
                &scope,
                if trips == 0 {
                    &first_values
                } else {
                    &later_values
                },
            );
            self.function(&repeat.body, frame, passed.clone())?;

            let stack = &mut *self.values.stack;
            stack.recall(passed);
            stack.leave(&scope);
            for (scan, row) in scans
                .iter_mut()
                .zip(stack.results.drain(1 + repeat.carried..))
            {
                scan.push(&repeat.name, &row, trips as usize)?;
            }
            goes_on = stack
                .results
                .remove(0)
                .buffer
                .first()
                .is_some_and(|&holds| holds != 0);
            for (carried, pieces) in &mut growing {
                pieces.push(&repeat.name, &stack.results[*carried])?;
            }
            trips += 1;
        }

        let recycler = self.workspace.recycler();
        for value in (CONTROLS..CONTROLS + repeat.carried).filter(|_| trips == 0) {
            let copy = self
                .values
                .copy(self.values.stack.place(&scope, value), recycler)?;
            self.values.stack.results.push(copy);
        }
        for (carried, pieces) in growing {
            self.values.stack.results[carried] = pieces.finish(recycler)?;
        }
        for (scan, (element, empty)) in scans.into_iter().zip(&repeat.scans) {
            self.values.stack.results.push(scan.finish(
                element,
                empty,
                trips as usize,
                recycler,
            )?);
        }
        Ok(())
    }
}

/// The body's first two inputs. They are scalars, unless it has other shapes of one element.
fn controls(repeat: &Loop, trip: i64, recycler: &mut Recycler) -> Result<[Owned; CONTROLS]> {
    let module = &repeat.body.code().module;
    let mut single = |n: usize, dtype: DType, bytes: &[u8]| {
        let shape = module[module.inputs()[n].object]
            .shape()
            .cloned()
            .unwrap_or_default();
        Owned::copy_of(TensorType::new(dtype, shape), bytes, recycler)
    };
    Ok([
        single(0, DType::I64, &trip.to_ne_bytes())?,
        single(1, DType::Bool, &[1])?,
    ])
}
