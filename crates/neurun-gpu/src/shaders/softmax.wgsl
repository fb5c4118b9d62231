// The softmax of `beta * x` along each line, or its LOGARITHM.

fn logit(i: u32) -> V {
    return x(i) * beta(0);
}

fn compute(share: Share) {
    var most = neutral(GREATEST);
    for (var i = share.start; i < share.end; i += STEP) {
        most = greatest(most, logit(i));
    }
    most = fold(GREATEST, share, most);

    // For a logarithm the greatest powers, which are 1, are counted apart: they would swallow the rest.
    var sum = V(0);
    var peaks = V(0);
    for (var i = share.start; i < share.end; i += STEP) {
        let shifted = logit(i) - most;
        let peak = select(V(0), V(f32(LOGARITHM)), shifted == V(0));
        sum += exp(shifted) - peak;
        peaks += peak;
    }
    sum = fold(SUM, share, sum);
    if LOGARITHM {
        sum = log1p(fold(SUM, share, peaks) - 1 + sum);
    }

    for (var i = share.start; i < share.end; i += STEP) {
        let shifted = logit(i) - most;
        finish(i, select(exp(shifted) / sum, shifted - sum, LOGARITHM));
    }
}
