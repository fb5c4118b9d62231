//! Instructions as expressions, so that a composite operator reads like its formula.
//!
//! No expression returns a `Result`. The first that fails is remembered, those after it yield a placeholder, and
//! [`Graph::check`] reports it once the node is converted.
//!
//! Lengths are expressions too, since an open dimension leaves them unknown here. They fold away once the shapes
//! of the inputs are bound.

mod arithmetic;
mod control;
mod movement;
mod outline;
mod term;
mod value;

use std::cell::{Cell, RefCell};

use coco_ir::{Builder, Code, ObjectId};
use nncc_core::{DType, Dim, ElementType, Op, Tensor};

use self::control::Region;
use self::outline::Outline;
pub(crate) use self::term::Term;
pub(crate) use self::value::{Slot, Value};
use crate::error::{Error, Result};

/// The end of any axis, for slices.
pub(crate) const END: i64 = i64::MAX;

/// How many times its file's size a model may expand to.
const GROWTH: usize = 16;
/// What even the smallest file may expand to.
const BASE_ALLOWANCE: usize = 128 << 20;

/// The code that is being built.
pub(crate) struct Graph {
    builder: RefCell<Builder>,
    /// The name of the node that new instructions stand for.
    node: RefCell<String>,
    /// The nested regions that are open, outermost first.
    regions: RefCell<Vec<Region>>,
    failure: RefCell<Option<Error>>,
    spent: Cell<usize>,
    allowance: usize,
}

impl Graph {
    pub(crate) fn new(builder: Builder, file_bytes: usize) -> Self {
        Self {
            builder: builder.into(),
            node: RefCell::default(),
            regions: RefCell::default(),
            failure: RefCell::default(),
            spent: Cell::new(0),
            allowance: file_bytes.saturating_mul(GROWTH).saturating_add(BASE_ALLOWANCE),
        }
    }

    pub(crate) fn finish(self) -> Result<Code> {
        Ok(self.builder.into_inner().finish()?)
    }

    pub(crate) fn begin_node(&self, name: &str) {
        name.clone_into(&mut self.node.borrow_mut());
    }

    /// Hands over the first failure, if there has been one.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Counts work that the size of the file does not bound by itself.
    pub(crate) fn spend(&self, bytes: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() > self.allowance { Err(Error::Expansive(self.allowance)) } else { Ok(()) }
    }

    pub(crate) fn value(&self, slot: Slot) -> Value<'_> {
        Value { graph: self, slot }
    }

    pub(crate) fn input(&self, name: &str, dtype: DType, dims: Option<Vec<Dim>>) -> Value<'_> {
        self.attempt(|| {
            let outline = Outline::of_rank(dims.as_ref().map(Vec::len));
            let object = self.builder.borrow_mut().input(name, dtype.into(), dims)?;
            Ok(self.local(object, outline, false))
        })
    }

    /// `declared` is shown to users if the shape is not known yet.
    pub(crate) fn output(&self, name: &str, value: Value<'_>, declared: Option<Vec<Dim>>) {
        let inferred = value.fixed_shape().map(|shape| shape.iter().copied().map(Dim::Fixed).collect());
        self.builder.borrow_mut().output(name, value.slot.object, inferred.or(declared));
    }

    pub(crate) fn constant(&self, tensor: nncc_core::Result<Tensor>) -> Value<'_> {
        self.attempt(|| Ok(self.add_constant(tensor?)))
    }

    /// Applies an operator that has an output of each of these types.
    pub(crate) fn eval<const N: usize>(
        &self,
        op: Op,
        inputs: &[Value<'_>],
        elements: [ElementType; N],
    ) -> [Value<'_>; N] {
        match self.eval_all(op, inputs, &elements) {
            Ok(outputs) => std::array::from_fn(|n| outputs[n]),
            Err(error) => [self.fail(error); N],
        }
    }

    /// As [`eval`](Self::eval), where only the file tells how many outputs there are.
    pub(crate) fn eval_all(
        &self,
        op: Op,
        inputs: &[Value<'_>],
        elements: &[ElementType],
    ) -> Result<Vec<Value<'_>>> {
        self.check()?;
        let outlines: Vec<_> = (0..elements.len()).map(|n| Outline::infer(&op, inputs, n)).collect();
        let objects: Vec<_> = inputs.iter().map(|x| self.capture(x.slot)).collect::<Result<_>>()?;
        // Shape rules go through parameters anew for each instruction that has them.
        let parameters = inputs.iter().enumerate().filter(|&(n, _)| op.is_parameter(n));
        self.spend(parameters.filter_map(|(_, x)| x.literal()).map(|x| x.shape().count()).sum())?;
        self.spend(self.node.borrow().len())?;
        let narrow = |n: usize| inputs.iter().any(|x| x.slot.narrow && x.dtype() == elements[n].dtype);
        let outputs: Vec<_> = elements.iter().map(|element| ("", element.clone())).collect();
        let outputs = self.builder.borrow_mut().eval(&self.node.borrow(), op, &objects, &outputs)?;
        Ok(outputs.into_iter().enumerate().map(|(n, y)| self.local(y, outlines[n], narrow(n))).collect())
    }

    /// Remembers `error` if it is the first, and gives a placeholder.
    fn fail(&self, error: Error) -> Value<'_> {
        self.failure.borrow_mut().get_or_insert(error);
        self.add_constant(Tensor::scalar(0f32).expect("one element is within every limit"))
    }

    fn attempt<'g>(&'g self, make: impl FnOnce() -> Result<Value<'g>>) -> Value<'g> {
        make().unwrap_or_else(|error| self.fail(error))
    }

    fn add_constant(&self, tensor: Tensor) -> Value<'_> {
        let object = self.builder.borrow_mut().constant("", tensor);
        self.value(Slot { depth: None, ..self.local(object, Outline::Unknown, false).slot })
    }

    /// An object of the current region. `outline` counts only if the builder has no shape for it.
    fn local(&self, object: ObjectId, outline: Outline, narrow: bool) -> Value<'_> {
        let outline = self.builder.borrow().shape(object).map_or(outline, Outline::of_shape);
        self.value(Slot { object, depth: Some(self.regions.borrow().len()), outline, narrow })
    }
}
