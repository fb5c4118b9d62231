//! Rewrites for a token loop, which keeps a decoder's cache and needs few of its logits. Unlike the
//! other passes, they change what the code takes and gives.

use coco_ir::{BagKind, Code, InstrId, Module, Object, ObjectId, Port};
use nncc_core::op::Indexing;
use nncc_core::{DType, Op, Shape};

use crate::edit::{insert, replace};
use crate::{Error, Pass, Result};

/// How a cache that has room for more rows than it holds looks to the decoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CachePadding {
    /// The spare rows seem to come before the others, as in a batch that is padded on the left. The
    /// new tokens come after the cache.
    Before,
    /// They come last, and the new tokens take the first of them.
    After,
}

/// Lets the caller keep the cache. Each `past` input then has a fixed capacity, with the rows that
/// it holds at its start, and each `present` output gives only the new rows. The caller's mask must
/// hide the spare rows.
///
/// It changes nothing unless every such output only adds to its input, in the same way.
pub struct CacheExtraction {
    /// The name of each input, with that of the output which feeds it.
    pub pairs: Vec<(String, String)>,
    /// Whether it may use [`CachePadding::Before`], for which the decoder must be given positions.
    pub pads_before: bool,
}

impl CacheExtraction {
    /// The new input with the number of rows that the cache holds, as one int64.
    pub const fn input(padding: CachePadding) -> &'static str {
        match padding {
            CachePadding::Before => "cached rows, padded before",
            CachePadding::After => "cached rows, padded after",
        }
    }

    fn update(
        module: &Module,
        past: ObjectId,
        present: ObjectId,
    ) -> Option<(InstrId, CachePadding)> {
        let id = producer(module, present)?;
        let instr = &module[id];
        let padding = match (instr.op()?, instr.inputs()) {
            (Op::Concat(_), &[_, _]) => CachePadding::Before,
            (Op::Splice(_), &[_, _, _, _]) => CachePadding::After,
            _ => return None,
        };
        let mut readers = module.bag_of(past).reads();
        let is_only_extended = instr.inputs()[0] == past
            && instr.inputs()[1] != past
            && readers.all(|reader| reader == id || module[reader].op() == Some(&Op::Shape));
        is_only_extended.then_some((id, padding))
    }
}

impl Pass for CacheExtraction {
    fn name(&self) -> &str {
        "cache extraction"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let module = &code.module;
        let find = |ports: &[Port], name: &str| ports.iter().position(|port| port.name == name);
        let update = |(past, present): &(String, String)| {
            let past = module.inputs()[find(module.inputs(), past)?].object;
            let position = find(module.outputs(), present)?;
            let (id, padding) = Self::update(module, past, module.outputs()[position].object)?;
            Some((position, id, padding))
        };
        let updates = self
            .pairs
            .iter()
            .map(update)
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default();
        let Some(&(.., padding)) = updates.first() else {
            return Ok(());
        };
        if updates.iter().any(|update| update.2 != padding)
            || padding == CachePadding::Before && !self.pads_before
        {
            return Ok(());
        }

        let held = add_input(
            &mut code.module,
            Self::input(padding),
            Some(Shape::new([1]).expect("it is small")),
        );
        let main = code.module.main();
        let mut outputs = code.module.take_outputs(main);
        for &(position, id, _) in &updates {
            outputs[position].object = code.module[id].inputs()[1];
            outputs[position].dims = None;
        }
        outputs
            .into_iter()
            .for_each(|port| code.module.add_output(main, port));
        for (_, id, _) in updates {
            if let (Some(&Op::Concat(axis)), &[past, new]) =
                (code.module[id].op(), code.module[id].inputs())
            {
                replace(code, id, Op::Splice(axis), &[past, new, held]);
            }
        }
        Ok(())
    }
}

/// Computes the logits only of the tokens that a new input picks. It changes nothing unless a product
/// with weights gives them, perhaps followed by operators on single elements.
pub struct LogitSelection {
    /// The name of the output, which is `[items, tokens, vocabulary]`.
    pub logits: String,
}

impl LogitSelection {
    /// The new input, a list of int64.
    pub const INPUT: &str = "wanted logits";

    fn product(&self, code: &Code) -> Option<InstrId> {
        let module = &code.module;
        let port = module
            .outputs()
            .iter()
            .find(|port| port.name == self.logits)?;
        (port.dims.as_ref()?.len() == 3).then_some(())?;
        let mut y = port.object;
        loop {
            let id = producer(module, y)?;
            let (&x, others) = module[id].inputs().split_first()?;
            let is_row = |&other: &ObjectId| {
                code.value(other)
                    .is_some_and(|value| value.shape().rank() <= 1)
            };
            match module[id].op()? {
                Op::BlockwiseMatMul(_) => return Some(id),
                Op::MatMul(product) => {
                    let is_matrix = module[others[0]]
                        .shape()
                        .is_some_and(|shape| shape.rank() == 2);
                    return (is_matrix && !product.transpose_a && others[1..].iter().all(is_row))
                        .then_some(id);
                }
                Op::Unary(_) | Op::Cast | Op::Binary(_) if others.iter().all(is_row) => {}
                _ => return None,
            }
            let bag = module.bag_of(x);
            (bag.reads().len() == 1 && !bag.is_output()).then_some(())?;
            y = x;
        }
    }
}

impl Pass for LogitSelection {
    fn name(&self) -> &str {
        "logit selection"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let Some(product) = self.product(code) else {
            return Ok(());
        };
        let x = code.module[product].inputs()[0];
        let y = code.module[product].outputs()[0];
        if code.module[y].shape().is_some() {
            return Ok(());
        }
        let wanted = add_input(&mut code.module, Self::INPUT, None);
        let gather = Op::Gather(Indexing::Slices { axis: 1, batch: 0 });
        let element = code.module[x].element();
        let rows = insert(code, product, gather, &[x, wanted], element)
            .map_err(|cause| Error::at(&code.module, product, cause))?;
        code.module.set_input(product, 0, rows);
        Ok(())
    }
}

/// The instruction that writes this very object.
fn producer(module: &Module, y: ObjectId) -> Option<InstrId> {
    module
        .bag_of(y)
        .producer()
        .filter(|&id| module[id].outputs() == [y])
}

fn add_input(module: &mut Module, name: &str, shape: Option<Shape>) -> ObjectId {
    let object = module.add_bag(BagKind::Input, Object::new(name, DType::I64.into(), shape));
    let port = Port {
        name: name.to_owned(),
        object,
        dims: None,
    };
    module.insert_input(module.main(), module.inputs().len(), port);
    object
}
