//! Keeping the work of an import linear in the size of its file.
//!
//! Every format can refer to the same bytes many times, so a small file can describe a vast model.

use std::cell::Cell;
use std::rc::Rc;

use crate::{Error, Result};

/// How many times its file's size a model may expand to. Converters share some data, but stay near
/// 1.
const GROWTH: usize = 16;

/// How many bytes an import may read and make. Clones draw on the same bytes.
#[derive(Clone, Debug)]
pub struct Budget {
    limit: usize,
    spent: Rc<Cell<usize>>,
}

impl Budget {
    /// For a file of this size. Even the smallest gets `base` bytes.
    pub fn new(file_bytes: usize, base: usize) -> Self {
        Self {
            limit: file_bytes.saturating_mul(GROWTH).saturating_add(base),
            spent: Rc::default(),
        }
    }

    /// For a model that comes from the program itself.
    pub fn unlimited() -> Self {
        Self::new(0, usize::MAX)
    }

    /// Counts work that the size of the file does not bound by itself.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.spent.update(|spent| spent.saturating_add(bytes));
        if self.spent.get() > self.limit {
            Err(Error::Expansive(self.limit))
        } else {
            Ok(())
        }
    }
}
