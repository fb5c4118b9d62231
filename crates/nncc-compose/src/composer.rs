//! The builder that expressions append to, and the first failure among them.

use std::cell::{RefCell, RefMut};
use std::collections::HashMap;

use nncc_core::{Build, ElementType, Op, Shape, Tensor};

use crate::outline::Outline;
use crate::{Budget, Error, Expr, Result};

/// What an operation or a region's input counts against the budget, since one node may become many.
const OPERATION_BYTES: usize = 64;

/// Appends expressions to a builder. Methods take `&self`, so that calls nest as formulas do.
pub struct Composer<B: Build> {
    builder: RefCell<B>,
    budget: Budget,
    /// The name of the model's node that new operations stand for.
    pub(crate) node: RefCell<String>,
    literals: RefCell<Vec<Literal<B>>>,
    /// The nested regions that are open, outermost first.
    pub(crate) regions: RefCell<Vec<Captures<B>>>,
    pub(crate) regions_know_shapes: bool,
    failure: RefCell<Option<Error>>,
}

/// A constant. Most are lengths that fold into others, so the builder gets one only when an
/// operation uses it.
struct Literal<B: Build> {
    value: Tensor,
    id: Option<B::Id>,
}

/// What an open region has taken from outside.
pub(crate) struct Captures<B: Build> {
    pub(crate) arguments: Vec<Handle<B::Id>>,
    /// The region's input for each of them.
    pub(crate) inputs: HashMap<B::Id, B::Id>,
}

/// An [`Expr`] without its composer, for tables to hold.
#[derive(Clone, Copy, PartialEq)]
pub struct Handle<Id> {
    pub(crate) home: Home<Id>,
    pub(crate) outline: Outline,
    pub(crate) narrow: bool,
}

/// Where a tensor is, and so which regions see it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Home<Id> {
    /// At this index among the composer's literals.
    Literal(usize),
    /// A constant or state of the builder's, which all regions see.
    Global(Id),
    /// Inside `depth` nested regions.
    Local { id: Id, depth: usize },
}

impl<B: Build> Composer<B> {
    /// Appends to `builder`, within `budget`.
    pub fn new(builder: B, budget: Budget) -> Self {
        Self {
            builder: builder.into(),
            budget,
            node: RefCell::default(),
            literals: RefCell::default(),
            regions: RefCell::default(),
            regions_know_shapes: false,
            failure: RefCell::default(),
        }
    }

    /// Lets regions see the shapes of their arguments. By default they do not, since a region that
    /// cannot work on them is no fault unless it runs.
    pub fn with_shapes_in_regions(self) -> Self {
        Self {
            regions_know_shapes: true,
            ..self
        }
    }

    /// The builder, unless an expression has failed.
    pub fn finish(self) -> Result<B> {
        self.check().map(|()| self.builder.into_inner())
    }

    /// The builder, for one call that only its IR has.
    pub fn builder(&self) -> RefMut<'_, B> {
        self.builder.borrow_mut()
    }

    /// Makes new operations stand for the model's node of this name.
    pub fn begin_node(&self, name: &str) {
        name.clone_into(&mut self.node.borrow_mut());
    }

    /// The first failure, if there has been one.
    pub fn check(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// The outcome of converting a node. A failed expression comes first, since any other error may
    /// only follow from it. It is handed over, so that a node around this one reports it with all
    /// places on the way.
    pub fn end_node<T, E: From<Error>>(&self, outcome: Result<T, E>) -> Result<T, E> {
        self.failure
            .take()
            .map_or(outcome, |failure| Err(failure.into()))
    }

    /// See [`Budget::spend`].
    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.budget.spend(bytes)
    }

    /// The expression that a handle was taken from.
    pub fn expr(&self, handle: Handle<B::Id>) -> Expr<'_, B> {
        Expr {
            composer: self,
            handle,
        }
    }

    /// The next input of the graph, or of the region that is open.
    pub fn input(&self, name: &str, element: ElementType, shape: Option<Shape>) -> Expr<'_, B> {
        self.attempt(|| {
            self.spend(OPERATION_BYTES + name.len())?;
            let id = self.builder().add_input(name, element, shape)?;
            Ok(self.local(id, None))
        })
    }

    /// A tensor that the builder has just added to the current region. `rank` counts if it has no
    /// shape yet.
    pub fn local(&self, id: B::Id, rank: Option<usize>) -> Expr<'_, B> {
        self.outlined(id, || Outline::of_rank(rank))
    }

    /// A constant or state that the builder has, which all regions see.
    pub fn global(&self, id: B::Id) -> Expr<'_, B> {
        self.expr(Handle {
            home: Home::Global(id),
            ..self.local(id, None).handle
        })
    }

    /// A constant, if it could be made.
    pub fn constant(&self, value: nncc_core::Result<Tensor>) -> Expr<'_, B> {
        self.attempt(|| Ok(self.literal(value?)))
    }

    /// Applies an operator that has an output of each of these types.
    pub fn apply<const N: usize>(
        &self,
        op: Op,
        inputs: &[Expr<'_, B>],
        elements: [ElementType; N],
    ) -> [Expr<'_, B>; N] {
        match self.try_apply(op, inputs, &elements) {
            Ok(outputs) => std::array::from_fn(|n| outputs[n]),
            Err(error) => [self.fail(error); N],
        }
    }

    /// As [`apply`](Self::apply), where only the file tells how many outputs there are.
    pub fn try_apply(
        &self,
        op: Op,
        inputs: &[Expr<'_, B>],
        elements: &[ElementType],
    ) -> Result<Vec<Expr<'_, B>>> {
        let ids = inputs.iter().map(|x| x.id()).collect::<Result<Vec<_>>>()?;
        self.spend(OPERATION_BYTES + self.node.borrow().len())?;
        // Shape rules and verifiers go through parameters and scales anew for each operation that
        // has them.
        for (n, input) in inputs.iter().enumerate() {
            let parameter = if op.is_parameter(n) {
                input.literal()
            } else {
                None
            };
            self.spend(parameter.map_or(0, |parameter| parameter.shape().count()))?;
            self.spend(
                input
                    .element()
                    .quant
                    .map_or(0, |quant| quant.scales().len()),
            )?;
        }
        let outputs =
            self.builder()
                .add_operation(&self.node.borrow(), op.clone(), &ids, elements)?;
        let output = |(n, id): (usize, B::Id)| {
            let narrow = inputs
                .iter()
                .any(|x| x.is_narrow() && x.dtype() == elements[n].dtype);
            self.outlined(id, || Outline::infer(&op, inputs, n))
                .narrow(narrow)
        };
        Ok(outputs.into_iter().enumerate().map(output).collect())
    }

    /// Remembers `error` if it is the first, and gives a placeholder.
    pub fn fail(&self, error: Error) -> Expr<'_, B> {
        self.failure.borrow_mut().get_or_insert(error);
        self.literal(Tensor::scalar(0f32).expect("one element is within every limit"))
    }

    /// The result of `make`, or its failure.
    pub fn attempt<'c>(&'c self, make: impl FnOnce() -> Result<Expr<'c, B>>) -> Expr<'c, B> {
        make().unwrap_or_else(|error| self.fail(error))
    }

    /// A tensor of the current region. `outline` is asked only if the builder has no shape for it.
    pub(crate) fn outlined(&self, id: B::Id, outline: impl FnOnce() -> Outline) -> Expr<'_, B> {
        let shape = self.builder.borrow().known_shape(id);
        let outline = shape.map_or_else(outline, |shape| Outline::of_shape(&shape));
        let home = Home::Local {
            id,
            depth: self.regions.borrow().len(),
        };
        self.expr(Handle {
            home,
            outline,
            narrow: false,
        })
    }

    /// Asks the builder about a tensor, or looks at a literal.
    pub(crate) fn inspect<T>(
        &self,
        home: Home<B::Id>,
        built: impl FnOnce(&B, B::Id) -> T,
        literal: impl FnOnce(&Tensor) -> T,
    ) -> T {
        match home {
            Home::Literal(index) => literal(&self.literals.borrow()[index].value),
            Home::Global(id) | Home::Local { id, .. } => built(&self.builder.borrow(), id),
        }
    }

    /// The builder's id for a tensor in the region where it was made.
    pub(crate) fn own_id(&self, home: Home<B::Id>) -> B::Id {
        match home {
            Home::Literal(index) => {
                let Literal { value, id } = &mut self.literals.borrow_mut()[index];
                *id.get_or_insert_with(|| self.builder().add_constant(value.clone()))
            }
            Home::Global(id) | Home::Local { id, .. } => id,
        }
    }

    /// The id by which the current region knows a tensor. One from outside becomes an argument on
    /// its first use.
    pub(crate) fn capture(&self, handle: Handle<B::Id>) -> Result<B::Id> {
        self.check()?;
        let outer = self.own_id(handle.home);
        let mut regions = self.regions.borrow_mut();
        let is_outside = matches!(handle.home, Home::Local { depth, .. } if depth < regions.len());
        let Some(region) = regions.last_mut().filter(|_| is_outside) else {
            return Ok(outer);
        };
        if let Some(&input) = region.inputs.get(&outer) {
            return Ok(input);
        }
        let mut builder = self.builder();
        let name = builder.name(outer).to_owned();
        let element = builder.element(outer);
        let shape = builder
            .known_shape(outer)
            .filter(|_| self.regions_know_shapes);
        self.spend(OPERATION_BYTES + name.len())?;
        let input = builder.add_input(&name, element, shape)?;
        region.arguments.push(handle);
        region.inputs.insert(outer, input);
        Ok(input)
    }

    fn literal(&self, value: Tensor) -> Expr<'_, B> {
        let outline = Outline::of_shape(value.shape());
        let mut literals = self.literals.borrow_mut();
        literals.push(Literal { value, id: None });
        self.expr(Handle {
            home: Home::Literal(literals.len() - 1),
            outline,
            narrow: false,
        })
    }
}
