//! Which float arithmetic is free of rounding, so that no optimisation may bring any in.

/// The most bits that the weights of a coarse filter span. That leaves half of f32's for the inputs
/// and the sum.
const COARSE_BITS: i32 = 12;

/// Whether a filter's weights are whole numbers, or small multiples of one power of two, and not
/// all zero.
///
/// On counts, masks and pixels the sums of such a filter are exact in any order. Trained weights
/// fill their mantissas, so for them the answer comes after the first few.
pub fn is_coarse(weights: impl IntoIterator<Item = f32>) -> bool {
    let mut lowest = i32::MAX;
    let mut highest = i32::MIN;
    for weight in weights.into_iter().filter(|&weight| weight != 0.0) {
        let [low, high] = bit_span(weight);
        lowest = lowest.min(low);
        highest = highest.max(high);
        if lowest < 0 && highest - lowest >= COARSE_BITS {
            return false;
        }
    }
    lowest <= highest
}

/// The powers of two of the lowest and the highest bit that are set.
fn bit_span(x: f32) -> [i32; 2] {
    // As an f64 even a subnormal f32 has its leading one.
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let bits = f64::from(x).abs().to_bits();
    let high = (bits >> FRACTION_BITS) as i32 - (f64::MAX_EXP - 1);
    let fraction_bits = FRACTION_BITS.saturating_sub(bits.trailing_zeros());
    [high - fraction_bits as i32, high]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_filters_are_coarse_and_trained_ones_are_not() {
        assert!(is_coarse([1.0, -1.0, 0.0]));
        assert!(is_coarse([0.0625, 0.125, 0.25]));
        assert!(is_coarse([1.0, 256.0, 65536.0]));
        assert!(is_coarse([0.5, 1024.0]));
        assert!(!is_coarse([0.5, 2048.0]));
        assert!(!is_coarse([0.1]));
        assert!(!is_coarse([0.0, -0.0]));
    }
}
