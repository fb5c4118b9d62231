//! The header of an image of weights, by which code knows one that is whole and was made for it.
//!
//! It has the code's fingerprint, the image's length and the CRC-32 of all that follows, in
//! little-endian order. It guards against accidents, and not against forgery.

/// The size of the header, which keeps what follows aligned.
pub const HEADER_BYTES: usize = 64;

/// Fills in the header.
pub fn seal(image: &mut [u8], fingerprint: u64) {
    let (start, body) = image.split_at_mut(HEADER_BYTES);
    start.copy_from_slice(&header(body, fingerprint));
}

/// Whether `bytes` start with an image for this code. More may follow it, as in a slot of flash.
pub fn fits(bytes: &[u8], fingerprint: u64) -> bool {
    let Some((start, rest)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
        return false;
    };
    let len = u64::from_le_bytes(start.as_chunks().0[1]);
    let body = usize::try_from(len).ok().and_then(|len| rest.get(..len));
    body.is_some_and(|body| header(body, fingerprint) == *start)
}

fn header(body: &[u8], fingerprint: u64) -> [u8; HEADER_BYTES] {
    let fields = [fingerprint, body.len() as u64, crc32(body).into()];
    let mut header = [0; HEADER_BYTES];
    for (place, field) in header.as_chunks_mut().0.iter_mut().zip(fields) {
        *place = field.to_le_bytes();
    }
    header
}

/// Four bits at a time, for a table of 64 bytes.
fn crc32(bytes: &[u8]) -> u32 {
    const TABLE: [u32; 16] = {
        let mut table = [0; 16];
        let mut n = 0;
        while n < 4 * 16 {
            let crc = if n % 4 == 0 {
                n as u32 / 4
            } else {
                table[n / 4]
            };
            table[n / 4] = crc >> 1 ^ if crc & 1 == 1 { 0xedb8_8320 } else { 0 };
            n += 1;
        }
        table
    };
    let nibble = |crc: u32| crc >> 4 ^ TABLE[crc as usize % 16];
    !bytes
        .iter()
        .fold(!0, |crc, &byte| nibble(nibble(crc ^ u32::from(byte))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_image_for_the_same_code_fits() {
        assert_eq!(crc32(b"123456789"), 0xcbf4_3926);
        let mut slot = [7; 200];
        seal(&mut slot[..150], 42);
        assert!(fits(&slot, 42) && fits(&slot[..150], 42));
        assert!(!fits(&slot, 43) && !fits(&slot[..149], 42) && !fits(&slot[..10], 42));
        for at in 0..150 {
            let mut damaged = slot;
            damaged[at] ^= 0x80;
            assert!(!fits(&damaged, 42), "{at}");
        }
    }
}
