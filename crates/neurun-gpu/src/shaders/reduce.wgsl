// One result for each line.

fn compute(share: Share) {
    var found = neutral(KIND);
    for (var i = share.start; i < share.end; i += STEP) {
        found = combine(KIND, found, x(i));
    }
    let total = fold(KIND, share, found);
    if share.member == 0 && share.end > 0 {
        finish(share.line, select(total, total / f32(LENGTH), MEAN));
    }
}
