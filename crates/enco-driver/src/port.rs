//! The description of a model's input or output.

use std::fmt;

use coco_ir::Module;

use crate::{DType, Dim, Error, Quant, Result, Shape};

/// An input or output as the model declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// How an element is stored.
    pub dtype: DType,
    /// How a stored integer maps to a real number.
    pub quant: Option<Quant>,
    /// Its axes, unless even their number is open.
    pub dims: Option<Vec<Dim>>,
}

impl Port {
    pub(crate) fn of(module: &Module, port: &coco_ir::Port) -> Self {
        let object = &module[port.object];
        let known = object.shape().map(|shape| shape.iter().copied().map(Dim::Fixed).collect());
        let dims = known.or_else(|| port.dims.clone());
        Self { name: port.name.clone(), dtype: object.dtype(), quant: object.quant().cloned(), dims }
    }

    /// The shape that the model fixes or suggests.
    pub fn default_shape(&self) -> Result<Shape> {
        let open = |what: String| Error::Argument(format!("input {:?} leaves {what} open", self.name));
        let dims = self.dims.as_ref().ok_or_else(|| open("its shape".into()))?;
        let lengths = dims.iter().enumerate().map(|(axis, dim)| match dim {
            Dim::Fixed(length) | Dim::Open { default: Some(length), .. } => Ok(*length),
            Dim::Open { name, .. } if name.is_empty() => Err(open(format!("the length of axis {axis}"))),
            Dim::Open { name, .. } => Err(open(format!("the length of axis {axis}, {name:?},"))),
        });
        Ok(Shape::new(lengths.collect::<Result<Vec<_>>>()?)?)
    }
}

/// As in `"image": float32[batch, 3, 224, 224]`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims =
            self.dims.as_ref().map(|dims| dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "));
        write!(f, "{:?}: {}[{}]", self.name, self.dtype, dims.as_deref().unwrap_or("..."))
    }
}
