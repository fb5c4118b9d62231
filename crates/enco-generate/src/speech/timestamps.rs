//! The tokens by which a model marks the start and the end of each phrase. In a long sound they say
//! where the next window starts, so that no word is cut in two.

use crate::sampling::forbid;

pub(super) struct Timestamps {
    /// The token for the window's start. All later ones are timestamps too, and those before the end
    /// token are text.
    pub(super) first: u32,
    pub(super) end: u32,
    /// The latest time at which the first phrase may start.
    pub(super) latest_start: Option<u32>,
}

impl Timestamps {
    /// Leaves only what may follow the window's `tokens`: phrases between two timestamps, which never
    /// go back.
    pub(super) fn constrain(&self, logits: &mut [f32], tokens: &[u32]) {
        let count = logits.len() as u32;
        let first = self.first.min(count);
        // That one says that there will be none.
        forbid(logits, first.checked_sub(1));
        let last_time = tokens
            .iter()
            .copied()
            .rfind(|&token| self.is_time(token))
            .unwrap_or(0);
        match *tokens {
            [] => {
                let too_late = self
                    .latest_start
                    .map_or(count, |time| first.saturating_add(time).saturating_add(1));
                forbid(logits, (0..first).chain(too_late..count));
            }
            [.., last] if !self.is_time(last) => forbid(logits, first..=last_time),
            // A phrase has ended, and the next may start at the same time.
            [.., before, _] if !self.is_time(before) => {
                forbid(logits, (0..self.end.min(count)).chain(first..last_time))
            }
            _ => forbid(logits, first..count),
        }
        // Timestamps are many, so they compete with the text all together.
        let (text, times) = logits.split_at_mut(first as usize);
        let peak = text.iter().copied().fold(f32::MIN, f32::max);
        if times.iter().map(|logit| (logit - peak).exp()).sum::<f32>() > 1.0 {
            text.fill(f32::NEG_INFINITY);
        }
    }

    /// If the window's last phrase is unfinished: the number of tokens before that, and the time at
    /// which they end.
    pub(super) fn unfinished(&self, tokens: &[u32]) -> Option<(usize, usize)> {
        if matches!(*tokens, [.., before, last] if !self.is_time(before) && self.is_time(last)) {
            return None;
        }
        let border = tokens
            .windows(2)
            .rposition(|pair| pair.iter().all(|&token| self.is_time(token)))?;
        Some((border + 1, (tokens[border] - self.first) as usize))
    }

    pub(super) fn is_time(&self, token: u32) -> bool {
        token >= self.first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tokens 0 and 1 are text, 2 is the end, and 4 to 7 are times.
    const TIMES: Timestamps = Timestamps {
        first: 4,
        end: 2,
        latest_start: Some(1),
    };

    fn allowed(tokens: &[u32], time_logit: f32) -> Vec<usize> {
        let mut logits = [[0.0; 4], [time_logit; 4]].concat();
        TIMES.constrain(&mut logits, tokens);
        (0..8).filter(|&token| logits[token].is_finite()).collect()
    }

    #[test]
    fn phrases_lie_between_times_that_never_go_back() {
        assert_eq!(allowed(&[], -9.0), [4, 5]);
        assert_eq!(allowed(&[5], -9.0), [0, 1, 2]);
        assert_eq!(allowed(&[5, 0], -9.0), [0, 1, 2, 6, 7]);
        assert_eq!(allowed(&[5, 0], -0.5), [6, 7]);
        assert_eq!(allowed(&[5, 0, 6], -9.0), [2, 6, 7]);
        assert_eq!(allowed(&[5, 0, 6, 6], -9.0), [0, 1, 2]);
    }

    #[test]
    fn the_next_window_starts_where_the_last_whole_phrase_ends() {
        assert_eq!(TIMES.unfinished(&[4, 0, 6, 7, 1]), Some((3, 2)));
        assert_eq!(TIMES.unfinished(&[4, 0, 6, 6]), Some((3, 2)));
        assert_eq!(TIMES.unfinished(&[4, 0, 6, 6, 1, 7]), None);
        assert_eq!(TIMES.unfinished(&[4, 0, 1]), None);
    }
}
