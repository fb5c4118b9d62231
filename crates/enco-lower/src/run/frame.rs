//! What a line of runs keeps of one function or one segment.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::key::Key;
use crate::{Result, Routine};

/// The most lengths of a growing cache that are bound at a time. Between two tokens the weights
/// push all else out of the processor's caches, so the first binding takes several times as long as
/// the next.
const MAX_BOUND_TOGETHER: usize = 32;

/// The steps after which no further length is bound ahead.
const MAX_STEPS_AHEAD: usize = 1024;

#[derive(Default)]
pub(super) struct Frame {
    /// The routine for the lengths that it last met, those for lengths that it expects, and the
    /// spent ones, which are quicker to drop together.
    routines: VecDeque<(Key, Arc<Routine>)>,
    /// How many times in a row the lengths have been [one on](Key::follows).
    streak: usize,
    /// One for each segment of a function, or for each region of a segment.
    inner: Vec<Frame>,
}

impl Frame {
    pub(super) fn inner(&mut self, n: usize) -> &mut Self {
        if self.inner.len() <= n {
            self.inner.resize_with(n + 1, Self::default);
        }
        &mut self.inner[n]
    }

    /// Whether the current routine or the next one is wanted. That is then the current one.
    pub(super) fn seek(&mut self, is_wanted: impl Fn(&Key) -> bool) -> bool {
        let found = self
            .routines
            .iter()
            .take(2)
            .position(|(key, _)| is_wanted(key));
        if found == Some(1) {
            self.routines.rotate_left(1);
            self.streak += 1;
        }
        found.is_some()
    }

    /// Makes the current routine. While the lengths grow steadily and it may `look_ahead`, it makes
    /// as many of those to come as it has seen go by.
    pub(super) fn plan(
        &mut self,
        key: Key,
        look_ahead: bool,
        plan: impl Fn(Key) -> Result<Arc<Routine>>,
    ) -> Result<()> {
        let earlier = self.routines.pop_front().map(|(earlier, _)| earlier);
        let mut earlier = earlier.filter(|earlier| look_ahead && key.follows(earlier));
        self.streak = if earlier.is_some() {
            self.streak + 1
        } else {
            0
        };
        self.routines.clear();
        let routine = plan(key.clone())?;
        let steps = match &*routine {
            Routine::Static(program) => program.steps().count(),
            Routine::Staged(_) => usize::MAX,
        };
        let count = self
            .streak
            .min(MAX_BOUND_TOGETHER)
            .min(MAX_STEPS_AHEAD / steps.max(1));
        self.routines.push_back((key, routine));
        for _ in 1..count {
            let (last, _) = self.routines.back().expect("there is the current one");
            let Some(next) = earlier.and_then(|earlier| last.next(&earlier)) else {
                break;
            };
            earlier = Some(last.clone());
            // A length that fails is reported if it ever comes.
            let Ok(routine) = plan(next.clone()) else {
                break;
            };
            self.routines.push_back((next, routine));
        }
        Ok(())
    }

    pub(super) fn routine(&self) -> &Routine {
        &self.routines[0].1
    }
}
