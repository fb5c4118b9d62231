//! Convolutions and matrix products with constant weights.

use std::collections::BTreeMap;

use coco_ir::{Instr, InstrId, InstrKind, Place};
use enco::{DType, Model, Tensor};
use ndarray::{Array2, ArrayView2, ArrayViewD};
use nncc_core::Op;
use nncc_core::op::{Conv, FeatureLayout, MatMul, Unary};

use super::build::Source;
use super::{Channels, Node, options};
use crate::Result;
use crate::fit::BLOCK;
use crate::formats::{Entry, Rule};

pub(crate) enum LayerKind {
    Conv(Conv),
    Transposed(FeatureLayout),
    Dense,
}

/// It reads its node's first input.
pub(crate) struct Layer {
    pub(crate) kind: LayerKind,
    /// `[filters, taps..., channels of a group]`
    pub(crate) dims: Vec<usize>,
    /// A row for each filter.
    pub(crate) weights: Array2<f32>,
    /// Zeros if the file has none.
    pub(crate) bias: Vec<f32>,
    /// Whether the file has a place for one.
    pub(crate) takes_bias: bool,
    /// The table of embeddings that has the same numbers, as in many language models.
    pub(crate) tied_table: Option<String>,
}

fn has_weights(op: &Op) -> bool {
    matches!(op, Op::Conv(_) | Op::ConvTranspose(_) | Op::MatMul(_))
}

impl Layer {
    /// If the instructions are one layer, with at most a reshape before it and a clamp after.
    pub(super) fn find(
        source: &Source<'_>,
        instrs: &[InstrId],
        entry: &Entry,
    ) -> Result<Option<Self>> {
        let module = &source.code.module;
        let mut rest = instrs.iter().map(|&id| &module[id]).filter(|instr| {
            let is_float = module[instr.outputs()[0]].dtype() == DType::F32;
            is_float
                && !matches!(
                    instr.op(),
                    Some(Op::Reshape(_) | Op::Unary(Unary::Clamp(_)))
                )
        });
        let (Some(instr), None) = (rest.next(), rest.next()) else {
            return Ok(None);
        };
        let Some(op) = instr.op().filter(|op| has_weights(op)) else {
            return Ok(None);
        };
        if instr.inputs()[1..]
            .iter()
            .take(2)
            .any(|&x| source.is_computed(x))
        {
            return Ok(None);
        }

        let filter = instr.inputs()[1];
        let stored = source.evaluate(filter)?;
        let mut array = ArrayViewD::from_shape(stored.shape().dims(), stored.values::<f32>()?)
            .expect("a tensor fills its shape");
        if let Some(layout) = module[filter].layout() {
            array = array.permuted_axes(layout.axes().to_nhwc().to_vec());
        }
        let kind = match op {
            Op::Conv(conv) => LayerKind::Conv(conv.clone()),
            Op::ConvTranspose(transposed) => LayerKind::Transposed(transposed.conv.layout),
            Op::MatMul(product) if array.ndim() == 2 && !product.transpose_a => {
                if !product.transpose_b {
                    array = array.reversed_axes();
                }
                LayerKind::Dense
            }
            _ => return Ok(None),
        };
        let dims = array.shape().to_vec();
        if array.is_empty() || array.iter().any(|weight| !weight.is_finite()) {
            return Ok(None);
        }
        let rows = array
            .to_shape((dims[0], array.len() / dims[0]))
            .expect("the counts are equal");
        let mut bias = match instr.inputs().get(2) {
            Some(&bias) => source.evaluate(bias)?.values()?.to_vec(),
            None => Vec::new(),
        };
        bias.resize(dims[0], 0.0);
        Ok(Some(Self {
            kind,
            weights: rows.as_standard_layout().into_owned(),
            dims,
            bias,
            takes_bias: entry.rule == Rule::Layer { takes_bias: true },
            tied_table: None,
        }))
    }

    pub(super) fn tie(&mut self, tables: &BTreeMap<String, Tensor>) {
        let is_equal = |table: &Tensor| {
            table.shape().dims() == self.dims && table.values().ok() == self.weights.as_slice()
        };
        let tied = tables
            .iter()
            .find(|(_, table)| self.depth().is_multiple_of(BLOCK) && is_equal(table));
        self.tied_table = tied.map(|(name, _)| name.clone());
    }

    pub(crate) fn filters(&self) -> usize {
        self.dims[0]
    }

    /// The channels that one filter reads.
    pub(crate) fn depth(&self) -> usize {
        self.dims[self.dims.len() - 1]
    }

    pub(crate) fn layout(&self) -> FeatureLayout {
        match &self.kind {
            LayerKind::Conv(conv) => conv.layout,
            LayerKind::Transposed(layout) => *layout,
            LayerKind::Dense => FeatureLayout::ChannelsLast,
        }
    }

    /// Whether each weight meets only one of these channels of the input. A dense layer may take
    /// several pixels as one row.
    pub(crate) fn tells_apart(&self, channels: Channels) -> bool {
        channels.layout == self.layout()
            && match self.kind {
                LayerKind::Dense => self.depth().is_multiple_of(channels.count),
                _ => channels.count.is_multiple_of(self.depth()),
            }
    }

    /// The number of groups, for an input with so many channels.
    pub(crate) fn groups(&self, channels: usize) -> usize {
        match self.kind {
            LayerKind::Dense => 1,
            _ => (channels / self.depth()).max(1),
        }
    }

    /// For each weight of a filter, the item of its input channel. There is one for all, or one for
    /// each channel that it [tells apart](Self::tells_apart).
    pub(crate) fn along_filter<'a, T>(
        &self,
        filter: usize,
        items: &'a [T],
    ) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let groups = self.groups(items.len());
        let width = items.len() / groups;
        let group = filter / (self.filters() / groups);
        items[group * width..][..width]
            .iter()
            .cycle()
            .take(self.weights.ncols())
    }
}

impl Node {
    /// Its layer, with these parameters.
    pub(crate) fn with_weights(&self, weights: ArrayView2<'_, f32>, bias: &[f32]) -> Result<Model> {
        let layer = self.layer.as_ref().expect("only a layer has weights");
        let mut code = self.code.clone();
        let weights = weights.as_standard_layout();
        let weights = Tensor::from_slice(&layer.dims, weights.as_slice().expect("it is in order"))?;
        let parameters = [weights, Tensor::vector(bias)?].map(|value| code.add_constant("", value));
        let module = &mut code.module;
        let id = module
            .region_instrs(module.main())
            .filter(|&id| module[id].op().is_some_and(has_weights))
            .last()
            .expect("the layer was found there");
        let old = module[id].clone();
        let op = match old.op() {
            Some(Op::MatMul(product)) => InstrKind::Eval(Op::MatMul(MatMul {
                transpose_b: true,
                ..product.clone()
            })),
            _ => old.kind().clone(),
        };
        let sizes = old.inputs().get(3..).unwrap_or_default();
        let inputs = [&old.inputs()[..1], &parameters, sizes].concat();
        let next = module
            .region_instrs(module.main())
            .skip_while(|&other| other != id)
            .nth(1);
        let block = old.block().expect("it is in the code");
        module.remove_instr(id);
        let place = next.map_or(Place::End(block), Place::Before);
        module.add_instr(place, Instr::new(op, &inputs, old.outputs()));
        Ok(Model::from_code(code, &options())?)
    }
}
