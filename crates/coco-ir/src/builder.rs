//! Making code, as importers do.

use std::borrow::Cow;
use std::sync::Arc;

use nncc_core::{Dim, ElementType, Op, Result, Shape, Tensor, TensorType};

use crate::{
    BagKind, BlockId, BlockKind, Code, Instr, InstrKind, KernelLayout, MAX_NESTING, Object,
    ObjectId, Place, Port, RegionId, VerifyError,
};

/// Appends instructions in program order, and infers their shapes where it can.
///
/// Only inputs whose axes are all fixed get a shape, so what is inferred here holds for every run.
/// Errors give the cause alone, for the importer to add the node, and leave the builder usable.
#[derive(Debug)]
pub struct Builder {
    code: Code,
    /// The region being built and its one block.
    current: (RegionId, BlockId),
    /// The same for the regions around it.
    outer: Vec<(RegionId, BlockId)>,
}

impl Builder {
    /// Starts a model of this name.
    pub fn new(name: &str) -> Self {
        let mut code = Code::default();
        code.module.name = name.into();
        let main = code.module.main();
        let block = code.module.add_block(Place::End(main), BlockKind::Unsplit);
        Self {
            code,
            current: (main, block),
            outer: Vec::new(),
        }
    }

    /// Records something that the file says about the model.
    pub fn metadata(&mut self, key: &str, value: &str) {
        self.code.module.metadata.insert(key.into(), value.into());
    }

    /// Appends an input to the model, or to the region that was begun. `None` leaves even the rank
    /// open.
    pub fn input(
        &mut self,
        name: &str,
        element: ElementType,
        dims: Option<Vec<Dim>>,
    ) -> Result<ObjectId> {
        let fixed = |dim: &Dim| {
            if let Dim::Fixed(length) = *dim {
                Some(length)
            } else {
                None
            }
        };
        let lengths = dims
            .as_ref()
            .and_then(|dims| dims.iter().map(fixed).collect::<Option<Vec<_>>>());
        let home = checked(name, element, lengths.map(Shape::new).transpose()?)?;
        let module = &mut self.code.module;
        let region = self.current.0;
        let object = module.add_bag(BagKind::Input, home);
        module.insert_input(
            region,
            module[region].inputs().len(),
            Port {
                name: name.into(),
                object,
                dims,
            },
        );
        Ok(object)
    }

    /// Appends an output to the model, or to the region that was begun. `dims` is only shown to
    /// users.
    pub fn output(&mut self, name: &str, object: ObjectId, dims: Option<Vec<Dim>>) {
        self.code.module.add_output(
            self.current.0,
            Port {
                name: name.into(),
                object,
                dims,
            },
        );
    }

    /// Adds a constant, which every region may use.
    pub fn constant(&mut self, name: &str, value: Tensor) -> ObjectId {
        self.code.add_constant(name, value)
    }

    /// Adds state, which starts from `initial` or else from bytes of zero.
    ///
    /// An instruction that reads the object sees the latest [`assign`](Self::assign); take a
    /// [`copy`](Self::copy) to keep an earlier value.
    pub fn state(
        &mut self,
        name: &str,
        ty: TensorType,
        initial: Option<Tensor>,
    ) -> Result<ObjectId> {
        let initial = initial
            .map(|value| value.with_type(ty.clone()))
            .transpose()?;
        let object = self
            .code
            .module
            .add_bag(BagKind::State, checked(name, ty.element(), Some(ty.shape))?);
        if let Some(value) = initial {
            self.code.data.insert(self.code.module[object].bag(), value);
        }
        Ok(object)
    }

    /// The same tensor, labelled as a filter that lies in `layout`.
    pub fn filter(&mut self, object: ObjectId, layout: impl KernelLayout) -> ObjectId {
        let labelled = self.code.module[object]
            .clone()
            .with_layout(Arc::new(layout));
        self.code.module.add_object(labelled.bag(), labelled)
    }

    /// The same stored values under another quantisation, or none.
    pub fn relabel(
        &mut self,
        object: ObjectId,
        name: &str,
        element: ElementType,
    ) -> Result<ObjectId> {
        let old = &self.code.module[object];
        ensure!(
            old.dtype() == element.dtype,
            "expected {} elements, found {}",
            element.dtype,
            old.dtype()
        );
        let bag = old.bag();
        let new = checked(name, element, old.shape().cloned())?;
        Ok(self.code.module.add_object(bag, new))
    }

    /// Changes the name of `object`, for an importer that learns late which tensor of the model it
    /// is.
    pub fn rename(&mut self, object: ObjectId, name: &str) {
        self.code.module.rename(object, name);
    }

    /// Applies `op` for the model's node `node`, with the name and element type of each output.
    pub fn eval(
        &mut self,
        node: &str,
        op: Op,
        inputs: &[ObjectId],
        outputs: &[(&str, ElementType)],
    ) -> Result<Vec<ObjectId>> {
        self.append(node, InstrKind::Eval(op), inputs, outputs)
    }

    /// As [`eval`](Self::eval), for an operator with one output.
    pub fn eval_one(
        &mut self,
        node: &str,
        op: Op,
        inputs: &[ObjectId],
        name: &str,
        element: ElementType,
    ) -> Result<ObjectId> {
        Ok(self.eval(node, op, inputs, &[(name, element)])?[0])
    }

    /// A new tensor with the value that `source` has at this point.
    pub fn copy(&mut self, node: &str, source: ObjectId, name: &str) -> Result<ObjectId> {
        Ok(self.append(
            node,
            InstrKind::Copy,
            &[source],
            &[(name, self.object(source).element())],
        )?[0])
    }

    /// Updates `state` with the stored values of `source`.
    pub fn assign(&mut self, node: &str, state: ObjectId, source: ObjectId) -> Result<()> {
        let module = &self.code.module;
        ensure!(
            module.bag_of(state).kind() == BagKind::State,
            "{:?} is not state",
            module[state].name()
        );
        if module[state].bag() != module[source].bag() {
            self.code.check_copy(source, state)?;
            self.place(node, Instr::new(InstrKind::Copy, &[source], &[state]));
        }
        Ok(())
    }

    /// Starts a nested region. Inputs, instructions and outputs go there until
    /// [`end_region`](Self::end_region).
    pub fn begin_region(&mut self) -> Result<()> {
        ensure!(
            self.outer.len() < MAX_NESTING,
            "control flow is nested over the limit of {MAX_NESTING} levels"
        );
        let region = self.code.module.add_region();
        let block = self
            .code
            .module
            .add_block(Place::End(region), BlockKind::Unsplit);
        self.outer
            .push(std::mem::replace(&mut self.current, (region, block)));
        Ok(())
    }

    /// Ends the region that was begun last, for one call of [`control`](Self::control) to use.
    ///
    /// # Panics
    /// If none was begun.
    pub fn end_region(&mut self) -> RegionId {
        std::mem::replace(
            &mut self.current,
            self.outer.pop().expect("a region was begun"),
        )
        .0
    }

    /// Appends an [`If`](InstrKind::If) or a [`Loop`](InstrKind::Loop) whose outputs have these
    /// names.
    pub fn control(
        &mut self,
        node: &str,
        kind: InstrKind,
        inputs: &[ObjectId],
        names: &[&str],
    ) -> Result<Vec<ObjectId>> {
        let results = self.code.results(&kind);
        ensure!(
            results.len() == names.len(),
            "expected {} outputs, found {}",
            results.len(),
            names.len()
        );
        let elements = results
            .iter()
            .map(|port| self.object(port.object).element());
        let outputs: Vec<_> = names.iter().copied().zip(elements).collect();
        self.append(node, kind, inputs, &outputs)
    }

    pub(crate) fn unnamed_control(
        &mut self,
        node: &str,
        kind: InstrKind,
        inputs: &[ObjectId],
    ) -> Result<Vec<ObjectId>> {
        let names = vec![""; self.code.results(&kind).len()];
        self.control(node, kind, inputs, &names)
    }

    /// The name and type of `object`.
    pub fn object(&self, object: ObjectId) -> &Object {
        &self.code.module[object]
    }

    /// The shape of `object`, if it is known already.
    pub fn shape(&self, object: ObjectId) -> Option<&Shape> {
        self.object(object).shape()
    }

    /// The value of `object`, if it is a constant. Nothing is folded while building.
    pub fn value(&self, object: ObjectId) -> Option<Cow<'_, Tensor>> {
        self.code.value(object)
    }

    /// The finished code, verified.
    pub fn finish(self) -> Result<Code, VerifyError> {
        self.code.verify().map(|()| self.code)
    }

    fn append(
        &mut self,
        node: &str,
        kind: InstrKind,
        inputs: &[ObjectId],
        outputs: &[(&str, ElementType)],
    ) -> Result<Vec<ObjectId>> {
        let shapes = self.code.infer(&kind, inputs, outputs.len())?;
        let outputs = outputs.iter().zip(shapes).map(|((name, element), shape)| {
            Ok(self
                .code
                .module
                .add_bag(BagKind::Temporary, checked(name, element.clone(), shape)?))
        });
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        self.place(node, Instr::new(kind, inputs, &outputs));
        Ok(outputs)
    }

    fn place(&mut self, node: &str, instr: Instr) {
        let names = if node.is_empty() {
            Vec::new()
        } else {
            vec![node.into()]
        };
        self.code
            .module
            .add_instr(Place::End(self.current.1), instr.named(names));
    }
}

fn checked(name: &str, element: ElementType, shape: Option<Shape>) -> Result<Object> {
    let object = Object::new(name, element, shape);
    object.ty().map_or(Ok(()), TensorType::check)?;
    Ok(object)
}
