//! A convolution or a matrix product, and what its [`Epilogue`] can do.

use neurun_core::{Cause, EpilogueOp, Graph, OperandId, OperationId};
use nncc_core::op::{BinaryKind, Clamp, FeatureLayout, PadMode, Rounding};
use nncc_core::{DType, Op};

use super::{Free, binary, next, values};
use crate::select::{Epilogue, FusedEpilogue, HostTensor, Selector};

/// The operations of the chain that `first` is part of.
pub(super) fn claim(
    graph: &Graph,
    first: OperationId,
    free: Free<'_>,
    is_roomy: bool,
) -> Option<Vec<OperationId>> {
    // The padding of an addend may be offered before the convolution that it goes with.
    let partner = || {
        let add = graph.sole_use(graph[first].outputs[0])?;
        graph[add]
            .inputs
            .iter()
            .filter_map(|&x| graph.definition(x))
            .find(|&id| id != first && free(id))
    };
    let head = if matches!(graph[first].op, Op::Pad(_)) {
        partner()?
    } else {
        first
    };
    Some(Chain::from(graph, head, free, is_roomy)?.members)
        .filter(|members| members.contains(&first))
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Option<Result<(), Cause>> {
    let Chain {
        members,
        end,
        epilogue,
        ..
    } = group
        .iter()
        .find_map(|&head| Chain::from(graph, head, &|id| group.contains(&id), true))?;
    (members.len() == group.len()).then_some(())?;
    let head = &graph[members[0]];
    Some(selector.linear(
        &head.op,
        &values(graph, &head.inputs),
        &HostTensor::of(graph, end),
        epilogue,
    ))
}

struct Chain<'a> {
    graph: &'a Graph,
    members: Vec<OperationId>,
    /// What the last of them gives.
    end: OperandId,
    epilogue: Epilogue,
}

impl<'a> Chain<'a> {
    /// The longest chain that starts at `head`, if that is an operation with an epilogue.
    fn from(graph: &'a Graph, head: OperationId, free: Free<'_>, is_roomy: bool) -> Option<Self> {
        let operation = &graph[head];
        let clamp = match &operation.op {
            Op::Conv(conv) if conv.layout == FeatureLayout::ChannelsLast => conv.clamp,
            Op::MatMul(product) if graph[operation.inputs[1]].ty.shape.rank() > 1 => product.clamp,
            Op::BlockwiseMatMul(_) => Clamp::NONE,
            _ => return None,
        };
        let mut chain = Self {
            graph,
            members: vec![head],
            end: operation.outputs[0],
            epilogue: Epilogue::clamp(clamp),
        };
        let quantised =
            [operation.inputs[0], chain.end].map(|x| (graph[x].ty.dtype.size(), graph[x].ty.dtype));
        if matches!(quantised, [(1, _), (_, DType::I32)]) {
            chain.take_scaling(free)?;
        } else if quantised != [(4, DType::F32); 2] {
            return None;
        }
        let has_addend = chain.take_addend(free).is_some();
        while chain.take_function(free).is_some() {}
        let is_float_product =
            !matches!(operation.op, Op::Conv(_)) && quantised == [(4, DType::F32); 2];
        if is_roomy && is_float_product && !has_addend {
            chain.take_gate(free);
        }
        if is_roomy && !has_addend {
            chain.take_quantization(free);
        }
        Some(chain)
    }

    fn join(&mut self, id: OperationId) {
        self.members.push(id);
        self.end = self.graph[id].outputs[0];
    }

    fn append(&mut self, op: EpilogueOp<HostTensor>) {
        self.epilogue.extend([op]);
    }

    fn append_binary(&mut self, kind: BinaryKind, operand: OperandId, clamp: Clamp) {
        self.append(EpilogueOp::Binary {
            kind,
            operand: HostTensor::of(self.graph, operand),
            is_reversed: false,
        });
        self.epilogue.extend(Epilogue::clamp(clamp));
    }

    /// Integer sums that are cast, scaled, and perhaps shifted.
    fn take_scaling(&mut self, free: Free<'_>) -> Option<()> {
        let graph = self.graph;
        let cast = next(self.graph, self.end, free)?;
        let real = *graph[cast].outputs.first()?;
        let channels = *graph[self.end].ty.shape.last()?;
        let by_channel = |x: OperandId| {
            graph[x].ty.shape.last() == Some(&channels) && graph[x].ty.shape.count() == channels
        };
        let (multiply, factor, clamp) = binary(self.graph, real, BinaryKind::Mul, free)?;
        let is_cast = graph[cast].op == Op::Cast && graph[real].ty.dtype == DType::F32;
        (is_cast && (graph[factor].ty.shape.count() == 1 || by_channel(factor))).then_some(())?;
        [cast, multiply].into_iter().for_each(|id| self.join(id));
        self.append(EpilogueOp::Cast);
        self.append_binary(BinaryKind::Mul, factor, clamp);
        let shift = binary(graph, self.end, BinaryKind::Add, free);
        if let Some((add, shift, clamp)) =
            shift.filter(|&(_, shift, _)| clamp == Clamp::NONE && by_channel(shift))
        {
            self.join(add);
            self.append_binary(BinaryKind::Add, shift, clamp);
        }
        Some(())
    }

    fn take_addend(&mut self, free: Free<'_>) -> Option<()> {
        let graph = self.graph;
        let (add, mut addend, clamp) = binary(graph, self.end, BinaryKind::Add, free)?;
        let is_clamped = matches!(self.epilogue.ops().last(), Some(EpilogueOp::Unary(_)));
        (!is_clamped && graph[addend].ty == graph[self.end].ty).then_some(())?;
        let pad = graph
            .definition(addend)
            .filter(|&id| free(id) && graph.sole_use(addend).is_some());
        if let Some(pad) =
            pad.filter(|&id| self.epilogue.ops().is_empty() && appends_channels(graph, id))
        {
            self.members.push(pad);
            addend = graph[pad].inputs[0];
        }
        self.join(add);
        self.append_binary(BinaryKind::Add, addend, clamp);
        Some(())
    }

    /// After integer sums that are scaled by constants, a quantisation by ONNX's rule.
    fn take_quantization(&mut self, free: Free<'_>) -> Option<()> {
        let graph = self.graph;
        let id = next(graph, self.end, free)
            .filter(|&id| graph[id].op == Op::Requantize(Rounding::HalfEven))?;
        let ty = &graph[graph[id].outputs[0]].ty;
        let quant = ty.quant.as_ref()?;
        let has_constant_terms = self.epilogue.ops().iter().all(|op| match op {
            EpilogueOp::Binary { operand, .. } => operand.operand().is_none(),
            _ => true,
        });
        let suits = matches!(self.epilogue.ops(), [EpilogueOp::Cast, ..])
            && has_constant_terms
            && ty.dtype.size() == 1
            && quant.axis().is_none_or(|axis| axis + 1 == ty.shape.rank());
        suits.then_some(())?;
        self.append(EpilogueOp::Quantize);
        self.join(id);
        Some(())
    }

    /// The other half of a gated feed-forward layer.
    fn take_gate(&mut self, free: Free<'_>) -> Option<()> {
        let graph = self.graph;
        let (multiply, gate, clamp) = binary(graph, self.end, BinaryKind::Mul, free)?;
        (clamp == Clamp::NONE && graph[gate].ty == graph[self.end].ty).then_some(())?;
        self.join(multiply);
        self.append_binary(BinaryKind::Mul, gate, clamp);
        Some(())
    }

    /// One more function, if the kernels have room for it.
    fn take_function(&mut self, free: Free<'_>) -> Option<()> {
        let id = next(self.graph, self.end, free)?;
        let Op::Unary(function) = self.graph[id].op else {
            return None;
        };
        let longer = self.epilogue.clone().then(EpilogueOp::Unary(function));
        FusedEpilogue::of(&longer, *self.graph[self.end].ty.shape.last()?)
            .functions()
            .ok()?;
        self.epilogue = longer;
        self.join(id);
        Some(())
    }
}

/// Whether the operation only adds zeros at the end of the last axis.
fn appends_channels(graph: &Graph, id: OperationId) -> bool {
    let (Op::Pad(PadMode::Constant), &[x, amounts]) = (&graph[id].op, &graph[id].inputs[..]) else {
        return false;
    };
    let amounts = graph[amounts]
        .value
        .as_ref()
        .and_then(|amounts| amounts.integers().ok())
        .unwrap_or_default();
    let appends = amounts
        .split_last()
        .is_some_and(|(&last, rest)| last >= 0 && rest.iter().all(|&amount| amount == 0));
    appends && graph[x].ty.shape.count() > 0
}
