//! Protocol buffers as they are encoded, so that fields which no struct declares can be kept.

use nncc_compose::{Error, Result};
use prost::Message;
use prost::bytes::Bytes;

/// The low bits of a field's key say how its value is encoded.
const WIRE_TYPE_BITS: u32 = 3;
const VARINT: usize = 0;
const EIGHT_BYTES: usize = 1;
const DELIMITED: usize = 2;
const FOUR_BYTES: usize = 5;

/// One field of a message.
pub(super) struct Field {
    pub(super) tag: usize,
    /// With its key and its length.
    pub(super) whole: Bytes,
    /// Without them.
    pub(super) value: Bytes,
}

pub(super) fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}

pub(super) fn fields(message: &Bytes) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    let mut rest = &message[..];
    while !rest.is_empty() {
        let start = message.len() - rest.len();
        let key = prost::decode_length_delimiter(&mut rest).map_err(damaged)?;
        let len = match key % (1 << WIRE_TYPE_BITS) {
            VARINT => 1 + rest.iter().take_while(|&&byte| byte >= 0x80).count(),
            EIGHT_BYTES => 8,
            DELIMITED => prost::decode_length_delimiter(&mut rest).map_err(damaged)?,
            FOUR_BYTES => 4,
            _ => return Err(damaged("a field is a group")),
        };
        let value = rest
            .split_off(..len)
            .ok_or_else(|| damaged("a field is cut short"))?;
        fields.push(Field {
            tag: key >> WIRE_TYPE_BITS,
            whole: message.slice(start..message.len() - rest.len()),
            value: message.slice_ref(value),
        });
    }
    Ok(fields)
}

/// The fields of `message` that have none of these tags, encoded.
pub(super) fn without(message: &Bytes, tags: &[usize]) -> Result<Vec<u8>> {
    let others = fields(message)?
        .into_iter()
        .filter(|field| !tags.contains(&field.tag));
    Ok(others.map(|field| field.whole).collect::<Vec<_>>().concat())
}

/// Appends a field that holds a message or bytes.
pub(super) fn append(message: &mut Vec<u8>, tag: usize, value: &[u8]) {
    for varint in [tag << WIRE_TYPE_BITS | DELIMITED, value.len()] {
        prost::encode_length_delimiter(varint, message).expect("a vector grows");
    }
    message.extend(value);
}

/// `known`, and then fields that are encoded already.
pub(super) fn join(known: &impl Message, others: &[u8]) -> Bytes {
    let mut message = known.encode_to_vec();
    message.extend(others);
    message.into()
}
