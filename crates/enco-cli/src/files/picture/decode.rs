//! Picture files, at their full depth and the way up that a viewer shows them.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb32FImage, RgbImage};
use tiff::ColorType;
use tiff::decoder::DecodingResult;
use tiff::tags::{SampleFormat, Tag};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::terminal::note;

/// A small file can declare far more.
const MAX_PIXELS: usize = 1 << 28;
/// For the pixels and the decoder's own buffers.
const MAX_BYTES: u64 = 1 << 31;

pub(in crate::files) fn decode(file: &[u8], format: ImageFormat) -> Result<DynamicImage> {
    let (mut picture, orientation) = match format {
        ImageFormat::Jpeg => jpeg(file)?,
        ImageFormat::Tiff => tiff(file)?,
        _ => any(file, format)?,
    };
    picture.apply_orientation(
        orientation
            .and_then(Orientation::from_exif)
            .unwrap_or(Orientation::NoTransforms),
    );
    Ok(picture)
}

pub(super) fn check_size([height, width]: [usize; 2]) -> Result<()> {
    let pixels = height.saturating_mul(width);
    ensure!(
        (1..=MAX_PIXELS).contains(&pixels),
        "expected 1 to {MAX_PIXELS} pixels, found {width} by {height}"
    );
    Ok(())
}

/// The pixels as they are stored, and EXIF's number for the way to turn them.
type Stored = (DynamicImage, Option<u8>);

fn any(file: &[u8], format: ImageFormat) -> Result<Stored> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    check_size([height as usize, width as usize])?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.exif_metadata()?.and_then(orientation);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

/// `image` has the same decoder, but lets it fill a file that is cut short with grey rows.
fn jpeg(file: &[u8]) -> Result<Stored> {
    let side = u16::MAX.into();
    let options = DecoderOptions::default()
        .set_max_width(side)
        .set_max_height(side);
    // Stray bytes among the headers are common and harmless.
    let mut decoder =
        JpegDecoder::new_with_options(Cursor::new(file), options.set_strict_mode(false));
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().context("it has no size")?;
    check_size([height, width])?;
    decoder.set_options(options.set_strict_mode(true));
    let picture = RgbImage::from_raw(width as u32, height as u32, decoder.decode()?);
    let picture = picture.context("it does not convert to red, green and blue")?;
    Ok((
        picture.into(),
        decoder.exif().cloned().and_then(orientation),
    ))
}

/// `image` lacks the TIFFs that instruments write: grey floats, doubles, and signed or wide
/// integers.
fn tiff(file: &[u8]) -> Result<Stored> {
    let mut decoder = tiff::decoder::Decoder::new(Cursor::new(file))?;
    if decoder.more_images() {
        note("the TIFF has several pages, of which only the first is read");
    }
    let orientation = decoder.find_tag_unsigned(Tag::Orientation)?;
    let formats = decoder
        .find_tag_unsigned_vec(Tag::SampleFormat)?
        .unwrap_or_default();
    let format = formats
        .first()
        .copied()
        .map_or(SampleFormat::Uint, SampleFormat::from_u16_exhaustive);
    let colour = decoder.colortype()?;
    let is_ordinary = match format {
        SampleFormat::Uint => colour.bit_depth() <= 16,
        SampleFormat::IEEEFP => matches!(colour, ColorType::RGB(32) | ColorType::RGBA(32)),
        _ => false,
    };
    if is_ordinary {
        return Ok((any(file, ImageFormat::Tiff)?.0, orientation));
    }
    let is_grey = matches!(colour, ColorType::Gray(_));
    ensure!(
        is_grey || matches!(colour, ColorType::RGB(_)),
        "its pixels, {colour:?}, are not supported"
    );

    let (width, height) = decoder.dimensions()?;
    check_size([height as usize, width as usize])?;
    let mut samples = floats(decoder.read_image()?)?;
    if is_grey {
        samples = samples.into_iter().flat_map(|grey| [grey; 3]).collect();
    }
    ensure!(
        samples.len() == 3 * width as usize * height as usize,
        "samples of this type in planes, or with further channels, are not supported"
    );
    let picture = Rgb32FImage::from_raw(width, height, samples).expect("the length is checked");
    Ok((picture.into(), orientation))
}

fn floats(samples: DecodingResult) -> Result<Vec<f32>> {
    let exact = |integer: i64| {
        let float = integer as f32;
        ensure!(
            float as i64 == integer,
            "its value {integer} has too many digits; save it as a .npy file"
        );
        Ok(float)
    };
    Ok(match samples {
        DecodingResult::F16(samples) => samples.into_iter().map(f32::from).collect(),
        DecodingResult::F32(samples) => samples,
        DecodingResult::F64(samples) => samples.into_iter().map(|sample| sample as f32).collect(),
        DecodingResult::I8(samples) => samples.into_iter().map(f32::from).collect(),
        DecodingResult::I16(samples) => samples.into_iter().map(f32::from).collect(),
        DecodingResult::I32(samples) => samples
            .into_iter()
            .map(i64::from)
            .map(exact)
            .collect::<Result<_>>()?,
        DecodingResult::U32(samples) => samples
            .into_iter()
            .map(i64::from)
            .map(exact)
            .collect::<Result<_>>()?,
        _ => bail!("expected floats, or integers of up to 32 bits"),
    })
}

/// Cameras and editors leave faults in other fields, which are no reason to show a picture on its
/// side.
fn orientation(mut exif: Vec<u8>) -> Option<u8> {
    // Some programs carry JPEG's label for this block over into other formats.
    const LABEL: &[u8] = b"Exif\0\0";
    if exif.starts_with(LABEL) {
        exif.drain(..LABEL.len());
    }
    let fields = exif::Reader::new().continue_on_error(true).read_raw(exif);
    let fields = fields
        .or_else(|error| error.distill_partial_result(drop))
        .ok()?;
    let field = fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?;
    field.value.get_uint(0)?.try_into().ok()
}
