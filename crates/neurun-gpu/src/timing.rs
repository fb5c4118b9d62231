//! Times dispatches by the device's own clock.

use std::sync::Arc;
use std::time::Duration;

use wgpu::{
    BufferUsages, ComputePassDescriptor, ComputePassTimestampWrites, QUERY_SET_MAX_QUERIES,
    QUERY_SIZE,
};

use crate::Error;
use crate::device::Device;
use crate::frame::{Call, Frame};

/// Runs the calls on an arena of zeros, each in a pass of its own.
pub(crate) fn time(
    device: &Device,
    frame: &mut Frame,
    calls: &Arc<[Call]>,
) -> Result<Vec<Duration>, Error> {
    let bindings = frame.bind(device, calls);
    let mut times = Vec::new();
    let batch = QUERY_SET_MAX_QUERIES as usize / 2;
    let tick = f64::from(device.queue.get_timestamp_period());
    for (calls, bindings) in calls.chunks(batch).zip(bindings.chunks(batch)) {
        let count = 2 * calls.len() as u32;
        let wanted = wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count,
        };
        let query_set = &device.raw.create_query_set(&wanted);
        let bytes = u64::from(count * QUERY_SIZE);
        let resolved =
            device.buffer(bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        let readback = device.buffer(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;

        let mut encoder = device.raw.create_command_encoder(&Default::default());
        encoder.clear_buffer(&frame.arena, 0, None);
        for ((call, bindings), n) in calls.iter().zip(bindings).zip(0..) {
            let timestamp_writes = Some(ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(2 * n),
                end_of_pass_write_index: Some(2 * n + 1),
            });
            call.record(
                &mut encoder.begin_compute_pass(&ComputePassDescriptor {
                    label: None,
                    timestamp_writes,
                }),
                bindings,
            );
        }
        encoder.resolve_query_set(query_set, 0..count, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &readback, 0, bytes);
        device.queue.submit([encoder.finish()]);
        device.read(&readback, bytes, |stamps| {
            for pair in stamps.as_chunks().0.as_chunks().0 {
                let [start, end] = pair.map(u64::from_le_bytes);
                times.push(Duration::from_nanos(
                    (end.saturating_sub(start) as f64 * tick) as u64,
                ));
            }
        })?;
    }
    Ok(times)
}
