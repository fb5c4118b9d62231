// Functions of real numbers, on `V`: one float or four.
//
// A shader compiler may assume that there is no NaN, and `min` and `max` may drop one, so NaN is found by its bits.
// The built-in `log` and `tanh` may lose all precision near their zeros, so they are not used there.

// A float by its bits. A constant expression could not be infinite.
fn number(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

fn infinity() -> V {
    return V(number(0x7f800000u));
}

// `y`, except where `x` is NaN.
fn unless_nan(x: V, y: V) -> V {
    return select(y, x, (bitcast<Bits>(x) & Bits(0x7fffffffu)) > Bits(0x7f800000u));
}

fn least(a: V, b: V) -> V {
    return unless_nan(a, unless_nan(b, min(a, b)));
}

fn greatest(a: V, b: V) -> V {
    return unless_nan(a, unless_nan(b, max(a, b)));
}

fn clamped(x: V, low: f32, high: f32) -> V {
    return unless_nan(x, min(max(x, V(low)), V(high)));
}

// `y` where `x` is below zero, else `x`.
fn if_negative(x: V, y: V) -> V {
    return unless_nan(x, select(x, y, x < V(0)));
}

fn sigmoid(x: V) -> V {
    return 1 / (1 + exp(-x));
}

fn expm1(x: V) -> V {
    let series = x * (1 + x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720))))));
    return select(exp(x) - 1, series, abs(x) < V(0.25));
}

// log((1 + s) / (1 - s)), for `s` up to a third.
fn log_of_ratio(s: V) -> V {
    let z = s * s;
    return 2 * s * (1 + z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * (1.0 / 11 + z * (1.0 / 13)))))));
}

fn logarithm(x: V) -> V {
    var y = select(log(x), log_of_ratio((x - 1) / (x + 1)), abs(x - 1.25) <= V(0.75));
    y = select(y, x, x == infinity());
    y = select(y, -infinity(), x == V(0));
    return unless_nan(x, select(y, V(number(0x7fc00000u)), x < V(0)));
}

fn log1p(x: V) -> V {
    return select(logarithm(1 + x), log_of_ratio(x / (2 + x)), abs(x - 0.25) <= V(0.75));
}

fn hyperbolic_tangent(x: V) -> V {
    let power = expm1(2 * clamped(x, -10, 10));
    return power / (power + 2);
}

// Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7.
fn erfc(x: V) -> V {
    let t = 1 / (1 + 0.3275911 * abs(x));
    let sum = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    let tail = sum * exp(-x * x);
    return select(tail, 2 - tail, x < V(0));
}

fn erf(x: V) -> V {
    let z = x * x;
    let series = 1.1283791671 * x * (1 - z * (1.0 / 3 - z * (1.0 / 10 - z * (1.0 / 42 - z * (1.0 / 216 - z * (1.0 / 1320))))));
    return select(1 - erfc(x), series, abs(x) < V(0.5));
}

fn fits_int32(low: u32, high: u32) -> bool {
    return bitcast<i32>(high) == bitcast<i32>(low) >> 31;
}

// An int64, or the least int32 if it does not fit one.
fn narrow(low: u32, high: u32) -> i32 {
    return select(i32(-2147483648), bitcast<i32>(low), fits_int32(low, high));
}

fn float_of_int64(low: u32, high: u32) -> f32 {
    let wide = f32(bitcast<i32>(high)) * 4294967296.0 + f32(low);
    return select(wide, f32(bitcast<i32>(low)), fits_int32(low, high));
}
