//! JPEG and PNG files, the way up that a viewer shows them.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

/// A small file can declare far more.
const MAX_PIXELS: usize = 1 << 28;

/// Pixels of one byte for each channel: grey or red, green and blue, and then perhaps alpha.
pub(crate) struct Picture {
    bytes: Vec<u8>,
    channels: usize,
    /// Rows and columns.
    pub(super) size: [usize; 2],
    /// The top left pixel's number, and the steps down and to the right.
    origin: usize,
    steps: [isize; 2],
}

impl Picture {
    pub(super) fn from_jpeg(file: &[u8]) -> Result<Self> {
        let side = u16::MAX.into();
        let options =
            DecoderOptions::default().set_strict_mode(false).set_max_width(side).set_max_height(side);
        let mut decoder = JpegDecoder::new_with_options(Cursor::new(file), options);
        decoder.decode_headers()?;
        let (width, height) = decoder.dimensions().context("it has no size")?;
        check_size([height, width])?;
        // Stray bytes among the headers are common and harmless, but data that is cut short would give grey rows.
        decoder.set_options(options.set_strict_mode(true));
        let bytes = decoder.decode()?;
        Ok(Self::new(bytes, [height, width], decoder.exif().map(Vec::as_slice)))
    }

    pub(super) fn from_png(file: &[u8]) -> Result<Self> {
        let mut decoder = png::Decoder::new(Cursor::new(file));
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let mut reader = decoder.read_info()?;
        check_size([reader.info().height, reader.info().width].map(|length| length as usize))?;
        let mut bytes = vec![0; reader.output_buffer_size().context("it is too large")?];
        let frame = reader.next_frame(&mut bytes)?;
        bytes.truncate(frame.buffer_size());
        let size = [frame.height, frame.width].map(|length| length as usize);
        Ok(Self::new(bytes, size, reader.info().exif_metadata.as_deref()))
    }

    fn new(bytes: Vec<u8>, size: [usize; 2], exif: Option<&[u8]>) -> Self {
        let channels = bytes.len() / (size[0] * size[1]);
        let mut picture = Self { bytes, channels, size, origin: 0, steps: [size[1].cast_signed(), 1] };
        let orientation = exif.and_then(orientation).unwrap_or(1);
        if matches!(orientation, 5..=8) {
            picture.size.reverse();
            picture.steps.reverse();
        }
        for (axis, mirrored) in [[3, 4, 7, 8], [2, 3, 6, 7]].into_iter().enumerate() {
            if mirrored.contains(&orientation) {
                picture.advance(axis, picture.size[axis] - 1);
                picture.steps[axis] *= -1;
            }
        }
        picture
    }

    /// Keeps the largest middle part that has the proportions of `size`.
    pub(super) fn crop(&mut self, size: [usize; 2]) {
        for (axis, other) in [(0, 1), (1, 0)] {
            let wanted = (self.size[other] as f64 * size[axis] as f64 / size[other] as f64).round() as usize;
            if wanted < self.size[axis] {
                self.advance(axis, (self.size[axis] - wanted) / 2);
                self.size[axis] = wanted.max(1);
                return;
            }
        }
    }

    fn advance(&mut self, axis: usize, pixels: usize) {
        self.origin = self.origin.strict_add_signed(self.steps[axis] * pixels.cast_signed());
    }

    /// Red, green, blue and alpha, from 0 to 255.
    pub(super) fn pixel(&self, row: usize, column: usize) -> [f32; 4] {
        let [down, right] = self.steps;
        let number = self.origin.strict_add_signed(row.cast_signed() * down + column.cast_signed() * right);
        let pixel = match self.bytes[number * self.channels..][..self.channels] {
            [grey] => [grey, grey, grey, 255],
            [grey, alpha] => [grey, grey, grey, alpha],
            [red, green, blue] => [red, green, blue, 255],
            ref all => [all[0], all[1], all[2], all[3]],
        };
        pixel.map(f32::from)
    }
}

pub(super) fn check_size([height, width]: [usize; 2]) -> Result<()> {
    let pixels = height.saturating_mul(width);
    ensure!(
        (1..=MAX_PIXELS).contains(&pixels),
        "expected 1 to {MAX_PIXELS} pixels, found {width} by {height}"
    );
    Ok(())
}

/// Cameras and editors leave faults in other fields, which are no reason to show a picture on its side.
fn orientation(exif: &[u8]) -> Option<u32> {
    let fields = exif::Reader::new().continue_on_error(true).read_raw(exif.to_vec());
    let fields = fields.or_else(|error| error.distill_partial_result(drop)).ok()?;
    fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
}
