//! Sequences whose length is known only at run time, as four vectors.
//!
//! Appending is a concatenation of each, which a loop does in time that is linear in the total.

use crate::expr::{Composer, Expr, Handle};

/// How many tensors a packed sequence has.
pub(super) const PARTS: usize = 4;

/// What is known of the rank of a sequence's elements.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rank {
    /// Nothing has been put in so far.
    Unset,
    Of(usize),
    Open,
}

impl Rank {
    /// For the elements of both.
    pub(super) fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, rank) | (rank, Self::Unset) => rank,
            _ if self == other => self,
            _ => Self::Open,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Packed<'a> {
    elements: Ragged<'a>,
    shapes: Ragged<'a>,
    pub(super) rank: Rank,
}

impl<'a> Packed<'a> {
    /// For elements with the type of `example`.
    pub(super) fn empty(example: Expr<'a>) -> Self {
        let none = example.composer.vector::<i64>(&[]);
        Self::from_parts([example.filled(0.0, [0]), none, none, none], Rank::Unset)
    }

    pub(super) fn from_parts(
        [values, sizes, lengths, ranks]: [Expr<'a>; PARTS],
        rank: Rank,
    ) -> Self {
        let ragged = |values, sizes| Ragged { values, sizes };
        Self {
            elements: ragged(values, sizes),
            shapes: ragged(lengths, ranks),
            rank,
        }
    }

    pub(super) fn from_handles(composer: &'a Composer, parts: [Handle; PARTS], rank: Rank) -> Self {
        Self::from_parts(parts.map(|part| composer.expr(part)), rank)
    }

    pub(super) fn parts(self) -> [Expr<'a>; PARTS] {
        let Self {
            elements, shapes, ..
        } = self;
        [elements.values, elements.sizes, shapes.values, shapes.sizes]
    }

    pub(super) fn length(self) -> Expr<'a> {
        self.elements.sizes.count()
    }

    /// Gives the element at a position. One that is out of range fails the run.
    pub(super) fn reader(self) -> impl Fn(Expr<'a>) -> Expr<'a> {
        let element = self.elements.reader();
        let shape = self.shapes.reader();
        move |position| {
            let shape = match self.rank {
                // Later operators learn the rank from this, and the run checks it.
                Rank::Of(rank) => shape(position).reshape([rank as i64]),
                Rank::Unset | Rank::Open => shape(position),
            };
            element(position).reshape(shape)
        }
    }

    pub(super) fn appended(self, tensors: &[Expr<'a>]) -> Self {
        let each = |part: fn(Expr<'a>) -> Expr<'a>| -> Vec<_> {
            tensors.iter().copied().map(part).collect()
        };
        let ranks = tensors
            .iter()
            .map(|x| x.rank().map_or(Rank::Open, Rank::Of));
        Self {
            elements: self.elements.appended(&each(Expr::flat)),
            shapes: self.shapes.appended(&each(Expr::shape)),
            rank: ranks.fold(self.rank, Rank::join),
        }
    }

    pub(super) fn inserted(self, position: Expr<'a>, x: Expr<'a>) -> Self {
        // There is one more place than there are elements, but -1 is not the last.
        let places = x.composer.range(self.length() + 1);
        let place = places.gather(0, (position - 1).only_if(position.less(0), position));
        self.before(place).appended(&[x]).chained(self.from(place))
    }

    pub(super) fn erased(self, position: Expr<'a>) -> Self {
        let place = position.composer.range(self.length()).gather(0, position);
        self.before(place).chained(self.from(place + 1))
    }

    fn before(self, end: Expr<'a>) -> Self {
        self.between(end.same_type(0), end)
    }

    fn from(self, start: Expr<'a>) -> Self {
        self.between(start, self.length())
    }

    fn between(self, start: Expr<'a>, end: Expr<'a>) -> Self {
        Self {
            elements: self.elements.between(start, end),
            shapes: self.shapes.between(start, end),
            ..self
        }
    }

    fn chained(self, other: Self) -> Self {
        let [first, second] = [self, other].map(Self::parts);
        let parts = std::array::from_fn(|n| first[n].concat(0, &[second[n]]));
        Self::from_parts(parts, self.rank.join(other.rank))
    }
}

/// A list of vectors: all their values, and how many each has.
#[derive(Clone, Copy)]
struct Ragged<'a> {
    values: Expr<'a>,
    sizes: Expr<'a>,
}

impl<'a> Ragged<'a> {
    fn reader(self) -> impl Fn(Expr<'a>) -> Expr<'a> {
        let starts = self.sizes.cumulate(0, true);
        move |position| {
            let [start, size] = [starts, self.sizes].map(|x| x.gather(0, position));
            self.values.slice(0, start, start + size)
        }
    }

    fn appended(self, vectors: &[Expr<'a>]) -> Self {
        let sizes: Vec<_> = vectors.iter().map(|vector| vector.shape()).collect();
        Self {
            values: self.values.concat(0, vectors),
            sizes: self.sizes.concat(0, &sizes),
        }
    }

    fn between(self, start: Expr<'a>, end: Expr<'a>) -> Self {
        let [first, last] = [start, end].map(|place| self.sizes.slice(0, 0, place).sum(0));
        Self {
            values: self.values.slice(0, first, last),
            sizes: self.sizes.slice(0, start, end),
        }
    }
}
