//! Pictures, sounds and archives as inputs. The model hands its input back, so each test sees the very tensor.

use std::f32::consts::TAU;
use std::io::Cursor;

use hound::{SampleFormat, WavSpec, WavWriter};
use png::{BitDepth, ColorType};

use crate::Desk;

const BLOCKS: &[u8] = include_bytes!("files/blocks.jpg");

fn desk(input: &str, file: &[u8]) -> Desk {
    let desk = Desk::new();
    desk.write("same.coco", format!("input %x: {input}\noutput %x").as_bytes());
    desk.write("file", file);
    desk
}

/// The stored elements, as `run` prints them.
fn tensor(input: &str, file: &[u8], flags: &str) -> String {
    let printed = desk(input, file).succeeds(&format!("run same.coco -i file {flags}"));
    printed.trim_end().split_once(" = ").unwrap().1.to_owned()
}

#[track_caller]
fn refuses(input: &str, file: &[u8], flags: &str, reason: &str) {
    desk(input, file).refuses(&format!("run same.coco -i file {flags}"), reason);
}

fn png([height, width]: [u32; 2], colour: ColorType, depth: BitDepth, bytes: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == ColorType::Indexed {
        encoder.set_palette(&[10, 20, 30, 0, 0, 0][..]);
        encoder.set_trns(&[255, 0][..]);
    }
    encoder.write_header().unwrap().write_image_data(bytes).unwrap();
    file
}

/// Two rows of one pixel.
fn pair(colour: ColorType, bytes: &[u8]) -> Vec<u8> {
    png([2, 1], colour, BitDepth::Eight, bytes)
}

#[test]
fn every_kind_of_png_gives_red_green_and_blue_over_white() {
    for (file, expected) in [
        (pair(ColorType::Rgba, &[10, 20, 30, 255, 0, 0, 0, 0]), "[10, 20, 30, 255, 255, 255]"),
        (pair(ColorType::Indexed, &[0, 1]), "[10, 20, 30, 255, 255, 255]"),
        (pair(ColorType::GrayscaleAlpha, &[7, 255, 0, 51]), "[7, 7, 7, 204, 204, 204]"),
        (png([2, 1], ColorType::Grayscale, BitDepth::Sixteen, &[7, 7, 200, 200]), "[7, 7, 7, 200, 200, 200]"),
        (png([2, 1], ColorType::Grayscale, BitDepth::One, &[0, 128]), "[0, 0, 0, 255, 255, 255]"),
    ] {
        assert_eq!(tensor("uint8[1, 2, 1, 3]", &file, ""), expected);
    }
}

#[test]
fn the_input_decides_the_channels_and_their_place() {
    let file = pair(ColorType::Rgb, &[255, 0, 0, 10, 20, 30]);
    assert_eq!(tensor("uint8 dims [n, 3, h, w]", &file, ""), "[255, 10, 0, 20, 0, 30]");
    assert_eq!(tensor("uint8[2, 1, 3]", &file, "--bgr"), "[0, 0, 255, 30, 20, 10]");
    assert_eq!(tensor("uint8[1, 2, 1, 4]", &file, ""), "[255, 0, 0, 255, 10, 20, 30, 255]");
    assert_eq!(tensor("uint8[1, 2, 1, 1]", &file, ""), "[76, 18]");
    for input in ["uint8[1, 784]", "uint8[2, 8, 8, 3]", "uint8[1, 3, 8, 3]", "uint8[1, 8, 8, 5]"] {
        refuses(input, &file, "", "is not shaped like one picture");
    }
}

#[test]
fn a_picture_is_stretched_or_cut() {
    let file = png([2, 4], ColorType::Grayscale, BitDepth::Eight, &[0, 70, 140, 210, 0, 70, 140, 210]);
    // The weights are 3/7, 3/7 and 1/7 from each edge inwards.
    assert_eq!(tensor("uint8[1, 2, 2, 1]", &file, ""), "[50, 160, 50, 160]");
    assert_eq!(tensor("uint8 dims [1, h, w, 1]", &file, "--crop --shape x=1x2x2x1"), "[70, 140, 70, 140]");
}

#[test]
fn a_normalisation_is_never_guessed() {
    let file = pair(ColorType::Rgb, &[255, 0, 0, 0, 0, 255]);
    for input in ["float32", "int8", "uint8(0.0186, 114)", "int16(0.003921569, 0)"] {
        refuses(&format!("{input}[1, 2, 1, 3]"), &file, "", "  --normalize imagenet ");
    }
    for (input, flags, expected) in [
        ("uint8(0.0078125, 128)", "", "[255, 0, 0, 0, 0, 255]"),
        ("int8(0.003921569, -128)", "", "[127, -128, -128, -128, -128, 127]"),
        ("float32", "--normalize -1..1", "[1.0, -1.0, -1.0, -1.0, -1.0, 1.0]"),
        ("float16", "--normalize 1,2,3/2 --bgr", "[-0.5, -1.0, 126.0, 127.0, -1.0, -1.5]"),
        ("int8(0.1, 0)", "--normalize imagenet", "[22, -20, -18, -21, -20, 26]"),
        ("int8(0.1, 0)", "--normalize imagenet --bgr", "[-18, -20, 22, 26, -20, -21]"),
    ] {
        assert_eq!(tensor(&format!("{input}[1, 2, 1, 3]"), &file, flags), expected);
    }
    refuses("int8[1, 32, 32, 3]", crate::IMAGE, "--normalize 0..1", "for JPEG and PNG files only");
    refuses("uint8[1, 2, 1, 3]", &file, "--normalize 0..1", "takes whole numbers");
    refuses("float32[1, 2, 1, 1]", &file, "--normalize imagenet", "is for 3 channels");
}

#[test]
fn a_jpeg_is_turned_as_its_exif_says() {
    let seen = [
        [10, 50, 90, 130, 170, 210],
        [90, 50, 10, 210, 170, 130],
        [210, 170, 130, 90, 50, 10],
        [130, 170, 210, 10, 50, 90],
        [10, 130, 50, 170, 90, 210],
        [130, 10, 170, 50, 210, 90],
        [210, 90, 170, 50, 130, 10],
        [90, 210, 50, 170, 10, 130],
    ];
    for (orientation, blocks) in (1..).zip(seen) {
        let exif = b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
        let file = [&BLOCKS[..2], exif, &[orientation, 0, 0, 0, 0, 0, 0], &BLOCKS[2..]].concat();
        let desk = desk("uint8 dims [1, h, w, 1]", &file);
        desk.succeeds("run same.coco -i file -o out");
        let (pixels, across) = (
            *desk.read("out/output_0.npy").last_chunk::<384>().unwrap(),
            if orientation < 5 { 3 } else { 2 },
        );
        assert_eq!(
            pixels,
            std::array::from_fn(|n| blocks[n / (64 * across) * across + n / 8 % across]),
            "{orientation}"
        );
    }
}

#[test]
fn damaged_files_are_refused() {
    let (picture, sound) = (pair(ColorType::Rgb, &[0; 6]), wav(1, 8000, 16, &[0.0; 4]));
    refuses("uint8[1, 2, 2, 3]", &BLOCKS[..BLOCKS.len() - 12], "", "file: cannot decode the JPEG");
    refuses("uint8[1, 2, 2, 3]", &picture[..picture.len() - 24], "", "file: cannot decode the PNG");
    refuses("float32[4]", &sound[..sound.len() - 3], "", "file: cannot decode the WAV");
    refuses("float32[2]", &include_bytes!("files/named.npz")[..200], "", "file: the archive is damaged");
}

/// With 32 bits, the samples are floats.
fn wav(channels: u16, sample_rate: u32, bits_per_sample: u16, samples: &[f32]) -> Vec<u8> {
    let sample_format = if bits_per_sample == 32 { SampleFormat::Float } else { SampleFormat::Int };
    let mut file = Cursor::new(Vec::new());
    let mut writer =
        WavWriter::new(&mut file, WavSpec { channels, sample_rate, bits_per_sample, sample_format }).unwrap();
    let written = samples.iter().try_for_each(|&sample| match sample_format {
        SampleFormat::Float => writer.write_sample(sample),
        SampleFormat::Int => writer.write_sample((sample * 2f32.powi(i32::from(bits_per_sample) - 1)) as i32),
    });
    written.and(writer.finalize()).unwrap();
    file.into_inner()
}

#[test]
fn a_sound_fills_its_input() {
    for bits in [8, 16, 24, 32] {
        assert_eq!(
            tensor("float32 dims [batch, time]", &wav(1, 8000, bits, &[0.5, -1.0]), ""),
            "[0.5, -1.0]"
        );
    }
    let stereo = wav(2, 8000, 16, &[0.5, 0.25, -1.0, 0.0, 0.0, 0.5]);
    assert_eq!(tensor("float32 dims [batch, 4]", &stereo, ""), "[0.375, -0.5, 0.25, 0.0]");
    assert_eq!(tensor("float32[1, 2, 3]", &stereo, ""), "[0.5, -1.0, 0.0, 0.25, 0.0, 0.5]");
    assert_eq!(tensor("int16 dims [time, 2]", &stereo, ""), "[16384, 8192, -32768, 0, 0, 16384]");
    refuses("float32[1, 2]", &stereo, "", "takes 2 samples, but there are 3 at 8000 Hz");
    refuses("float32[1, 49, 10, 1]", &stereo, "", "if it takes features");
}

#[test]
fn harmless_oddities_of_other_programs_change_nothing() {
    let sound = wav(1, 8000, 16, &[0.5, -1.0]);
    let piped = [&sound[..40], &[0xff; 4], &sound[44..]].concat();
    let tagged = [&sound[..36], b"LIST\x05\0\0\0INFOx\0", &sound[36..], b"id3 \0\0\0\0"].concat();
    let doubles = [0.5, -1.0].map(f64::to_le_bytes).concat();
    let doubles = [&sound[..20], &[3, 0], &sound[22..32], b"\x08\0\x40\0data\x10\0\0\0", &doubles].concat();
    for file in [piped, tagged, doubles] {
        assert_eq!(tensor("float32 dims [n]", &file, ""), "[0.5, -1.0]");
    }
    let (padded, input) = ([&BLOCKS[..20], &[0; 5], &BLOCKS[20..], b"trailer"].concat(), "uint8[1, 2, 3, 1]");
    assert_eq!(tensor(input, &padded, ""), tensor(input, BLOCKS, ""));
}

#[test]
fn resampling_keeps_low_tones_and_drops_high_ones() {
    let tone = |hertz: f32, time: f32| 0.4 * (TAU * hertz * time).sin();
    let chord: Vec<_> =
        (0..4410).map(|n| n as f32 / 44100.0).map(|time| tone(440.0, time) + tone(12000.0, time)).collect();
    let desk = desk("float32[1, 1600]", &wav(1, 44100, 32, &chord));
    desk.succeeds("run same.coco -i file --sample-rate 16000 -o out");
    let file = desk.read("out/output_0.npy");
    for (n, &sample) in
        file.last_chunk::<6400>().unwrap().as_chunks().0.iter().enumerate().take(1580).skip(20)
    {
        let time = (n as f32 + 0.5) / 16000.0 - 0.5 / 44100.0;
        assert!((f32::from_ne_bytes(sample) - tone(440.0, time)).abs() < 2e-3, "{n}");
    }
}

#[test]
fn an_archive_fills_inputs_by_name_or_in_order() {
    let desk = Desk::new();
    desk.write(
        "sub.coco",
        b"input %a: float32[2]\ninput %b: float32[2]\n%y = Binary(kind: Sub) %a, %b\noutput %y",
    );
    desk.write("named.npz", include_bytes!("files/named.npz"));
    desk.write("numbered.npz", include_bytes!("files/numbered.npz"));
    for inputs in ["-i named.npz", "-i numbered.npz", "-i b=named.npz -i a=named.npz"] {
        assert!(desk.succeeds(&format!("run sub.coco {inputs}")).ends_with("= [4.0, 5.0]\n"));
    }
    desk.refuses("run sub.coco -i a=numbered.npz", r#"numbered.npz: it has no array "a""#);
    desk.refuses("run shapes.tflite -i named.npz", "expected 1 inputs, found 2");
}

#[test]
fn labels_rank_each_row_of_the_outputs_that_they_fit() {
    let desk = Desk::new();
    desk.write(
        "two.coco",
        b"const %s: float32[2, 2] = [1, 2, 4, 3]\nconst %n: int32[3] = 0\noutput %s\noutput %n",
    );
    desk.write("labels.txt", "\u{feff}cat\r\ndog\r\n".as_bytes());
    let expected = "\"s\", row 0:\ndog   2.0000  class 1\n\"s\", row 1:\ncat   4.0000  class 0\n\"n\": int32[3] = [0, 0, 0]\n";
    assert_eq!(desk.succeeds("run two.coco --labels labels.txt --top 1"), expected);
    desk.refuses(
        "run shapes.tflite -i image.npy --labels labels.txt -o out",
        "labels.txt: it has 2 labels for 4 classes",
    );
    assert!(!desk.has("out"));
}
