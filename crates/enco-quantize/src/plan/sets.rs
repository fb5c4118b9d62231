//! Disjoint sets of operands.

use std::collections::BTreeMap;

use crate::network::{ByOperand, Network, OperandId};

/// Each operand leads towards the earliest of its set.
pub(super) struct Sets(ByOperand<OperandId>);

impl Sets {
    pub(super) fn new(network: &Network) -> Self {
        Self(network.operands.keys().collect())
    }

    pub(super) fn first(&self, mut id: OperandId) -> OperandId {
        while self.0[id] != id {
            id = self.0[id];
        }
        id
    }

    pub(super) fn join(&mut self, a: OperandId, b: OperandId) {
        let [a, b] = [a, b].map(|id| self.first(id));
        self.0[a.max(b)] = a.min(b);
    }

    /// Each set, in order.
    pub(super) fn all(&self) -> impl Iterator<Item = Vec<OperandId>> + use<> {
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        for id in self.0.keys() {
            sets.entry(self.first(id)).or_default().push(id);
        }
        sets.into_values()
    }
}
