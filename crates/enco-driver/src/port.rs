//! The description of a model's input or output.

use std::fmt;

use coco_ir::Module;
use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::{DType, Dim, Error, Quant, Result, Shape, Tensor, TensorType, reals};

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
        let known = object
            .shape()
            .map(|shape| shape.iter().copied().map(Dim::Fixed).collect());
        let dims = known.or_else(|| port.dims.clone());
        Self {
            name: port.name.clone(),
            dtype: object.dtype(),
            quant: object.quant().cloned(),
            dims,
        }
    }

    /// The least and the greatest real number that it can hold, if it is quantised as a whole.
    pub fn range(&self) -> Option<[f64; 2]> {
        reals::range(self.dtype, self.quant.as_ref())
    }

    /// A tensor for this port that stands for these real numbers as nearly as it can.
    pub fn encode(&self, shape: Shape, values: &[f64]) -> Result<Tensor> {
        reals::encode(
            TensorType {
                dtype: self.dtype,
                quant: self.quant.clone(),
                shape,
            },
            values,
        )
    }

    /// The shape that the model fixes or suggests.
    pub fn default_shape(&self) -> Result<Shape> {
        let open =
            |what: String| Error::Argument(format!("input {:?} leaves {what} open", self.name));
        let dims = self.dims.as_ref().ok_or_else(|| open("its shape".into()))?;
        let lengths = dims.iter().enumerate().map(|(axis, dim)| match dim {
            Dim::Fixed(length)
            | Dim::Open {
                default: Some(length),
                ..
            } => Ok(*length),
            Dim::Open { name, .. } if name.is_empty() => {
                Err(open(format!("the length of axis {axis}")))
            }
            Dim::Open { name, .. } => Err(open(format!("the length of axis {axis}, {name:?},"))),
        });
        Ok(Shape::new(lengths.collect::<Result<Vec<_>>>()?)?)
    }
}

/// As in `"image": float32[batch, 3, 224, 224]`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims = self.dims.as_ref().map(|dims| {
            dims.iter()
                .map(Dim::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        });
        write!(
            f,
            "{:?}: {}[{}]",
            self.name,
            self.dtype,
            dims.as_deref().unwrap_or("...")
        )
    }
}

/// An open axis is its name, or nothing.
impl Serialize for Port {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        #[serde(untagged)]
        enum Axis<'a> {
            Fixed(usize),
            Open(Option<&'a String>),
        }
        let axis = |dim| match dim {
            &Dim::Fixed(length) => Axis::Fixed(length),
            Dim::Open { name, .. } => Axis::Open(Some(name).filter(|name| !name.is_empty())),
        };
        let (scale, zero_point) = self.quant.as_ref().and_then(Quant::uniform).unzip();
        let mut fields = serializer.serialize_struct("Port", 6)?;
        fields.serialize_field("name", &self.name)?;
        fields.serialize_field("type", self.dtype.name())?;
        fields.serialize_field(
            "shape",
            &self
                .dims
                .as_ref()
                .map(|dims| dims.iter().map(axis).collect::<Vec<_>>()),
        )?;
        fields.serialize_field("scale", &scale.map(f64::from))?;
        fields.serialize_field("zero_point", &zero_point)?;
        fields.serialize_field("range", &self.range())?;
        fields.end()
    }
}
