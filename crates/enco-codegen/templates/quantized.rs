
/// The stored value that is nearest to `real`.
pub fn quantize(real: f32) -> Element {
    let steps = real / SCALE;
    let rounded = (steps + 0.5f32.next_down().copysign(steps)) as i64;
    rounded.saturating_add(ZERO_POINT.into()).clamp(Element::MIN.into(), Element::MAX.into()) as Element
}

/// The real number that `stored` stands for.
pub fn dequantize(stored: Element) -> f32 {
    (i64::from(stored) - i64::from(ZERO_POINT)) as f32 * SCALE
}
