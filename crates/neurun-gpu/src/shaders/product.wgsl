// Matrix products, and convolutions as products whose left matrix is gathered as it is read.
//
// A workgroup computes a tile of SIDE by SIDE results, and each thread keeps 4 by 4 sums. A small tile has more
// threads than such blocks, so SLICES of them share out the depth: that keeps a card busy on a deep, narrow layer.
//
// `left` is [pixels, CHANNELS], of which a batch takes TAP_DEPTH for each tap. `right` is [batches, COLUMNS, DEPTH]
// if RIGHT_BY_DEPTH, and else [batches, DEPTH, COLUMNS], so that vectors are loaded the way that it lies.

const SPAN = SIDE / 4;
const BLOCKS = SPAN * SPAN;
const SLICES = THREADS / BLOCKS;
// The depth of a tile, in vectors. Each thread loads one vector of each matrix.
const QUADS = THREADS / SIDE;
// The odd pitch spreads a row's vectors over the memory's banks.
const PITCH = SIDE + 1;

var<workgroup> left_tile: array<vec4f, QUADS * PITCH>;
var<workgroup> right_tile: array<vec4f, QUADS * PITCH>;

// Where a tile keeps vector `part` of the four that a block multiplies. Neighbouring threads read neighbours.
fn slot(quad: u32, part: u32, block: u32) -> u32 {
    return quad * PITCH + part * SPAN + block;
}

fn left_index(batch: u32, row: u32, k: u32) -> u32 {
    let pixel = source(row, k / TAP_DEPTH);
    let inside = row < ROWS && k < DEPTH && pixel != NOWHERE;
    return select(NOWHERE, batch * LEFT_BATCH + pixel * CHANNELS + k % TAP_DEPTH, inside);
}

fn left_element(batch: u32, row: u32, k: u32) -> f32 {
    let i = left_index(batch, row, k);
    if i == NOWHERE {
        return 0;
    }
    return left_1(i);
}

fn left_vector(batch: u32, row: u32, k: u32) -> vec4f {
    if TAP_DEPTH % 4 != 0 {
        return vec4f(
            left_element(batch, row, k),
            left_element(batch, row, k + 1),
            left_element(batch, row, k + 2),
            left_element(batch, row, k + 3),
        );
    }
    let i = left_index(batch, row, k);
    if i == NOWHERE {
        return vec4f();
    }
    return left_4(i);
}

const RIGHT_LINES = select(DEPTH, COLUMNS, RIGHT_BY_DEPTH);
const RIGHT_LENGTH = select(COLUMNS, DEPTH, RIGHT_BY_DEPTH);

fn right_vector(batch: u32, column: u32, k: u32) -> vec4f {
    let line = select(k, column, RIGHT_BY_DEPTH);
    let at = select(column, k, RIGHT_BY_DEPTH);
    if line >= RIGHT_LINES || at >= RIGHT_LENGTH {
        return vec4f();
    }
    let start = (batch * RIGHT_LINES + line) * RIGHT_LENGTH;
    if RIGHT_LENGTH % 4 == 0 {
        return right_4(start + at);
    }
    let lanes = at + vec4u(0, 1, 2, 3);
    let i = start + min(lanes, vec4u(RIGHT_LENGTH - 1));
    let loaded = vec4f(right_1(i.x), right_1(i.y), right_1(i.z), right_1(i.w));
    return select(vec4f(), loaded, lanes < vec4u(RIGHT_LENGTH));
}

fn accumulate(sums: vec4f, a: vec4f, b: mat4x4f) -> vec4f {
    return fma(a.wwww, b[3], fma(a.zzzz, b[2], fma(a.yyyy, b[1], fma(a.xxxx, b[0], sums))));
}

fn finish_row(batch: u32, row: u32, column: u32, sums: vec4f) {
    for (var lane = 0u; lane < 4; lane += WIDTH) {
        if row < ROWS && column + lane < COLUMNS {
            finish(batch * OUTPUT_BATCH + row * OUTPUT_ROW + column + lane, from_lane(sums, lane));
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    const ACROSS = (COLUMNS + SIDE - 1) / SIDE;
    const DOWN = (ROWS + SIDE - 1) / SIDE;
    let tile = workgroup_number(id);
    if tile >= WORKGROUPS {
        return;
    }
    let batch = tile / (ACROSS * DOWN);
    let top = tile / ACROSS % DOWN * SIDE;
    let edge = tile % ACROSS * SIDE;

    // What this thread loads.
    let line = thread / QUADS;
    let left_k = thread % QUADS * 4;
    let left_slot = slot(thread % QUADS, line % 4, line / 4);
    let right_k = select(thread / SPAN, left_k, RIGHT_BY_DEPTH);
    let right_column = edge + select(thread % SPAN * 4, line, RIGHT_BY_DEPTH);
    let right_slot = select(slot(right_k / 4, right_k % 4, thread % SPAN), left_slot, RIGHT_BY_DEPTH);

    // What it computes.
    let x = thread % SPAN;
    let y = thread / SPAN % SPAN;
    let slice = thread / BLOCKS;
    var sums = mat4x4f();

    var next_left = left_vector(batch, top + line, left_k);
    var next_right = right_vector(batch, right_column, right_k);
    for (var done = 0u; done < DEPTH; done += 4 * QUADS) {
        left_tile[left_slot] = next_left;
        right_tile[right_slot] = next_right;
        workgroupBarrier();
        // These loads are under way while the tile is multiplied.
        next_left = left_vector(batch, top + line, done + 4 * QUADS + left_k);
        next_right = right_vector(batch, right_column, done + 4 * QUADS + right_k);
        for (var n = 0u; n < QUADS / SLICES; n++) {
            let quad = n * SLICES + slice;
            var b = mat4x4f(
                right_tile[slot(quad, 0, x)],
                right_tile[slot(quad, 1, x)],
                right_tile[slot(quad, 2, x)],
                right_tile[slot(quad, 3, x)],
            );
            if RIGHT_BY_DEPTH {
                b = transpose(b);
            }
            sums[0] = accumulate(sums[0], left_tile[slot(quad, 0, y)], b);
            sums[1] = accumulate(sums[1], left_tile[slot(quad, 1, y)], b);
            sums[2] = accumulate(sums[2], left_tile[slot(quad, 2, y)], b);
            sums[3] = accumulate(sums[3], left_tile[slot(quad, 3, y)], b);
        }
        workgroupBarrier();
    }

    if SLICES == 1 {
        for (var row = 0u; row < 4; row++) {
            finish_row(batch, top + 4 * y + row, edge + 4 * x, sums[row]);
        }
        return;
    }
    // The first four slices each add up one row of every block.
    var total = vec4f();
    for (var row = 0u; row < 4; row++) {
        left_tile[thread] = sums[row];
        workgroupBarrier();
        if slice == row {
            for (var other = 0u; other < SLICES; other++) {
                total += left_tile[other * BLOCKS + thread % BLOCKS];
            }
        }
        workgroupBarrier();
    }
    if slice < 4 {
        finish_row(batch, top + 4 * y + slice, edge + 4 * x, total);
    }
}
