//! Sparse constants.
//!
//! The stored elements are the leaves of a tree, which has a level for each axis of the tensor and
//! of its blocks. A dense level gives every node all indices as children; a compressed one lists
//! each node's.

use nncc_compose::{ensure, invalid, unsupported};
use nncc_core::{Blob, Buffer, TensorType};

use crate::error::Result;
use crate::file::{File, pick};
use crate::schema::field::Owned;
use crate::schema::{IndicesRef, SparseLevelRef, SparsityRef};

/// Expanded bytes count this many times less than bytes that are read, since pruning may keep very
/// few.
const DISCOUNT: usize = 4;

/// The format of a level that is not compressed.
const DENSE: i8 = 0;

/// All elements of a tensor of which `stored` are not zero.
pub(crate) fn expand<'a>(
    file: &File<'a>,
    table: SparsityRef<'a>,
    ty: &TensorType,
    stored: &[u8],
) -> Result<Blob> {
    file.spend(ty.bytes() / DISCOUNT)?;
    let levels = file.tables(table.levels()?)?;
    let size = ty.dtype.size();
    let mut positions = vec![0u32];
    for (level, [length, stride]) in levels.iter().zip(axes(file, table, &levels, ty)?) {
        positions = match level.format()? {
            DENSE => positions
                .iter()
                .flat_map(|&start| (0..length).map(move |n| start + n * stride))
                .collect(),
            _ => {
                let segments = numbers(file, level.segments_type()?, level.segments()?)?;
                let indices = numbers(file, level.indices_type()?, level.indices()?)?;
                ensure!(
                    segments.len() > positions.len(),
                    "a sparse axis has too few segments"
                );
                let mut children = Vec::new();
                for (start, ends) in positions.iter().zip(segments.windows(2)) {
                    let listed = indices.get(ends[0] as usize..ends[1] as usize);
                    let fits = |listed: &&[u32]| {
                        listed.len() <= length as usize && listed.iter().all(|&n| n < length)
                    };
                    let listed = listed
                        .filter(fits)
                        .ok_or_else(|| invalid!("a sparse index is out of range"))?;
                    children.extend(listed.iter().map(|n| start + n * stride));
                }
                children
            }
        };
    }
    let needed = positions.len();
    let given = stored.len() / size;
    ensure!(
        needed <= given,
        "the sparse indices need {needed} values, but {given} are given"
    );
    let mut bytes = Buffer::zeroed(ty.bytes())?;
    for (&position, value) in positions.iter().zip(stored.chunks_exact(size)) {
        bytes[position as usize * size..][..size].copy_from_slice(value);
    }
    Ok(bytes.into())
}

/// The length and stride of each level.
fn axes<'a>(
    file: &File<'a>,
    table: SparsityRef<'a>,
    levels: &[SparseLevelRef<'a>],
    ty: &TensorType,
) -> Result<Vec<[u32; 2]>> {
    let order = file.list(table.traversal_order()?)?;
    let blocked = file.list(table.block_map()?)?;
    let rank = ty.shape.rank();
    let mut sorted = order.clone();
    sorted.sort_unstable();
    let is_whole =
        sorted.into_iter().eq(0..(rank + blocked.len()) as i32) && levels.len() == order.len();
    ensure!(
        is_whole && blocked.len() <= rank && ty.bytes() > 0,
        "its sparse axes do not suit {ty}"
    );
    let mut axes: Vec<_> = ty
        .shape
        .iter()
        .zip(ty.shape.strides())
        .map(|(&dim, step)| [dim as u32, step as u32])
        .collect();
    for (n, &axis) in blocked.iter().enumerate() {
        let level = order
            .iter()
            .position(|&listed| listed as usize == rank + n)
            .expect("all axes are listed");
        let block = levels[level].dense_size()? as u32;
        let [length, stride] = *pick(&axes[..rank], axis.into(), "axis")?;
        ensure!(
            length.is_multiple_of(block),
            "blocks of {block} do not divide a length of {length}"
        );
        axes[axis as usize] = [length / block, stride * block];
        axes.push([block, stride]);
    }
    Ok(order.iter().map(|&axis| axes[axis as usize]).collect())
}

/// Negative numbers come out too large for any axis.
fn numbers<'a>(file: &File<'a>, ty: u8, table: Option<IndicesRef<'a>>) -> Result<Vec<u32>> {
    let Some(table) = table else {
        return Ok(Vec::new());
    };
    Ok(match ty {
        1 => file
            .list(table.as_i32()?)?
            .into_iter()
            .map(|n| n as u32)
            .collect(),
        2 => file
            .list(table.as_u16()?)?
            .into_iter()
            .map(u32::from)
            .collect(),
        3 => Vec::<u8>::own(file, table.as_u8()?)?
            .into_iter()
            .map(u32::from)
            .collect(),
        _ => unsupported!("sparse indices of type {ty}"),
    })
}
