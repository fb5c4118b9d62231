//! WAV files. symphonia decodes the samples, but its reader of the container refuses files that
//! every player takes: those with a wrong total length, a short format chunk, odd tags or many
//! channels.

use anyhow::{Context, Result, bail, ensure};
use symphonia::core::audio::Channels;
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters, well_known as codec};
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use super::samples::{Decoder, Sound};

/// `RIFF`, the total length and `WAVE`.
const HEADER_BYTES: usize = 12;
/// A program that writes to a pipe cannot go back, so it gives a length near 2 or 4 GiB.
const UNKNOWN_LENGTH: usize = 0x7fff_0000;
/// About how much is decoded at a time.
const PACKET_BYTES: usize = 1 << 16;

/// The offsets of fields in the format chunk.
const TAG: usize = 0;
const CHANNELS: usize = 2;
const RATE: usize = 4;
const BYTES_PER_FRAME: usize = 12;
const EXTENDED_TAG: usize = 24;

/// The tags of formats.
const INTEGERS: u16 = 1;
const FLOATS: u16 = 3;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
const EXTENSIBLE: u16 = 0xfffe;

pub(in crate::files) fn decode(file: &[u8]) -> Result<Sound> {
    let (format, data) = chunk(file, b"fmt ")
        .zip(chunk(file, b"data"))
        .context("it is cut short or damaged")?;
    let tag = match u16::from_le_bytes(field(format, TAG)?) {
        EXTENSIBLE => u16::from_le_bytes(field(format, EXTENDED_TAG)?),
        tag => tag,
    };
    let channels = u16::from_le_bytes(field(format, CHANNELS)?);
    let frame_bytes = u16::from_le_bytes(field(format, BYTES_PER_FRAME)?);
    ensure!(
        channels > 0 && frame_bytes.is_multiple_of(channels),
        "its {channels} channels do not fill its frames"
    );
    // Samples of 12 or 20 bits lie at the top of whole bytes, and are read as those.
    let sample_bytes = frame_bytes / channels;
    let codec = codec_of(tag, sample_bytes)?;

    let frame_bytes = usize::from(frame_bytes);
    let packet_frames = PACKET_BYTES / frame_bytes;
    let mut parameters = AudioCodecParameters::new();
    parameters
        .for_codec(codec)
        .with_sample_rate(u32::from_le_bytes(field(format, RATE)?))
        .with_channels(Channels::Discrete(channels))
        .with_max_frames_per_packet(packet_frames as u64);
    if tag == INTEGERS {
        parameters.with_bits_per_sample(8 * u32::from(sample_bytes));
    }

    let frames = data.len() / frame_bytes;
    let mut decoder = Decoder::new(&parameters, frames as u64)?;
    for bytes in data[..frames * frame_bytes].chunks(packet_frames * frame_bytes) {
        let duration = Duration::from((bytes.len() / frame_bytes) as u64);
        decoder.append(&Packet::new(0, Timestamp::ZERO, duration, bytes))?;
    }
    decoder.finish()
}

fn codec_of(tag: u16, sample_bytes: u16) -> Result<AudioCodecId> {
    Ok(match (tag, sample_bytes) {
        (INTEGERS, 1) => codec::CODEC_ID_PCM_U8,
        (INTEGERS, 2) => codec::CODEC_ID_PCM_S16LE,
        (INTEGERS, 3) => codec::CODEC_ID_PCM_S24LE,
        (INTEGERS, 4) => codec::CODEC_ID_PCM_S32LE,
        (FLOATS, 4) => codec::CODEC_ID_PCM_F32LE,
        (FLOATS, 8) => codec::CODEC_ID_PCM_F64LE,
        (A_LAW, 1) => codec::CODEC_ID_PCM_ALAW,
        (MU_LAW, 1) => codec::CODEC_ID_PCM_MULAW,
        _ => bail!(
            "expected integers, floats, A-law or mu-law, found format {tag} in blocks of {sample_bytes} bytes"
        ),
    })
}

fn field<const N: usize>(format: &[u8], offset: usize) -> Result<[u8; N]> {
    format
        .get(offset..)
        .and_then(<[u8]>::first_chunk)
        .copied()
        .context("its format is cut short")
}

/// The contents of the first chunk that has this name.
fn chunk<'a>(file: &'a [u8], name: &[u8; 4]) -> Option<&'a [u8]> {
    let mut rest = file.get(HEADER_BYTES..)?;
    loop {
        let (found, after_name) = rest.split_first_chunk()?;
        let (length, body) = after_name.split_first_chunk()?;
        let length = u32::from_le_bytes(*length) as usize;
        if found == name {
            return body
                .get(..length)
                .or((length >= UNKNOWN_LENGTH).then_some(body));
        }
        rest = body.get(length.checked_next_multiple_of(2)?..)?;
    }
}
