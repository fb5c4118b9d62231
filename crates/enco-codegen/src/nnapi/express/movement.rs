//! Operators that move elements without computing.

use nncc_core::op::{Indexing, PadMode};
use nncc_core::{Tensor, TensorType};

use super::operators::*;
use super::tensor::{keeps_type, resized};
use super::{NnapiTensor, Result, Writer};
use crate::nnapi::FeatureLevel::V1_2;
use crate::nnapi::model::Argument;

impl Writer {
    pub(super) fn concat(
        &mut self,
        axis: i64,
        inputs: &[NnapiTensor],
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let axis = y.shape.axis(axis)?;
        let mut parts = Vec::new();
        for part in inputs.iter().filter(|part| part.shape().count() > 0) {
            if part.ty.quant != y.quant {
                self.needs(V1_2, "joining tensors of different scales")?;
            }
            parts.push(part.kind().and_then(|_| part.around(axis))?);
        }
        let mut dims = parts[0].0.shape().to_vec();
        let along = parts[0].1;
        dims[along] = y.shape[axis];
        let parts: Vec<_> = parts.iter().map(|(part, _)| part).collect();
        self.apply(
            CONCATENATION,
            &parts,
            &[Argument::size(along)],
            &resized(y, dims)?,
        )
    }

    pub(super) fn pad(
        &mut self,
        mode: PadMode,
        inputs: &[NnapiTensor],
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let x = &inputs[0];
        require!(mode == PadMode::Constant, "NNAPI pads only with a constant");
        keeps_type(x, y)?;
        let constants: Option<Vec<_>> = inputs[1..].iter().map(NnapiTensor::constant).collect();
        let Some(constants) = constants else {
            refuse!("NNAPI pads only with a constant")
        };
        let amounts: Result<Vec<_>, _> = constants[0]
            .integers()?
            .into_iter()
            .map(usize::try_from)
            .collect();
        let Ok(amounts) = amounts else {
            refuse!("NNAPI's padding cannot crop")
        };
        let filler = match (constants.get(1).map(|value| value.numbers()[0]), x.quant()) {
            (Some(stored), Some((_, zero_point))) if stored != f64::from(zero_point) => {
                Some(Argument::Integer(stored as i64))
            }
            (Some(real), None) if real.to_bits() != 0 => Some(x.parameter(real as f32)?),
            _ => None,
        };
        self.padded(x, amounts.as_chunks().0, filler)
    }

    /// Without a `filler` it pads with a real zero.
    pub(super) fn padded(
        &mut self,
        x: &NnapiTensor,
        amounts: &[[usize; 2]],
        filler: Option<Argument>,
    ) -> Result<NnapiTensor> {
        require!(!amounts.is_empty(), "it only copies memory");
        if amounts.len() != 4 {
            self.needs(V1_2, "padding a tensor without 4 axes")?;
        }
        let dims = x
            .shape()
            .iter()
            .zip(amounts)
            .map(|(length, [before, after])| before + length + after);
        let y = resized(&x.ty, dims.collect::<Vec<_>>())?;
        let pairs = amounts
            .as_flattened()
            .iter()
            .map(|&amount| amount as i64)
            .collect();
        let operator = if filler.is_some() { PAD_V2 } else { PAD };
        let parameters: Vec<_> = [Argument::Integers(pairs, vec![amounts.len(), 2])]
            .into_iter()
            .chain(filler)
            .collect();
        self.apply(operator, &[x], &parameters, &y)
    }

    pub(super) fn tile(&mut self, x: &NnapiTensor, y: &TensorType) -> Result<NnapiTensor> {
        keeps_type(x, y)?;
        require!(!y.shape.is_empty(), "it only copies memory");
        let repeats: Vec<_> = y
            .shape
            .iter()
            .zip(x.shape().iter())
            .map(|(all, each)| all / each)
            .collect();
        self.apply(TILE, &[x], &[Argument::sizes(&repeats)], y)
    }

    /// Only indices that are known now can be kept from counting backwards, which NNAPI's cannot.
    pub(super) fn gather(
        &mut self,
        indexing: Indexing,
        x: &NnapiTensor,
        indices: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let Indexing::Slices { axis, batch: 0 } = indexing else {
            refuse!("NNAPI gathers only whole slices")
        };
        let Some(indices) = indices.constant() else {
            refuse!("NNAPI checks indices by other rules")
        };
        keeps_type(x, y)?;
        let (x, axis) = x.around(x.shape().axis(axis)?)?;
        let mut dims = x.shape().to_vec();
        let indices = indices.integers()?;
        let length = std::mem::replace(&mut dims[axis], indices.len()) as i64;
        require!(
            indices
                .iter()
                .all(|index| (-length..length).contains(index)),
            "an index is out of range"
        );
        let indices: Vec<_> = indices
            .iter()
            .map(|index| index.rem_euclid(length) as i32)
            .collect();
        self.admit(GATHER, &x)?;
        let arguments = vec![
            self.read(&x)?,
            Argument::size(axis),
            self.read(&Tensor::vector(&indices)?.into())?,
        ];
        self.push(GATHER, arguments, &resized(y, dims)?)
    }
}
