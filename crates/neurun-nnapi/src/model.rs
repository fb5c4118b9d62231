//! A model as the client states it. It is translated only when the shapes of its inputs are known.

use std::collections::BTreeSet;

use nncc_core::{Buffer, DType};

use crate::error::{Result, ensure, refuse};
use crate::operand::{Code, Declared};
use crate::translate::Operator;

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) operands: Vec<Operand>,
    pub(crate) operations: Vec<Operation>,
    pub(crate) inputs: Vec<usize>,
    pub(crate) outputs: Vec<usize>,
    /// The operations, each after those that it depends on. Only a finished model has it.
    pub(crate) order: Vec<usize>,
}

pub(crate) struct Operand {
    pub(crate) ty: Declared,
    pub(crate) source: Source,
}

pub(crate) enum Source {
    /// An operation or the execution gives the value.
    Computed,
    Constant(nncc_core::Blob),
    /// An optional operand that is left out.
    Omitted,
}

pub(crate) struct Operation {
    pub(crate) operator: &'static Operator,
    /// Which of the operator's signatures it has.
    pub(crate) form: usize,
    pub(crate) inputs: Vec<usize>,
    pub(crate) outputs: Vec<usize>,
}

impl Model {
    pub(crate) fn is_finished(&self) -> bool {
        !self.order.is_empty()
    }

    pub(crate) fn operand_mut(&mut self, index: i32) -> Result<&mut Operand> {
        let Some(operand) = self.operands.get_mut(index as usize) else {
            refuse!("there is no operand {index}")
        };
        Ok(operand)
    }

    pub(crate) fn set_value(&mut self, index: i32, bytes: Option<&[u8]>) -> Result {
        let operand = self.operand_mut(index)?;
        let Some(bytes) = bytes else {
            operand.source = Source::Omitted;
            return Ok(());
        };
        let Some(ty) = operand.ty.known() else {
            refuse!("operand {index} has unknown dimensions")
        };
        ensure!(
            bytes.len() == ty.bytes(),
            "{ty} takes {} bytes, but {} are given",
            ty.bytes(),
            bytes.len()
        );
        let mut value = Buffer::copy_of(bytes)?;
        if ty.dtype == DType::Bool {
            value
                .iter_mut()
                .for_each(|byte| *byte = u8::from(*byte != 0));
        }
        operand.source = Source::Constant(value.into());
        Ok(())
    }

    pub(crate) fn add_operation(&mut self, code: i32, inputs: &[u32], outputs: &[u32]) -> Result {
        let operator = Operator::find(code)?;
        let inputs = self.checked(inputs)?;
        let outputs = self.checked(outputs)?;
        let codes = |list: &[usize]| {
            list.iter()
                .map(|&n| self.operands[n].ty.code)
                .collect::<Vec<_>>()
        };
        let form = operator.form(&codes(&inputs), &codes(&outputs))?;
        self.operations.push(Operation {
            operator,
            form,
            inputs,
            outputs,
        });
        Ok(())
    }

    pub(crate) fn identify(&mut self, inputs: &[u32], outputs: &[u32]) -> Result {
        let inputs = self.checked(inputs)?;
        let outputs = self.checked(outputs)?;
        let distinct: BTreeSet<_> = inputs.iter().chain(&outputs).collect();
        ensure!(
            distinct.len() == inputs.len() + outputs.len(),
            "an operand is listed twice"
        );
        self.inputs = inputs;
        self.outputs = outputs;
        Ok(())
    }

    /// Checks that every value has one source, and orders the operations.
    pub(crate) fn finish(&mut self) -> Result {
        ensure!(!self.outputs.is_empty(), "the model has no outputs");
        let mut given: Vec<_> = self
            .operands
            .iter()
            .map(|x| !matches!(x.source, Source::Computed))
            .collect();
        for (n, Operand { ty, source }) in self.operands.iter().enumerate() {
            let needs_scales =
                ty.code == Code::Quant8PerChannel && !matches!(source, Source::Omitted);
            ensure!(
                !needs_scales || ty.element.quant.is_some(),
                "operand {n} lacks its scales"
            );
        }
        for &x in &self.inputs {
            ensure!(
                !std::mem::replace(&mut given[x], true),
                "the input operand {x} also has a value"
            );
        }
        let mut written = vec![false; given.len()];
        for &y in self
            .operations
            .iter()
            .flat_map(|operation| &operation.outputs)
        {
            ensure!(
                !given[y] && !std::mem::replace(&mut written[y], true),
                "operand {y} is defined twice"
            );
        }
        for &y in &self.outputs {
            ensure!(written[y], "no operation writes the output operand {y}");
        }

        let mut readers = vec![Vec::new(); given.len()];
        let mut waiting = vec![0; self.operations.len()];
        for (n, operation) in self.operations.iter().enumerate() {
            for &x in operation.inputs.iter().filter(|&&x| !given[x]) {
                ensure!(written[x], "operand {x} is read but has no value");
                readers[x].push(n);
                waiting[n] += 1;
            }
        }
        let mut ready: BTreeSet<_> = (0..waiting.len()).filter(|&n| waiting[n] == 0).collect();
        let mut order = Vec::new();
        while let Some(n) = ready.pop_first() {
            order.push(n);
            for &reader in self.operations[n].outputs.iter().flat_map(|&y| &readers[y]) {
                waiting[reader] -= 1;
                if waiting[reader] == 0 {
                    ready.insert(reader);
                }
            }
        }
        ensure!(
            order.len() == self.operations.len(),
            "the operations form a cycle"
        );
        self.order = order;
        Ok(())
    }

    fn checked(&self, indices: &[u32]) -> Result<Vec<usize>> {
        for &index in indices {
            ensure!(
                (index as usize) < self.operands.len(),
                "there is no operand {index}"
            );
        }
        Ok(indices.iter().map(|&index| index as usize).collect())
    }
}
