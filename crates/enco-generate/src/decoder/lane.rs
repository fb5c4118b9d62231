//! A session of one network, with the small inputs of its next run.

use enco::{Input, Output, Session};

use super::networks::Network;
use super::numbers::Numbers;
use super::ports::Role;
use crate::Result;

pub(super) struct Lane {
    pub(super) session: Session,
    /// One for each input. Those of large tensors stay empty.
    pub(super) numbers: Vec<Numbers>,
    /// Kept only for its memory.
    inputs: Vec<Input<'static>>,
}

impl Lane {
    pub(super) fn new(network: &Network) -> Self {
        let ports = network.model.inputs().iter().zip(&network.roles);
        Self {
            session: network.model.session(),
            numbers: ports
                .map(|(port, role)| Numbers::new(port, role.usual_rank()))
                .collect(),
            inputs: Vec::new(),
        }
    }

    /// `tensor` is asked for each input in turn, and gives those that are not its numbers.
    pub(super) fn run<'a>(
        &mut self,
        network: &Network,
        mut tensor: impl FnMut(Role) -> Option<Input<'a>>,
    ) -> Result<&[Output]> {
        let mut inputs: Vec<Input<'_>> = std::mem::take(&mut self.inputs);
        let ports = network.roles.iter().zip(&self.numbers);
        inputs
            .extend(ports.map(|(&role, numbers)| tensor(role).unwrap_or_else(|| numbers.input())));
        let outputs = self.session.run(&inputs);
        // Collecting in place hands the memory on to a list of another lifetime.
        self.inputs = inputs.into_iter().map_while(|_| None).collect();
        outputs.map_err(|cause| {
            enco::Error::File {
                path: network.path.clone(),
                cause: cause.into(),
            }
            .into()
        })
    }
}
