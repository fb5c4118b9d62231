//! Places the largest block first, each at the lowest offset that is free for its whole life.

use std::cmp::Reverse;

use nncc_core::ALIGN;
use smallvec::SmallVec;

use super::{Arena, Block};

/// Past this many pairs of blocks alive together, a search would take seconds, so blocks go end to
/// end.
const MAX_CONFLICTS: usize = 1 << 23;

/// Finds an offset for each block.
pub fn place(blocks: &[Block]) -> Arena {
    let conflicts = conflicts(blocks);
    let mut order: Vec<_> = (0..blocks.len()).collect();
    order.sort_by_key(|&n| (Reverse(blocks[n].bytes), blocks[n].live.start()));
    let mut offsets: Vec<Option<usize>> = vec![None; blocks.len()];
    let mut end = 0usize;
    let mut taken = Vec::new();
    for n in order {
        let mut offset = 0;
        match &conflicts {
            Some(conflicts) => {
                taken.clear();
                taken.extend(
                    conflicts[n]
                        .iter()
                        .filter_map(|&other| Some((offsets[other]?, blocks[other].bytes))),
                );
                taken.sort_unstable();
                for &(start, bytes) in &taken {
                    if offset + blocks[n].bytes <= start {
                        break;
                    }
                    offset = offset.max((start + bytes).next_multiple_of(ALIGN));
                }
            }
            None => offset = end.next_multiple_of(ALIGN),
        }
        offsets[n] = Some(offset);
        end = end.max(offset + blocks[n].bytes);
    }
    Arena {
        offsets: offsets.into_iter().flatten().collect(),
        bytes: end,
    }
}

/// For each block, those that are alive with it.
fn conflicts(blocks: &[Block]) -> Option<Vec<SmallVec<[usize; 8]>>> {
    let mut by_start: Vec<_> = (0..blocks.len()).filter(|&n| blocks[n].bytes > 0).collect();
    by_start.sort_by_key(|&n| blocks[n].live.start());
    let mut conflicts = vec![SmallVec::new(); blocks.len()];
    let mut alive = Vec::<usize>::new();
    let mut budget = MAX_CONFLICTS;
    for n in by_start {
        alive.retain(|&other| blocks[other].live.end() >= blocks[n].live.start());
        budget = budget.checked_sub(alive.len())?;
        alive.iter().for_each(|&other| conflicts[other].push(n));
        conflicts[n].extend_from_slice(&alive);
        alive.push(n);
    }
    Some(conflicts)
}
