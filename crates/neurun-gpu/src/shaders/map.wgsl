// One thread for each WIDTH of COUNT results, which `value` computes.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let i = (workgroup_number(id) * THREADS + thread) * WIDTH;
    if i < COUNT {
        finish(i, value(i));
    }
}
