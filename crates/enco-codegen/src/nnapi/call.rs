//! A subnet as one step of a program. So the planner puts what passes between blocks in the arena.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use coco_ir::{BagKind, BlockId, Code, Instr, InstrKind, Object, Place};
use enco_lower::{Backends, Subnet};
use neurun_core::{
    Action, Backend, Cause, Clause, Contract, Graph, Kernel, OperationId, Program, Step, Steps,
};
use neurun_cpu::Cpu;
use nncc_core::op::Custom;
use nncc_core::{DType, Op, Operand, Shape, TensorType};

use super::model::Model;

pub(super) struct Call {
    pub(super) number: usize,
    pub(super) model: Arc<Model>,
    contract: Contract,
}

impl Call {
    pub(super) fn of(step: &Step) -> Option<&Self> {
        let Action::Kernel(kernel) = &step.action else {
            return None;
        };
        (&**kernel as &dyn Any).downcast_ref()
    }
}

// SAFETY: it touches nothing.
#[allow(unsafe_code)]
unsafe impl Kernel for Call {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn name(&self) -> String {
        format!("Subnet{}", self.number)
    }

    unsafe fn run(&self, _: &[*const [u8]], _: &[*mut [u8]]) -> Result<(), Cause> {
        Err("the step is only to be printed".into())
    }
}

/// Replaces the instructions of `block` with a custom operator, whose name is the subnet's number.
pub(super) fn outline(code: &mut Code, block: BlockId, subnet: &Subnet, number: usize) {
    let module = &mut code.module;
    let graph = &subnet.graph;
    for instr in module.instrs(block).collect::<Vec<_>>() {
        module.remove_instr(instr);
    }
    let types = graph
        .outputs()
        .iter()
        .map(|&y| (graph[y].ty.dtype, graph[y].ty.shape.to_vec()));
    let custom = Custom {
        name: number.to_string(),
        attributes: Default::default(),
        definition: None,
        outputs: types.collect(),
    };
    let [inputs, outputs] = [&subnet.inputs, &subnet.outputs].map(|bags| {
        bags.iter()
            .map(|&bag| module[bag].home())
            .collect::<Vec<_>>()
    });
    let instr = Instr::new(InstrKind::Eval(Op::Custom(custom)), &inputs, &outputs);
    module.add_instr(
        Place::End(block),
        instr.named(vec![format!("subnet {number}").into()]),
    );
}

/// Plans outlined code. Its last piece of state has room for the model and the compilation of each
/// subnet.
pub(super) fn lower(
    mut code: Code,
    models: Vec<Model>,
    cpu: Arc<Cpu>,
) -> enco_lower::Result<Program> {
    let handles = Object::new(
        "",
        DType::U64.into(),
        Some(Shape::new([models.len().max(1), 2])?),
    );
    code.module.add_bag(BagKind::State, handles);
    let calls = Calls(models.into_iter().map(Arc::new).collect());
    enco_lower::lower(&code, &Backends::new(vec![Arc::new(calls), cpu]))
}

/// Where a program from [`lower`] keeps NNAPI's handles.
pub(super) fn handles(program: &Program) -> Option<Range<usize>> {
    program.state().last().map(|(range, _)| range.clone())
}

/// The model's own custom operators have been refused by now, so any that is left is a subnet.
struct Calls(Vec<Arc<Model>>);

fn subnet_number(op: &Op) -> Result<usize, Cause> {
    let Op::Custom(custom) = op else {
        return Err("it is not a subnet".into());
    };
    Ok(custom.name.parse()?)
}

impl Backend for Calls {
    fn name(&self) -> &str {
        "nnapi"
    }

    fn supports(&self, op: &Op, _: &[Operand<'_>], _: &[&TensorType]) -> Result<(), Cause> {
        subnet_number(op).map(drop)
    }

    fn compile(
        &self,
        graph: &Graph,
        group: &[OperationId],
        steps: &mut Steps<'_>,
    ) -> Result<(), Cause> {
        let operation = &graph[group[0]];
        let number = subnet_number(&operation.op)?;
        let model = self.0[number].clone();
        let inputs = model
            .inputs
            .iter()
            .map(|&(_, position)| operation.inputs[position]);
        let operands: Vec<_> = inputs
            .chain(operation.outputs.iter().copied())
            .zip(0..)
            .map(|(x, n)| (format!("operand {n}"), x))
            .collect();
        let mut inputs: Vec<_> = operands
            .iter()
            .map(|(name, x)| Clause::tensor(name.clone(), &graph[*x].ty))
            .collect();
        let outputs = inputs.split_off(model.inputs.len());
        steps.push(
            Arc::new(Call {
                number,
                model,
                contract: Contract::new(inputs, outputs),
            }),
            operands,
        )
    }
}
