//! The factors with which the channels of some tensors lose least in rounding.
//!
//! Given where each tensor's grid ends, a channel's best factor is the least that makes it fit them
//! all. So the search is over the ends.

/// The ratios by which an end is moved, from coarse to fine.
const MOVES: [f32; 6] = [2.0, 2.0, 1.5, 1.5, 1.2, 1.1];

/// A tensor that gets rounded.
pub(super) struct Member {
    /// For each channel, the magnitudes of its least and its greatest value.
    pub(super) ranges: Vec<[f32; 2]>,
    /// For each, what a unit of squared step costs.
    pub(super) weights: Vec<f64>,
}

/// A factor is negative where the channel fits better upside down, if it `may_flip`.
pub(super) fn factors(members: &[Member], may_flip: bool) -> Vec<f32> {
    let first_ends = |member: &Member| {
        [member
            .ranges
            .iter()
            .flatten()
            .copied()
            .fold(f32::MIN_POSITIVE, f32::max); 2]
    };
    let mut ends: Vec<_> = members.iter().map(first_ends).collect();
    let mut least = cost(members, &fitting(members, &ends, may_flip));
    // All lower ends together, and then each end by itself.
    let singles =
        (0..members.len()).flat_map(|member| [(member..member + 1, 0), (member..member + 1, 1)]);
    let choices: Vec<_> = [(0..members.len(), 0)].into_iter().chain(singles).collect();
    for ratio in MOVES {
        for ((moved, side), ratio) in choices
            .iter()
            .flat_map(|choice| [(choice, 1.0 / ratio), (choice, ratio)])
        {
            loop {
                let mut tried = ends.clone();
                tried[moved.clone()]
                    .iter_mut()
                    .for_each(|ends| ends[*side] *= ratio);
                let cost = cost(members, &fitting(members, &tried, may_flip));
                if !(..0.999 * least).contains(&cost) {
                    break;
                }
                least = cost;
                ends = tried;
            }
        }
    }
    fitting(members, &ends, may_flip)
}

fn fitting(members: &[Member], ends: &[[f32; 2]], may_flip: bool) -> Vec<f32> {
    let of_channel = |channel: usize| {
        let needed = |flip: usize| {
            let ranges = members
                .iter()
                .map(|member| member.ranges[channel])
                .zip(ends);
            ranges
                .map(|(range, ends)| (range[flip] / ends[0]).max(range[1 - flip] / ends[1]))
                .fold(0.0, f32::max)
        };
        if may_flip && needed(1) < needed(0) {
            -needed(1)
        } else {
            needed(0)
        }
    };
    (0..members[0].ranges.len()).map(of_channel).collect()
}

fn cost(members: &[Member], factors: &[f32]) -> f64 {
    let of_member = |member: &Member| {
        let mut ends = [0f32; 2];
        let mut weight = 0.0;
        for ((range, channel_weight), &factor) in
            member.ranges.iter().zip(&member.weights).zip(factors)
        {
            let flip = usize::from(factor < 0.0);
            ends = [0, 1].map(|side| ends[side].max(range[side ^ flip] / factor.abs()));
            weight += channel_weight * f64::from(factor).powi(2);
        }
        weight * f64::from(ends[0] + ends[1]).powi(2)
    };
    members.iter().map(of_member).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ratios(ranges: &[[f32; 2]], may_flip: bool) -> Vec<f32> {
        let member = Member {
            ranges: ranges.to_vec(),
            weights: vec![1.0; ranges.len()],
        };
        let factors = factors(&[member], may_flip);
        factors.iter().map(|factor| factor / factors[0]).collect()
    }

    #[test]
    fn each_channel_comes_to_fill_the_grid() {
        assert_eq!(
            ratios(&[[0.0, 8.0], [0.0, 2.0], [0.0, 0.5]], false),
            [1.0, 0.25, 0.0625]
        );
    }

    #[test]
    fn a_negative_channel_is_turned_over_if_it_may_be() {
        assert_eq!(ratios(&[[0.0, 8.0], [4.0, 0.0]], true), [1.0, -0.5]);
        assert!(ratios(&[[0.0, 8.0], [4.0, 0.0]], false)[1] > 0.0);
    }
}
