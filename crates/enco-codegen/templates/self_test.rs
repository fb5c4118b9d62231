unsafe fn recorded(state: *mut u8, range: Range<usize>) -> *const [u8] {
    part(self_test_start(state).cast_mut(), range)
}

/// Whether each element at `found` is `near` its counterpart.
unsafe fn agree<T: Copy>(found: *const u8, expected: *const [u8], near: impl Fn(T, T) -> bool) -> bool {
    let count = expected.len() / size_of::<T>();
    (0..count).all(|n| near(found.cast::<T>().add(n).read(), expected.cast::<T>().add(n).read()))
}

unsafe fn replay(scratch: *mut u8, state: *mut u8, outputs: [*mut u8; OUTPUTS], observer: Observer<'_>) -> Result<(), Error> {
    reset(state);
    let inputs = RECORDED_INPUTS.map(|range| recorded(state, range).cast());
    let outcome = program(&Memory { observer, isa: isa()?, state, scratch, inputs, outputs });
    reset(state);
    outcome
}

pub(super) unsafe fn first_wrong_layer(
    scratch: *mut u8,
    state: *mut u8,
    outputs: [*mut u8; OUTPUTS],
) -> Result<Option<usize>, Error> {
    let digests = [const { core::cell::Cell::new(k::Digest::ZERO) }; LAYERS];
    let observer = |step: usize, output: *const [u8]| {
        if let Some(is_float) = DIGESTED[step] {
            let digest = &digests[LAYER_OF[step] as usize];
            digest.set(digest.get().with(&*output, is_float));
        }
    };
    replay(scratch, state, outputs, Some(&observer))?;
    let expected = recorded(state, RECORDED_DIGESTS).cast::<k::Digest>();
    Ok(digests.iter().zip(0..).position(|(found, layer)| !found.get().agrees(expected.add(layer).read())))
}
