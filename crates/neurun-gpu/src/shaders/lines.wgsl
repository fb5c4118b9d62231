// Work along the middle axis of [OUTER, LENGTH, INNER]. A TEAM of threads shares each line, and calls `compute`.
//
// The lanes of a vector are lines that lie side by side, unless they are parts of ONE_LINE.

const TEAMS = THREADS / TEAM;
// Neighbouring threads read neighbouring elements, whether those are of one line or of several.
const INTERLEAVED = INNER > WIDTH;
const STEP = TEAM * INNER;

const SUM = 0u;
const PRODUCT = 1u;
const GREATEST = 2u;
const LEAST = 3u;

// One thread's share of a line: the elements from `start` to `end`, STEP apart.
struct Share {
    start: u32,
    end: u32,
    // The line's position in [OUTER, INNER].
    line: u32,
    thread: u32,
    member: u32,
}

var<workgroup> partial: array<V, THREADS>;

fn neutral(kind: u32) -> V {
    return select(V(f32(kind == PRODUCT)), select(infinity(), -infinity(), kind == GREATEST), kind >= GREATEST);
}

fn combine(kind: u32, a: V, b: V) -> V {
    let extreme = select(least(a, b), greatest(a, b), kind == GREATEST);
    return select(select(a + b, a * b, kind == PRODUCT), extreme, kind >= GREATEST);
}

// Combines what the members of a team have found, and tells them all.
fn fold(kind: u32, share: Share, found: V) -> V {
    const GAP = select(1u, TEAMS, INTERLEAVED);
    partial[share.thread] = found;
    workgroupBarrier();
    for (var rest = TEAM / 2; rest > 0; rest /= 2) {
        if share.member < rest {
            partial[share.thread] = combine(kind, partial[share.thread], partial[share.thread + rest * GAP]);
        }
        workgroupBarrier();
    }
    let total = partial[share.thread - share.member * GAP];
    workgroupBarrier();
    if ONE_LINE {
        let lanes = vec4f(total);
        return combine(kind, combine(kind, V(lanes.x), V(lanes.y)), combine(kind, V(lanes.z), V(lanes.w)));
    }
    return total;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let team = select(thread / TEAM, thread % TEAMS, INTERLEAVED);
    let member = select(thread % TEAM, thread / TEAMS, INTERLEAVED);
    let line = (workgroup_number(id) * TEAMS + team) * WIDTH;
    let first = line / INNER * LENGTH * INNER + line % INNER;
    // A team without a line still has to meet the barriers.
    let end = select(0u, first + LENGTH * INNER, line < OUTER * INNER);
    compute(Share(first + member * INNER, end, line, thread, member));
}
