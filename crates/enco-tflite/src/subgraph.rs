//! Walking a subgraph, and keeping track of what each of its tensors has become.

use std::cell::Cell;
use std::collections::HashSet;

use coco_ir::MAX_NESTING;
use nncc_compose::{ensure, unsupported};
use nncc_core::{Buffer, DType, ElementType, Tensor};

use crate::error::Result;
use crate::file::{File, pick};
use crate::importer::{Expr, Handle, Importer};
use crate::operator::Operator;
use crate::schema::{OperatorRef, TensorRef};
use crate::{fields, tensor};

/// One use of a subgraph. Its tensors go by the indices that the file uses.
pub(crate) struct Subgraph<'a> {
    pub(crate) importer: &'a Importer<'a>,
    pub(crate) inputs: Vec<i32>,
    pub(crate) outputs: Vec<i32>,
    pub(crate) operators: Vec<OperatorRef<'a>>,
    /// How many subgraphs call it in turn.
    pub(crate) depth: usize,
    entries: Vec<Entry<'a>>,
}

/// What a tensor stands for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binding {
    Tensor(Handle),
    /// The handle of the variable with this number.
    Variable(usize),
}

struct Entry<'a> {
    table: TensorRef<'a>,
    name: String,
    /// Set once it is an input, has been written, or has been read as a constant or as state.
    binding: Cell<Option<Binding>>,
}

impl<'a> Subgraph<'a> {
    pub(crate) fn new(importer: &'a Importer<'a>, index: i32, depth: usize) -> Result<Self> {
        ensure!(
            depth <= MAX_NESTING,
            "subgraphs are nested over the limit of {MAX_NESTING} levels"
        );
        let file = &importer.file;
        let table = pick(&importer.subgraphs, index.into(), "subgraph")?;
        let inputs = file.list(table.inputs()?)?;
        let outputs = file.list(table.outputs()?)?;
        let entry = |table| Entry {
            table,
            name: String::new(),
            binding: Cell::new(None),
        };
        let mut entries: Vec<_> = file
            .tables(table.tensors()?)?
            .into_iter()
            .map(entry)
            .collect();
        // Callers ask for tensors by name, so each gets one of its own. The ports have first
        // choice.
        let mut taken = HashSet::new();
        for index in inputs
            .iter()
            .chain(&outputs)
            .map(|&index| index as usize)
            .chain(0..entries.len())
        {
            let Some(entry) = entries.get_mut(index).filter(|entry| entry.name.is_empty()) else {
                continue;
            };
            entry.name = file.text(entry.table.name()?)?;
            if entry.name.is_empty() {
                entry.name = format!("tensor_{index}");
            }
            while !taken.insert(entry.name.clone()) {
                entry.name += &format!("_{index}");
            }
        }
        Ok(Self {
            importer,
            inputs,
            outputs,
            operators: file.tables(table.operators()?)?,
            depth,
            entries,
        })
    }

    /// Appends the operators to the builder's current region. The inputs have been bound.
    pub(crate) fn convert(&self) -> Result<()> {
        let Importer {
            file,
            composer,
            conversions,
            ..
        } = self.importer;
        for (position, &table) in self.operators.iter().enumerate() {
            let (kind, conversion) = conversions.of(table)?;
            let inputs = file.list(table.inputs()?)?;
            let outputs = file.list(table.outputs()?)?;
            let operator = Operator {
                subgraph: self,
                composer,
                table,
                inputs,
                outputs,
            };
            let convert = || {
                composer.begin_node(&operator.name()?);
                fields::refuse_unknown_options(table)?;
                conversion(&operator)
            };
            composer
                .end_node(convert())
                .map_err(|error| match operator.name() {
                    Ok(name) if !name.is_empty() => {
                        error.at(format!("operator {position} ({kind} {name:?})"))
                    }
                    _ => error.at(format!("operator {position} ({kind})")),
                })?;
        }
        Ok(())
    }

    /// A copy of the tensor's name.
    pub(crate) fn name(&self, index: i32) -> Result<String> {
        self.importer
            .file
            .text(Some(self.entry(index)?.name.as_bytes()))
    }

    /// The element type that the file declares.
    pub(crate) fn element(&self, index: i32) -> Result<ElementType> {
        self.parse(index, tensor::element)
    }

    /// What the tensor stands for. One that nothing has written must be a constant or state.
    pub(crate) fn binding(&self, index: i32) -> Result<Binding> {
        if let Some(binding) = self.entry(index)?.binding.get() {
            return Ok(binding);
        }
        let name = self.name(index)?;
        let composer = &self.importer.composer;
        let value = self.parse(index, |file, table| {
            if table.is_variable()? {
                return self.state(&name, table);
            }
            let constant = composer
                .builder()
                .constant(&name, tensor::constant(file, table)?);
            Ok(composer.global(constant))
        })?;
        let binding = Binding::Tensor(value.handle());
        self.bind(index, binding).map(|()| binding)
    }

    /// The tensor's value.
    pub(crate) fn value(&self, index: i32) -> Result<Expr<'a>> {
        let Binding::Tensor(handle) = self.binding(index)? else {
            unsupported!("resources as operands")
        };
        Ok(self.importer.composer.expr(handle))
    }

    pub(crate) fn bind(&self, index: i32, binding: Binding) -> Result<()> {
        let entry = self.entry(index)?;
        ensure!(
            entry.binding.replace(Some(binding)).is_none(),
            "the tensor {:?} has a value already",
            entry.name
        );
        Ok(())
    }

    /// Binds the tensor to the stored values of `value`, under its own name and quantisation.
    pub(crate) fn adopt(&self, index: i32, value: Binding) -> Result<()> {
        let Binding::Tensor(handle) = value else {
            return self.bind(index, value);
        };
        let name = self.name(index)?;
        let element = self.element(index)?;
        let mut value = self.importer.composer.expr(handle);
        if value.element() != element || !value.offer_name(&name) {
            value = value.alias(&name, element);
        }
        self.bind(index, Binding::Tensor(value.handle()))
    }

    /// Calls `parser` on the tensor's table, and names the tensor in an error.
    pub(crate) fn parse<T>(
        &self,
        index: i32,
        parser: impl FnOnce(&File<'a>, TensorRef<'a>) -> Result<T>,
    ) -> Result<T> {
        let entry = self.entry(index)?;
        parser(&self.importer.file, entry.table)
            .map_err(|error| error.at(format!("tensor {:?}", entry.name)))
    }

    /// State with the type of a variable tensor, which is left unbound.
    pub(crate) fn private_state(&self, index: i32) -> Result<Expr<'a>> {
        self.parse(index, |_, table| {
            ensure!(table.is_variable()?, "it is not a variable");
            self.state("", table)
        })
    }

    /// As in LiteRT, int8 state starts at its zero point and any other at bytes of zero.
    fn state(&self, name: &str, table: TensorRef<'a>) -> Result<Expr<'a>> {
        let file = &self.importer.file;
        let ty = tensor::element(file, table)?.shaped(tensor::shape(file, table)?);
        let zero_point = ty
            .quant
            .as_ref()
            .filter(|_| ty.dtype == DType::I8)
            .map(|quant| quant.channel(0).1 as u8);
        if file
            .buffer(table.buffer()?)?
            .iter()
            .any(|&byte| byte != 0 && Some(byte) != zero_point)
        {
            unsupported!("variable tensors that have first values");
        }
        let mut initial = None;
        if let Some(zero_point) = zero_point {
            file.spend(ty.bytes())?;
            let mut bytes = Buffer::zeroed(ty.bytes())?;
            bytes.fill(zero_point);
            initial = Some(Tensor::new(ty.clone(), bytes.into())?);
        }
        let state = self.importer.composer.builder().state(name, ty, initial)?;
        Ok(self.importer.composer.global(state))
    }

    fn entry(&self, index: i32) -> Result<&Entry<'a>> {
        pick(&self.entries, index.into(), "tensor")
    }
}
