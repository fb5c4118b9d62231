//! Plans on mock backends, which accept operations by name and compute nothing.

use std::sync::Arc;

use insta::assert_snapshot;
use neurun_core::*;
use nncc_core::op::FeatureLayout;
use nncc_core::{DType, Op, Operand, Shape, Tensor, TensorType};

struct Mock {
    name: &'static str,
    takes: &'static [&'static str],
}

struct Named(String, Contract);

// SAFETY: it touches nothing.
unsafe impl Kernel for Named {
    fn contract(&self) -> &Contract {
        &self.1
    }

    fn name(&self) -> String {
        self.0.clone()
    }

    unsafe fn run(&self, _: &[*const [u8]], _: &[*mut [u8]]) -> Result<(), Cause> {
        Err("a mock cannot run".into())
    }
}

impl Backend for Mock {
    fn name(&self) -> &str {
        self.name
    }

    fn is_remote(&self) -> bool {
        self.name == "card"
    }

    fn supports(&self, op: &Op, _: &[Operand<'_>], _: &[&TensorType]) -> Result<(), Cause> {
        match op {
            Op::Conv(conv) if conv.layout == FeatureLayout::ChannelsFirst => {
                Err("channels must be last".into())
            }
            _ if self.takes.contains(&&*op.name()) => Ok(()),
            _ => Err("there is no such kernel".into()),
        }
    }

    /// A convolution takes the tanh that follows it.
    fn claim(
        &self,
        graph: &Graph,
        first: OperationId,
        free: &dyn Fn(OperationId) -> bool,
    ) -> Vec<OperationId> {
        let next = graph
            .sole_use(graph[first].outputs[0])
            .filter(|_| matches!(graph[first].op, Op::Conv(_)));
        next.into_iter()
            .filter(|&id| free(id) && graph[id].op.name() == "Tanh")
            .collect()
    }

    fn compile(
        &self,
        graph: &Graph,
        group: &[OperationId],
        steps: &mut Steps,
    ) -> Result<(), Cause> {
        let first = &graph[group[0]];
        let last = &graph[group[group.len() - 1]];
        let in_place = matches!(first.op, Op::Binary(_));
        let inputs = ["a", "b", "c"]
            .into_iter()
            .zip(first.inputs.iter().copied());
        let reads = inputs
            .clone()
            .map(|(name, x)| Clause::tensor(name, &graph[x].ty).overwritable(in_place));
        let contract = Contract::new(
            reads.collect::<Vec<_>>(),
            [Clause::tensor("y", &graph[last.outputs[0]].ty)],
        );
        let kernel = Arc::new(Named(
            format!("{}.{}", self.name, first.op.name()),
            contract,
        ));
        steps.push(kernel, inputs.chain([("y", last.outputs[0])]))
    }
}

fn host() -> Arc<dyn Backend> {
    Arc::new(Mock {
        name: "host",
        takes: &["Conv", "Tanh", "Add", "View", "ReduceMean", "Pad"],
    })
}

fn floats(dims: &[usize]) -> TensorType {
    TensorType::new(DType::F32, Shape::new(dims).unwrap())
}

fn zeros(builder: &mut GraphBuilder, dims: &[usize]) -> OperandId {
    builder.constant(
        "w",
        Tensor::from_slice(dims, &vec![0f32; dims.iter().product()]).unwrap(),
    )
}

fn apply(builder: &mut GraphBuilder, name: &str, op: &str, inputs: &[OperandId]) -> OperandId {
    builder
        .apply(name, op.parse().unwrap(), inputs, DType::F32.into())
        .unwrap()
}

/// A channels-first residual block, with a mean as a second output.
fn residual_block() -> Graph {
    let mut b = GraphBuilder::new();
    let x = b.input("x", floats(&[1, 4, 6, 6]));
    let filter = zeros(&mut b, &[4, 1, 1, 4]);
    let bias = zeros(&mut b, &[4, 1, 1]);
    let conv = apply(&mut b, "conv", "Conv(layout: ChannelsFirst)", &[x, filter]);
    let tanh = apply(&mut b, "tanh", "Unary(Tanh)", &[conv]);
    let shifted = apply(&mut b, "shift", "Binary(kind: Add)", &[tanh, bias]);
    let sum = apply(&mut b, "sum", "Binary(kind: Add)", &[shifted, x]);
    let axes = b.constant("axes", Tensor::vector(&[2, 3]).unwrap());
    let mean = apply(
        &mut b,
        "mean",
        "Reduce(kind: Mean, keep_dims: true)",
        &[sum, axes],
    );
    b.output(sum);
    b.output(mean);
    b.finish().unwrap()
}

#[test]
fn a_plan_passes_through_each_state() {
    let mut plan = Plan::new(residual_block(), vec![host()]);
    let mut states = vec![plan.to_string()];
    while plan.advance() {
        states.push(plan.to_string());
    }
    assert_snapshot!(states.join("\n"));
}

#[test]
fn a_plan_that_fails_keeps_every_reason() {
    let mut plan = Plan::new(
        residual_block(),
        vec![Arc::new(Mock {
            name: "poor",
            takes: &["Conv", "View"],
        })],
    );
    while plan.advance() {}
    assert_snapshot!(plan);
}

#[test]
fn permutations_are_inserted_and_eliminated() {
    let backends = [
        Arc::new(Mock {
            name: "npu",
            takes: &["Conv"],
        }),
        host(),
    ];
    let inserted = Lowered::new(&residual_block(), &backends).unwrap();
    assert_snapshot!("inserted", inserted);
    assert_snapshot!("eliminated", inserted.eliminate_permutations().unwrap());
}

#[test]
fn transpositions_to_and_from_channels_last_move_nothing() {
    let mut b = GraphBuilder::new();
    let x = b.input("x", floats(&[1, 5, 6, 4]));
    let filter = zeros(&mut b, &[4, 1, 1, 4]);
    let [first, last] = [[0, 3, 1, 2], [0, 2, 3, 1]]
        .map(|order| b.constant("order", Tensor::vector(&order).unwrap()));
    let planes = apply(&mut b, "to planes", "Transpose", &[x, first]);
    let conv = apply(
        &mut b,
        "conv",
        "Conv(layout: ChannelsFirst)",
        &[planes, filter],
    );
    let pixels = apply(&mut b, "to pixels", "Transpose", &[conv, last]);
    b.output(pixels);
    let plan = Plan::new(b.finish().unwrap(), vec![host()])
        .compile()
        .unwrap();
    assert_eq!(
        plan.steps()
            .iter()
            .map(|step| &*step.name)
            .collect::<Vec<_>>(),
        ["conv"]
    );
}

fn card(takes: &'static [&'static str]) -> Arc<dyn Backend> {
    Arc::new(Mock {
        name: "card",
        takes,
    })
}

/// Two convolutions with a pad and a skip between them, and a tanh that is cut off by another pad.
fn interrupted_block() -> Graph {
    let mut b = GraphBuilder::new();
    let x = b.input("x", floats(&[1, 4, 6, 6]));
    let filter = zeros(&mut b, &[4, 1, 1, 4]);
    let amounts = b.constant(
        "amounts",
        Tensor::vector(&[0, 0, 0, 0, 1, -1, 0, 0]).unwrap(),
    );
    let first = apply(&mut b, "first", "Conv(layout: ChannelsFirst)", &[x, filter]);
    let shifted = apply(&mut b, "shift", "Pad(Constant)", &[first, amounts]);
    let second = apply(
        &mut b,
        "second",
        "Conv(layout: ChannelsFirst)",
        &[shifted, filter],
    );
    let sum = apply(&mut b, "sum", "Binary(kind: Add)", &[second, first]);
    let again = apply(&mut b, "again", "Pad(Constant)", &[sum, amounts]);
    let tanh = apply(&mut b, "tanh", "Unary(Tanh)", &[again]);
    b.output(tanh);
    b.finish().unwrap()
}

#[test]
fn transfers_are_inserted_and_stay() {
    let backends = [card(&["Conv", "Add", "Tanh", "View"]), host()];
    let inserted = Lowered::new(&interrupted_block(), &backends).unwrap();
    assert_snapshot!("transfers_inserted", inserted);
    let eliminated = inserted.eliminate_permutations().unwrap();
    assert_snapshot!("transfers_drawn", eliminated.dot());
    assert_snapshot!("transfers_in_runs", Linearized::new(eliminated).unwrap());
}

#[test]
fn the_host_changes_layouts_that_a_device_cannot() {
    let lowered =
        Lowered::new(&residual_block(), &[card(&["Conv", "Tanh", "Add"]), host()]).unwrap();
    assert_snapshot!(lowered.eliminate_permutations().unwrap());
}

#[test]
fn pins_come_before_the_order_of_backends_and_before_cost() {
    let on_card = |pins: &'static [(&str, usize)]| {
        let pins = Pins::new(|operation| {
            pins.iter()
                .find(|pin| pin.0 == operation.name)
                .map(|pin| pin.1.into())
        });
        let backends = [card(&["Conv", "Add", "Tanh", "View"]), host()];
        let lowered = Lowered::pinned(&interrupted_block(), &backends, &pins).unwrap();
        let remote = |&&id: &&_| {
            matches!(
                lowered.assignment(id),
                Assignment::Compute(Site { run: Some(_), .. })
            )
        };
        let graph = lowered.graph();
        graph
            .order()
            .iter()
            .filter(remote)
            .map(|&id| graph[id].name.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(on_card(&[]), ["first", "second", "sum"]);
    assert_eq!(
        on_card(&[("tanh", 0), ("shift", 0)]),
        ["first", "second", "sum", "tanh"]
    );
    assert_eq!(on_card(&[("second", 1)]), ["first"]);
}

#[test]
fn pictures_keep_names_as_text() {
    let mut b = GraphBuilder::new();
    let x = b.input("x\"]; evil [label=\"\\N&lt;\n", floats(&[1, 2, 3]));
    let filter = zeros(&mut b, &[2, 1, 2]);
    let y = apply(&mut b, "y", "Conv(layout: ChannelsFirst)", &[x, filter]);
    b.output(y);
    let graph = b.finish().unwrap();
    assert_snapshot!(graph.dot() + &Lowered::new(&graph, &[host()]).unwrap().dot());
}

#[test]
fn branches_are_finished_one_at_a_time() {
    let mut b = GraphBuilder::new();
    let x = b.input("x", floats(&[1, 16]));
    let amounts = b.constant("amounts", Tensor::vector(&[0, 99, 0, 0]).unwrap());
    let axis = b.constant("axis", Tensor::scalar(0).unwrap());
    let wide = ["a", "b", "c"].map(|name| apply(&mut b, name, "Pad(Constant)", &[x, amounts]));
    let narrow = wide.map(|y| apply(&mut b, "mean", "Reduce(kind: Mean)", &[y, axis]));
    let sum = narrow
        .into_iter()
        .reduce(|a, c| apply(&mut b, "sum", "Binary(kind: Add)", &[a, c]))
        .unwrap();
    b.output(sum);
    // One wide tensor and two narrow ones, where the written order holds three wide ones.
    assert_eq!(
        Plan::new(b.finish().unwrap(), vec![host()])
            .compile()
            .unwrap()
            .arena_bytes(),
        6400 + 2 * 64
    );
}

#[test]
fn finishing_rejects_what_is_not_a_graph() {
    let finish = |edges: &[(usize, usize)], output_length| {
        let mut b = GraphBuilder::new();
        let operands = [
            b.input("x", floats(&[2])),
            b.operand("a", floats(&[2])),
            b.operand("b", floats(&[output_length])),
        ];
        for &(from, to) in edges {
            let inputs = vec![operands[from]];
            let outputs = vec![operands[to]];
            b.operation(Operation {
                name: format!("{from}-{to}"),
                op: Op::Cast,
                inputs,
                outputs,
            });
        }
        b.finish().unwrap_err().to_string()
    };
    assert_eq!(
        finish(&[(1, 2), (2, 1)], 2),
        "node \"1-2\": it depends on a cycle"
    );
    assert_eq!(
        finish(&[(0, 1), (0, 1)], 2),
        "operand %1 \"a\" is defined twice"
    );
    assert_eq!(
        finish(&[(1, 2)], 2),
        "operand %1 \"a\" is used but never defined"
    );
    assert_eq!(
        finish(&[(0, 2)], 3),
        "node \"0-2\": its outputs are [[2]], but are declared as [[3]]"
    );
}
