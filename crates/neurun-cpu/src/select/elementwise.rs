//! Functions of one or two elements.

use neurun_kernels::{
    Arithmetic, FloatBinary, FloatUnary, Function, IntegerArithmetic, IntegerBinary, List, Lookup, Loop,
};
use nncc_core::op::{Binary, BinaryKind, Clamp, Unary};
use nncc_core::{DType, View};

use super::nest::nest;
use super::quant::multiplier;
use super::value::no_kernel;
use super::{Result, Selector, Value, lookup};

impl Selector<'_> {
    pub(super) fn unary(&mut self, unary: Unary, x: &Value, y: &Value) -> Result {
        if x.is_bytes() && y.is_bytes() {
            return self.look_up(&lookup::unary(unary, x, y)?, x, y);
        }
        if [x.dtype(), y.dtype()] != [DType::F32; 2] {
            return no_kernel(&[x, y]);
        }
        let (function, cycles) = match unary {
            Unary::Clamp(Clamp { min, max }) => (Function::Clamp { min, max }, 2),
            Unary::HardSwish => (Function::HardSwish, 2),
            Unary::Sigmoid => (Function::Sigmoid, 12),
            Unary::Tanh => (Function::Tanh, 12),
            _ => return no_kernel(&[x, y]),
        };
        let kernel = FloatUnary { count: x.count(), tasks: self.vector_tasks(x.count(), cycles), function };
        self.push(kernel, &[x], &[y])?.in_place([0]);
        Ok(())
    }

    /// Maps each byte of `x` through a table.
    pub(super) fn look_up(&mut self, table: &[u8; 256], x: &Value, y: &Value) -> Result {
        let kernel = Lookup { count: x.count(), tasks: self.tasks(x.count()) };
        self.push(kernel, &[x, &Value::table(table)?], &[y])?.in_place([0]);
        Ok(())
    }

    pub(super) fn binary(
        &mut self,
        Binary { kind, clamp }: Binary,
        a: &Value,
        b: &Value,
        y: &Value,
    ) -> Result {
        let nest = broadcast(a, b, y)?;
        let whole = [a, b].into_iter().enumerate().filter(|(_, x)| x.count() == y.count()).map(|(n, _)| n);
        if [a, b, y].iter().all(|x| x.dtype() == DType::F32) {
            let arithmetic = match kind {
                BinaryKind::Add => Arithmetic::Add,
                BinaryKind::Sub => Arithmetic::Sub,
                BinaryKind::Mul => Arithmetic::Mul,
                _ => return no_kernel(&[a, b, y]),
            };
            let tasks = self.vector_tasks(y.count(), 3);
            let kernel = FloatBinary { nest, tasks, arithmetic, min: clamp.min, max: clamp.max };
            self.push(kernel, &[a, b], &[y])?.in_place(whole);
        } else if [a, b, y].iter().all(|x| x.is_bytes()) {
            let (left, right, result) = (a.quant()?.0, b.quant()?.0, y.quant()?.0);
            let (arithmetic, factor) = match kind {
                BinaryKind::Add | BinaryKind::Sub => {
                    let common = 2.0 * f64::from(left.max(right));
                    let (a, b) =
                        (multiplier(f64::from(left) / common)?, multiplier(f64::from(right) / common)?);
                    let factor = common / (f64::from(1 << IntegerBinary::SUM_SHIFT) * f64::from(result));
                    (IntegerArithmetic::Sum { a, b, subtract: kind == BinaryKind::Sub }, factor)
                }
                BinaryKind::Mul => (IntegerArithmetic::Product, f64::from(left * right / result)),
                _ => return no_kernel(&[a, b, y]),
            };
            let kernel = IntegerBinary {
                nest,
                tasks: self.vector_tasks(y.count(), 16),
                a: a.byte_input()?,
                b: b.byte_input()?,
                arithmetic,
                multiplier: multiplier(factor)?,
                output: y.byte_output(clamp)?,
            };
            self.push(kernel, &[a, b], &[y])?.in_place(whole);
        } else {
            return no_kernel(&[a, b, y]);
        }
        Ok(())
    }
}

/// The nest that runs over `y` and both its inputs.
fn broadcast(a: &Value, b: &Value, y: &Value) -> Result<List<Loop>> {
    let (a, b) = (View::broadcast(a.shape(), y.shape())?, View::broadcast(b.shape(), y.shape())?);
    Ok(nest(y.shape(), &a.strides, &b.strides))
}
