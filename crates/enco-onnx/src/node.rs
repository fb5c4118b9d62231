//! What a conversion sees of its node.
//!
//! The node records which attributes and inputs are asked for. Any other could change the result,
//! so it is refused.

use std::cell::Cell;

use nncc_compose::{Result, ensure, invalid, unsupported};
use nncc_core::DType;

use crate::attribute::FromAttribute;
use crate::expr::{Composer, Expr};
use crate::scope::{Item, Scope};
use crate::{proto, tensor};

/// One node while it is converted.
pub(crate) struct Node<'a> {
    pub(crate) composer: &'a Composer,
    pub(crate) scope: &'a Scope<'a>,
    pub(crate) proto: &'a proto::Node,
    inputs: Vec<Item>,
    read_inputs: Vec<Cell<bool>>,
    read_attributes: Vec<Cell<bool>>,
}

/// Attributes that cannot change the result of any operator that has them.
const HARMLESS: &[&str] = &[
    // They allow less precision than we compute in, or are hints for speed.
    "accuracy_level",
    "chunk_size",
    "softmax_precision",
    "stash_type",
    // They concern training.
    "momentum",
    "ratio",
    "seed",
    // They concern floats of 8 bits, which are refused.
    "round_mode",
    "saturate",
    // They repeat what shapes and types say.
    "hidden_size",
    "mask_index_type",
];

impl<'a> Node<'a> {
    pub(crate) fn new(scope: &'a Scope<'a>, proto: &'a proto::Node, inputs: Vec<Item>) -> Self {
        let read_inputs = vec![Cell::new(false); inputs.len()];
        let read_attributes = vec![Cell::new(false); proto.attributes.len()];
        Self {
            composer: scope.importer.composer,
            scope,
            proto,
            inputs,
            read_inputs,
            read_attributes,
        }
    }

    /// Refuses the first attribute or input that the conversion has not asked for.
    pub(crate) fn check_all_read(&self) -> Result<()> {
        for (attribute, read) in self.proto.attributes.iter().zip(&self.read_attributes) {
            let name = &*attribute.name;
            // ONNX leaves names with two underscores to tools.
            let is_harmless = HARMLESS.contains(&name) || name.starts_with("__");
            if !read.get() && !is_harmless && self.scope.resolve(attribute).is_some() {
                unsupported!("such nodes with the attribute {}", name.escape_debug());
            }
        }
        for (n, (input, read)) in self.inputs.iter().zip(&self.read_inputs).enumerate() {
            if !read.get() && !matches!(input, Item::Absent) {
                unsupported!("such nodes with an input {n}");
            }
        }
        Ok(())
    }

    /// Accepts attributes that make no difference to this node.
    pub(crate) fn ignore(&self, names: &[&str]) {
        for name in names {
            self.attribute(name);
        }
    }

    /// Refuses the variants that these attributes turn on.
    pub(crate) fn refuse_flags(&self, names: &[&str]) -> Result<()> {
        for name in names {
            if self.get_or::<i64>(name, 0)? > 0 {
                unsupported!("such nodes with {name}");
            }
        }
        Ok(())
    }

    /// How many inputs it lists, with those that are left out.
    pub(crate) fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// Input `n`, whatever it is.
    pub(crate) fn item(&self, n: usize) -> &Item {
        let Some(item) = self.inputs.get(n) else {
            return &Item::Absent;
        };
        self.read_inputs[n].set(true);
        item
    }

    pub(crate) fn opset(&self) -> i64 {
        self.scope.opset
    }

    pub(crate) fn input(&self, n: usize) -> Result<Expr<'a>> {
        self.optional(n)
            .ok_or_else(|| invalid!("expected a tensor as input {n}"))
    }

    pub(crate) fn optional(&self, n: usize) -> Option<Expr<'a>> {
        let &Item::Tensor(handle) = self.inputs.get(n)? else {
            return None;
        };
        self.read_inputs[n].set(true);
        Some(self.composer.expr(handle))
    }

    /// The first `N` inputs.
    pub(crate) fn first<const N: usize>(&self) -> Result<[Expr<'a>; N]> {
        let values = (0..N).map(|n| self.input(n)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|n| values[n]))
    }

    /// `N` inputs from `start` on, each of which may be left out.
    pub(crate) fn optionals<const N: usize>(&self, start: usize) -> [Option<Expr<'a>>; N] {
        std::array::from_fn(|n| self.optional(start + n))
    }

    /// The inputs from `start` on.
    pub(crate) fn rest(&self, start: usize) -> Result<Vec<Expr<'a>>> {
        (start..self.inputs.len()).map(|n| self.input(n)).collect()
    }

    /// Input `n`, or the list attribute that older opsets have in its place.
    pub(crate) fn parameter(&self, n: usize, name: &str) -> Result<Option<Expr<'a>>> {
        Ok(self
            .get::<&[i64]>(name)?
            .map(|list| self.composer.list(list))
            .or_else(|| self.optional(n)))
    }

    /// Whether the model has a name for output `n`.
    pub(crate) fn wants(&self, n: usize) -> bool {
        self.proto
            .outputs
            .get(n)
            .is_some_and(|name| !name.is_empty())
    }

    fn attribute(&self, name: &str) -> Option<&'a proto::Attribute> {
        let position = self
            .proto
            .attributes
            .iter()
            .position(|attribute| attribute.name == name)?;
        self.read_attributes[position].set(true);
        self.scope.resolve(&self.proto.attributes[position])
    }

    /// The name and the value of every attribute.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = (&'a str, &'a proto::Attribute)> {
        self.read_attributes.iter().for_each(|read| read.set(true));
        self.proto
            .attributes
            .iter()
            .filter_map(|given| Some((&*given.name, self.scope.resolve(given)?)))
    }

    pub(crate) fn get<T: FromAttribute<'a>>(&self, name: &str) -> Result<Option<T>> {
        let Some(attribute) = self.attribute(name) else {
            return Ok(None);
        };
        self.composer
            .spend(attribute.ints.len() + attribute.floats.len() + attribute.string.len())?;
        let value = T::read(attribute).filter(|_| [0, T::KIND].contains(&attribute.kind));
        value
            .map(Some)
            .ok_or_else(|| invalid!("the attribute {name} is not {}", T::NOUN))
    }

    pub(crate) fn get_or<T: FromAttribute<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    pub(crate) fn need<T: FromAttribute<'a>>(&self, name: &str) -> Result<T> {
        self.get(name)?
            .ok_or_else(|| invalid!("the attribute {name} is missing"))
    }

    /// An attribute that counts something. Products of two cannot overflow.
    pub(crate) fn count(&self, name: &str, default: Option<i64>) -> Result<i64> {
        let count =
            default.map_or_else(|| self.need(name), |default| self.get_or(name, default))?;
        ensure!(
            (1..=i32::MAX.into()).contains(&count),
            "{name} cannot be {count}"
        );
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
        match meanings
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(word))
        {
            Some((_, meaning)) => Ok(meaning.clone()),
            None => unsupported!("nodes whose {name} is {word:?}"),
        }
    }

    /// An attribute that names an element type.
    pub(crate) fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.get::<i64>(name)?
            .filter(|&code| code != 0)
            .map(tensor::dtype)
            .transpose()
    }
}
