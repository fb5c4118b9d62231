// A window over three spatial axes. Pixels are numbered through all images.

const NOWHERE = 0xffffffffu;

fn unravel(n: u32, lengths: vec3u) -> vec3u {
    return vec3u(n / (lengths.y * lengths.z) % lengths.x, n / lengths.z % lengths.y, n % lengths.z);
}

// Where a tap of an output pixel falls, counted from the start of the padding.
fn reach(pixel: u32, tap: u32) -> vec3u {
    return unravel(pixel, OUTPUT) * STRIDE + unravel(tap, KERNEL) * DILATION;
}

// The input pixel that a tap joins to an output pixel, or NOWHERE.
fn source(pixel: u32, tap: u32) -> u32 {
    // What lies before the input wraps around, and so is past it.
    var at = reach(pixel, tap) - BEFORE;
    if TRANSPOSED {
        let position = unravel(pixel, OUTPUT) + BEFORE;
        let shift = unravel(tap, KERNEL) * DILATION;
        at = (position - shift) / STRIDE;
        if any(position < shift) || any(at * STRIDE + shift != position) {
            return NOWHERE;
        }
    }
    let image = pixel / (OUTPUT.x * OUTPUT.y * OUTPUT.z);
    return select(NOWHERE, ((image * INPUT.x + at.x) * INPUT.y + at.y) * INPUT.z + at.z, all(at < INPUT));
}
