//! Walking a subgraph, and keeping track of the object that each of its tensors has become.

use std::collections::HashSet;

use coco_ir::{Builder, ObjectId};
use nncc_core::{Dim, ElementType};

use crate::error::{Result, ensure};
use crate::file::{File, pick};
use crate::node::Node;
use crate::operators::Operators;
use crate::schema::{SubgraphRef, TensorRef};
use crate::tensor;

/// Appends the inputs, operators and outputs of `subgraph` to the builder's current region.
pub(crate) fn convert<'a>(
    file: &File<'a>,
    subgraph: SubgraphRef<'a>,
    operators: &Operators,
    builder: &mut Builder,
) -> Result<()> {
    let (inputs, outputs) = (file.list(subgraph.inputs()?)?, file.list(subgraph.outputs()?)?);
    ensure!(!outputs.is_empty(), "the model has no outputs");
    let mut tensors = Tensors::new(file, subgraph, &[&inputs[..], &outputs].concat())?;
    for index in inputs {
        tensors.add_input(index, builder)?;
    }
    for (position, table) in file.tables(subgraph.operators()?)?.into_iter().enumerate() {
        let (kind, conversion) = operators.of(table)?;
        let (inputs, outputs) = (file.list(table.inputs()?)?, file.list(table.outputs()?)?);
        let mut node = Node { builder, tensors: &mut tensors, table, inputs, outputs };
        conversion(&mut node).map_err(|error| match node.name() {
            Ok(name) => error.at(format!("operator {position} ({kind} {name:?})")),
            Err(_) => error.at(format!("operator {position} ({kind})")),
        })?;
    }
    outputs.into_iter().try_for_each(|index| tensors.add_output(index, builder))
}

/// The tensors of one subgraph, by the indices that the file uses.
pub(crate) struct Tensors<'a, 'f> {
    pub(crate) file: &'f File<'a>,
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    table: TensorRef<'a>,
    name: String,
    /// Set once it is an input, has been written, or has been read as a constant.
    object: Option<ObjectId>,
}

impl<'a, 'f> Tensors<'a, 'f> {
    /// Callers ask for tensors by name, so each gets one of its own. The `ports` have first choice.
    fn new(file: &'f File<'a>, subgraph: SubgraphRef<'a>, ports: &[i32]) -> Result<Self> {
        let tables = file.tables(subgraph.tensors()?)?;
        let mut entries: Vec<_> =
            tables.into_iter().map(|table| Entry { table, name: String::new(), object: None }).collect();
        let mut taken = HashSet::new();
        for index in ports.iter().map(|&index| index as usize).chain(0..entries.len()) {
            let Some(entry) = entries.get_mut(index).filter(|entry| entry.name.is_empty()) else { continue };
            entry.name = file.text(entry.table.name()?)?;
            if entry.name.is_empty() {
                entry.name = format!("tensor_{index}");
            }
            while !taken.insert(entry.name.clone()) {
                entry.name += &format!("_{index}");
            }
        }
        Ok(Self { file, entries })
    }

    /// A copy of the tensor's name.
    pub(crate) fn name(&self, index: i32) -> Result<String> {
        self.file.text(Some(self.entry(index)?.name.as_bytes()))
    }

    /// The element type that the file declares.
    pub(crate) fn element(&self, index: i32) -> Result<ElementType> {
        self.parse(index, |table| tensor::element(self.file, table))
    }

    /// The object that holds the tensor's value. One that nothing has written must be a constant.
    pub(crate) fn read(&mut self, index: i32, builder: &mut Builder) -> Result<ObjectId> {
        if let Some(object) = self.entry(index)?.object {
            return Ok(object);
        }
        let value = self.parse(index, |table| tensor::constant(self.file, table))?;
        let object = builder.constant(&self.name(index)?, value);
        self.write(index, object).map(|()| object)
    }

    /// Records that `object` holds the tensor's value.
    pub(crate) fn write(&mut self, index: i32, object: ObjectId) -> Result<()> {
        let entry = self.entry(index)?;
        ensure!(entry.object.is_none(), "the tensor {:?} has a value already", entry.name);
        self.entries[index as usize].object = Some(object);
        Ok(())
    }

    fn add_input(&mut self, index: i32, builder: &mut Builder) -> Result<()> {
        let name = self.name(index)?;
        let object = self.parse(index, |table| {
            let (element, dims) = (tensor::element(self.file, table)?, tensor::dims(self.file, table)?);
            Ok(builder.input(&name, element, Some(dims))?)
        })?;
        self.write(index, object)
    }

    fn add_output(&mut self, index: i32, builder: &mut Builder) -> Result<()> {
        let object = self.read(index, builder)?;
        let dims = match builder.shape(object) {
            Some(shape) => Some(shape.iter().copied().map(Dim::Fixed).collect()),
            // A declaration without an open axis cannot be right for a shape that is not known yet.
            None => Some(self.parse(index, |table| tensor::dims(self.file, table))?)
                .filter(|dims| dims.iter().any(|dim| matches!(dim, Dim::Open { .. }))),
        };
        builder.output(&self.name(index)?, object, dims);
        Ok(())
    }

    /// Calls `parser` on the tensor's table, and names the tensor in an error.
    fn parse<T>(&self, index: i32, parser: impl FnOnce(TensorRef<'a>) -> Result<T>) -> Result<T> {
        let entry = self.entry(index)?;
        parser(entry.table).map_err(|error| error.at(format!("tensor {:?}", entry.name)))
    }

    fn entry(&self, index: i32) -> Result<&Entry<'a>> {
        pick(&self.entries, index.into(), "tensor")
    }
}
