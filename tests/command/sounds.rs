//! Sounds as inputs.

use std::f32::consts::TAU;
use std::io::Cursor;

use hound::{SampleFormat, WavSpec, WavWriter};

use crate::echo::{desk, refuses, tensor};

const RAMP: &[u8] = include_bytes!("files/ramp.flac");
const RATE: &str = "--sample-rate 8000";

/// With 32 bits, the samples are floats.
fn wav(channels: u16, sample_rate: u32, bits_per_sample: u16, samples: &[f32]) -> Vec<u8> {
    let sample_format = if bits_per_sample == 32 {
        SampleFormat::Float
    } else {
        SampleFormat::Int
    };
    let mut file = Cursor::new(Vec::new());
    let mut writer = WavWriter::new(
        &mut file,
        WavSpec {
            channels,
            sample_rate,
            bits_per_sample,
            sample_format,
        },
    )
    .unwrap();
    let written = samples.iter().try_for_each(|&sample| match sample_format {
        SampleFormat::Float => writer.write_sample(sample),
        SampleFormat::Int => {
            writer.write_sample((sample * 2f32.powi(i32::from(bits_per_sample) - 1)) as i32)
        }
    });
    written.and(writer.finalize()).unwrap();
    file.into_inner()
}

#[test]
fn a_sound_fills_its_input() {
    for bits in [8, 16, 24, 32] {
        assert_eq!(
            tensor(
                "float32 dims [batch, time]",
                &wav(1, 8000, bits, &[0.5, -1.0]),
                RATE
            ),
            "[0.5, -1.0]"
        );
    }
    let stereo = wav(2, 8000, 16, &[0.5, 0.25, -1.0, 0.0, 0.0, 0.5]);
    assert_eq!(
        tensor("float32 dims [batch, 4]", &stereo, RATE),
        "[0.375, -0.5, 0.25, 0.0]"
    );
    assert_eq!(
        tensor("float32[1, 2, 3]", &stereo, RATE),
        "[0.5, -1.0, 0.0, 0.25, 0.0, 0.5]"
    );
    assert_eq!(
        tensor("int16 dims [time, 2]", &stereo, RATE),
        "[16384, 8192, -32768, 0, 0, 16384]"
    );
    refuses(
        "float32[1, 2]",
        &stereo,
        RATE,
        "takes 2 samples, but there are 3 at 8000 Hz",
    );
    refuses(
        "float32[1, 49, 10, 1]",
        &stereo,
        RATE,
        "if it takes features",
    );
}

#[test]
fn harmless_oddities_of_other_programs_change_nothing() {
    let sound = wav(1, 8000, 16, &[0.5, -1.0]);
    let piped = [&sound[..40], &[0xff; 4], &sound[44..]].concat();
    let tagged = [
        &sound[..36],
        b"LIST\x05\0\0\0INFOx\0",
        &sound[36..],
        b"id3 \0\0\0\0",
    ]
    .concat();
    let doubles = [0.5, -1.0].map(f64::to_le_bytes).concat();
    let doubles = [
        &sound[..20],
        &[3, 0],
        &sound[22..32],
        b"\x08\0\x40\0data\x10\0\0\0",
        &doubles,
    ]
    .concat();
    for file in [piped, tagged, doubles] {
        assert_eq!(tensor("float32 dims [n]", &file, RATE), "[0.5, -1.0]");
    }
    assert_eq!(
        tensor("float32 dims [n]", &wav(32, 8000, 16, &[0.5; 32]), RATE),
        "[0.5]"
    );
    let twelve_bits = [&sound[..34], &[12, 0], &sound[36..]].concat();
    assert_eq!(
        tensor("float32 dims [n]", &twelve_bits, RATE),
        "[0.5, -1.0]"
    );
}

#[test]
fn the_telephone_encodings_give_the_values_of_g711() {
    let header = wav(1, 8000, 8, &[0.0; 4]);
    let encoded =
        |format: u8, codes: &[u8]| [&header[..20], &[format], &header[21..44], codes].concat();
    let a_law = encoded(6, &[0xd5, 0x55, 0xaa, 0x2a]);
    assert_eq!(tensor("int16[4]", &a_law, RATE), "[8, -8, 32256, -32256]");
    let mu_law = encoded(7, &[0xff, 0xfe, 0x80, 0x00]);
    assert_eq!(tensor("int16[4]", &mu_law, RATE), "[0, 8, 32124, -32124]");
}

#[test]
fn a_flac_gives_every_sample() {
    let desk = desk("int16 dims [time, 2]", RAMP);
    desk.succeeds(&format!("run same.coco -i file {RATE} -o out"));
    let expected: Vec<_> = (-5000..5000i16)
        .flat_map(|n| [n, -2 * n])
        .flat_map(i16::to_ne_bytes)
        .collect();
    assert!(desk.read("out/output_0.npy").ends_with(&expected));
}

#[test]
fn damaged_sounds_are_refused() {
    let sound = wav(1, 8000, 16, &[0.0; 4]);
    refuses(
        "float32[4]",
        &sound[..sound.len() - 3],
        RATE,
        "file: cannot decode the WAV",
    );
    refuses(
        "float32 dims [n]",
        &RAMP[..RAMP.len() - 3],
        RATE,
        "file: cannot decode the FLAC",
    );
    let mut flipped = RAMP.to_vec();
    flipped[RAMP.len() * 3 / 4] ^= 0x10;
    refuses(
        "float32 dims [n]",
        &flipped,
        RATE,
        "file: cannot decode the FLAC",
    );
}

#[test]
fn a_rate_is_never_guessed() {
    let sound = wav(1, 44100, 16, &[0.5; 441]);
    refuses(
        "float32 dims [n]",
        &sound,
        "",
        "at 44100 Hz:\n  if it takes a waveform, give the rate",
    );

    let desk = desk("float32 dims [n]", &sound);
    desk.write(
        "stated.coco",
        b"metadata sample_rate = \"16000\"\ninput %x: float32 dims [n]\noutput %x",
    );
    assert!(
        desk.succeeds("run stated.coco -i file")
            .contains("float32[160]")
    );
    assert!(
        desk.succeeds(&format!("run stated.coco -i file {RATE}"))
            .contains("float32[80]")
    );
    refuses("int8[1, 32, 32, 3]", crate::IMAGE, RATE, "for sounds only");
}

#[test]
fn samples_do_not_go_into_an_input_for_features() {
    let sound = wav(1, 8000, 16, &[0.5, -1.0]);
    for flags in ["", RATE, "--sample-rate 8000 --full-scale 10"] {
        refuses(
            "int8(0.1, -128)[1, 1960]",
            &sound,
            flags,
            "holds 0.000 to 25.500, so it takes no waveform",
        );
    }
    refuses(
        "int8(0.4, 89)[1, 640]",
        &sound,
        RATE,
        "as in --full-scale 32768",
    );
    assert_eq!(tensor("int8(0.0078125, 0)[2]", &sound, RATE), "[64, -128]");
    let pcm = "--sample-rate 8000 --full-scale 32768";
    assert_eq!(tensor("int16(1.0, 0)[2]", &sound, pcm), "[16384, -32768]");
    assert_eq!(tensor("float32[2]", &sound, pcm), "[16384.0, -32768.0]");
}

#[test]
fn resampling_keeps_low_tones_in_time_and_drops_high_ones() {
    let tone = |hertz: f32, time: f32| 0.4 * (TAU * hertz * time).sin();
    for rate in [8000, 11025, 22050, 44100, 48000, 16001] {
        // A tone above 8 kHz would fold back.
        let high = if rate > 24000 { 12000.0 } else { 0.0 };
        let times = (0..rate / 5).map(|n| n as f32 / rate as f32);
        let chord: Vec<_> = times
            .map(|time| tone(440.0, time) + tone(high, time))
            .collect();
        let desk = desk("float32[1, 3200]", &wav(1, rate, 32, &chord));
        desk.succeeds("run same.coco -i file --sample-rate 16000 -o out");
        let file = desk.read("out/output_0.npy");
        let samples = file.last_chunk::<{ 4 * 3200 }>().unwrap().as_chunks().0;
        // The filter rings where the sound starts and stops.
        for (n, &sample) in samples.iter().enumerate().take(3100).skip(100) {
            let error = f32::from_ne_bytes(sample) - tone(440.0, n as f32 / 16000.0);
            assert!(error.abs() < 2e-3, "{rate} Hz, sample {n}: {error}");
        }
    }
}
