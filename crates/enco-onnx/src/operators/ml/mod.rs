//! The domain `ai.onnx.ml`, into which scikit-learn, XGBoost and LightGBM are exported.
//!
//! Its specification leaves much open, above all for two classes. Exporters are tested against ONNX
//! Runtime, so what they write has that engine's meaning here.

mod classes;
mod coupling;
mod features;
mod forest;
mod linear;
mod splits;
mod svm;
mod transform;
mod trees;

use nncc_compose::{Result, ensure};
use nncc_core::DType;

pub(super) use self::classes::zip_map;
pub(super) use self::features::*;
pub(super) use self::linear::{linear_classifier, linear_regressor};
pub(super) use self::svm::{svm_classifier, svm_regressor};
pub(super) use self::trees::{tree_classifier, tree_ensemble, tree_regressor};
use crate::expr::Expr;
use crate::node::Node;

/// The first input as `[samples, features]`. A vector is one sample.
fn samples<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let rank = x.known_rank()?;
    ensure!(
        rank == 1 || rank == 2,
        "expected samples of 1 or 2 axes, found {rank}"
    );
    Ok(if rank == 1 { x.unsqueeze(0) } else { x })
}

/// float64 stays as it is, and anything else becomes float32.
fn as_floats(x: Expr<'_>) -> Expr<'_> {
    match x.dtype() {
        DType::F64 => x,
        _ => x.cast(DType::F32),
    }
}

/// A list of floats, which is empty if the attribute is absent.
fn floats<'a>(node: &Node<'a>, name: &str) -> Result<&'a [f32]> {
    node.get_or(name, &[][..])
}

/// `values` as a matrix with this number of rows.
fn matrix<'a>(node: &Node<'a>, values: &[f32], rows: usize) -> Result<Expr<'a>> {
    ensure!(
        !values.is_empty() && values.len().is_multiple_of(rows),
        "{} numbers do not make {rows} rows",
        values.len()
    );
    let dims = [rows, values.len() / rows];
    Ok(node
        .composer
        .constant(nncc_core::Tensor::from_slice(dims, values)))
}
