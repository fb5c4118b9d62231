//! Segments that are ready to run.

use std::collections::HashSet;

use enco_passes::{Append, Body, HostLoop, Segments};
use nncc_core::{ElementType, Shape};

use crate::bind::Straight;
use crate::key::Key;
use crate::{Function, Result};

/// [`Segments`] as functions.
pub(crate) struct Segmented {
    pub(crate) calls: Vec<Call>,
    /// The value for each output, and whether no later output or caller needs it.
    pub(crate) outputs: Vec<(usize, bool)>,
}

pub(crate) struct Call {
    pub(crate) callee: Callee,
    pub(crate) arguments: Vec<usize>,
    /// The results of earlier calls that nothing needs after this one.
    pub(crate) spent: Vec<usize>,
}

pub(crate) enum Callee {
    Straight(Box<Straight>),
    /// That of this earlier call.
    Twin(usize),
    Branches(Box<[Function; 2]>),
    Loop(Box<Loop>),
}

/// A [`HostLoop`] as functions.
pub(crate) struct Loop {
    pub(crate) name: String,
    pub(crate) whole: Function,
    pub(crate) counts: Vec<usize>,
    pub(crate) body: Function,
    pub(crate) carried: usize,
    pub(crate) appends: Vec<Append>,
    pub(crate) scans: Vec<(ElementType, Vec<usize>)>,
}

impl Segmented {
    /// For code with this many inputs.
    pub(crate) fn new(Segments { segments, outputs }: Segments, inputs: usize) -> Result<Self> {
        let mut needed: HashSet<_> = (0..inputs).collect();
        let outputs = outputs
            .into_iter()
            .rev()
            .map(|value| (value, needed.insert(value)));
        let mut outputs: Vec<_> = outputs.collect();
        outputs.reverse();
        let mut calls = Vec::new();
        for segment in segments.into_iter().rev() {
            let values = segment.arguments.iter().copied();
            calls.push(Call {
                callee: Callee::new(segment.body)?,
                spent: values.filter(|&value| needed.insert(value)).collect(),
                arguments: segment.arguments,
            });
        }
        calls.reverse();
        Ok(Self { calls, outputs })
    }

    /// The first segment and what it is planned for, if that follows from the inputs' shapes.
    pub(crate) fn head(&self, shapes: &[Shape]) -> Option<(&Straight, Key)> {
        let call = self.calls.first()?;
        let Callee::Straight(straight) = &call.callee else {
            return None;
        };
        let shapes = call.arguments.iter().map(|&n| shapes[n].clone()).collect();
        straight.awaited().is_empty().then_some((
            straight,
            Key {
                shapes,
                values: Vec::new(),
            },
        ))
    }
}

impl Callee {
    fn new(body: Body) -> Result<Self> {
        Ok(match body {
            Body::Straight(code) => Self::Straight(Box::new(Straight::new(*code)?)),
            Body::Twin(first) => Self::Twin(first),
            Body::Branches(branches) => Self::Branches(Box::new(branches.map(Function::new))),
            Body::Loop(host) => {
                let HostLoop {
                    name,
                    whole,
                    counts,
                    body,
                    carried,
                    appends,
                    scans,
                } = *host;
                let whole = Function::new(whole);
                let body = Function::new(body);
                Self::Loop(Box::new(Loop {
                    name,
                    whole,
                    counts,
                    body,
                    carried,
                    appends,
                    scans,
                }))
            }
        })
    }
}
