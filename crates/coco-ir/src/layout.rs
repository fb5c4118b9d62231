//! The order in which a convolution's filter lies in memory.

use std::any::{Any, TypeId};
use std::fmt;

use nncc_core::{ElementType, Result, Shape, TensorType};

/// Maps the four coordinates of a filter to an element of its storage. Other crates may add their
/// own.
///
/// The text form shows a layout as it displays itself: a word, then any parameters in parentheses.
/// Two layouts of one type that display alike must be the same.
pub trait KernelLayout: Any + fmt::Debug + fmt::Display + Send + Sync {
    /// Which axis of the object's shape stands for each coordinate, for its length and its
    /// quantisation.
    fn axes(&self) -> KernelIndex;

    /// Where the element at `index` lies in a filter with these `lengths`.
    ///
    /// Unless overridden, the storage is row-major over the object's shape.
    fn position(&self, lengths: KernelIndex, index: KernelIndex) -> usize {
        let axes = self.axes().to_nhwc();
        let lengths = lengths.to_nhwc();
        let index = index.to_nhwc();
        let stride = |axis| {
            (0..4)
                .filter(|&n| axes[n] > axis)
                .map(|n| lengths[n])
                .product::<usize>()
        };
        (0..4).map(|n| index[n] * stride(axes[n])).sum()
    }
}

impl dyn KernelLayout {
    /// The static ID of the implementation.
    pub fn id(&self) -> LayoutId {
        LayoutId((self as &dyn Any).type_id())
    }

    /// The type that a filter of type `stored` has once it is reordered to [`Nhwc`].
    pub fn reordered(&self, stored: &TensorType) -> Result<TensorType> {
        let order = self.axes().to_nhwc();
        ensure!(
            (0..4).all(|axis| order.contains(&axis)),
            "the layout {self} does not name each axis once"
        );
        ensure!(
            stored.shape.rank() == 4,
            "a filter in the layout {self} needs 4 axes, found {stored}"
        );
        Ok(self
            .reordered_element(&stored.element())
            .shaped(Shape::new(order.map(|axis| stored.shape[axis]))?))
    }

    /// The same for the element type alone: scales along an axis follow that axis.
    pub fn reordered_element(&self, stored: &ElementType) -> ElementType {
        let moved = |axis| {
            self.axes()
                .to_nhwc()
                .iter()
                .position(|&from| Some(from) == axis)
        };
        let quant = stored.quant.as_ref().map(|quant| {
            moved(quant.axis()).map_or_else(|| quant.clone(), |axis| quant.along(axis))
        });
        ElementType {
            dtype: stored.dtype,
            quant,
        }
    }
}

/// Tells implementations of [`KernelLayout`] apart: equal IDs mean the same type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LayoutId(TypeId);

impl LayoutId {
    /// The ID of `L`.
    pub const fn of<L: KernelLayout>() -> Self {
        Self(TypeId::of::<L>())
    }
}

/// A number for each coordinate of a filter: an index, a length or an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelIndex {
    /// The output channel.
    pub n: usize,
    /// The input channel within its group.
    pub channel: usize,
    /// The vertical tap.
    pub row: usize,
    /// The horizontal tap.
    pub column: usize,
}

impl KernelIndex {
    /// The numbers in the order that [`Op::Conv`](nncc_core::Op::Conv) expects.
    pub fn to_nhwc(self) -> [usize; 4] {
        [self.n, self.row, self.column, self.channel]
    }
}

/// `[n, row, column, channel]`: what TFLite writes and [`Op::Conv`](nncc_core::Op::Conv) expects.
#[derive(Clone, Copy, Debug)]
pub struct Nhwc;

impl KernelLayout for Nhwc {
    fn axes(&self) -> KernelIndex {
        KernelIndex {
            n: 0,
            channel: 3,
            row: 1,
            column: 2,
        }
    }
}

impl fmt::Display for Nhwc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nhwc")
    }
}

/// `[n, channel, row, column]`: what ONNX and Caffe write.
#[derive(Clone, Copy, Debug)]
pub struct Nchw;

impl KernelLayout for Nchw {
    fn axes(&self) -> KernelIndex {
        KernelIndex {
            n: 0,
            channel: 1,
            row: 2,
            column: 3,
        }
    }
}

impl fmt::Display for Nchw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nchw")
    }
}

/// Any other order, given by the axis of each coordinate.
#[derive(Clone, Copy, Debug)]
pub struct Generic(pub KernelIndex);

impl Generic {
    /// `[1, row, column, n]`: TFLite's depthwise filters.
    pub const DEPTHWISE: Self = Self(KernelIndex {
        n: 3,
        channel: 0,
        row: 1,
        column: 2,
    });
}

impl KernelLayout for Generic {
    fn axes(&self) -> KernelIndex {
        self.0
    }
}

impl fmt::Display for Generic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let KernelIndex {
            n,
            channel,
            row,
            column,
        } = self.0;
        write!(f, "generic({n}, {channel}, {row}, {column})")
    }
}
