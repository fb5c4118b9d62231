// Combines each channel over a window: pooling, depthwise convolution, and the overlaps of a transposed one.
//
// `x` is [pixels, CHANNELS], or [pixels, TAPS, CHANNELS] if TRANSPOSED. `weight` is [TAPS, CHANNELS].

fn value(i: u32) -> V {
    let pixel = i / CHANNELS;
    let channel = i % CHANNELS;
    var total = select(V(0), -infinity(), GREATEST);
    var count = 0.0;
    for (var tap = 0u; tap < TAPS; tap++) {
        let input = source(pixel, tap);
        if input != NOWHERE {
            let term = x(select(input, input * TAPS + tap, TRANSPOSED) * CHANNELS + channel);
            total = select(total + term * weight(tap * CHANNELS + channel), greatest(total, term), GREATEST);
        }
        count += f32(select(input != NOWHERE, all(reach(pixel, tap) < PADDED), COUNTS_PADDING));
    }
    return select(total, total / count, MEAN);
}
