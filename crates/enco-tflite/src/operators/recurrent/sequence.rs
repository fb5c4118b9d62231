//! Running a cell over the steps of a sequence.

use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;

/// How the steps lie in a layer's input and output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Steps {
    /// There is one, and no axis for it.
    Single,
    /// Along the first axis if `time_major`, and else along the second.
    Along { time_major: bool, backwards: bool },
}

impl Steps {
    /// Runs `cell` on each step of `x`, which has been through all that does not depend on the
    /// state.
    ///
    /// `cell` takes a step and the values of the `states`, and gives their next values. The first
    /// is the output.
    pub(super) fn run<'a, const N: usize>(
        self,
        operator: &Operator<'a>,
        x: Expr<'a>,
        states: [Expr<'a>; N],
        cell: impl Fn(Expr<'a>, [Expr<'a>; N]) -> Result<[Expr<'a>; N]>,
    ) -> Result<Expr<'a>> {
        let batch = x.dim(
            matches!(
                self,
                Self::Along {
                    time_major: true,
                    ..
                }
            )
            .into(),
        );
        let mut first = states;
        for value in &mut first {
            // Some converters store the state flat.
            *value = operator.snapshot(*value)?.reshape((batch, -1));
        }
        let (last, y) = match self {
            Self::Single => cell(x, first).map(|last| (last, last[0]))?,
            Self::Along {
                time_major,
                backwards,
            } => scan(x, (!time_major).into(), backwards, first, cell)?,
        };
        states
            .into_iter()
            .zip(last)
            .try_for_each(|(state, value)| operator.assign(state, value))?;
        Ok(y)
    }
}

/// The last values of the states, and the outputs of all steps along `axis`.
fn scan<'a, const N: usize>(
    x: Expr<'a>,
    axis: i64,
    backwards: bool,
    first: [Expr<'a>; N],
    cell: impl Fn(Expr<'a>, [Expr<'a>; N]) -> Result<[Expr<'a>; N]>,
) -> Result<([Expr<'a>; N], Expr<'a>)> {
    if x.dim(axis).literal_integer() == Some(1) {
        let last = cell(x.squeeze([axis]), first)?;
        return Ok((last, last[0].unsqueeze([axis])));
    }
    let swap = |x: Expr<'a>| if axis == 0 { x } else { x.transpose([1, 0, 2]) };
    let turn = |x: Expr<'a>| if backwards { x.flip(0) } else { x };
    let steps = turn(swap(x));
    let results = x.composer.repeat(steps.dim(0), &first, |step, values| {
        let next = cell(steps.gather(0, step), std::array::from_fn(|n| values[n]))?;
        Ok([&next[..], &next[..1]].concat())
    })?;
    Ok((std::array::from_fn(|n| results[n]), swap(turn(results[N]))))
}
