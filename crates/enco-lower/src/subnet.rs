//! One subnet as a graph.

use std::collections::HashMap;

use coco_ir::{BagId, BagKind, BlockId, Code, InstrId, InstrKind, Module, Object, ObjectId};
use enco_passes::Boundary;
use neurun_core::{Graph, GraphBuilder, OperandId, Operation};
use nncc_core::{Op, TensorType, View};

use crate::{Error, Result};

/// A block that can be planned ahead.
pub struct Subnet {
    /// What it computes.
    pub graph: Graph,
    /// The bag that each of the graph's inputs reads.
    pub inputs: Vec<BagId>,
    /// The bag that each of the graph's outputs is for. For state, that is its next value.
    pub outputs: Vec<BagId>,
}

impl Subnet {
    /// Translates `block`, whose shapes are all known.
    pub fn new(code: &Code, block: BlockId) -> Result<Self> {
        let Boundary {
            inputs, outputs, ..
        } = Boundary::of(&code.module, block);
        let mut translator = Translator {
            code,
            builder: GraphBuilder::new(),
            bags: HashMap::new(),
        };
        for &bag in &inputs {
            let home = code.module.home(bag);
            let operand = translator.builder.input(home.name(), type_of(home)?);
            translator.bags.insert(bag, operand);
        }
        for instr in code.module.instrs(block) {
            translator.instr(instr)?;
        }
        for bag in &outputs {
            translator.builder.output(translator.bags[bag]);
        }
        Ok(Self {
            graph: translator.builder.finish()?,
            inputs,
            outputs,
        })
    }
}

pub(crate) fn type_of(object: &Object) -> Result<TensorType> {
    object
        .ty()
        .cloned()
        .ok_or_else(|| Error::Dynamic(format!("tensor {:?}", object.name())))
}

/// The name of the operation for an instruction.
pub(crate) fn name_of(module: &Module, id: InstrId) -> String {
    let instr = &module[id];
    match instr.names() {
        [] => instr
            .outputs()
            .first()
            .map_or("", |&y| module[y].name())
            .to_owned(),
        names => names.join(" + "),
    }
}

struct Translator<'a> {
    code: &'a Code,
    builder: GraphBuilder,
    /// The operand that holds each bag's present contents.
    bags: HashMap<BagId, OperandId>,
}

impl Translator<'_> {
    fn instr(&mut self, id: InstrId) -> Result<()> {
        let module = &self.code.module;
        let instr = &module[id];
        let (op, inputs) = match instr.kind() {
            InstrKind::Eval(op) => (
                op.clone(),
                instr
                    .inputs()
                    .iter()
                    .map(|&x| self.object(x))
                    .collect::<Result<_>>()?,
            ),
            InstrKind::Copy => {
                let source = &module[instr.inputs()[0]];
                let view = source
                    .view()
                    .ok_or_else(|| Error::Dynamic(format!("tensor {:?}", source.name())))?;
                (Op::View(view), vec![self.bag(source.bag())])
            }
            other => return Err(Error::Dynamic(other.name())),
        };
        let mut outputs = Vec::new();
        for output in instr.outputs().iter().map(|&y| &module[y]) {
            let mut ty = type_of(output)?;
            if let (Op::View(view), BagKind::State) = (&op, module[output.bag()].kind()) {
                ty = TensorType::new(ty.dtype, nncc_core::Shape::new(view.dims.clone())?);
            }
            let operand = self.builder.operand(output.name(), ty);
            self.bags.insert(output.bag(), operand);
            outputs.push(operand);
        }
        self.builder.operation(Operation {
            name: name_of(module, id),
            op,
            inputs,
            outputs,
        });
        Ok(())
    }

    fn bag(&mut self, bag: BagId) -> OperandId {
        *self.bags.entry(bag).or_insert_with(|| {
            let value = self
                .code
                .data
                .get(bag)
                .expect("what is neither an input nor computed is a constant");
            self.builder
                .constant(self.code.module.home(bag).name(), value.clone())
        })
    }

    /// The operand for a dense object: that of its bag, or an alias with the object's own type.
    fn object(&mut self, id: ObjectId) -> Result<OperandId> {
        let object = &self.code.module[id];
        let whole = self.bag(object.bag());
        let ty = type_of(object)?;
        let info = self.builder.info(whole)?;
        if info.ty == ty {
            return Ok(whole);
        }
        Ok(match info.value.clone() {
            Some(value) => self.builder.constant(object.name(), value.with_type(ty)?),
            None => self.builder.apply(
                object.name(),
                Op::View(View::dense(&ty.shape)),
                &[whole],
                ty.element(),
            )?,
        })
    }
}
