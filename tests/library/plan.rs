//! The snapshots that change with the choice of kernels and the placement of tensors.

use std::sync::Arc;

use enco::{Compile, Emit, Target};
use enco_lower::{Backends, Subnet};
use insta::assert_snapshot;
use neurun_cpu::Cpu;

use crate::{passes, sample};

#[test]
fn the_samples_plan_in_each_state() {
    let code = passes::specialized(|_, _| ());
    let subnet = Subnet::new(
        &code,
        code.module.blocks(code.module.main()).next().unwrap(),
    )
    .unwrap();
    let mut plan =
        Backends::new(vec![Arc::new(Cpu::for_target(Target::Portable))]).plan(subnet.graph);
    let mut states = vec![plan.to_string()];
    while plan.advance() {
        states.push(plan.to_string());
    }
    assert_snapshot!(states.join("\n"));
}

#[test]
fn too_little_ram_is_refused_with_the_tensors_at_the_peak() {
    let mut request = Compile::new(Emit::Module, "shapes");
    request.isa = Some(Target::Portable);
    request.max_ram = Some(4000);
    assert_snapshot!(sample().compile(&request).unwrap_err());
}
