//! What the subgraphs of one file share while they are converted.

use std::cell::RefCell;

use coco_ir::Builder;
use nncc_core::op::Definition;

use crate::error::Result;
use crate::file::File;
use crate::operators::{Operators, Variables};
use crate::schema::SubgraphRef;
use crate::{Engine, Error};

/// Conversions get it by shared reference, so that they can nest their calls as the formulas do.
pub(crate) struct Importer<'a> {
    pub(crate) file: File<'a>,
    pub(crate) engine: Engine,
    pub(crate) subgraphs: Vec<SubgraphRef<'a>>,
    pub(crate) operators: Operators,
    pub(crate) definitions: &'a [Definition],
    pub(crate) builder: RefCell<Builder>,
    pub(crate) variables: RefCell<Variables>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(file: File<'a>, engine: Engine, definitions: &'a [Definition]) -> Result<Self> {
        let subgraphs = file.tables(file.model.subgraphs()?)?;
        let operators = Operators::resolve(&file, &subgraphs, definitions)?;
        let main = subgraphs.first().ok_or_else(|| Error::invalid("the model has no subgraph"))?;
        let mut builder = Builder::new(&file.text(main.name()?)?);
        for (key, value) in file.metadata()? {
            builder.metadata(&key, &value);
        }
        Ok(Self {
            file,
            engine,
            subgraphs,
            operators,
            definitions,
            builder: builder.into(),
            variables: RefCell::default(),
        })
    }
}
