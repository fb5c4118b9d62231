//! What a conversion sees of its layer.

use std::cell::Cell;

use coco_ir::Builder;
use nncc_compose::{Result, ensure, invalid};
use nncc_core::{DType, Dim, Shape, Tensor, TensorType};

use crate::text::Message;

pub(crate) type Composer = nncc_compose::Composer<Builder>;
/// A blob. Its lengths follow the inputs', but its rank is always known.
pub(crate) type Expr<'c> = nncc_compose::Expr<'c, Builder>;

/// That of `[images, channels, rows, columns]`.
const IMAGE_RANK: usize = 4;

/// Declares an input of the network. Without a shape it is an image.
pub(crate) fn input<'c>(
    composer: &'c Composer,
    name: &str,
    shape: Option<&Vec<usize>>,
) -> Result<Expr<'c>> {
    let rank = shape.map_or(Ok(IMAGE_RANK), |dims| {
        Shape::new(dims.clone()).map(|shape| shape.rank())
    })?;
    let dim = |axis: usize| match shape.map(|dims| dims[axis]) {
        // A convolution would take a multiple of its channels for as many groups.
        Some(channels) if axis == 1 && rank >= IMAGE_RANK => Dim::Fixed(channels),
        default => Dim::Open {
            name: String::new(),
            default,
        },
    };
    let object =
        composer
            .builder()
            .input(name, DType::F32.into(), Some((0..rank).map(dim).collect()))?;
    Ok(composer.local(object, Some(rank)))
}

/// `x` with axes of length 1 appended until it has this rank.
pub(crate) fn extended(x: Expr<'_>, rank: i64) -> Expr<'_> {
    x.composer.attempt(|| {
        let own = x.known_rank()?;
        Ok(x.regroup(
            (0..rank.max(own))
                .map(|axis| i64::from(axis >= own))
                .collect::<Vec<_>>(),
        ))
    })
}

/// One layer while it is converted.
pub(crate) struct Layer<'a> {
    pub(crate) composer: &'a Composer,
    /// The message with the options of this type of layer.
    pub(crate) options: &'a Message,
    pub(crate) bottoms: &'a [Expr<'a>],
    pub(crate) tops: &'a [&'a str],
    /// The learned blobs.
    pub(crate) weights: &'a [Tensor],
    /// How many of them the conversion has asked for.
    pub(crate) used_weights: Cell<usize>,
}

impl<'a> Layer<'a> {
    /// The bottoms, of which there must be `N`.
    pub(crate) fn take<const N: usize>(&self) -> Result<[Expr<'a>; N]> {
        self.bottoms
            .try_into()
            .map_err(|_| invalid!("expected {N} bottoms, found {}", self.bottoms.len()))
    }

    /// The only bottom.
    pub(crate) fn bottom(&self) -> Result<Expr<'a>> {
        self.take().map(|[only]| only)
    }

    /// The option `axis`, counted from the start of `x`.
    pub(crate) fn axis(&self, x: Expr<'_>, default: i64) -> Result<i64> {
        x.known_axis(self.options.or("axis", default)?)
    }

    /// The learned blob `n`.
    pub(crate) fn weight(&self, n: usize) -> Result<&'a Tensor> {
        self.used_weights.update(|used| used.max(n + 1));
        let found = self.weights.len();
        self.weights
            .get(n)
            .ok_or_else(|| invalid!("the caffemodel has {found} blobs for it, which is too few"))
    }

    /// The learned blob `n`, in the shape that it is stored in.
    pub(crate) fn stored_weight(&self, n: usize) -> Result<Expr<'a>> {
        Ok(self.composer.constant(Ok(self.weight(n)?.clone())))
    }

    /// The learned blob `n` under another shape, in which one length may be left to follow from the
    /// others.
    pub(crate) fn shaped_weight(&self, n: usize, dims: &[Option<usize>]) -> Result<Expr<'a>> {
        let weight = self.weight(n)?;
        let known = Shape::new(dims.iter().flatten().copied().collect::<Vec<_>>())?;
        let rest = weight.shape().count() / known.count().max(1);
        let shape = Shape::new(
            dims.iter()
                .map(|dim| dim.unwrap_or(rest))
                .collect::<Vec<_>>(),
        )?;
        let fits = shape.count() == weight.shape().count() && shape.count() > 0;
        ensure!(
            fits,
            "its blob {n} has the shape {}, which does not suit its options",
            weight.shape()
        );
        Ok(self
            .composer
            .constant(weight.with_type(TensorType::new(DType::F32, shape))))
    }

    /// The second learned blob, unless the layer has no bias.
    pub(crate) fn bias(&self, outputs: usize) -> Result<Option<Expr<'a>>> {
        self.options
            .or("bias_term", true)?
            .then(|| self.shaped_weight(1, &[Some(outputs)]))
            .transpose()
    }

    /// Refuses a layer that learns more blobs than it used, as a fork's version of it may. One that
    /// learns nothing may share its name with one that does.
    pub(crate) fn check_weights_used(&self) -> Result<()> {
        let found = self.weights.len();
        let used = self.used_weights.get();
        ensure!(
            used == 0 || used == found,
            "the caffemodel has {found} blobs for it, but its options call for {used}"
        );
        Ok(())
    }
}
