//! Which tensor of the reference goes with which of the candidate.

use std::collections::{HashMap, HashSet};

use coco_ir::{Module, ObjectId};
use nncc_core::Op;

use crate::tensors::Tensors;
use crate::{Error, Model, Port, Quant, Result, Tensor, TensorType};

/// What quantisers append to the name of a float tensor.
const SUFFIXES: [&str; 2] = ["_quantized", "_int8"];

pub(super) struct Pair {
    /// The reference's name for it.
    pub(super) theirs: String,
    /// The candidate's name for it.
    pub(super) ours: String,
    /// In the candidate, as imported.
    pub(super) object: ObjectId,
    /// ONNX gives a quantisation only to those who read a tensor.
    quant: Option<Quant>,
}

impl Pair {
    fn new(module: &Module, theirs: &str, ours: &str, object: ObjectId) -> Self {
        let quant = module
            .bag_of(object)
            .objects()
            .find_map(|view| module[view].quant())
            .cloned();
        Self {
            theirs: theirs.into(),
            ours: ours.into(),
            object,
            quant,
        }
    }

    /// The candidate's tensor with its quantisation.
    pub(super) fn typed(&self, found: &Tensor) -> Tensor {
        let quant = found.ty().quant.clone().or_else(|| self.quant.clone());
        found
            .with_type(TensorType {
                quant,
                ..found.ty().clone()
            })
            .unwrap_or_else(|_| found.clone())
    }
}

/// For each of `wanted`, the position of its partner among as many `offered`.
pub(super) fn ports(wanted: &[Port], offered: &[Port]) -> Vec<usize> {
    let positions: HashMap<_, _> = offered
        .iter()
        .enumerate()
        .map(|(n, port)| (&port.name, n))
        .collect();
    let named: Option<Vec<_>> = wanted
        .iter()
        .map(|port| positions.get(&port.name).copied())
        .collect();
    named
        .filter(|_| positions.len() == offered.len())
        .unwrap_or_else(|| (0..wanted.len()).collect())
}

/// In the candidate's order. A tensor that its passes remove is left out, so that they still run as
/// usual.
pub(super) fn with_model(reference: &Model, candidate: &Model) -> Vec<Pair> {
    let module = &candidate.0.source.module;
    let theirs = Tensors::of(&reference.0.source.module);
    let kept: HashSet<_> = Tensors::of(&candidate.code().module)
        .computed
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    let pairs = Tensors::of(module)
        .computed
        .into_iter()
        .filter(|(name, _)| kept.contains(name));
    let pairs = pairs.filter_map(|(name, object)| {
        let producer = module.bag_of(object).producer().map(|instr| &module[instr]);
        let quantizer = producer.filter(|instr| matches!(instr.op(), Some(Op::Requantize(_))));
        let unquantized = quantizer
            .map(|instr| &module[instr.inputs()[0]])
            .filter(|x| x.dtype().is_float());
        let stems = SUFFIXES
            .iter()
            .filter_map(|suffix| name.strip_suffix(suffix));
        let mut names = [name]
            .into_iter()
            .chain(unquantized.map(|x| x.name()))
            .chain(stems);
        Some(Pair::new(
            module,
            names.find(|name| theirs.get(name).is_some())?,
            name,
            object,
        ))
    });
    // Where a float tensor and its quantised form have one partner, the latter is what the next
    // layer sees.
    let mut pairs: Vec<_> = pairs.rev().collect();
    let mut seen = HashSet::new();
    pairs.retain(|pair| seen.insert(pair.theirs.clone()));
    pairs.reverse();
    pairs
}

type Saved<T> = Vec<(T, Tensor)>;

/// The saved tensors that are inside the candidate, in its order, and those that are its outputs.
pub(super) fn with_saved(
    saved: &[(String, Tensor)],
    candidate: &Model,
) -> Result<(Saved<Pair>, Saved<usize>)> {
    let module = &candidate.0.source.module;
    let mut unpaired: HashMap<_, _> = saved
        .iter()
        .map(|(name, tensor)| (&**name, tensor))
        .collect();
    let outputs = candidate
        .outputs()
        .iter()
        .enumerate()
        .filter_map(|(n, port)| {
            Some((
                n,
                unpaired
                    .remove(&*port.name)
                    .or_else(|| unpaired.remove(&*format!("output_{n}")))?
                    .clone(),
            ))
        });
    let outputs: Vec<_> = outputs.collect();
    let pairs = Tensors::of(module).computed.into_iter();
    let pairs = pairs.filter_map(|(name, object)| {
        Some((
            Pair::new(module, name, name, object),
            unpaired.remove(name)?.clone(),
        ))
    });
    let pairs: Vec<_> = pairs.collect();
    match unpaired.keys().min() {
        Some(name) => Err(Error::Argument(format!(
            "the model computes no tensor {name:?}; name each saved tensor as the model does, or output_0 and so on"
        ))),
        None if saved.is_empty() => Err(Error::Argument(
            "there are no saved tensors to compare with".into(),
        )),
        None => Ok((pairs, outputs)),
    }
}
