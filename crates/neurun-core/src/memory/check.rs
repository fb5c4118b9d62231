//! Proves a placement by replaying it.

use std::collections::BTreeMap;

use nncc_core::ALIGN;

use super::{Arena, Block};
use crate::{Error, Result};

/// Checks that every block is aligned and inside the arena, and that no two collide while both are alive.
pub fn check(blocks: &[Block], arena: &Arena) -> Result<()> {
    let fault = |text: String| Err(Error::Malformed(format!("the arena is planned wrongly: {text}")));
    if arena.offsets.len() != blocks.len() {
        return fault(format!("{} blocks have {} offsets", blocks.len(), arena.offsets.len()));
    }
    // At one step, blocks arrive before any leave.
    let mut events: Vec<_> = (blocks.iter().enumerate())
        .filter(|(_, block)| block.bytes > 0)
        .flat_map(|(n, block)| [(*block.live.start(), false, n), (*block.live.end(), true, n)])
        .collect();
    events.sort_unstable();
    let mut alive = BTreeMap::<usize, usize>::new();
    for (step, leaves, n) in events {
        let start = arena.offsets[n];
        let end = start.saturating_add(blocks[n].bytes);
        if leaves {
            alive.remove(&start);
        } else if !start.is_multiple_of(ALIGN) || end > arena.bytes {
            return fault(format!("block {n} lies at {start}..{end} of {} bytes", arena.bytes));
        } else if let Some((_, other)) =
            alive.range(..end).next_back().filter(|&(at, &m)| at + blocks[m].bytes > start)
        {
            return fault(format!("blocks {other} and {n} collide at step {step}"));
        } else {
            alive.insert(start, n);
        }
    }
    Ok(())
}
