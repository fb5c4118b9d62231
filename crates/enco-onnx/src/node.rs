//! What a conversion sees of its node.

use nncc_core::DType;

use crate::attribute::Attribute;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::expr::{Graph, Value};
use crate::scope::{Item, Scope};
use crate::{proto, tensor};

/// One node while it is converted.
pub(crate) struct Node<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) scope: &'a Scope<'a>,
    pub(crate) proto: &'a proto::Node,
    pub(crate) inputs: Vec<Item>,
}

impl<'a> Node<'a> {
    pub(crate) fn opset(&self) -> i64 {
        self.scope.opset
    }

    pub(crate) fn input(&self, n: usize) -> Result<Value<'a>> {
        self.optional(n).ok_or_else(|| invalid!("expected a tensor as input {n}"))
    }

    pub(crate) fn optional(&self, n: usize) -> Option<Value<'a>> {
        if let Some(&Item::Tensor(slot)) = self.inputs.get(n) { Some(self.graph.value(slot)) } else { None }
    }

    /// The first `N` inputs.
    pub(crate) fn first<const N: usize>(&self) -> Result<[Value<'a>; N]> {
        let values = (0..N).map(|n| self.input(n)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|n| values[n]))
    }

    /// The inputs from `start` on.
    pub(crate) fn rest(&self, start: usize) -> Result<Vec<Value<'a>>> {
        (start..self.inputs.len()).map(|n| self.input(n)).collect()
    }

    /// Input `n`, or the list attribute that older opsets have in its place.
    pub(crate) fn parameter(&self, n: usize, name: &str) -> Result<Option<Value<'a>>> {
        Ok(self.get::<&[i64]>(name)?.map(|list| self.graph.list(list)).or_else(|| self.optional(n)))
    }

    /// Whether the model has a name for output `n`.
    pub(crate) fn wants(&self, n: usize) -> bool {
        self.proto.outputs.get(n).is_some_and(|name| !name.is_empty())
    }

    pub(crate) fn get<T: Attribute<'a>>(&self, name: &str) -> Result<Option<T>> {
        let given = self.proto.attributes.iter().find(|attribute| attribute.name == name);
        let Some(attribute) = given.and_then(|attribute| self.scope.resolve(attribute)) else {
            return Ok(None);
        };
        self.graph.spend(attribute.ints.len() + attribute.floats.len() + attribute.string.len())?;
        let value = T::read(attribute).filter(|_| [0, T::KIND].contains(&attribute.kind));
        value.map(Some).ok_or_else(|| invalid!("the attribute {name} is not {}", T::NOUN))
    }

    pub(crate) fn get_or<T: Attribute<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub(crate) fn need<T: Attribute<'a>>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| invalid!("the attribute {name} is missing"))
    }

    /// An attribute that counts something. Products of two cannot overflow.
    pub(crate) fn count(&self, name: &str, default: Option<i64>) -> Result<i64> {
        let count = default.map_or_else(|| self.need(name), |default| self.get_or(name, default))?;
        ensure!((1..=i32::MAX.into()).contains(&count), "{name} cannot be {count}");
        Ok(count)
    }

    /// The attribute `axis`, which arithmetic on it cannot overflow.
    pub(crate) fn axis(&self, default: i64) -> Result<i64> {
        let axis = self.get_or("axis", default)?;
        ensure!(
            axis.unsigned_abs() <= nncc_core::MAX_RANK as u64,
            "axis {axis} does not exist in any tensor"
        );
        Ok(axis)
    }

    /// The meaning of the word that an attribute holds. The first is the default.
    pub(crate) fn choice<T: Clone>(&self, name: &str, meanings: &[(&str, T)]) -> Result<T> {
        let word = self.get_or(name, meanings[0].0)?;
        match meanings.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)) {
            Some((_, meaning)) => Ok(meaning.clone()),
            None => unsupported!("nodes whose {name} is {word:?}"),
        }
    }

    /// An attribute that names an element type.
    pub(crate) fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.get::<i64>(name)?.filter(|&code| code != 0).map(tensor::dtype).transpose()
    }
}
