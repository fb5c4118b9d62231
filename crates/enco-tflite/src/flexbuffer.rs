//! The numbers in a FlexBuffer map, which is how custom operators carry their options.
//!
//! The root is described by the last bytes, and every offset points backwards.

const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const MAP: u8 = 9;
const BOOL: u8 = 26;

/// The number or boolean under `key`, unless there is none or the buffer is damaged.
pub(crate) fn number(buffer: &[u8], key: &str) -> Option<f64> {
    let unsigned = |at: usize, width: usize| {
        let mut bytes = [0; 8];
        bytes
            .get_mut(..width)?
            .copy_from_slice(buffer.get(at..)?.get(..width)?);
        (width > 0).then_some(u64::from_le_bytes(bytes))
    };
    let size = |at, width| usize::try_from(unsigned(at, width)?).ok();
    let follow = |at: usize, width| at.checked_sub(size(at, width)?);

    let (rest, &[root_type, root_width]) = buffer.split_last_chunk()?;
    let root = rest
        .len()
        .checked_sub(root_width.into())
        .filter(|_| root_type >> 2 == MAP)?;
    let values = follow(root, root_width.into())?;
    let width = 1 << (root_type & 3);
    // Before the values lie the offset of the keys, their width, and the count. The types come
    // after.
    let header = values.checked_sub(3 * width)?;
    let keys = follow(header, width)?;
    let key_width = size(header + width, width)?.min(9);
    let count = size(header + 2 * width, width).filter(|&count| count <= buffer.len() / width)?;
    let name = [key.as_bytes(), &[0]].concat();
    let is_it = |n: &usize| {
        follow(keys + n * key_width, key_width).is_some_and(|at| buffer[at..].starts_with(&name))
    };
    let index = (0..count).find(is_it)?;
    let bits = unsigned(values + index * width, width)?;
    let spare = 64 - 8 * width;
    match (buffer.get(values + count * width + index)? >> 2, width) {
        (INT, _) => Some(((bits << spare) as i64 >> spare) as f64),
        (UINT | BOOL, _) => Some(bits as f64),
        (FLOAT, 4) => Some(f32::from_bits(bits as u32).into()),
        (FLOAT, 8) => Some(f64::from_bits(bits)),
        _ => None,
    }
}
