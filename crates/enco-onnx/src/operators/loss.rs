//! Losses, which a model may use to score a given answer.

use nncc_compose::Result;
use nncc_core::DType;
use nncc_core::op::ReduceKind;

use crate::expr::Expr;
use crate::node::Node;

pub(super) fn negative_log_likelihood<'a>(
    node: &Node<'a>,
    log_probabilities: Expr<'a>,
) -> Result<Expr<'a>> {
    let labels = node.input(1)?.cast(DType::I64);
    let counted = node
        .get::<i64>("ignore_index")?
        .map_or_else(|| labels.equals(labels), |ignored| labels.differs(ignored));
    let labels = labels.only_if(counted, 0);
    let picked = log_probabilities
        .gather_elements(1, labels.unsqueeze(1))
        .squeeze(1)
        .only_if(counted, 0);
    let weights = node
        .optional(2)
        .map_or(picked.same_type(1), |weights| weights.gather(0, labels))
        .only_if(counted, 0);
    let losses = -picked * weights;
    let sum = |x: Expr<'a>| x.total(ReduceKind::Sum);
    node.choice(
        "reduction",
        &[
            ("mean", sum(losses) / sum(weights)),
            ("sum", sum(losses)),
            ("none", losses),
        ],
    )
}

pub(super) fn softmax_cross_entropy<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let log_probabilities = node.input(0)?.softmax(1, true);
    Ok(vec![
        negative_log_likelihood(node, log_probabilities)?,
        log_probabilities,
    ])
}
