//! Brings a picture to another size, as floats in the units in which it is stored.

use std::marker::PhantomData;

use anyhow::{Result, bail};
use image::DynamicImage;
use resize::{PixelFormat, Resizer};

use super::decode::check_size;

/// Red, green, blue and alpha.
pub(super) type Rgba = [f32; 4];

#[derive(Clone, Copy)]
pub(super) struct Scaling {
    /// The new rows and columns.
    pub(super) size: [usize; 2],
    /// Whether to take only the largest middle part that has the new proportions.
    pub(super) crops: bool,
    /// If not, what is transparent shows white.
    pub(super) keeps_alpha: bool,
    /// The stored value of white, and of an opaque pixel's alpha.
    pub(super) full_scale: f32,
}

impl Scaling {
    /// The new pixels, row by row.
    pub(super) fn apply(self, picture: &DynamicImage) -> Result<Vec<Rgba>> {
        if let Some(flat) = picture.as_flat_samples_u8() {
            self.of_samples(flat.samples, picture)
        } else if let Some(flat) = picture.as_flat_samples_u16() {
            self.of_samples(flat.samples, picture)
        } else if let Some(flat) = picture.as_flat_samples_f32() {
            self.of_samples(flat.samples, picture)
        } else {
            bail!(
                "its pixels are {:?}, which is not supported",
                picture.color()
            )
        }
    }

    fn of_samples<T: Sample>(self, samples: &[T], picture: &DynamicImage) -> Result<Vec<Rgba>> {
        let size = [picture.height() as usize, picture.width() as usize];
        match picture.color().channel_count() {
            1 => self.of_pixels(samples.as_chunks::<1>().0, size),
            2 => self.of_pixels(samples.as_chunks::<2>().0, size),
            3 => self.of_pixels(samples.as_chunks::<3>().0, size),
            _ => self.of_pixels(samples.as_chunks::<4>().0, size),
        }
    }

    fn of_pixels<T: Sample, const N: usize>(
        self,
        pixels: &[[T; N]],
        size: [usize; 2],
    ) -> Result<Vec<Rgba>> {
        let [height, width] = size;
        let [new_height, new_width] = self.size;
        let [rows, columns] = if self.crops {
            largest_part(size, self.size)
        } else {
            size
        };
        let first = (height - rows) / 2 * width + (width - columns) / 2;
        // The resizer holds all the old rows at the new width.
        check_size([rows, new_width])?;

        let format = Blend {
            scaling: self,
            pixel: PhantomData,
        };
        let mut resizer = Resizer::new(
            columns,
            rows,
            new_width,
            new_height,
            format,
            resize::Type::Triangle,
        )?;
        let mut resized = vec![Rgba::default(); new_height * new_width];
        resizer.resize_stride(&pixels[first..], width, &mut resized)?;
        Ok(resized)
    }
}

/// The size of the largest part of a picture that has the proportions of `model`.
fn largest_part([height, width]: [usize; 2], model: [usize; 2]) -> [usize; 2] {
    let aspect = model[1] as f64 / model[0] as f64;
    let rows = (width as f64 / aspect).round() as usize;
    let columns = (height as f64 * aspect).round() as usize;
    if rows < height {
        [rows.max(1), width]
    } else {
        [height, columns.clamp(1, width)]
    }
}

trait Sample: Copy + Into<f32> + Send + Sync {
    const IS_FLOAT: bool = false;
}

impl Sample for u8 {}

impl Sample for u16 {}

impl Sample for f32 {
    const IS_FLOAT: bool = true;
}

/// Tells the resizer how to read pixels of `N` channels, so that a large picture is never copied
/// into floats.
struct Blend<T, const N: usize> {
    scaling: Scaling,
    pixel: PhantomData<[T; N]>,
}

impl<T: Sample, const N: usize> PixelFormat for Blend<T, N> {
    type InputPixel = [T; N];
    type OutputPixel = Rgba;
    type Accumulator = Rgba;

    fn new() -> Rgba {
        Rgba::default()
    }

    #[inline]
    fn add(&self, sum: &mut Rgba, pixel: [T; N], weight: f32) {
        let Scaling {
            keeps_alpha,
            full_scale,
            ..
        } = self.scaling;
        let has_alpha = N == 2 || N == 4;
        let colour = |channel: usize| pixel[if N < 3 { 0 } else { channel }].into();
        let alpha = if has_alpha {
            pixel[N - 1].into()
        } else {
            full_scale
        };
        let mut rgba = [colour(0), colour(1), colour(2), alpha];
        if has_alpha && !keeps_alpha {
            let opacity = alpha / full_scale;
            rgba = rgba.map(|value| value * opacity + (full_scale - alpha));
        }
        Self::add_acc(sum, rgba, weight);
    }

    #[inline]
    fn add_acc(sum: &mut Rgba, pixel: Rgba, weight: f32) {
        // A NaN that marks missing data must not reach the pixels that give it no weight.
        if !T::IS_FLOAT || weight != 0.0 {
            *sum = std::array::from_fn(|channel| sum[channel] + weight * pixel[channel]);
        }
    }

    fn into_pixel(&self, sum: Rgba) -> Rgba {
        sum
    }
}
