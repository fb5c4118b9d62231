//! Guesses the next tokens by finding the last ones earlier in the text.
//!
//! Checking a draft takes as long as two or three single tokens. So it guesses only after a long
//! match, and asks for a longer one each time that did not pay.

const LEAST_MATCH: usize = 3;
const FIRST_MATCH: usize = 6;
const MOST_MATCH: usize = 24;

/// A draft pays if this many of its tokens are right.
const LEAST_RIGHT: usize = 2;

pub(crate) struct Drafter {
    /// The tokens that must match.
    needed: usize,
}

impl Default for Drafter {
    fn default() -> Self {
        Self {
            needed: FIRST_MATCH,
        }
    }
}

impl Drafter {
    /// Appends `count` guesses to `text`, or none.
    pub(crate) fn propose(&self, text: &mut Vec<u32>, count: usize) {
        let matched = |end: usize| {
            let pairs = text[..end].iter().rev().zip(text.iter().rev());
            pairs.take(MOST_MATCH).take_while(|(a, b)| a == b).count()
        };
        // Among equals it takes the latest.
        let best = (1..text.len()).map(|end| (matched(end), end)).max();
        if let Some((_, end)) = best.filter(|&(matched, _)| matched >= self.needed) {
            // A guess may repeat an earlier guess.
            (end..end + count).for_each(|source| text.push(text[source]));
        }
    }

    /// Learns that `right` tokens of a draft of `count` were so.
    pub(crate) fn learn(&mut self, right: usize, count: usize) {
        self.needed = match right >= LEAST_RIGHT.min(count) {
            true => (self.needed / 2).max(LEAST_MATCH),
            false => (self.needed * 2).min(MOST_MATCH),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guesses(drafter: &Drafter, text: &str) -> String {
        let mut tokens: Vec<u32> = text.chars().map(u32::from).collect();
        drafter.propose(&mut tokens, 4);
        tokens[text.len()..]
            .iter()
            .filter_map(|&token| char::from_u32(token))
            .collect()
    }

    #[test]
    fn it_follows_the_longest_match_while_that_pays() {
        let mut drafter = Drafter::default();
        assert_eq!(
            guesses(&drafter, "the red fox; a red hen; the red "),
            "fox;"
        );
        assert_eq!(guesses(&drafter, "abababab"), "abab");
        assert_eq!(guesses(&drafter, "red fox, red"), "");
        drafter.learn(4, 4);
        assert_eq!(guesses(&drafter, "red fox, red"), " fox");
        (0..2).for_each(|_| drafter.learn(1, 4));
        assert_eq!(guesses(&drafter, "the red fox; a red hen; the red "), "");
    }
}
