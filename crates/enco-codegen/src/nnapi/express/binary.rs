//! Functions of two or three elements, with broadcasting.

use nncc_core::TensorType;
use nncc_core::op::{Binary, BinaryKind, Clamp};

use super::operators::*;
use super::tensor::{keeps_type, resized, same_type};
use super::unary::activation;
use super::{NnapiTensor, Result, Writer, fixed_point};

impl Writer {
    pub(super) fn binary(
        &mut self,
        binary: Binary,
        a: &NnapiTensor,
        b: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let Binary { kind, clamp } = binary;
        require!(
            kind != BinaryKind::FusedAdd,
            "NNAPI would round its sums differently"
        );
        same_type(a, &b.ty)?;
        if !kind.is_comparison() {
            same_type(a, y)?;
        }
        require!(
            clamp == Clamp::NONE || Kind::of(y)?.can_reshape(),
            "NNAPI does not clamp {}",
            y.dtype
        );
        if let (Some((left, _)), Some((right, _))) = (a.quant(), b.quant()) {
            fixed_point::binary(kind, [left, right], y)?;
        }
        let operator = match kind {
            BinaryKind::Add => ADD,
            BinaryKind::Sub => SUB,
            BinaryKind::Mul => MUL,
            BinaryKind::Div => DIV,
            BinaryKind::Pow => POW,
            BinaryKind::Prelu => PRELU,
            BinaryKind::Min => keeps_type(a, y).and(keeps_type(b, y)).map(|()| MINIMUM)?,
            BinaryKind::Max => keeps_type(a, y).and(keeps_type(b, y)).map(|()| MAXIMUM)?,
            BinaryKind::Equal => EQUAL,
            BinaryKind::NotEqual => NOT_EQUAL,
            BinaryKind::Less => LESS,
            BinaryKind::LessEqual => LESS_EQUAL,
            BinaryKind::And => LOGICAL_AND,
            BinaryKind::Or => LOGICAL_OR,
            BinaryKind::SquaredDifference if y.dtype == nncc_core::DType::F32 => {
                let difference = self.combined(a, BinaryKind::Sub, b)?;
                return self.binary(
                    Binary {
                        kind: BinaryKind::Mul,
                        clamp,
                    },
                    &difference,
                    &difference,
                    y,
                );
            }
            _ => refuse!("NNAPI has no such function of {}", a.ty.dtype),
        };
        let (parameters, rest) = match (kind, activation(clamp)) {
            (
                BinaryKind::Add | BinaryKind::Sub | BinaryKind::Mul | BinaryKind::Div,
                (fused, rest),
            ) => (vec![fused], rest),
            _ => (Vec::new(), clamp),
        };
        let [left, right, dims] = merged([a.shape(), b.shape(), &y.shape]);
        let a = a.reshaped(left)?;
        let b = b.reshaped(right)?;
        let result = self.apply(operator, &[&a, &b], &parameters, &resized(y, dims)?)?;
        let result = self.clamp(result, rest)?;
        self.result(result, y)
    }

    /// A function of two values, in the type of the first.
    pub(super) fn combined(
        &mut self,
        a: &NnapiTensor,
        kind: BinaryKind,
        b: &NnapiTensor,
    ) -> Result<NnapiTensor> {
        self.binary(
            kind.into(),
            a,
            b,
            &a.ty.element().shaped(a.shape().broadcast(b.shape())?),
        )
    }

    pub(super) fn affine(&mut self, axis: i64, inputs: &[NnapiTensor]) -> Result<NnapiTensor> {
        let x = &inputs[0];
        let axis = inputs[0].shape().axis(axis)?;
        let along = [vec![x.shape()[axis]], vec![1; x.shape().rank() - axis - 1]].concat();
        let scaled = self.combined(x, BinaryKind::Mul, &inputs[1].reshaped(along.clone())?)?;
        self.combined(&scaled, BinaryKind::Add, &inputs[2].reshaped(along)?)
    }

    pub(super) fn select(&mut self, inputs: &[NnapiTensor], y: &TensorType) -> Result<NnapiTensor> {
        require!(
            inputs.iter().all(|x| *x.shape() == y.shape),
            "NNAPI's SELECT does not broadcast"
        );
        require!(
            Kind::of(y)? != Kind::Boolean,
            "NNAPI has no SELECT among booleans"
        );
        inputs[1..].iter().try_for_each(|x| keeps_type(x, y))?;
        self.apply(SELECT, &[&inputs[0], &inputs[1], &inputs[2]], &[], y)
    }
}

/// The shapes of two inputs and their result. If there are over four axes, neighbours that
/// broadcast alike are joined.
fn merged(shapes: [&[usize]; 3]) -> [Vec<usize>; 3] {
    let rank = shapes[2].len();
    if rank <= 4 {
        return shapes.map(<[usize]>::to_vec);
    }
    let lengths = |axis: usize| {
        shapes.map(|shape| {
            (axis + shape.len())
                .checked_sub(rank)
                .map_or(1, |n| shape[n])
        })
    };
    let axes: Vec<_> = (0..rank)
        .map(lengths)
        .filter(|lengths| lengths[2] > 1)
        .collect();
    let runs = || axes.chunk_by(|a, b| a.map(|length| length == 1) == b.map(|length| length == 1));
    [0, 1, 2].map(|n| {
        runs()
            .map(|run| run.iter().map(|lengths| lengths[n]).product())
            .collect()
    })
}
