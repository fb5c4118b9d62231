//! The intrusive doubly linked list that orders blocks in a region and instructions in a block.
//!
//! - A node has a parent exactly while it is on that parent's list.
//! - Positions grow along a list. They are sparse, so that an insertion seldom touches its
//!   neighbours'.

use std::iter::successors;

use crate::id::{Arena, Id};

/// The distance between the positions of appended nodes.
const SPACING: u64 = 1 << 24;

/// Where a node of type `N` goes among the children of a `P`.
#[derive(Clone, Debug)]
pub enum Place<N, P> {
    /// First in this parent.
    Start(Id<P>),
    /// Last in this parent.
    End(Id<P>),
    /// Just before this node.
    Before(Id<N>),
    /// Just after this node.
    After(Id<N>),
}

/// The part of a node that belongs to its list.
#[derive(Clone, Debug)]
pub(crate) struct Links<N, P> {
    pub(crate) parent: Option<Id<P>>,
    pub(crate) position: u64,
    previous: Option<Id<N>>,
    next: Option<Id<N>>,
}

impl<N, P> Links<N, P> {
    pub(crate) const DETACHED: Self = Self {
        parent: None,
        position: 0,
        previous: None,
        next: None,
    };
}

/// The part of a parent that belongs to its list.
#[derive(Clone, Debug)]
pub(crate) struct Ends<N> {
    first: Option<Id<N>>,
    last: Option<Id<N>>,
}

impl<N: Node> Ends<N> {
    pub(crate) const EMPTY: Self = Self {
        first: None,
        last: None,
    };

    pub(crate) fn iter<'a>(&self, nodes: &'a Arena<N>) -> impl Iterator<Item = Id<N>> + use<'a, N> {
        successors(self.first, |&node| nodes[node].links().next)
    }
}

pub(crate) trait Node: Sized {
    type Parent;

    fn links(&self) -> &Links<Self, Self::Parent>;
    fn links_mut(&mut self) -> &mut Links<Self, Self::Parent>;
    fn ends(parent: &mut Self::Parent) -> &mut Ends<Self>;
}

/// All the lists of one kind of node, borrowed for editing.
pub(crate) struct Lists<'a, N: Node> {
    pub(crate) nodes: &'a mut Arena<N>,
    pub(crate) parents: &'a mut Arena<N::Parent>,
}

impl<N: Node> Lists<'_, N> {
    /// Puts `node` at `place`, taking it from wherever it was.
    pub(crate) fn insert(&mut self, node: Id<N>, place: Place<N, N::Parent>) {
        if matches!(place, Place::Before(anchor) | Place::After(anchor) if anchor == node) {
            return;
        }
        self.detach(node);
        let (parent, previous, next) = match place {
            Place::Start(parent) => (Some(parent), None, self.ends(parent).first),
            Place::End(parent) => (Some(parent), self.ends(parent).last, None),
            Place::Before(next) => (
                self.links(next).parent,
                self.links(next).previous,
                Some(next),
            ),
            Place::After(previous) => (
                self.links(previous).parent,
                Some(previous),
                self.links(previous).next,
            ),
        };
        let parent = parent.expect("a place is not beside a node that was removed");
        self.links(node).parent = Some(parent);
        self.join(parent, previous, Some(node));
        self.join(parent, Some(node), next);
        self.number(node);
    }

    /// Takes `node` off its list, if it is on one.
    pub(crate) fn detach(&mut self, node: Id<N>) {
        let Links {
            parent,
            previous,
            next,
            ..
        } = std::mem::replace(self.links(node), Links::DETACHED);
        if let Some(parent) = parent {
            self.join(parent, previous, next);
        }
    }

    fn join(&mut self, parent: Id<N::Parent>, left: Option<Id<N>>, right: Option<Id<N>>) {
        match left {
            Some(left) => self.links(left).next = right,
            None => self.ends(parent).first = right,
        }
        match right {
            Some(right) => self.links(right).previous = left,
            None => self.ends(parent).last = left,
        }
    }

    /// Positions grow along a list and leave gaps, so that comparing two of them tells which node
    /// is first.
    ///
    /// This gives a new node its position. Where there is no gap, it spreads out the shortest run
    /// of nodes whose room exceeds the square of their count. That rule, Dietz and Sleator's, keeps
    /// the amortised cost logarithmic even when every insertion is at one spot.
    fn number(&mut self, node: Id<N>) {
        let floor = self
            .links(node)
            .previous
            .map_or(0, |previous| self.links(previous).position);
        // Widen the run, one node at a time, until there is room below the node that ends it.
        let mut gaps = 2;
        let mut limit = self.links(node).next;
        let step = loop {
            let Some(links) = limit.map(|limit| self.links(limit)) else {
                break SPACING;
            };
            if links.position - floor > gaps * gaps {
                break (links.position - floor) / gaps;
            }
            gaps += 1;
            limit = links.next;
        };
        // Number the run again, at even distances.
        let mut position = floor;
        let mut current = Some(node);
        while let Some(node) = current.filter(|_| current != limit) {
            position += step;
            self.links(node).position = position;
            current = self.links(node).next;
        }
    }

    fn links(&mut self, node: Id<N>) -> &mut Links<N, N::Parent> {
        self.nodes[node].links_mut()
    }

    fn ends(&mut self, parent: Id<N::Parent>) -> &mut Ends<N> {
        N::ends(&mut self.parents[parent])
    }
}
