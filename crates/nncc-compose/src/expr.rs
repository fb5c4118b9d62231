//! What is known of an expression while it is built, and changes of its type.

use nncc_core::op::Rounding;
use nncc_core::{Build, DType, ElementType, MAX_RANK, Op, Quant, Shape, Tensor};

use crate::composer::Home;
use crate::{Composer, Handle, Result, ensure, unsupported};

/// The most integers that count as a list of lengths or amounts: two for each axis.
const MAX_LISTED: usize = 2 * MAX_RANK;

/// A tensor in an expression.
pub struct Expr<'c, B: Build> {
    /// What it was made with.
    pub composer: &'c Composer<B>,
    pub(crate) handle: Handle<B::Id>,
}

impl<B: Build> Clone for Expr<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B: Build> Copy for Expr<'_, B> {}

/// What is known of it.
impl<B: Build> Expr<'_, B> {
    /// The same without its composer.
    pub fn handle(self) -> Handle<B::Id> {
        self.handle
    }

    /// The id by which the builder's current region knows it, unless an expression has failed.
    pub fn id(self) -> Result<B::Id> {
        self.composer.capture(self.handle)
    }

    /// What its elements mean.
    pub fn element(self) -> ElementType {
        self.composer
            .inspect(self.handle.home, B::element, |value| value.ty().element())
    }

    /// The type that its elements are stored in.
    pub fn dtype(self) -> DType {
        self.element().dtype
    }

    /// Whether the model sees a narrower type than it is computed in: float16 for float32, or 4
    /// bits for 8. Results of the same type take this from their inputs.
    pub fn is_narrow(self) -> bool {
        self.handle.narrow
    }

    /// The number of axes, if every run has the same.
    pub fn rank(self) -> Option<usize> {
        self.handle.outline.rank()
    }

    /// The rank, for the few operators that cannot be written without it.
    pub fn known_rank(self) -> Result<i64> {
        let Some(rank) = self.rank() else {
            unsupported!("such nodes on tensors whose rank is left open")
        };
        Ok(rank as i64)
    }

    /// `axis`, counted from the start.
    pub fn known_axis(self, axis: i64) -> Result<i64> {
        let rank = self.known_rank()?;
        ensure!(
            (-rank..rank).contains(&axis),
            "axis {axis} does not exist in a tensor of rank {rank}"
        );
        Ok(axis.rem_euclid(rank))
    }

    /// The shape, if every run has the same.
    pub fn fixed_shape(self) -> Option<Shape> {
        let shape = self
            .composer
            .inspect(self.handle.home, B::known_shape, |value| {
                Some(value.shape().clone())
            });
        shape.or_else(|| self.handle.outline.shape())
    }

    /// The number of elements, if every run has the same.
    pub fn fixed_count(self) -> Option<usize> {
        self.fixed_shape().map(|shape| shape.count())
    }

    /// The elements, if it is a constant.
    pub fn literal(self) -> Option<Tensor> {
        self.composer
            .inspect(self.handle.home, B::known_value, |value| {
                Some(value.clone())
            })
    }

    /// The only element, if it is a constant.
    pub fn literal_number(self) -> Option<f64> {
        self.literal()
            .filter(|tensor| tensor.shape().count() == 1)
            .map(|tensor| tensor.numbers()[0])
    }

    /// The elements, if it is a constant with at most two integers for each axis of a tensor.
    pub fn literal_list(self) -> Option<Vec<i64>> {
        self.literal()
            .filter(|tensor| tensor.shape().count() <= MAX_LISTED)?
            .integers()
            .ok()
    }

    /// The only element, if it is a constant integer.
    pub fn literal_integer(self) -> Option<i64> {
        if let [only] = self.literal_list()?[..] {
            Some(only)
        } else {
            None
        }
    }

    /// Gives it the model's name for it, unless it has one. Tells whether it did.
    pub fn offer_name(self, name: &str) -> bool {
        let id = self.composer.own_id(self.handle.home);
        let mut builder = self.composer.builder();
        let is_unnamed = builder.name(id).is_empty();
        if is_unnamed {
            builder.set_name(id, name);
        }
        is_unnamed
    }
}

/// Any operator, and those that change the type.
impl<B: Build> Expr<'_, B> {
    /// Applies an operator that takes it and `others`, and whose only output has its element type.
    pub fn apply(self, op: Op, others: &[Self]) -> Self {
        self.apply_as(op, others, self.element())
    }

    /// The same for an output of another type.
    pub fn apply_as(self, op: Op, others: &[Self], element: impl Into<ElementType>) -> Self {
        self.composer
            .apply(op, &[&[self], others].concat(), [element.into()])[0]
    }

    /// Marks it as [narrow](Self::is_narrow), or as not.
    pub fn narrow(self, narrow: bool) -> Self {
        Self {
            handle: Handle {
                narrow,
                ..self.handle
            },
            ..self
        }
    }

    /// Its stored values as plain numbers of `dtype`.
    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            self.plain()
        } else {
            self.apply_as(Op::Cast, &[], dtype)
        }
    }

    /// Its stored values in the type of `other`.
    pub fn like(self, other: Self) -> Self {
        self.cast(other.dtype()).narrow(other.is_narrow())
    }

    /// Its bits as another type of the same size.
    pub fn bits_as(self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            self
        } else {
            self.apply_as(Op::Bitcast, &[], dtype)
        }
    }

    /// The real numbers that it stands for, in another quantisation or as floats, with LiteRT's
    /// rounding.
    pub fn requantized(self, element: impl Into<ElementType>) -> Self {
        let element = element.into();
        if self.element() == element {
            return self;
        }
        self.apply_as(Op::Requantize(Rounding::FixedPoint), &[], element)
    }

    /// The real numbers that it stands for, in f32.
    pub fn real(self) -> Self {
        if self.element().quant.is_some() {
            self.requantized(DType::F32)
        } else {
            self.cast(DType::F32)
        }
    }

    /// Its stored values, as the real numbers that `quant` makes of them.
    pub fn quantised(self, quant: Quant) -> Self {
        self.relabel(ElementType {
            dtype: self.dtype(),
            quant: Some(quant),
        })
    }

    /// Its stored values, without a quantisation.
    pub fn plain(self) -> Self {
        self.relabel(self.dtype())
    }

    /// Its stored values under another quantisation, or none.
    pub fn relabel(self, element: impl Into<ElementType>) -> Self {
        let element = element.into();
        if self.element() == element {
            return self;
        }
        let id = self.composer.own_id(self.handle.home);
        let name = self.composer.builder().name(id).to_owned();
        self.alias(&name, element)
    }

    /// The same under another name too.
    pub fn alias(self, name: &str, element: ElementType) -> Self {
        self.viewed(|builder, id| {
            self.composer.spend(name.len())?;
            Ok(builder.add_alias(id, name, element)?)
        })
    }

    /// What `view` makes of it: another tensor of the builder's, on the same stored values and with
    /// the same shape.
    pub fn viewed(self, view: impl FnOnce(&mut B, B::Id) -> Result<B::Id>) -> Self {
        self.composer.attempt(|| {
            // A region's input has no label, so the values are brought into the region first.
            let id = self.id()?;
            let id = view(&mut self.composer.builder(), id)?;
            let home = match self.handle.home {
                Home::Literal(_) | Home::Global(_) => Home::Global(id),
                Home::Local { .. } => Home::Local {
                    id,
                    depth: self.composer.regions.borrow().len(),
                },
            };
            Ok(self.composer.expr(Handle {
                home,
                ..self.handle
            }))
        })
    }
}
