//! The transform of the filters, which is done once.

use super::transforms::{column_of, evaluate};
use crate::isa::vectorised_kernel;
use crate::simd::Simd;
use crate::{Args, Clause, FilterLayout, UnaryOperands};

/// Transforms packed filters: for each panel and position, to a matrix that is packed like a 1x1
/// filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct WinogradFilters {
    pub layout: FilterLayout,
    /// As for [`WinogradConv`](super::WinogradConv).
    pub tile: usize,
    /// One for each panel.
    pub tasks: usize,
}

vectorised_kernel!(unsafe WinogradFilters(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands { x: Clause::packed(self.layout.bytes()), y: Clause::packed(Self::bytes(&self.layout, self.tile)) }
    }
});

impl WinogradFilters {
    /// The size of the result, in which a position takes the place of each of the nine taps.
    pub fn bytes(layout: &FilterLayout, tile: usize) -> usize {
        layout.bytes() / 9 * (tile + 2).pow(2)
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.tile == 2 {
                self.of_side::<S, 4>(s, args, task)
            } else {
                self.of_side::<S, 6>(s, args, task)
            }
        }
    }

    #[inline(always)]
    unsafe fn of_side<S: Simd, const N: usize>(
        &self,
        s: S,
        args: &Args<UnaryOperands>,
        panel: usize,
    ) {
        let channels = self.layout.segment_len / 3;
        let filter = panel * self.layout.panel_filters();
        // A generator runs this on narrower vectors than those that it packs for.
        let width = (self.layout.filters - filter).min(self.layout.panel_filters());
        let plane = channels * width.next_multiple_of(self.layout.target.lanes());
        // SAFETY: a panel has a plane for each tap before, and for each position after.
        unsafe {
            let from = args.x.start::<f32>().add(filter * 9 * channels);
            let into = args.y.start::<f32>().add(filter * N * N * channels);
            for at in (0..plane).step_by(S::LANES) {
                let mut half = [[s.float(0.0); N]; N];
                for r in 0..3 {
                    for c in 0..3 {
                        half[r][c] = s.load(from.add((3 * r + c) * plane + at), S::LANES);
                    }
                    half[r] = evaluate(s, half[r]);
                }
                for c in 0..N {
                    let whole = evaluate(s, column_of(&half, c));
                    for r in 0..N {
                        s.store(into.add((r * N + c) * plane + at), whole[r], S::LANES);
                    }
                }
            }
        }
    }
}
