// Picks PICKS rows of each [LENGTH, INNER] matrix of `x`. A batch of OUTER matrices has indices of its own.

fn value(i: u32) -> V {
    let row = i / INNER;
    let matrix = row / PICKS;
    let index = indices(matrix / OUTER * PICKS + row % PICKS);
    let picked = bitcast<u32>(index) + select(0u, LENGTH, index < 0);
    if picked >= LENGTH {
        raise_alarm();
        return V(0);
    }
    return x((matrix * LENGTH + picked) * INNER + i % INNER);
}
