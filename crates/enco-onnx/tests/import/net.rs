//! Writing models, and running them.

use coco_ir::Code;
use enco::{Input, Model, Options};
use enco_onnx::Error;
use nncc_core::{Buffer, DType, Element, Tensor};
use prost::Message;

use crate::proto::{self, Attribute};

/// A graph, with the values to run it on.
#[derive(Clone, Default)]
pub(crate) struct Net {
    pub(crate) graph: proto::Graph,
    pub(crate) functions: Vec<proto::Function>,
    opset: i64,
    feeds: Vec<Tensor>,
}

impl Net {
    pub(crate) fn new(opset: i64) -> Self {
        Self {
            opset,
            ..Self::default()
        }
    }

    /// A subgraph with these inputs.
    pub(crate) fn body(inputs: &str) -> Self {
        Self {
            graph: proto::Graph {
                inputs: ports(inputs),
                ..Default::default()
            },
            ..Self::default()
        }
    }

    /// An input whose lengths are all left open, so that nothing can rely on knowing them early.
    pub(crate) fn input(self, name: &str, value: Tensor) -> Self {
        let dims = vec![-1; value.shape().rank()];
        self.declared(name, &dims, value)
    }

    pub(crate) fn declared(mut self, name: &str, dims: &[i64], value: Tensor) -> Self {
        let dims = dims
            .iter()
            .map(|&length| proto::Dimension {
                length: Some(length),
                name: Vec::new(),
            })
            .collect();
        let tensor = Some(proto::TensorType {
            data_type: code(value.dtype()),
            shape: Some(proto::Shape { dims }),
        });
        self.graph.inputs.push(proto::Port {
            name: name.into(),
            ty: proto::Type {
                tensor,
                optional: None,
            },
        });
        self.feeds.push(value);
        self
    }

    pub(crate) fn constant(self, name: &str, value: Tensor) -> Self {
        self.stored(proto::Tensor {
            name: name.into(),
            ..raw(&value)
        })
    }

    pub(crate) fn stored(mut self, tensor: proto::Tensor) -> Self {
        self.graph.initializers.push(tensor);
        self
    }

    /// A node that is written as `y z = domain.Operator x _ w`, where `_` leaves one out.
    pub(crate) fn node(
        mut self,
        text: &str,
        attributes: impl IntoIterator<Item = Attribute>,
    ) -> Self {
        let (outputs, call) = text.split_once(" = ").unwrap();
        let (operator, inputs) = call.split_once(' ').unwrap_or((call, ""));
        let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
        let inputs = names(inputs);
        let outputs = names(outputs);
        let attributes = attributes.into_iter().collect();
        let operator = operator.into();
        let domain = domain.into();
        self.graph.nodes.push(proto::Node {
            inputs,
            outputs,
            operator,
            domain,
            attributes,
            ..Default::default()
        });
        self
    }

    pub(crate) fn outputs(mut self, names: &str) -> Self {
        self.graph.outputs = ports(names);
        self
    }

    /// Defines `local.NAME` by a body.
    pub(crate) fn function(mut self, name: &str, body: Self, defaults: Vec<Attribute>) -> Self {
        let proto::Graph {
            nodes,
            inputs,
            outputs,
            ..
        } = body.graph;
        let [inputs, outputs] =
            [inputs, outputs].map(|ports| ports.into_iter().map(|port| port.name).collect());
        let name = name.into();
        let domain = "local".into();
        self.functions.push(proto::Function {
            name,
            domain,
            inputs,
            outputs,
            nodes,
            defaults,
            ..Default::default()
        });
        self
    }

    /// The file. Unless outputs were named, they are those of the last node.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut graph = self.graph.clone();
        if let ([], Some(last)) = (&graph.outputs[..], graph.nodes.last()) {
            let named = last.outputs.iter().filter(|name| !name.is_empty());
            graph.outputs = named
                .map(|name| proto::Port {
                    name: name.clone(),
                    ..Default::default()
                })
                .collect();
        }
        let opsets = vec![proto::Opset {
            domain: String::new(),
            version: self.opset,
        }];
        let functions = self.functions.clone();
        proto::Model {
            ir_version: 10,
            graph: Some(graph),
            opsets,
            functions,
            ..Default::default()
        }
        .encode_to_vec()
    }

    pub(crate) fn import(&self) -> Result<Code, Error> {
        import(&self.bytes())
    }

    pub(crate) fn run(&self) -> Vec<Tensor> {
        self.try_run().unwrap()
    }

    /// The outputs, or why the run has failed.
    pub(crate) fn try_run(&self) -> Result<Vec<Tensor>, String> {
        let mut session = Model::from_code(self.import().unwrap(), &Options::default())
            .unwrap()
            .session();
        let inputs: Vec<_> = self
            .feeds
            .iter()
            .map(|x| Input::from_bytes(x.dtype(), x.shape(), x.bytes()))
            .collect();
        let outputs = session.run(&inputs).map_err(|error| error.to_string())?;
        Ok(outputs.iter().map(|y| y.to_tensor().unwrap()).collect())
    }

    /// Checks the outputs' types, and their values to within the rounding of floats.
    #[track_caller]
    pub(crate) fn check(&self, expected: &[Tensor]) {
        let found = self.run();
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(expected) {
            assert_eq!(found.ty(), expected.ty());
            let found = found.numbers();
            let expected = expected.numbers();
            let close = found
                .iter()
                .zip(&expected)
                .all(|(a, b)| a == b || (a - b).abs() < 2e-5 * (1.0 + b.abs()));
            assert!(close, "found {found:?}, expected {expected:?}");
        }
    }
}

pub(crate) fn import(bytes: &[u8]) -> Result<Code, Error> {
    enco_onnx::import(Buffer::copy_of(bytes).unwrap(), None)
}

fn names(list: &str) -> Vec<Vec<u8>> {
    list.split_whitespace()
        .map(|name| if name == "_" { "" } else { name }.into())
        .collect()
}

fn ports(list: &str) -> Vec<proto::Port> {
    names(list)
        .into_iter()
        .map(|name| proto::Port {
            name,
            ..Default::default()
        })
        .collect()
}

/// ONNX's number for a type.
pub(crate) fn code(dtype: DType) -> i32 {
    use DType::*;
    let known = [
        (F32, 1),
        (U8, 2),
        (I8, 3),
        (I32, 6),
        (I64, 7),
        (Bool, 9),
        (F16, 10),
    ];
    known
        .into_iter()
        .find(|&(known, _)| known == dtype)
        .unwrap()
        .1
}

pub(crate) fn raw(value: &Tensor) -> proto::Tensor {
    let dims = value.shape().iter().map(|&length| length as i64).collect();
    proto::Tensor {
        dims,
        data_type: code(value.dtype()),
        raw: value.bytes().to_vec().into(),
        ..Default::default()
    }
}

pub(crate) fn tensor<T: Element>(dims: &[usize], values: &[T]) -> Tensor {
    Tensor::from_slice(dims, values).unwrap()
}

pub(crate) fn floats(dims: &[usize], values: &[f32]) -> Tensor {
    tensor(dims, values)
}

pub(crate) fn list(values: &[i64]) -> Tensor {
    tensor(&[values.len()], values)
}

pub(crate) fn scalar<T: Element>(value: T) -> Tensor {
    tensor(&[], &[value])
}

/// The numbers from 0.
pub(crate) fn counting(dims: &[usize]) -> Tensor {
    floats(
        dims,
        &(0..dims.iter().product())
            .map(|n: usize| n as f32)
            .collect::<Vec<_>>(),
    )
}

/// Numbers between -1 and 1 without a pattern, which differ with the seed.
pub(crate) fn noise(dims: &[usize], seed: usize) -> Tensor {
    floats(
        dims,
        &(0..dims.iter().product())
            .map(|n: usize| ((n * n + 7 * seed) as f32).sin())
            .collect::<Vec<_>>(),
    )
}

pub(crate) fn float(name: &str, float: f32) -> Attribute {
    Attribute {
        name: name.into(),
        kind: 1,
        float,
        ..Default::default()
    }
}

pub(crate) fn int(name: &str, int: i64) -> Attribute {
    Attribute {
        name: name.into(),
        kind: 2,
        int,
        ..Default::default()
    }
}

pub(crate) fn text(name: &str, text: &str) -> Attribute {
    Attribute {
        name: name.into(),
        kind: 3,
        string: text.into(),
        ..Default::default()
    }
}

pub(crate) fn graph(name: &str, body: Net) -> Attribute {
    Attribute {
        name: name.into(),
        kind: 5,
        graph: Some(body.graph.into()),
        ..Default::default()
    }
}

pub(crate) fn ints(name: &str, ints: &[i64]) -> Attribute {
    Attribute {
        name: name.into(),
        kind: 7,
        ints: ints.into(),
        ..Default::default()
    }
}

pub(crate) fn reals(name: &str, floats: &[f32]) -> Attribute {
    Attribute {
        name: name.into(),
        kind: 6,
        floats: floats.into(),
        ..Default::default()
    }
}

/// A list of strings, which `words` has between spaces.
pub(crate) fn texts(name: &str, words: &str) -> Attribute {
    Attribute {
        name: name.into(),
        kind: 8,
        strings: names(words),
        ..Default::default()
    }
}

pub(crate) fn table(name: &str, value: Tensor) -> Attribute {
    Attribute {
        name: name.into(),
        kind: 4,
        tensor: Some(raw(&value).into()),
        ..Default::default()
    }
}
