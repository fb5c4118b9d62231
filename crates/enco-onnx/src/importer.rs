//! The model as a whole: its interface, its functions and its stored tensors.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::rc::Rc;

use coco_ir::{Builder, Code};
use nncc_compose::{Budget, Error, Result, ensure, invalid, unsupported};
use nncc_core::op::Definition;
use nncc_core::{Blob, DType, Dim, Tensor};

use crate::expr::{Composer, Expr, Handle, declared_type, widened};
use crate::external::External;
use crate::scope::{Item, Scope};
use crate::tensor::{self, Store};
use crate::{operators, order, proto};

/// The versions of the standard operators whose meaning is known.
const OPSETS: RangeInclusive<i64> = 1..=29;

/// What even the smallest file may expand to, in bytes.
const BASE_BUDGET: usize = 128 << 20;

/// What all scopes share.
pub(crate) struct Importer<'a> {
    pub(crate) composer: &'a Composer,
    pub(crate) definitions: &'a [Definition],
    functions: HashMap<[&'a str; 3], &'a proto::Function>,
    store: RefCell<Store>,
    /// By the address of the message, so that each is read once however often a function is called.
    constants: RefCell<HashMap<usize, Handle>>,
    /// By the name of the dequantised matrix.
    pub(crate) blocked: RefCell<HashMap<Vec<u8>, Rc<operators::BlockedMatrix>>>,
}

pub(crate) fn convert(
    file: &proto::Model,
    bytes: Blob,
    folder: Option<&Path>,
    definitions: &[Definition],
) -> Result<Code> {
    let main = file
        .graph
        .as_ref()
        .ok_or_else(|| invalid!("the model has no graph"))?;
    ensure!(!main.outputs.is_empty(), "the model has no outputs");
    let composer = Composer::new(builder(file, main), Budget::new(bytes.len(), BASE_BUDGET));
    let functions = file
        .functions
        .iter()
        .map(|f| ([&*f.domain, &f.name, &f.overload], f))
        .collect();
    let store = RefCell::new(Store {
        file: bytes,
        external: External::new(folder),
    });
    let importer = Importer {
        composer: &composer,
        definitions,
        functions,
        store,
        constants: RefCell::default(),
        blocked: RefCell::default(),
    };
    importer.refuse_unknown_operators(main)?;

    let mut scope = Scope::new(&importer, opset(&file.opsets)?.unwrap_or(*OPSETS.end()));
    ensure!(
        !file.opsets.is_empty(),
        "the model does not say which opset it uses"
    );
    for port in scope.define_initializers(main) {
        let value = input(&composer, port).map_err(|error| error.in_named("input", &port.name))?;
        scope.define(&port.name, value.into())?;
    }
    scope.convert(&main.nodes)?;
    for port in &main.outputs {
        output(&scope, port).map_err(|error| error.in_named("output", &port.name))?;
    }
    composer.finish()?.finish().map_err(Error::unverified)
}

/// The version of the standard operators, if the list has one.
pub(crate) fn opset(opsets: &[proto::Opset]) -> Result<Option<i64>> {
    let standard = opsets
        .iter()
        .filter(|opset| operators::is_standard(&opset.domain));
    match standard.map(|opset| opset.version).max() {
        Some(version) if !OPSETS.contains(&version) => {
            unsupported!(
                "models of opset {version}, outside {} to {},",
                OPSETS.start(),
                OPSETS.end()
            )
        }
        version => Ok(version),
    }
}

fn builder(file: &proto::Model, main: &proto::Graph) -> Builder {
    let mut builder = Builder::new(&String::from_utf8_lossy(&main.name));
    let entries = file
        .metadata
        .iter()
        .map(|entry| (&entry.key[..], &entry.value));
    let fields = [
        (&b"producer"[..], &file.producer),
        (b"description", &file.description),
    ];
    for (key, value) in fields
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .chain(entries)
    {
        builder.metadata(
            &String::from_utf8_lossy(key),
            &String::from_utf8_lossy(value),
        );
    }
    builder
}

fn input<'c>(composer: &'c Composer, port: &proto::Port) -> Result<Expr<'c>> {
    let Some(ty) = tensor::declared(port) else {
        unsupported!("inputs that are not tensors")
    };
    let name = String::from_utf8_lossy(&port.name);
    let dims = tensor::dims(port);
    let rank = dims.as_ref().map(Vec::len);
    composer.begin_node(&name);
    let object =
        composer
            .builder()
            .input(&name, tensor::dtype(ty.data_type.into())?.into(), dims)?;
    let value = widened(composer.local(object, rank));
    composer.check().map(|()| value)
}

fn output(scope: &Scope<'_>, port: &proto::Port) -> Result<()> {
    let composer = scope.importer.composer;
    let name = String::from_utf8_lossy(&port.name);
    composer.begin_node(&name);
    let (value, code) = match scope.item(&port.name)? {
        Item::ByClass(handle, classes) => {
            composer.spend(classes.len())?;
            let key = format!("{name}.classes");
            composer.builder().metadata(&key, &classes);
            (composer.expr(handle), 0)
        }
        item => {
            let code = tensor::declared(port).map_or(0, |ty| ty.data_type);
            (item.tensor(composer)?, code)
        }
    };
    let dtype = match code {
        0 => declared_type(value),
        code => tensor::dtype(code.into())?,
    };
    let is_half = value.dtype() == DType::F32 && dtype == DType::F16;
    ensure!(
        is_half || value.dtype() == dtype,
        "it is declared as {dtype}, but is {}",
        declared_type(value)
    );
    let object = value.cast(dtype).id()?;
    // The declared axes are shown to users only if the shape is not known yet.
    let inferred = value
        .fixed_shape()
        .map(|shape| shape.iter().copied().map(Dim::Fixed).collect());
    composer
        .builder()
        .output(&name, object, inferred.or(tensor::dims(port)));
    Ok(())
}

impl<'a> Importer<'a> {
    /// The function of the model that `node` calls.
    pub(crate) fn function(&self, node: &'a proto::Node) -> Option<&'a proto::Function> {
        self.functions
            .get(&[&*node.domain, &node.operator, &node.overload])
            .copied()
    }

    pub(crate) fn constant(&self, tensor: &proto::Tensor) -> Result<Expr<'a>> {
        self.cached(tensor, |store| store.read(tensor))
    }

    pub(crate) fn sparse_constant(&self, tensor: &proto::SparseTensor) -> Result<Expr<'a>> {
        self.cached(&tensor.values, |store| {
            store.read_sparse(tensor, |bytes| self.composer.spend(bytes))
        })
    }

    fn cached(
        &self,
        tensor: &proto::Tensor,
        read: impl FnOnce(&mut Store) -> Result<(Tensor, bool)>,
    ) -> Result<Expr<'a>> {
        let address = std::ptr::from_ref(tensor).addr();
        if let Some(&handle) = self.constants.borrow().get(&address) {
            return Ok(self.composer.expr(handle));
        }
        let (value, narrow) = read(&mut self.store.borrow_mut())
            .map_err(|error| error.in_named("tensor", &tensor.name))?;
        let value = self.composer.constant(Ok(value)).narrow(narrow);
        value.offer_name(&String::from_utf8_lossy(&tensor.name));
        self.constants.borrow_mut().insert(address, value.handle());
        Ok(value)
    }

    /// Refuses at once all operators without a conversion that `main` or a function that it reaches
    /// uses.
    fn refuse_unknown_operators(&self, main: &'a proto::Graph) -> Result<()> {
        let mut missing = BTreeMap::new();
        let mut entered = HashSet::new();
        let mut pending: Vec<_> = main.nodes.iter().collect();
        while let Some(node) = pending.pop() {
            pending.extend(order::subgraphs(node).flat_map(|graph| &graph.nodes));
            match self.function(node) {
                Some(function) if entered.insert(std::ptr::from_ref(function)) => {
                    pending.extend(&function.nodes)
                }
                None if operators::find(node, self.definitions).is_none() => {
                    *missing
                        .entry(operators::name(node).escape_debug().to_string())
                        .or_default() += 1
                }
                _ => {}
            }
        }
        if missing.is_empty() {
            Ok(())
        } else {
            Err(Error::UnsupportedOperators(missing))
        }
    }
}
