//! Pictures as inputs.

use std::io::Cursor;

use image::codecs::webp::WebPEncoder;
use image::{ExtendedColorType, ImageEncoder, ImageFormat, RgbImage};
use png::{BitDepth, ColorType};
use tiff::encoder::{TiffEncoder, TiffValue, colortype};
use tiff::tags::Tag;

use crate::echo::{desk, refuses, tensor};

const BLOCKS: &[u8] = include_bytes!("files/blocks.jpg");

/// An EXIF block whose one field, the orientation, has this value.
fn exif(orientation: u8) -> Vec<u8> {
    let start = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    [start, &[orientation, 0, 0, 0, 0, 0, 0][..]].concat()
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
    encoder
        .write_header()
        .unwrap()
        .write_image_data(bytes)
        .unwrap();
    file
}

/// Two rows of one pixel.
fn pair(colour: ColorType, bytes: &[u8]) -> Vec<u8> {
    png([2, 1], colour, BitDepth::Eight, bytes)
}

#[test]
fn every_kind_of_png_gives_red_green_and_blue_over_white() {
    for (file, expected) in [
        (
            pair(ColorType::Rgba, &[10, 20, 30, 255, 0, 0, 0, 0]),
            "[10, 20, 30, 255, 255, 255]",
        ),
        (
            pair(ColorType::Indexed, &[0, 1]),
            "[10, 20, 30, 255, 255, 255]",
        ),
        (
            pair(ColorType::GrayscaleAlpha, &[7, 255, 0, 51]),
            "[7, 7, 7, 204, 204, 204]",
        ),
        (
            png(
                [2, 1],
                ColorType::Grayscale,
                BitDepth::Sixteen,
                &[7, 7, 200, 200],
            ),
            "[7, 7, 7, 200, 200, 200]",
        ),
        (
            png([2, 1], ColorType::Grayscale, BitDepth::One, &[0, 128]),
            "[0, 0, 0, 255, 255, 255]",
        ),
    ] {
        assert_eq!(tensor("uint8[1, 2, 1, 3]", &file, ""), expected);
    }
}

#[test]
fn the_input_decides_the_channels_and_their_place() {
    let file = pair(ColorType::Rgb, &[255, 0, 0, 10, 20, 30]);
    assert_eq!(
        tensor("uint8 dims [n, 3, h, w]", &file, ""),
        "[255, 10, 0, 20, 0, 30]"
    );
    assert_eq!(
        tensor("uint8[2, 1, 3]", &file, "--bgr"),
        "[0, 0, 255, 30, 20, 10]"
    );
    assert_eq!(
        tensor("uint8[1, 2, 1, 4]", &file, ""),
        "[255, 0, 0, 255, 10, 20, 30, 255]"
    );
    assert_eq!(tensor("uint8[1, 2, 1, 1]", &file, ""), "[76, 18]");
    for input in [
        "uint8[1, 784]",
        "uint8[2, 8, 8, 3]",
        "uint8[1, 3, 8, 3]",
        "uint8[1, 8, 8, 5]",
    ] {
        refuses(input, &file, "", "is not shaped like one picture");
    }
}

#[test]
fn a_picture_is_stretched_or_cut() {
    let file = png(
        [2, 4],
        ColorType::Grayscale,
        BitDepth::Eight,
        &[0, 70, 140, 210, 0, 70, 140, 210],
    );
    // The weights are 3/7, 3/7 and 1/7 from each edge inwards.
    assert_eq!(tensor("uint8[1, 2, 2, 1]", &file, ""), "[50, 160, 50, 160]");
    assert_eq!(
        tensor("uint8 dims [1, h, w, 1]", &file, "--crop --shape x=1x2x2x1"),
        "[70, 140, 70, 140]"
    );
}

#[test]
fn a_normalisation_is_never_guessed() {
    let file = pair(ColorType::Rgb, &[255, 0, 0, 0, 0, 255]);
    for input in [
        "float32",
        "int8",
        "uint8(0.0186, 114)",
        "int16(0.003921569, 0)",
    ] {
        refuses(
            &format!("{input}[1, 2, 1, 3]"),
            &file,
            "",
            "  --normalize imagenet ",
        );
    }
    for (input, flags, expected) in [
        ("uint8(0.0078125, 128)", "", "[255, 0, 0, 0, 0, 255]"),
        (
            "int8(0.003921569, -128)",
            "",
            "[127, -128, -128, -128, -128, 127]",
        ),
        (
            "float32",
            "--normalize -1..1",
            "[1.0, -1.0, -1.0, -1.0, -1.0, 1.0]",
        ),
        (
            "float16",
            "--normalize 1,2,3/2 --bgr",
            "[-0.5, -1.0, 126.0, 127.0, -1.0, -1.5]",
        ),
        (
            "int8(0.1, 0)",
            "--normalize imagenet",
            "[22, -20, -18, -21, -20, 26]",
        ),
        (
            "int8(0.1, 0)",
            "--normalize imagenet --bgr",
            "[-18, -20, 22, 26, -20, -21]",
        ),
    ] {
        assert_eq!(
            tensor(&format!("{input}[1, 2, 1, 3]"), &file, flags),
            expected
        );
    }
    refuses(
        "int8[1, 32, 32, 3]",
        crate::IMAGE,
        "--normalize 0..1",
        "for pictures only",
    );
    refuses(
        "uint8[1, 2, 1, 3]",
        &file,
        "--normalize 0..1",
        "takes whole numbers",
    );
    refuses(
        "float32[1, 2, 1, 1]",
        &file,
        "--normalize imagenet",
        "is for 3 channels",
    );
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
        let file = [
            &BLOCKS[..2],
            b"\xff\xe1\0\x22Exif\0\0",
            &exif(orientation),
            &BLOCKS[2..],
        ]
        .concat();
        let desk = desk("uint8 dims [1, h, w, 1]", &file);
        desk.succeeds("run same.coco -i file -o out");
        let pixels = *desk.read("out/output_0.npy").last_chunk::<384>().unwrap();
        let across = if orientation < 5 { 3 } else { 2 };
        assert_eq!(
            pixels,
            std::array::from_fn(|n| blocks[n / (64 * across) * across + n / 8 % across]),
            "{orientation}"
        );
    }
}

/// Two rows of one grey pixel.
fn sixteen_bits(values: [u16; 2]) -> Vec<u8> {
    png(
        [2, 1],
        ColorType::Grayscale,
        BitDepth::Sixteen,
        &values.map(u16::to_be_bytes).concat(),
    )
}

/// One column.
fn tiff<C: colortype::ColorType>(samples: &[C::Inner], orientation: u16) -> Vec<u8>
where
    [C::Inner]: TiffValue,
{
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    let mut page = encoder
        .new_image::<C>(1, (samples.len() / C::BITS_PER_SAMPLE.len()) as u32)
        .unwrap();
    page.encoder()
        .write_tag(Tag::Orientation, orientation)
        .unwrap();
    page.write_data(samples).unwrap();
    file.into_inner()
}

fn colours(format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    RgbImage::from_raw(1, 2, vec![255, 0, 0, 10, 20, 30])
        .unwrap()
        .write_to(&mut file, format)
        .unwrap();
    file.into_inner()
}

#[test]
fn every_format_gives_the_same_pixels() {
    for format in [
        ImageFormat::Png,
        ImageFormat::Bmp,
        ImageFormat::WebP,
        ImageFormat::Tiff,
    ] {
        let file = colours(format);
        assert_eq!(
            tensor("uint8[1, 2, 1, 3]", &file, ""),
            "[255, 0, 0, 10, 20, 30]",
            "{format:?}"
        );
        refuses(
            "uint8[1, 2, 1, 3]",
            &file[..file.len() / 2],
            "",
            "file: cannot decode the ",
        );

        let desk = desk("uint8[1, 2, 1, 3]", &file);
        desk.write(&format!("samples/a.{}", format.extensions_str()[0]), &file);
        assert!(
            desk.succeeds("diff same.coco --samples samples")
                .contains("on 1 sample(s)")
        );
    }
}

#[test]
fn other_formats_are_turned_too() {
    const UPSIDE_DOWN: u8 = 3;
    let mut webp = Vec::new();
    let mut encoder = WebPEncoder::new_lossless(&mut webp);
    encoder.set_exif_metadata(exif(UPSIDE_DOWN)).unwrap();
    encoder
        .write_image(&[1, 2], 1, 2, ExtendedColorType::L8)
        .unwrap();
    let bytes = tiff::<colortype::Gray8>(&[1, 2], UPSIDE_DOWN.into());
    let floats = tiff::<colortype::Gray32Float>(&[1.0, 2.0], UPSIDE_DOWN.into());
    for file in [webp, bytes, floats] {
        assert_eq!(tensor("uint8[1, 2, 1, 1]", &file, ""), "[2, 1]");
    }
}

#[test]
fn sixteen_bits_keep_their_values() {
    for file in [
        sixteen_bits([1, 4095]),
        tiff::<colortype::Gray16>(&[1, 4095], 1),
    ] {
        for (input, flags, expected) in [
            ("uint16", "", "[1, 4095]"),
            ("int16", "", "[1, 4095]"),
            ("int32", "", "[1, 4095]"),
            ("uint16", "--normalize 0..65535", "[1, 4095]"),
            ("int16(0.5, 0)", "--normalize raw", "[2, 8190]"),
            ("float32", "--normalize raw", "[1.0, 4095.0]"),
            ("float32", "--normalize raw:1/1000", "[0.0, 4.094]"),
            ("float32", "--normalize 0..1", "[1.5259022e-5, 0.062485695]"),
            (
                "float32",
                "--normalize 0/255",
                "[1.5259022e-5, 0.062485695]",
            ),
        ] {
            assert_eq!(
                tensor(&format!("{input}[1, 2, 1, 1]"), &file, flags),
                expected,
                "{input} {flags}"
            );
        }
        assert_eq!(tensor("uint16[3, 1]", &file, ""), "[1, 2048, 4095]");
        refuses("float32[1, 2, 1, 1]", &file, "", "--normalize raw ");
        refuses(
            "float32[1, 2, 1, 1]",
            &file,
            "--normalize 0/1000",
            "write raw:MEAN/STD",
        );
    }
    let colour = tiff::<colortype::RGB16>(&[1, 2, 3, 65533, 65534, 65535], 1);
    assert_eq!(
        tensor("uint16[1, 2, 1, 3]", &colour, ""),
        "[1, 2, 3, 65533, 65534, 65535]"
    );
}

#[test]
fn values_that_an_input_cannot_hold_are_refused() {
    let file = sixteen_bits([0, 65535]);
    refuses(
        "int16[1, 2, 1, 1]",
        &file,
        "",
        "holds -32768 to 32767, but the picture gives 65535",
    );
    for input in ["uint8", "float16", "int16(0.5, 0)"] {
        refuses(
            &format!("{input}[1, 2, 1, 1]"),
            &file,
            "--normalize raw",
            "but the picture gives 65535",
        );
    }
    let scaled = desk("uint8[1, 2, 1, 1]", &file)
        .command("run same.coco -i file")
        .output()
        .unwrap();
    assert!(scaled.stdout.ends_with(b"[0, 255]\n"));
    assert!(
        String::from_utf8(scaled.stderr)
            .unwrap()
            .contains("0 to 65535 stand for 0 to 255")
    );
}

#[test]
fn floats_and_signed_numbers_keep_their_values() {
    let input = "float32[1, 2, 1, 1]";
    let heights = tiff::<colortype::Gray32Float>(&[-0.1, 8848.86], 1);
    assert_eq!(
        tensor(input, &heights, "--normalize raw"),
        "[-0.1, 8848.86]"
    );
    refuses(
        input,
        &heights,
        "--normalize 0..1",
        "nothing says which is white",
    );
    refuses(
        "int32[1, 2, 1, 1]",
        &heights,
        "",
        "takes whole numbers, but the picture has -0.1",
    );
    let gaps = tiff::<colortype::Gray64Float>(&[f64::NAN, 1e-20], 1);
    assert_eq!(tensor(input, &gaps, "--normalize raw"), "[NaN, 1e-20]");
    let colour = tiff::<colortype::RGB32Float>(&[0.0, 0.25, 0.5, 0.75, 1.0, 0.125], 1);
    assert_eq!(
        tensor("float32[1, 2, 1, 3]", &colour, "--normalize -1..1"),
        "[-1.0, -0.5, 0.0, 0.5, 1.0, -0.75]"
    );
    assert_eq!(
        tensor(
            "int16[1, 2, 1, 1]",
            &tiff::<colortype::GrayI16>(&[-1000, 3000], 1),
            ""
        ),
        "[-1000, 3000]"
    );
    let counts = tiff::<colortype::RGB32>(&[1, 2, 3, 70_000, 5, 6], 1);
    assert_eq!(
        tensor("uint32[1, 2, 1, 3]", &counts, ""),
        "[1, 2, 3, 70000, 5, 6]"
    );
    let wide = tiff::<colortype::Gray32>(&[0, (1 << 24) + 1], 1);
    refuses(
        "uint32[1, 2, 1, 1]",
        &wide,
        "",
        "16777217 has too many digits",
    );
}

#[test]
fn damaged_and_huge_pictures_are_refused() {
    let input = "uint8[1, 2, 2, 3]";
    let picture = pair(ColorType::Rgb, &[0; 6]);
    refuses(
        input,
        &BLOCKS[..BLOCKS.len() - 12],
        "",
        "file: cannot decode the JPEG",
    );
    refuses(
        input,
        &picture[..picture.len() - 24],
        "",
        "file: cannot decode the PNG",
    );
    let mut huge = colours(ImageFormat::Bmp);
    huge[18..26].copy_from_slice(&[60_000u32.to_le_bytes(); 2].concat());
    refuses(input, &huge, "", "found 60000 by 60000");
}

#[test]
fn stray_bytes_in_a_jpeg_change_nothing() {
    let input = "uint8[1, 2, 3, 1]";
    let padded = [&BLOCKS[..20], &[0; 5], &BLOCKS[20..], b"trailer"].concat();
    assert_eq!(tensor(input, &padded, ""), tensor(input, BLOCKS, ""));
}
