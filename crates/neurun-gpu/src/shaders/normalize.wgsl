// Brings each line to a mean of zero, if CENTRED, and a variance of one.

fn compute(share: Share) {
    const ELEMENTS = f32(LENGTH * select(1u, WIDTH, ONE_LINE));
    var mean = V(0);
    if CENTRED {
        for (var i = share.start; i < share.end; i += STEP) {
            mean += x(i);
        }
        mean = fold(SUM, share, mean) / ELEMENTS;

        // What rounding has left over. Without it a line of equal values would have a spread.
        var rest = V(0);
        for (var i = share.start; i < share.end; i += STEP) {
            rest += x(i) - mean;
        }
        mean += fold(SUM, share, rest) / ELEMENTS;
    }

    // A pass of its own, because a sum of squares would lose a small spread around a large mean.
    var squares = V(0);
    for (var i = share.start; i < share.end; i += STEP) {
        let deviation = x(i) - mean;
        squares += deviation * deviation;
    }
    let factor = 1 / sqrt(fold(SUM, share, squares) / ELEMENTS + epsilon(0));

    for (var i = share.start; i < share.end; i += STEP) {
        finish(i, (x(i) - mean) * factor);
    }
}
