//! Mutations that know a little of each syntax. Random bytes mostly stop at the decoder; these
//! reach the operators with lengths, axes and scales that no exporter writes.

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};

/// Changes the `size` bytes at the start of `data` by `mutation`, or now and then as libFuzzer
/// would, and returns their new number.
pub fn with(mutation: Mutation, data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let rng = &mut Rng::with_seed(seed.into());
    match (rng.u8(..4) != 0)
        .then(|| mutation(&data[..size], rng))
        .flatten()
    {
        Some(new) if new.len() <= most => {
            data[..new.len()].copy_from_slice(&new);
            new.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, most),
    }
}

/// Gives a changed file, if it finds something to change.
pub type Mutation = fn(&[u8], &mut Rng) -> Option<Vec<u8>>;

/// Small, or at the edge of some width.
fn integer(rng: &mut Rng) -> i64 {
    let power = 1i64
        << rng
            .choice([7, 8, 15, 16, 20, 24, 28, 30, 31, 31, 32, 62, 63, 63])
            .unwrap_or(0);
    match rng.u8(..8) {
        0 => 0,
        1..4 => rng.i64(-3..9),
        4 => rng.i64(0..70),
        5 => power.wrapping_neg(),
        _ => power.wrapping_sub(rng.i64(0..2)),
    }
}

fn float(rng: &mut Rng) -> f32 {
    let edges = [
        0.0,
        1e-45,
        1e-38,
        1e-20,
        1e-7,
        0.5,
        3.0,
        1e5,
        1e9,
        1e20,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ];
    edges[rng.usize(..edges.len())] * if rng.u8(..4) == 0 { -1.0 } else { 1.0 }
}

/// Replaces one aligned number, as in a flatbuffer or a tensor's bytes.
pub fn words(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let word = match rng.u8(..8) {
        0 => vec![rng.u8(..16)],
        1 => float(rng).to_le_bytes().to_vec(),
        2 => integer(rng).to_le_bytes().to_vec(),
        _ => (integer(rng) as i32).to_le_bytes().to_vec(),
    };
    let mut file = file.to_vec();
    rng.choice(file.chunks_exact_mut(word.len()))?
        .copy_from_slice(&word);
    Some(file)
}

/// Changes, repeats or drops one field at any depth, and keeps the lengths around it true.
pub fn protobuf(message: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let Some(mut fields) = fields(message) else {
        return words(message, rng);
    };
    // Of two, the longer is taken, since most of a model lies in few of its fields.
    let [n, other] = [(); 2].map(|()| rng.usize(..fields.len()));
    let n = if fields[other].1.len() > fields[n].1.len() {
        other
    } else {
        n
    };
    let (key, value) = fields[n].clone();
    match (rng.u8(..24), key & 7) {
        (0, _) => drop(fields.remove(n)),
        (1, _) => fields.insert(n, (key, value)),
        (2, _) => {
            let siblings: Vec<_> = fields
                .iter()
                .filter(|field| field.0 == key)
                .cloned()
                .collect();
            fields[n] = rng.choice(siblings)?;
        }
        (_, 0) => fields[n].1 = varint(integer(rng) as u64),
        (_, 2) => fields[n].1 = protobuf(&value, rng)?,
        _ => fields[n].1[..4].copy_from_slice(&float(rng).to_le_bytes()),
    }
    let encode = |(key, value): (u64, Vec<u8>)| {
        [
            varint(key),
            if key & 7 == 2 {
                varint(value.len() as u64)
            } else {
                Vec::new()
            },
            value,
        ]
        .concat()
    };
    Some(fields.into_iter().flat_map(encode).collect())
}

/// The key and the value of each field, if this is a message with any.
fn fields(mut rest: &[u8]) -> Option<Vec<(u64, Vec<u8>)>> {
    let mut fields = Vec::new();
    while fields.is_empty() || !rest.is_empty() {
        let key = decode_varint(&mut rest).ok().filter(|&key| key >= 8)?;
        let length = match key & 7 {
            0 => rest.iter().position(|&byte| byte < 0x80)? + 1,
            1 => 8,
            2 => decode_varint(&mut rest).ok()? as usize,
            5 => 4,
            _ => return None,
        };
        fields.push((key, rest.split_off(..length)?.to_vec()));
    }
    Some(fields)
}

fn varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(value, &mut bytes);
    bytes
}

/// Changes a number, puts one word in the place of another, or repeats or drops a line.
pub fn text(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let mut tokens: Vec<_> = file.chunk_by(|a, b| is_word(a) && is_word(b)).collect();
    let mut pick = |wanted: fn(&u8) -> bool| {
        rng.choice(
            (0..tokens.len())
                .filter(|&n| wanted(&tokens[n][0]))
                .collect::<Vec<_>>(),
        )
    };
    let number = pick(|byte| byte.is_ascii_digit() || *byte == b'-')?;
    let word = pick(u8::is_ascii_alphabetic)?;
    let other = pick(u8::is_ascii_alphabetic)?;
    let new = match tokens[number].contains(&b'.') {
        true => format!("{:?}", float(rng)),
        false => integer(rng).to_string(),
    };
    match rng.u8(..8) {
        0 => {
            tokens = file.split_inclusive(|&byte| byte == b'\n').collect();
            let line = rng.usize(..tokens.len());
            if rng.bool() {
                tokens.insert(line, tokens[line])
            } else {
                _ = tokens.remove(line)
            }
        }
        1 => tokens[word] = tokens[other],
        // Lengths must often agree, so all that are equal change together.
        2 | 3 => {
            let old = tokens[number];
            tokens
                .iter_mut()
                .filter(|token| **token == old)
                .for_each(|token| *token = new.as_bytes());
        }
        _ => tokens[number] = new.as_bytes(),
    }
    Some(tokens.concat())
}
