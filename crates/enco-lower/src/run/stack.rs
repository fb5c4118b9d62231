//! The tensors that pass between segments, in tables that are kept from run to run.

use std::ops::Range;

use nncc_core::{Blob, Recycler, Tensor, TensorType};

use super::Owned;
use crate::Result;

#[derive(Default)]
pub(super) struct Stack {
    /// The values of all functions that are running. A *place* is a position here.
    entries: Vec<Entry>,
    /// The place of each argument of each call in progress.
    arguments: Vec<usize>,
    /// What the last call has given.
    pub(super) results: Vec<Owned>,
}

enum Entry {
    Given(Given),
    Owned(Owned),
    Spent,
}

/// One of the caller's inputs.
pub(super) struct Given {
    pub(super) position: usize,
    pub(super) ty: TensorType,
}

/// How a function's values are numbered: first its arguments, then what it has received.
pub(super) struct Scope {
    arguments: Range<usize>,
    first_place: usize,
}

impl Stack {
    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.arguments.clear();
        self.results.clear();
    }

    /// Adds the next argument of the outermost call.
    pub(super) fn push_given(&mut self, given: Given) {
        self.arguments.push(self.entries.len());
        self.entries.push(Entry::Given(given));
    }

    pub(super) fn enter(&self, arguments: Range<usize>) -> Scope {
        Scope {
            arguments,
            first_place: self.entries.len(),
        }
    }

    /// Drops all that the scope has received.
    pub(super) fn leave(&mut self, scope: &Scope) {
        self.entries.truncate(scope.first_place);
    }

    pub(super) fn place(&self, scope: &Scope, value: usize) -> usize {
        match value.checked_sub(scope.arguments.len()) {
            Some(received) => scope.first_place + received,
            None => self.arguments[scope.arguments.start + value],
        }
    }

    /// Makes these values the arguments of a call.
    pub(super) fn pass(&mut self, scope: &Scope, values: &[usize]) -> Range<usize> {
        let start = self.arguments.len();
        for &value in values {
            self.arguments.push(self.place(scope, value));
        }
        start..self.arguments.len()
    }

    /// Ends the call with these arguments.
    pub(super) fn recall(&mut self, arguments: Range<usize>) {
        self.arguments.truncate(arguments.start);
    }

    /// Makes the results the next values.
    pub(super) fn receive(&mut self) {
        self.entries
            .extend(self.results.drain(..).map(Entry::Owned));
    }

    /// Moves out a value that the scope has received.
    pub(super) fn take(&mut self, scope: &Scope, value: usize) -> Option<Owned> {
        let place = self.place(scope, value);
        match std::mem::replace(&mut self.entries[place], Entry::Spent) {
            Entry::Owned(owned) => Some(owned),
            Entry::Given(_) | Entry::Spent => None,
        }
    }
}

/// A stack, and the bytes of the caller's inputs.
pub(super) struct Values<'a, 'b> {
    pub(super) stack: &'a mut Stack,
    pub(super) given: &'b dyn Fn(usize) -> &'b [u8],
}

impl Values<'_, '_> {
    pub(super) fn at(&self, place: usize) -> (&TensorType, &[u8]) {
        match &self.stack.entries[place] {
            Entry::Given(given) => (&given.ty, (self.given)(given.position)),
            Entry::Owned(owned) => (&owned.ty, &owned.buffer),
            Entry::Spent => unreachable!("it is kept while it is needed"),
        }
    }

    pub(super) fn argument(&self, n: usize) -> (&TensorType, &[u8]) {
        self.at(self.stack.arguments[n])
    }

    /// A copy of an argument.
    pub(super) fn tensor(&self, n: usize) -> Result<Tensor> {
        let (ty, bytes) = self.argument(n);
        Ok(Tensor::new(ty.clone(), Blob::copy_of(bytes)?)?)
    }

    pub(super) fn copy(&self, place: usize, recycler: &mut Recycler) -> Result<Owned> {
        let (ty, bytes) = self.at(place);
        Owned::copy_of(ty.clone(), bytes, recycler)
    }
}

impl Owned {
    pub(super) fn copy_of(ty: TensorType, bytes: &[u8], recycler: &mut Recycler) -> Result<Self> {
        let mut buffer = recycler.buffer(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(Self { ty, buffer })
    }
}
