//! A quantised sum as one linear function, where that gives LiteRT's result for every pair of
//! bytes.
//!
//! LiteRT rescales each term and then their sum, rounding six times in all. The errors are so small
//! that a pair seldom lies within them of a step's edge, and then a slightly different line can
//! often pass on its right side.

use neurun_kernels::{IntegerArithmetic, IntegerBinary, Multiplier};

/// How far the factors may stray from the nearest ones.
const SLACK: i64 = 2;

/// Only pairs this near to an edge can cross it when the factors and the offset stray.
const NEAR: i64 = 4096;

pub(super) fn linear(kernel: &IntegerBinary) -> Option<IntegerArithmetic> {
    let IntegerArithmetic::Sum { a, b, subtract } = kernel.arithmetic else {
        return None;
    };
    let signs = [1, if subtract { -1 } else { 1 }];
    let output = kernel.output;
    let real = |Multiplier { mantissa, exponent }| f64::from(mantissa) * 2f64.powi(exponent - 31);
    let ratios = [0, 1].map(|n| {
        f64::from(signs[n] << IntegerBinary::SUM_SHIFT) * real([a, b][n]) * real(kernel.multiplier)
    });
    let shift = (14..=29).rfind(|&shift| {
        (256.0 * (ratios[0].abs() + ratios[1].abs()) + 1.0) * 2f64.powi(shift) < 2f64.powi(31)
    })?;
    let unit = 1i64 << shift;
    let factors = ratios.map(|ratio| (ratio * 2f64.powi(shift)).round() as i64);
    let [left, right] =
        [(kernel.a, a, signs[0]), (kernel.b, b, signs[1])].map(|(input, scale, sign)| {
            std::array::from_fn::<_, 256, _>(|byte| {
                let steps = input.centre(byte as u8);
                (
                    i64::from(steps),
                    sign * scale.apply(steps << IntegerBinary::SUM_SHIFT),
                )
            })
        });

    // For pairs near the lower and the upper edge of their step: how far past the lower one the
    // line puts them.
    let least = output.min - output.zero_point;
    let most = output.max - output.zero_point;
    let mut near = [Vec::new(), Vec::new()];
    for (&(a, a_term), &(b, b_term)) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b)))
    {
        let exact = kernel.multiplier.apply(a_term + b_term).clamp(least, most);
        let past = a * factors[0] + b * factors[1] + unit / 2 - i64::from(exact) * unit;
        if past < NEAR && exact > least {
            near[0].push((a, b, past));
        } else if past >= unit - NEAR && exact < most {
            near[1].push((a, b, past));
        }
    }
    let strays = || (-SLACK..=SLACK).rev();
    strays()
        .flat_map(|da| strays().map(move |db| (da, db)))
        .find_map(|(da, db)| {
            let [below, above] = near
                .each_ref()
                .map(|pairs| pairs.iter().map(|(a, b, past)| past + a * da + b * db));
            let low = below.map(|past| -past).fold(-NEAR / 2, i64::max);
            let high = above.map(|past| unit - 1 - past).fold(NEAR / 2, i64::min);
            let factors = [(factors[0] + da) as i32, (factors[1] + db) as i32];
            (low <= high).then_some(IntegerArithmetic::Linear {
                factors,
                offset: (unit / 2 + low) as i32,
                shift,
            })
        })
}
