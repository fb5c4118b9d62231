//! [`Builder`] behind the traits that composite operators are written on.

use std::borrow::Cow;

use nncc_core::{Build, BuildRegions, Dim, ElementType, Op, Result, Shape, Tensor};

use crate::{Builder, InstrKind, ObjectId, RegionId};

impl Build for Builder {
    type Id = ObjectId;

    fn element(&self, id: ObjectId) -> ElementType {
        self.object(id).element()
    }

    fn known_shape(&self, id: ObjectId) -> Option<Shape> {
        self.shape(id).cloned()
    }

    fn known_value(&self, id: ObjectId) -> Option<Tensor> {
        self.value(id).map(Cow::into_owned)
    }

    fn name(&self, id: ObjectId) -> &str {
        self.object(id).name()
    }

    fn set_name(&mut self, id: ObjectId, name: &str) {
        self.rename(id, name);
    }

    fn add_input(
        &mut self,
        name: &str,
        element: ElementType,
        shape: Option<Shape>,
    ) -> Result<ObjectId> {
        self.input(
            name,
            element,
            shape.map(|shape| shape.iter().copied().map(Dim::Fixed).collect()),
        )
    }

    fn add_constant(&mut self, value: Tensor) -> ObjectId {
        self.constant("", value)
    }

    fn add_alias(&mut self, id: ObjectId, name: &str, element: ElementType) -> Result<ObjectId> {
        self.relabel(id, name, element)
    }

    fn add_operation(
        &mut self,
        node: &str,
        op: Op,
        inputs: &[ObjectId],
        outputs: &[ElementType],
    ) -> Result<Vec<ObjectId>> {
        let unnamed: Vec<_> = outputs
            .iter()
            .map(|element| ("", element.clone()))
            .collect();
        self.eval(node, op, inputs, &unnamed)
    }
}

impl BuildRegions for Builder {
    type Region = RegionId;

    fn open_region(&mut self) -> Result<()> {
        self.begin_region()
    }

    fn close_region(&mut self, results: &[ObjectId]) -> RegionId {
        for &result in results {
            self.output("", result, None);
        }
        self.end_region()
    }

    fn add_branch(
        &mut self,
        node: &str,
        regions: [RegionId; 2],
        inputs: &[ObjectId],
    ) -> Result<Vec<ObjectId>> {
        let [then, otherwise] = regions;
        self.unnamed_control(node, InstrKind::If { then, otherwise }, inputs)
    }

    fn add_loop(
        &mut self,
        node: &str,
        body: RegionId,
        carried: usize,
        inputs: &[ObjectId],
    ) -> Result<Vec<ObjectId>> {
        self.unnamed_control(node, InstrKind::Loop { body, carried }, inputs)
    }
}
