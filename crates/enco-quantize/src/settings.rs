//! What to make.

use std::num::NonZeroUsize;

/// The size of weights that are quantised by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Weights {
    Int4,
    Int8,
}

/// By default weights and activations get 8 bits.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub(crate) weights: Option<Weights>,
    pub(crate) max_error: Option<f64>,
    pub(crate) threads: Option<NonZeroUsize>,
}

impl Settings {
    /// Quantises only the weights of matrix products, in blocks, to `MatMulNBits`. It is for
    /// transformers in ONNX.
    #[must_use]
    pub fn weights(self, weights: Weights) -> Self {
        Self {
            weights: Some(weights),
            ..self
        }
    }

    /// Gives the fewest layers more bits that bring the [error](crate::Report::error) within this
    /// share.
    #[must_use]
    pub fn max_error(self, share: f64) -> Self {
        Self {
            max_error: Some(share),
            ..self
        }
    }

    /// The most threads to use, where the default is one for each core. The file does not depend on
    /// it.
    #[must_use]
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self {
            threads: Some(threads),
            ..self
        }
    }
}
