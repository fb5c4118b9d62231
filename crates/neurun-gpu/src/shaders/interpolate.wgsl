// Makes each of PICKS rows from TAPS rows of a [LENGTH, INNER] matrix of `x`, as two tables say.

fn value(i: u32) -> V {
    let row = i / INNER;
    var total = V(0);
    for (var tap = 0u; tap < TAPS; tap++) {
        let entry = row % PICKS * TAPS + tap;
        total += weights_1(entry) * x((row / PICKS * LENGTH + u32(indices(entry))) * INNER + i % INNER);
    }
    return total;
}
