//! Lays a graph out as version control draws its history: a row for each node, and a lane for each
//! result from its node down to its last reader. No edge then runs through a node, and the time is
//! about linear.

use std::collections::BTreeSet;

/// The lane of each node, given the earlier nodes that it reads.
pub(super) fn assign(sources: &[&[usize]]) -> Vec<usize> {
    let mut last_reader: Vec<_> = (0..sources.len()).collect();
    for (node, sources) in sources.iter().enumerate() {
        sources
            .iter()
            .for_each(|&source| last_reader[source] = node);
    }
    let mut lanes: Vec<usize> = Vec::new();
    let mut free = BTreeSet::new();
    let mut unopened = 0..;
    for (node, sources) in sources.iter().enumerate() {
        let ended = sources
            .iter()
            .filter(|&&source| last_reader[source] == node)
            .map(|&source| lanes[source]);
        // Going on in a source's lane keeps a chain straight.
        let straight = ended.clone().min();
        free.extend(ended);
        let lane = straight
            .or_else(|| free.first().copied())
            .or_else(|| unopened.next())
            .unwrap_or_default();
        // A result that nothing reads gives its lane up at once.
        if last_reader[node] == node {
            free.insert(lane);
        } else {
            free.remove(&lane);
        }
        lanes.push(lane);
    }
    lanes
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_residual_block_steps_aside_and_comes_back() {
        assert_eq!(
            super::assign(&[&[], &[0], &[1], &[2], &[1, 3], &[4], &[4, 5]]),
            [0, 0, 1, 1, 0, 1, 0]
        );
    }
}
