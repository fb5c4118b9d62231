//! Branches and loops. A region is closed, so a tensor from outside becomes an argument when it is
//! first used.

use std::collections::HashMap;

use nncc_core::{BuildRegions, DType, Shape};

use crate::composer::Captures;
use crate::{Composer, Expr, Handle, Result, ensure};

/// A region that has been built.
struct Closed<B: BuildRegions> {
    region: B::Region,
    /// What it took from outside.
    arguments: Vec<Handle<B::Id>>,
    results: Vec<Handle<B::Id>>,
}

impl<B: BuildRegions> Composer<B> {
    /// The results of `branch(true)` if `condition` holds, else those of `branch(false)`. Both take
    /// the same arguments, so `used` has to list all that either uses from outside.
    pub fn branch<'c>(
        &'c self,
        condition: Expr<'c, B>,
        used: &[Handle<B::Id>],
        branch: impl Fn(bool) -> Result<Vec<Expr<'c, B>>>,
    ) -> Result<Vec<Expr<'c, B>>> {
        let build = |holds| {
            self.region(|| {
                used.iter()
                    .try_for_each(|&handle| self.capture(handle).map(drop))?;
                branch(holds)
            })
        };
        let then = build(true)?;
        let otherwise = build(false)?;
        let inputs = self.capture_all([condition.handle].into_iter().chain(then.arguments))?;
        let outputs = self.builder().add_branch(
            &self.node.borrow(),
            [then.region, otherwise.region],
            &inputs,
        )?;
        let either = then.results.into_iter().zip(otherwise.results);
        let output = |(id, (a, b)): (_, (Handle<_>, Handle<_>))| {
            self.outlined(id, || a.outline.common(b.outline))
                .narrow(a.narrow)
        };
        Ok(outputs.into_iter().zip(either).map(output).collect())
    }

    /// Runs `body` on the trip's number, the condition and the carried values, as
    /// [`BuildRegions::add_loop`] describes. The loop is `steady` if the carried values keep their
    /// shapes.
    pub fn repeat_while<'c>(
        &'c self,
        [limit, condition]: [Expr<'c, B>; 2],
        carried: &[Expr<'c, B>],
        steady: bool,
        body: impl FnOnce(&[Expr<'c, B>]) -> Result<Vec<Expr<'c, B>>>,
    ) -> Result<Vec<Expr<'c, B>>> {
        let body = self.region(|| {
            let scalar = |dtype: DType| self.input("", dtype.into(), Some(Shape::default()));
            let mut inputs = vec![scalar(DType::I64), scalar(DType::Bool)];
            for x in carried {
                let shape = x
                    .fixed_shape()
                    .filter(|_| steady && self.regions_know_shapes);
                let id = self.input("", x.element(), shape).id()?;
                inputs.push(
                    self.local(id, x.rank().filter(|_| steady))
                        .narrow(x.is_narrow()),
                );
            }
            body(&inputs)
        })?;
        ensure!(
            body.results.len() > carried.len(),
            "the body does not carry {} values",
            carried.len()
        );
        let given = [limit, condition]
            .into_iter()
            .chain(carried.iter().copied())
            .map(Expr::handle);
        let inputs = self.capture_all(given.chain(body.arguments))?;
        let outputs =
            self.builder()
                .add_loop(&self.node.borrow(), body.region, carried.len(), &inputs)?;
        let output = |(n, (id, result)): (usize, (_, &Handle<_>))| {
            let rank = match carried.get(n) {
                Some(first) => result
                    .outline
                    .rank()
                    .filter(|&rank| first.rank() == Some(rank)),
                None => result.outline.rank().map(|rank| rank + 1),
            };
            self.local(id, rank).narrow(result.narrow)
        };
        Ok(outputs
            .into_iter()
            .zip(&body.results[1..])
            .enumerate()
            .map(output)
            .collect())
    }

    /// Runs `body` on each trip's number and the carried values. It gives their next values, then
    /// rows to stack.
    pub fn repeat<'c>(
        &'c self,
        trips: Expr<'c, B>,
        carried: &[Expr<'c, B>],
        body: impl FnOnce(Expr<'c, B>, &[Expr<'c, B>]) -> Result<Vec<Expr<'c, B>>>,
    ) -> Result<Vec<Expr<'c, B>>> {
        self.repeat_while([trips, self.boolean(true)], carried, true, |inputs| {
            let [trip, running, carried @ ..] = inputs else {
                unreachable!("a body has both")
            };
            Ok([vec![*running], body(*trip, carried)?].concat())
        })
    }

    fn region<'c>(&'c self, build: impl FnOnce() -> Result<Vec<Expr<'c, B>>>) -> Result<Closed<B>> {
        self.check()?;
        let node = self.node.borrow().clone();
        self.builder().open_region()?;
        self.regions.borrow_mut().push(Captures {
            arguments: Vec::new(),
            inputs: HashMap::new(),
        });
        let results: Vec<_> = build()?.into_iter().map(Expr::handle).collect();
        let ids = self.capture_all(results.iter().copied())?;
        self.begin_node(&node);
        let Captures { arguments, .. } = self
            .regions
            .borrow_mut()
            .pop()
            .expect("it was pushed above");
        Ok(Closed {
            region: self.builder().close_region(&ids),
            arguments,
            results,
        })
    }

    fn capture_all(&self, handles: impl Iterator<Item = Handle<B::Id>>) -> Result<Vec<B::Id>> {
        self.check()?;
        handles.map(|handle| self.capture(handle)).collect()
    }
}
