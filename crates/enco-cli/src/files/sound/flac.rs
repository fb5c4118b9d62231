//! FLAC files.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::default::formats::FlacReader;

use super::samples::{Decoder, Sound};

pub(in crate::files) fn decode(file: Vec<u8>) -> Result<Sound> {
    let stream = MediaSourceStream::new(Box::new(Cursor::new(file)), Default::default());
    let mut reader = FlacReader::try_new(stream, Default::default())?;
    let track = reader
        .default_track(TrackType::Audio)
        .context("it has no sound")?;
    let parameters = track
        .codec_params
        .as_ref()
        .and_then(|codec| codec.audio())
        .context("it has no sound")?;
    let declared = track.num_frames;
    let mut decoder = Decoder::new(parameters, declared.unwrap_or(0))?;
    while let Some(packet) = reader.next_packet()? {
        // The reader skips what it cannot make sense of, which leaves a gap in time.
        let length = decoder.length();
        ensure!(
            packet.pts.get() as u64 == length,
            "it is damaged after {length} samples"
        );
        decoder.append(&packet)?;
    }
    let length = decoder.length();
    ensure!(
        declared.is_none_or(|declared| declared == length),
        "it is cut short after {length} samples"
    );
    decoder.finish()
}
