//! Taking sequences into and out of branches and loops, which only tensors can enter and leave.

use nncc_compose::{Result, ensure, invalid};

use super::packed::{PARTS, Packed, Rank};
use crate::expr::{Composer, Expr};
use crate::scope::Item;

/// What some tensors stand for.
#[derive(Clone)]
pub(in crate::operators) struct Forms(Vec<Form>);

#[derive(Clone, Copy)]
enum Form {
    Tensor,
    Sequence(Rank),
}

impl Forms {
    /// Those of `items`, with the tensors that hold them.
    pub(in crate::operators) fn of<'a>(
        composer: &'a Composer,
        items: &[Item],
    ) -> Result<(Self, Vec<Expr<'a>>)> {
        let mut forms = Vec::new();
        let mut tensors = Vec::new();
        for item in items {
            if let Item::Sequence(sequence) = item {
                let packed = sequence.packed(composer)?;
                forms.push(Form::Sequence(packed.rank));
                tensors.extend(packed.parts());
            } else {
                forms.push(Form::Tensor);
                tensors.push(item.tensor(composer)?);
            }
        }
        Ok((Self(forms), tensors))
    }

    /// The forms of items that may have these or the `other` ones.
    pub(in crate::operators) fn join(&self, other: &Self) -> Result<Self> {
        let counts = [self.0.len(), other.0.len()];
        ensure!(
            counts[0] == counts[1],
            "expected {} values, found {}",
            counts[0],
            counts[1]
        );
        let join = |(n, pair)| match pair {
            (&Form::Tensor, &Form::Tensor) => Ok(Form::Tensor),
            (&Form::Sequence(a), &Form::Sequence(b)) => Ok(Form::Sequence(a.join(b))),
            _ => Err(invalid!("value {n} is both a tensor and a sequence")),
        };
        let pairs = self.0.iter().zip(&other.0).enumerate();
        pairs.map(join).collect::<Result<_>>().map(Self)
    }

    /// The items that `tensors` hold. Those after the ones that [`of`](Self::of) gave stand for
    /// themselves.
    pub(in crate::operators) fn items(&self, mut tensors: &[Expr<'_>]) -> Vec<Item> {
        let mut items = Vec::new();
        for form in &self.0 {
            match *form {
                Form::Tensor => items.extend(tensors.split_off_first().map(|&x| Item::from(x))),
                Form::Sequence(rank) => {
                    let (&parts, rest) = tensors
                        .split_first_chunk::<PARTS>()
                        .expect("a region has as many results as were given to it");
                    items.push(Packed::from_parts(parts, rank).into());
                    tensors = rest;
                }
            }
        }
        items.extend(tensors.iter().copied().map(Item::from));
        items
    }
}
