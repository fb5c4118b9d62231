fn recorded(range: Range<usize>) -> *const [u8] {
    part(SELF_TEST.0.as_ptr().cast_mut(), range)
}

/// Whether each element at `found` is `near` its counterpart.
unsafe fn agree<T: Copy>(found: *const u8, expected: *const [u8], near: impl Fn(T, T) -> bool) -> bool {
    let count = expected.len() / size_of::<T>();
    (0..count).all(|n| near(found.cast::<T>().add(n).read(), expected.cast::<T>().add(n).read()))
}
