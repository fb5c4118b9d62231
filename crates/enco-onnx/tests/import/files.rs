//! The ways in which files hold tensors.

use std::fs;
use std::path::Path;

use insta::assert_snapshot;
use nncc_core::{Buffer, f16};

use crate::net::*;
use crate::proto;

#[test]
fn weights_stay_in_the_file_at_any_alignment() {
    let names = ["a", "bb", "ccc", "dddd", "eeeee"];
    let net = (0..5)
        .fold(Net::new(13), |net, n| {
            net.constant(names[n], noise(&[100], n))
        })
        .outputs(&names.join(" "));
    let file = Buffer::copy_of(&net.bytes()).unwrap();
    let addresses = file.as_ptr_range();
    let code = enco_onnx::import(file, None).unwrap();
    for (n, port) in code.module.outputs().iter().enumerate() {
        let value = code.value(port.object).unwrap();
        assert_eq!(*value, noise(&[100], n));
        assert!(addresses.contains(&value.bytes().as_ptr()));
    }
}

#[test]
fn tensors_may_be_lists_of_numbers() {
    let listed = |data_type, int32s: &[i32]| {
        let tensor = proto::Tensor {
            name: "c".into(),
            dims: vec![2],
            data_type,
            int32s: int32s.into(),
            ..Default::default()
        };
        Net::new(13).stored(tensor).outputs("c")
    };
    listed(3, &[-128, 5]).check(&[tensor(&[2], &[-128i8, 5])]);
    listed(10, &[0x3c00, 0xc000]).check(&[tensor(&[2], &[1.0, -2.0].map(f16::from_f32))]);
    listed(16, &[0x3f80, 0xc000])
        .node("y = Cast c", [int("to", 1)])
        .outputs("y")
        .check(&[floats(&[2], &[1.0, -2.0])]);
}

#[test]
fn a_sparse_tensor_is_zero_elsewhere() {
    for indices in [list(&[1, 2]), tensor(&[2, 2], &[0i64, 1, 1, 0])] {
        let mut net = Net::new(13).outputs("c");
        let values = proto::Tensor {
            name: "c".into(),
            ..raw(&floats(&[2], &[5.0, 6.0]))
        };
        net.graph.sparse_initializers.push(proto::SparseTensor {
            values,
            indices: raw(&indices),
            dims: vec![2, 2],
        });
        net.check(&[floats(&[2, 2], &[0.0, 5.0, 6.0, 0.0])]);
    }
}

#[test]
fn an_initializer_is_no_input_and_names_need_not_be_text() {
    let mut net = Net::new(8)
        .input("x", scalar(1f32))
        .input("w", scalar(0f32))
        .constant("w", scalar(2f32))
        .node("y = Add x w", []);
    net.graph.inputs[0].name = vec![0xff];
    net.graph.nodes[0].inputs[0] = vec![0xff];
    let code = net.import().unwrap();
    assert_eq!(
        code.module
            .inputs()
            .iter()
            .map(|port| &port.name)
            .collect::<Vec<_>>(),
        ["\u{fffd}"]
    );
}

/// The two floats at these settings, or the error.
fn external(folder: Option<&Path>, settings: &[(&str, &str)]) -> String {
    let external_data = settings
        .iter()
        .map(|&(key, value)| proto::Entry {
            key: key.into(),
            value: value.into(),
        })
        .collect();
    let tensor = proto::Tensor {
        name: "w".into(),
        dims: vec![2],
        data_type: 1,
        is_external: true,
        external_data,
        ..Default::default()
    };
    match enco_onnx::import(
        Buffer::copy_of(&Net::new(13).stored(tensor).outputs("w").bytes()).unwrap(),
        folder,
    ) {
        Ok(code) => format!(
            "{:?}",
            code.value(code.module.outputs()[0].object)
                .unwrap()
                .numbers()
        ),
        Err(error) => error.to_string(),
    }
}

#[test]
fn external_data_is_read_from_beside_the_model() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("data")).unwrap();
    fs::write(folder.path().join("data/w"), counting(&[3]).bytes()).unwrap();
    let read = |settings: &[_]| external(Some(folder.path()), settings);
    assert_eq!(read(&[("location", "data/w")]), "[0.0, 1.0]");
    assert_eq!(
        read(&[("location", "./data\\w"), ("offset", "4"), ("length", "8")]),
        "[1.0, 2.0]"
    );
    assert_snapshot!(read(&[("location", "data/w"), ("offset", "8")]), @r#"output "w": tensor "w": cannot read the external data "data/w": it has 12 bytes, too few for 8 at byte 8"#);
    assert_snapshot!(read(&[("location", "data/w"), ("length", "12")]), @r#"output "w": tensor "w": cannot read the external data "data/w": the tensor takes 8 bytes, but 12 are given"#);
    assert_snapshot!(external(None, &[("location", "data/w")]), @r#"output "w": tensor "w": cannot read the external data "data/w": the model must be loaded from its path"#);
}

#[test]
fn external_data_cannot_leave_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    let outside = root.path().join("w");
    fs::create_dir(&folder).unwrap();
    fs::write(&outside, counting(&[2]).bytes()).unwrap();
    let mut locations = vec!["../w", "..\\w", outside.to_str().unwrap(), "."];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
        std::os::unix::fs::symlink(root.path(), folder.join("up")).unwrap();
        locations.extend(["link", "up/w"]);
    }
    for location in locations {
        let error = external(Some(&folder), &[("location", location)]);
        assert!(
            error.contains("inside the model's folder"),
            "{location}: {error}"
        );
    }
}
