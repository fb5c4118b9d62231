//! Files that are read as tables and written again.

use std::io::Write;

use enco_tflite::document::Document;
use nncc_core::Blob;
use rawzip::{ZipArchive, ZipArchiveWriter};

use crate::flatbuffer::{self, Field};
use crate::{SAMPLE, import};

fn read(file: &[u8]) -> Document {
    Document::read(&Blob::copy_of(file).unwrap()).unwrap()
}

#[test]
fn a_copy_has_the_same_code_and_aligned_weights() {
    let copy = read(SAMPLE).write().unwrap();
    assert_eq!(
        import(&copy).unwrap().to_string(),
        import(SAMPLE).unwrap().to_string()
    );
    let buffers = read(&copy).model.buffers;
    assert!(
        buffers
            .iter()
            .all(|buffer| buffer.data.is_empty() || buffer.data.as_ptr().addr() % 16 == 0)
    );
    assert_eq!(read(&copy).model.signatures, read(SAMPLE).model.signatures);
}

#[test]
fn pruning_renumbers_what_is_left() {
    let mut document = read(SAMPLE);
    let main = &mut document.model.subgraphs[0];
    let softmax = main.operators.pop().unwrap();
    main.outputs = softmax.inputs.clone();
    document.model.signatures[0].outputs[0].tensor = softmax.inputs[0] as u32;
    let before = document.model.clone();
    document.model.prune();
    assert_eq!(
        document.model.subgraphs[0].tensors.len(),
        before.subgraphs[0].tensors.len() - 1
    );
    assert_eq!(
        document.model.operator_codes.len(),
        before.operator_codes.len() - 1
    );
    let code = import(&document.write().unwrap()).unwrap();
    assert_eq!(
        code.module[code.module.outputs()[0].object].name(),
        "fully_connected1"
    );
}

/// A model whose root has one more field than the schema.
fn with_later_field(field: Field) -> Vec<u8> {
    let subgraph = vec![
        (0, Field::Tables(vec![vec![]])),
        (1, Field::vector(&[0])),
        (2, Field::vector(&[0])),
    ];
    flatbuffer::write(&vec![
        (0, Field::Number(3)),
        (2, Field::Tables(vec![subgraph])),
        (20, field),
    ])
}

#[test]
fn an_unknown_number_stays_and_what_may_be_an_offset_is_refused() {
    let number = 0x1234_5677u32.to_le_bytes();
    let copy = read(&with_later_field(Field::Number(
        u32::from_le_bytes(number).into(),
    )))
    .write()
    .unwrap();
    assert!(copy.windows(4).any(|bytes| bytes == number));

    let refusal = read(&with_later_field(Field::Number(8)))
        .write()
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("unknown field 20"), "{refusal}");
}

#[test]
fn associated_files_stay_where_a_zip_reader_finds_them() {
    let mut archive = ZipArchiveWriter::builder()
        .with_offset(SAMPLE.len() as u64)
        .build(SAMPLE.to_vec());
    let (mut entry, config) = archive.new_file("labels.txt").start().unwrap();
    let mut data = config.wrap(&mut entry);
    data.write_all(b"circle").unwrap();
    let (_, descriptor) = data.finish().unwrap();
    entry.finish(descriptor).unwrap();

    let copy = read(&archive.finish().unwrap()).write().unwrap();
    let archive = ZipArchive::from_slice(&copy).unwrap();
    let record = archive.entries().next_entry().unwrap().unwrap();
    assert_eq!(record.file_path().as_bytes(), b"labels.txt");
    assert_eq!(
        archive.get_entry(record.wayfinder()).unwrap().data(),
        b"circle"
    );
}
