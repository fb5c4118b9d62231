//! Arena placement: an offset for each block of memory, such that blocks that are alive together
//! are apart.
//!
//! [`place`] is a heuristic that goes by lifetimes. A [`Replay`] is the proof: it follows what the
//! final steps write and read, and knows nothing of lifetimes. They share no code, and every arena
//! goes through both.

mod place;
mod replay;

use std::ops::RangeInclusive;

pub use place::place;
pub use replay::{Content, Lost, Replay};

/// Memory that is needed during some steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its size.
    pub bytes: usize,
    /// The first and the last step that need it.
    pub live: RangeInclusive<usize>,
}

/// Where the blocks lie.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arena {
    /// The offset of each block, a multiple of [`nncc_core::ALIGN`].
    pub offsets: Vec<usize>,
    /// The size of the whole.
    pub bytes: usize,
}

/// The most bytes alive at one step, which no placement can beat.
pub fn lower_bound(blocks: &[Block]) -> usize {
    let mut changes: Vec<_> = blocks
        .iter()
        .flat_map(|block| {
            [
                (*block.live.start(), block.bytes as i128),
                (block.live.end() + 1, -(block.bytes as i128)),
            ]
        })
        .collect();
    changes.sort_unstable();
    let totals = changes.iter().scan(0, |live, (_, change)| {
        *live += change;
        Some(*live)
    });
    totals.max().unwrap_or(0) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn blocks() -> impl Strategy<Value = Vec<Block>> {
        let block = (0..700usize, 0..20usize, 0..6usize).prop_map(|(bytes, start, length)| Block {
            bytes,
            live: start..=start + length,
        });
        prop::collection::vec(block, 0..30)
    }

    fn collides(blocks: &[Block], offsets: &[usize]) -> bool {
        let pairs = (0..blocks.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        pairs.into_iter().any(|(a, b)| {
            blocks[a]
                .live
                .clone()
                .any(|step| blocks[b].live.contains(&step))
                && offsets[a].max(offsets[b])
                    < (offsets[a] + blocks[a].bytes).min(offsets[b] + blocks[b].bytes)
        })
    }

    /// Writes each block at its first step, and reads it at its last.
    fn replays(blocks: &[Block], offsets: &[usize]) -> bool {
        let mut events: Vec<_> = (0..blocks.len())
            .flat_map(|n| {
                [
                    (blocks[n].live.start(), false, n),
                    (blocks[n].live.end(), true, n),
                ]
            })
            .collect();
        events.sort_unstable();
        let mut replay = Replay::default();
        events.into_iter().all(|(_, is_read, n)| {
            let place = offsets[n]..offsets[n] + blocks[n].bytes;
            let content = Content {
                value: n,
                offset: 0,
            };
            if !is_read {
                replay.write(0, &place, content);
            }
            replay.read(0, &place, content).is_ok()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn placement_keeps_live_blocks_apart(blocks in blocks()) {
            let arena = place(&blocks);
            prop_assert!(!collides(&blocks, &arena.offsets));
            prop_assert!(replays(&blocks, &arena.offsets));
            prop_assert!(arena.bytes >= lower_bound(&blocks));
        }

        #[test]
        fn the_checker_finds_exactly_the_collisions(blocks in blocks(), lines in prop::collection::vec(0..200usize, 30)) {
            let offsets: Vec<_> = lines[..blocks.len()].iter().map(|line| line * 64).collect();
            let expected = collides(&blocks, &offsets);
            prop_assert_eq!(!replays(&blocks, &offsets), expected);
        }
    }

    #[test]
    fn a_chain_takes_two_blocks() {
        let chain: Vec<_> = (0..100_000)
            .map(|step| Block {
                bytes: 128,
                live: step..=step + 1,
            })
            .collect();
        assert_eq!(place(&chain).bytes, 256);
    }

    #[test]
    fn very_many_blocks_alive_together_are_still_placed() {
        let blocks = vec![
            Block {
                bytes: 64,
                live: 0..=1
            };
            100_000
        ];
        let arena = place(&blocks);
        assert_eq!(arena.bytes, 6_400_000);
        assert!(replays(&blocks, &arena.offsets));
    }
}
