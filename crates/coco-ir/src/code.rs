//! A module together with its weights.

use std::borrow::Cow;
use std::collections::BTreeMap;

use nncc_core::{Blob, Tensor};

use crate::{BagId, BagKind, Module, Object, ObjectId};

/// A whole model. Cloning takes linear time, shares the weights' bytes and keeps every id valid.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// What to compute.
    pub module: Module,
    /// The weights.
    pub data: Data,
}

impl Code {
    /// Adds a constant bag that holds `value`, and returns its home object.
    pub fn add_constant(&mut self, name: &str, value: Tensor) -> ObjectId {
        let home = Object::new(name, value.ty().element(), Some(value.shape().clone()));
        let object = self.module.add_bag(BagKind::Constant, home);
        self.data.insert(self.module[object].bag(), value);
        object
    }

    /// The value of a dense object under its own type, if that is known before the model runs.
    pub fn value(&self, object: ObjectId) -> Option<Cow<'_, Tensor>> {
        let object = &self.module[object];
        if !object.is_dense() || self.module[object.bag()].kind() == BagKind::State {
            return None;
        }
        let stored = self.data.get(object.bag())?;
        let ty = object.ty()?;
        if stored.ty() == ty {
            Some(Cow::Borrowed(stored))
        } else {
            stored.with_type(ty.clone()).ok().map(Cow::Owned)
        }
    }

    /// Drops the value of a constant that nothing refers to any more. State keeps its first value,
    /// since another part of the model may use it.
    pub fn release(&mut self, bag: BagId) {
        if !self.module[bag].is_used() && self.module[bag].kind() != BagKind::State {
            self.data.remove(bag);
        }
    }
}

/// The values of constant bags and the initial values of state, each with the type of its bag's
/// home object.
#[derive(Clone, Debug, Default)]
pub struct Data(BTreeMap<BagId, Tensor>);

impl Data {
    /// The value of `bag`.
    pub fn get(&self, bag: BagId) -> Option<&Tensor> {
        self.0.get(&bag)
    }

    /// Sets the value of `bag`.
    pub fn insert(&mut self, bag: BagId, value: Tensor) {
        self.0.insert(bag, value);
    }

    /// Takes away the value of `bag`.
    pub fn remove(&mut self, bag: BagId) -> Option<Tensor> {
        self.0.remove(&bag)
    }

    /// Lets each value give its memory back by itself, as [`Blob::separate`] does.
    pub fn separate(&mut self) -> nncc_core::Result<()> {
        let values = std::mem::take(&mut self.0).into_iter();
        let (labels, blobs): (Vec<_>, _) = values
            .map(|(bag, value)| ((bag, value.ty().clone()), value.bytes().clone()))
            .unzip();
        for ((bag, ty), bytes) in labels.into_iter().zip(Blob::separate(blobs)) {
            self.insert(bag, Tensor::new(ty, bytes)?);
        }
        Ok(())
    }

    /// All values, in the order in which their bags were made.
    pub fn iter(&self) -> impl Iterator<Item = (BagId, &Tensor)> {
        self.0.iter().map(|(&bag, value)| (bag, value))
    }
}
