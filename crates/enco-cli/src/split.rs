//! `enco inspect --show nnapi`

use std::io::Write;

use anyhow::Result;
use enco::{Block, Split};
use serde_json::{Value, json};

pub(crate) fn show(split: &Split, json: bool, out: &mut dyn Write) -> Result<()> {
    if !json {
        return Ok(write!(out, "{split}")?);
    }
    let describe = |Block {
                        subnet,
                        depth,
                        instructions,
                    }| {
        let instructions = instructions
            .into_iter()
            .map(|(name, reason)| json!({ "name": name, "reason": reason }));
        json!({ "subnet": subnet, "depth": depth, "instructions": instructions.collect::<Value>() })
    };
    let blocks: Value = split.blocks().into_iter().map(describe).collect();
    Ok(writeln!(out, "{}", json!({ "blocks": blocks }))?)
}
