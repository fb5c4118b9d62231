/// What the model remembers from one run to the next. Each stream of inputs needs its own.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct State([u8; STATE_BYTES]);

impl State {
    /// The state before the first run.
    pub const fn new() -> Self {
        let mut state = Self([0; STATE_BYTES]);
        state.reset();
        state
    }

    /// Forgets all runs.
    pub const fn reset(&mut self) {
        // SAFETY: it has the state's size.
        unsafe { steps::reset(self.0.as_mut_ptr()) }
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}
