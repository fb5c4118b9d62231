//! Typed views of storage.

use std::sync::Arc;

use nncc_core::{DType, ElementType, Quant, Result, Shape, TensorType, View};

use crate::{BagId, KernelLayout};

/// A named, typed and shaped view of a [`Bag`](crate::Bag).
///
/// Objects on one bag have the same [`DType`], but each has its own shape, quantisation and kernel
/// layout. Their shapes are either all known or all unknown; unknown ones turn out equal. An object
/// views the whole bag in row-major order unless it is [`strided`](Self::strided), which only the
/// source of a copy may be.
#[derive(Clone, Debug)]
pub struct Object {
    pub(crate) bag: BagId,
    pub(crate) name: Arc<str>,
    // One `TensorType`, so that shape rules can borrow it. Its shape means nothing unless `shaped`.
    ty: TensorType,
    shaped: bool,
    view: Option<Box<View>>,
    layout: Option<Arc<dyn KernelLayout>>,
}

impl Object {
    /// A dense object, which gets its bag when it is added to a module. Names may be empty and may
    /// repeat.
    pub fn new(name: &str, element: ElementType, shape: Option<Shape>) -> Self {
        let shaped = shape.is_some();
        let ty = TensorType {
            dtype: element.dtype,
            quant: element.quant,
            shape: shape.unwrap_or_default(),
        };
        Self {
            bag: BagId::FIRST,
            name: name.into(),
            ty,
            shaped,
            view: None,
            layout: None,
        }
    }

    /// An object that picks the elements of `view` from its bag.
    pub fn strided(name: &str, element: ElementType, view: View) -> Result<Self> {
        let shape = Shape::new(view.dims.clone())?;
        Ok(Self {
            view: Some(Box::new(view)),
            ..Self::new(name, element, Some(shape))
        })
    }

    /// Labels a filter of rank 4 with the order of its elements.
    pub fn with_layout(self, layout: Arc<dyn KernelLayout>) -> Self {
        Self {
            layout: Some(layout),
            ..self
        }
    }

    /// The storage.
    pub fn bag(&self) -> BagId {
        self.bag
    }

    /// The model's name for the tensor, or empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How an element is stored.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// How a stored integer maps to a real number.
    pub fn quant(&self) -> Option<&Quant> {
        self.ty.quant.as_ref()
    }

    /// The type without its shape.
    pub fn element(&self) -> ElementType {
        self.ty.element()
    }

    /// The shape, once it is known.
    pub fn shape(&self) -> Option<&Shape> {
        self.ty().map(|ty| &ty.shape)
    }

    /// The whole type, once the shape is known.
    pub fn ty(&self) -> Option<&TensorType> {
        self.shaped.then_some(&self.ty)
    }

    /// Whether both have the same element type, and the same shape or none yet.
    pub fn has_type_of(&self, other: &Self) -> bool {
        self.shaped == other.shaped && self.ty == other.ty
    }

    /// Whether it views the whole bag in row-major order by construction.
    pub fn is_dense(&self) -> bool {
        self.view.is_none()
    }

    /// Which elements of the bag it picks, once the shape is known.
    pub fn view(&self) -> Option<View> {
        self.view
            .as_deref()
            .cloned()
            .or_else(|| self.shape().map(View::dense))
    }

    /// How a convolution is to read it as a filter. No label means [`Nhwc`](crate::Nhwc).
    pub fn layout(&self) -> Option<&Arc<dyn KernelLayout>> {
        self.layout.as_ref()
    }

    pub(crate) fn set_shape(&mut self, shape: Option<Shape>) {
        self.shaped = shape.is_some();
        self.ty.shape = shape.unwrap_or_default();
    }
}
