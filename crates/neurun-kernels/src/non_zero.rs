//! Where booleans hold.

use crate::operands::operands;
use crate::{Clause, Fault, Isa, List, Number, Plain, Slices};

operands! {
    /// `y` has a row for each axis, with room for every element.
    NonZeroOperands { x => y, count }
}

/// The int64 coordinates of each element that holds, and then zeros.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct NonZero {
    /// The input's lengths, of which none is zero.
    pub dims: List<usize>,
}

impl Plain for NonZero {
    type Operands = NonZeroOperands;

    fn contract(&self) -> NonZeroOperands<Clause, Clause> {
        let elements = self.dims.iter().product();
        NonZeroOperands {
            x: Clause::of(Number::Bool, elements),
            y: Clause::of(Number::I64, self.dims.len() * elements),
            count: Clause::of(Number::I64, 1),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let x = operands.x.elements::<u8>();
        let y = operands.y.elements::<i64>();
        let outer = self.dims.len() - 1;
        let (others, columns) = y.split_at_mut(outer * x.len());
        let mut count = 0;
        for (number, row) in x.chunks_exact(self.dims[outer]).enumerate() {
            let first = count;
            // Each column is written, and kept only if it holds, so there is no branch to miss.
            for (&holds, column) in row.iter().zip(0..) {
                columns[count] = column;
                count += usize::from(holds != 0);
            }
            let mut rest = number;
            for (coordinates, len) in others
                .chunks_exact_mut(x.len())
                .zip(&self.dims[..outer])
                .rev()
            {
                coordinates[first..count].fill((rest % len) as i64);
                rest /= len;
            }
        }
        y.chunks_exact_mut(x.len())
            .for_each(|row| row[count..].fill(0));
        operands.count.elements::<i64>()[0] = count as i64;
        Ok(())
    }
}
