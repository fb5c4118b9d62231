//! Files that are read, changed and written again.

use std::fs;

use enco_onnx::document::{Document, Node};
use nncc_core::Blob;

use crate::net::*;
use crate::proto;

fn read(net: &Net, folder: Option<&std::path::Path>) -> Document {
    Document::read(Blob::copy_of(&net.bytes()).unwrap(), folder).unwrap()
}

#[test]
fn external_data_moves_into_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let value = floats(&[2], &[1.5, -2.0]);
    fs::write(folder.path().join("weights"), &value.bytes()[..]).unwrap();
    let stored = proto::Tensor {
        name: "c".into(),
        raw: Default::default(),
        is_external: true,
        external_data: vec![proto::Entry {
            key: "location".into(),
            value: "weights".into(),
        }],
        ..raw(&value)
    };
    let net = Net::new(13).stored(stored).outputs("c");
    let code = import(&read(&net, Some(folder.path())).write().unwrap()).unwrap();
    assert_eq!(*code.value(code.module.outputs()[0].object).unwrap(), value);
}

#[test]
fn pruning_keeps_what_a_branch_reads() {
    let branch = |name| {
        graph(
            name,
            Net::body("").node("inner = Neg early", []).outputs("inner"),
        )
    };
    let net = Net::new(13)
        .input("x", floats(&[1], &[1.0]))
        .constant("unused", floats(&[1], &[2.0]))
        .constant("condition", tensor(&[], &[1u8]))
        .node("early = Abs x", [])
        .node(
            "y = If condition",
            [branch("then_branch"), branch("else_branch")],
        )
        .outputs("y");
    let mut document = read(&net, None);
    document
        .nodes
        .push(Node::new("Add", &["x", "unused"], "dead"));
    document.prune();
    let mut names = Vec::from_iter(document.names());
    names.retain(|name| !name.is_empty());
    names.sort();
    assert_eq!(names, ["condition", "early", "x", "y"]);
}
