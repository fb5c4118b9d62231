//! From contests between pairs of classes to a probability for each class.

use nncc_compose::Result;
use nncc_core::DType;
use nncc_core::op::ReduceKind;

use crate::expr::Expr;

/// LIBSVM's limit of sweeps, and its tolerance, which it divides among the classes. It stops far
/// from the exact solution, so its results come only from the same steps.
const MAX_SWEEPS: i64 = 100;
const TOLERANCE: f32 = 0.005;

/// All pairs of `count` classes, in the order that models list them in.
pub(super) fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |first| (first + 1..count).map(move |second| (first, second)))
}

/// `[samples, class, opponent]`, from the share of the first of each pair. The diagonal is zero.
pub(super) fn tournament(shares: Expr<'_>, count: usize) -> Expr<'_> {
    let pair_count = count * (count - 1) / 2;
    let zeros = shares.filled(0.0, (shares.dim(0), 1));
    let columns = shares.concat(1, &[shares.same_type(1) - shares, zeros]);
    let mut picks = vec![2 * pair_count as i64; count * count];
    for (n, (first, second)) in pairs(count).enumerate() {
        picks[first * count + second] = n as i64;
        picks[second * count + first] = (pair_count + n) as i64;
    }
    let picks = shares.composer.list(picks).reshape([count as i64; 2]);
    columns.gather(1, picks)
}

/// The second method of Wu, Lin and Weng: the probabilities `p` that minimise `pᵀ Q p`, found one
/// coordinate at a time. `chances` are those of the first class of each pair.
pub(super) fn coupled(chances: Expr<'_>, count: usize) -> Result<Expr<'_>> {
    let composer = chances.composer;
    let classes = composer.range(count as i64);
    let identity = classes.unsqueeze(1).equals(classes).cast(DType::F32);
    let wins = tournament(chances, count);
    let losses = wins.transpose([0, 2, 1]);
    let diagonal = losses.square().sum(2);
    let q = identity * diagonal.unsqueeze(2) - wins * losses;

    let tolerance = TOLERANCE / count as f32;
    let uniform = chances.filled(1.0 / count as f64, diagonal.shape());
    let bounds = [composer.list(MAX_SWEEPS), composer.boolean(true)];
    let last = composer.repeat_while(bounds, &[uniform], true, |inputs| {
        let &[_sweep, _running, before] = inputs else {
            unreachable!("one value is carried")
        };
        let error = residuals(q, before).abs().reduce(ReduceKind::Max, 1, true);
        let is_unsettled = error.at_least(tolerance);
        let after = composer.repeat(composer.list(count as i64), &[before], |class, carried| {
            let p = carried[0];
            let step = (residuals(q, p) / diagonal).gather(1, class.flat());
            Ok(vec![(p + step * identity.gather(0, class)) / (step + 1)])
        })?;
        // Each sample stops by itself, so that it does not depend on the others.
        let next = after[0].only_if(is_unsettled, before);
        Ok(vec![is_unsettled.total(ReduceKind::Max), next])
    })?;
    Ok(last[0])
}

/// `pᵀ Q p - Q p`, which is zero at the minimum.
fn residuals<'a>(q: Expr<'a>, p: Expr<'a>) -> Expr<'a> {
    let product = (q * p.unsqueeze(1)).sum(2);
    (p * product).reduce(ReduceKind::Sum, 1, true) - product
}
