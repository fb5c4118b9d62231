//! What the subgraphs of one file share while they are converted.

use std::cell::RefCell;
use std::collections::HashMap;

use coco_ir::{Builder, ObjectId};
use nncc_compose::invalid;
use nncc_core::op::Definition;
use nncc_core::{Shape, Tensor};

use crate::Engine;
use crate::error::Result;
use crate::file::File;
use crate::operators::{Conversions, Variables};
use crate::schema::SubgraphRef;

pub(crate) type Composer = nncc_compose::Composer<Builder>;
pub(crate) type Expr<'c> = nncc_compose::Expr<'c, Builder>;
pub(crate) type Handle = nncc_compose::Handle<ObjectId>;

/// Conversions get it by shared reference, so that they can nest their calls as the formulas do.
pub(crate) struct Importer<'a> {
    pub(crate) file: File<'a>,
    pub(crate) engine: Engine,
    pub(crate) subgraphs: Vec<SubgraphRef<'a>>,
    pub(crate) conversions: Conversions,
    pub(crate) definitions: &'a [Definition],
    pub(crate) composer: Composer,
    pub(crate) variables: RefCell<Variables>,
    /// By their buffer, their bits and their shape.
    pub(crate) blockwise_codes: RefCell<HashMap<(u32, usize, Shape), Tensor>>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(
        file: File<'a>,
        engine: Engine,
        definitions: &'a [Definition],
    ) -> Result<Self> {
        let subgraphs = file.tables(file.model.subgraphs()?)?;
        let conversions = Conversions::resolve(&file, &subgraphs, definitions)?;
        let main = subgraphs
            .first()
            .ok_or_else(|| invalid!("the model has no subgraph"))?;
        let mut builder = Builder::new(&file.text(main.name()?)?);
        for (key, value) in file.metadata()? {
            builder.metadata(&key, &value);
        }
        let composer = Composer::new(builder, file.budget.clone()).with_shapes_in_regions();
        Ok(Self {
            file,
            engine,
            subgraphs,
            conversions,
            definitions,
            composer,
            variables: RefCell::default(),
            blockwise_codes: RefCell::default(),
        })
    }
}
