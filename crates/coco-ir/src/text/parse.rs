//! Reading statements.

use std::collections::HashMap;

use nncc_core::{Blob, Dim, Error, Result, Tensor, View};

use super::cursor::{self, Cursor};
use super::types::{implied_dims, parse_dims, parse_type};
use super::{Layouts, ParseError, values};
use crate::{
    BagKind, BlockId, BlockKind, Code, Instr, InstrKind, MAX_NESTING, Object, ObjectId, Place,
    Port, RegionId,
};

/// How much larger than the longest lists in the text its values may be, since one number can fill
/// a tensor.
const FILL_BYTES: usize = 128 << 20;

/// Reads `text` without verifying it.
pub(super) fn parse(
    text: &str,
    layouts: &Layouts<'_>,
    detached: &[Blob],
) -> Result<Code, ParseError> {
    let cursor = Cursor::new(text);
    let code = Code::default();
    let mut parser = Parser {
        cursor,
        layouts,
        detached,
        code,
        objects: HashMap::new(),
        depth: 0,
        stored: 0,
    };
    match parser.region(parser.code.module.main(), None) {
        Ok(()) => Ok(parser.code),
        Err(cause) => Err(ParseError::Syntax {
            line: parser.cursor.line(),
            cause: cause.to_string(),
        }),
    }
}

/// An object's name, and the number that tells it from others of that name.
type Label = (String, usize);

struct Parser<'a> {
    cursor: Cursor<'a>,
    layouts: &'a Layouts<'a>,
    /// The values that are still to be put back.
    detached: &'a [Blob],
    code: Code,
    objects: HashMap<Label, ObjectId>,
    depth: usize,
    /// The bytes of all values so far.
    stored: usize,
}

impl Parser<'_> {
    /// Reads the statements of `region`, up to `closing` or the end of the text.
    fn region(&mut self, region: RegionId, closing: Option<char>) -> Result<()> {
        // Instructions outside braces share a block until the next pair of braces.
        let mut bare = None;
        self.lines(closing, |parser| {
            if parser.declaration(region)? {
                return Ok(());
            }
            let braced = parser.cursor.attempt(|word| match word {
                "block" => Some(BlockKind::Unsplit),
                "subnet" => Some(BlockKind::Subnet),
                "host" => Some(BlockKind::Host),
                _ => None,
            });
            let mut add_block = |kind| parser.code.module.add_block(Place::End(region), kind);
            let Some(block) = braced.map(&mut add_block) else {
                let block = *bare.get_or_insert_with(|| add_block(BlockKind::Unsplit));
                return parser.instr(block);
            };
            bare = None;
            parser.cursor.expect('{')?;
            parser.lines(Some('}'), |parser| {
                if parser.declaration(region)? {
                    Ok(())
                } else {
                    parser.instr(block)
                }
            })
        })
    }

    fn lines(
        &mut self,
        closing: Option<char>,
        mut statement: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        loop {
            self.cursor.skip_lines();
            if self.cursor.peek().is_none_or(|next| Some(next) == closing) {
                return closing.map_or(Ok(()), |closing| self.cursor.expect(closing));
            }
            statement(self)?;
            self.cursor.end_line()?;
        }
    }

    /// Reads a statement if it is neither a block nor an instruction.
    fn declaration(&mut self, region: RegionId) -> Result<bool> {
        if self.cursor.keyword("module") {
            self.code.module.name = self.cursor.name()?;
        } else if self.cursor.keyword("metadata") {
            let key = self.cursor.name()?;
            self.cursor.expect('=')?;
            self.code.module.metadata.insert(key, self.cursor.name()?);
        } else if self.cursor.keyword("input") {
            let object = self.bag(BagKind::Input)?;
            let port = self.port(object, implied_dims(&self.code.module[object]))?;
            self.code
                .module
                .insert_input(region, self.code.module[region].inputs().len(), port);
        } else if self.cursor.keyword("output") {
            let port = self.operand().and_then(|object| self.port(object, None))?;
            self.code.module.add_output(region, port);
        } else if self.cursor.keyword("const") {
            self.stored(BagKind::Constant)?;
        } else if self.cursor.keyword("state") {
            self.stored(BagKind::State)?;
        } else if self.cursor.keyword("view") {
            self.view()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn port(&mut self, object: ObjectId, implied: Option<Vec<Dim>>) -> Result<Port> {
        let renamed = self.cursor.keyword("as");
        let name = if renamed {
            self.cursor.name()?
        } else {
            self.code.module[object].name().into()
        };
        let dims = if self.cursor.keyword("dims") {
            parse_dims(&mut self.cursor)?
        } else {
            implied
        };
        Ok(Port { name, object, dims })
    }

    fn stored(&mut self, kind: BagKind) -> Result<()> {
        let home = self.bag(kind)?;
        if self.cursor.eat('=') {
            let home = &self.code.module[home];
            let ty = home
                .ty()
                .ok_or_else(|| Error::Invalid("a value needs a shape".into()))?;
            let value = if self.cursor.keyword("detached") {
                let missing =
                    || Error::Invalid("the value has been detached, and is not given".into());
                Tensor::new(
                    ty.clone(),
                    self.detached.split_off_first().ok_or_else(missing)?.clone(),
                )
            } else {
                self.stored = self.stored.saturating_add(ty.bytes());
                let limit = self
                    .cursor
                    .size()
                    .saturating_mul(size_of::<f64>())
                    .saturating_add(FILL_BYTES);
                ensure!(
                    self.stored <= limit,
                    "the values are over the limit of {limit} bytes"
                );
                values::parse(&mut self.cursor, ty.clone())
            };
            self.code.data.insert(home.bag(), value?);
        }
        Ok(())
    }

    fn view(&mut self) -> Result<()> {
        let (label, mut object) = self.typed()?;
        self.cursor.expect('=')?;
        let base = self.operand()?;
        if self.cursor.keyword("offset") {
            let offset = self.cursor.number()?;
            self.cursor.expect_keyword("strides")?;
            let dims = object
                .shape()
                .map(|shape| shape.to_vec())
                .unwrap_or_default();
            let view = View {
                offset,
                dims,
                strides: self.cursor.list(Cursor::number)?,
            };
            object = Object::strided(object.name(), object.element(), view)?;
        }
        let object = self
            .code
            .module
            .add_object(self.code.module[base].bag(), object);
        self.define(label, object).map(drop)
    }

    fn instr(&mut self, block: BlockId) -> Result<()> {
        let targets = self.separated(|parser| {
            let label = parser.label()?;
            let typed = parser
                .cursor
                .eat(':')
                .then(|| parse_type(&mut parser.cursor, &label.0, parser.layouts));
            Ok((label, typed.transpose()?))
        })?;
        if !targets.is_empty() {
            self.cursor.expect('=')?;
        }
        let head = self.cursor.term()?;
        let carried = if head == "loop" {
            self.cursor.number()?
        } else {
            0
        };
        let inputs = self.separated(Self::operand)?;
        let mut names = Vec::new();
        while self.cursor.eat('@') {
            names.push(self.cursor.name()?.into());
        }
        let kind = match head {
            "copy" => InstrKind::Copy,
            "loop" => InstrKind::Loop {
                body: self.nested()?,
                carried,
            },
            "if" => {
                let then = self.nested()?;
                self.cursor.expect_keyword("else")?;
                InstrKind::If {
                    then,
                    otherwise: self.nested()?,
                }
            }
            op => InstrKind::Eval(op.parse()?),
        };
        let outputs = self.outputs(&kind, &inputs, targets)?;
        self.code.module.add_instr(
            Place::End(block),
            Instr::new(kind, &inputs, &outputs).named(names),
        );
        Ok(())
    }

    /// A target without a type is an object that exists, or else a new one whose type is inferred.
    fn outputs(
        &mut self,
        kind: &InstrKind,
        inputs: &[ObjectId],
        targets: Vec<(Label, Option<Object>)>,
    ) -> Result<Vec<ObjectId>> {
        let shapes = self.code.infer(kind, inputs, targets.len());
        let outputs = targets
            .into_iter()
            .enumerate()
            .map(|(index, (label, typed))| {
                let home = match (typed, self.objects.get(&label)) {
                    (Some(home), _) => home,
                    (None, Some(&existing)) => return Ok(existing),
                    (None, None) => {
                        let shape = shapes.as_ref().map_err(Error::clone)?[index].clone();
                        let like = self
                            .code
                            .results(kind)
                            .get(index)
                            .map(|port| &port.object)
                            .or(inputs.first());
                        let like = like
                            .ok_or_else(|| Error::Invalid(format!("{:?} needs a type", label.0)))?;
                        Object::new(&label.0, self.code.module[*like].element(), shape)
                    }
                };
                let object = self.code.module.add_bag(BagKind::Temporary, home);
                self.define(label, object)
            });
        outputs.collect()
    }

    fn nested(&mut self) -> Result<RegionId> {
        ensure!(
            self.depth < MAX_NESTING,
            "control flow is nested over the limit of {MAX_NESTING} levels"
        );
        self.cursor.expect('{')?;
        let region = self.code.module.add_region();
        self.depth += 1;
        self.region(region, Some('}'))?;
        self.depth -= 1;
        Ok(region)
    }

    /// Any number of items that start with a label, with commas between them.
    fn separated<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while if items.is_empty() {
            self.cursor.peek() == Some('%')
        } else {
            self.cursor.eat(',')
        } {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn bag(&mut self, kind: BagKind) -> Result<ObjectId> {
        let (label, home) = self.typed()?;
        let object = self.code.module.add_bag(kind, home);
        self.define(label, object)
    }

    fn typed(&mut self) -> Result<(Label, Object)> {
        let label = self.label()?;
        self.cursor.expect(':')?;
        parse_type(&mut self.cursor, &label.0, self.layouts).map(|object| (label, object))
    }

    fn define(&mut self, label: Label, object: ObjectId) -> Result<ObjectId> {
        ensure!(
            !self.objects.contains_key(&label),
            "{} is defined twice",
            cursor::label(&label.0, label.1)
        );
        self.objects.insert(label, object);
        Ok(object)
    }

    fn operand(&mut self) -> Result<ObjectId> {
        let label = self.label()?;
        self.objects.get(&label).copied().ok_or_else(|| {
            Error::Invalid(format!(
                "{} is not defined",
                cursor::label(&label.0, label.1)
            ))
        })
    }

    fn label(&mut self) -> Result<Label> {
        self.cursor.expect('%')?;
        if let Some(number) = self.cursor.attempt(|word| word.parse().ok()) {
            return Ok((String::new(), number));
        }
        Ok((
            self.cursor.name()?,
            if self.cursor.eat('#') {
                self.cursor.number()?
            } else {
                0
            },
        ))
    }
}
