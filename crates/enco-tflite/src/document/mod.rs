//! A file as tables that can be changed and written again.
//!
//! ```
//! use enco_tflite::document::Document;
//! use nncc_core::Blob;
//!
//! let file = Blob::copy_of(&std::fs::read("../../tests/models/shapes.tflite")?)?;
//! let mut document = Document::read(&file)?;
//! document.model.description = b"Four shapes".to_vec();
//! let code = enco_tflite::import(&Blob::copy_of(&document.write()?)?)?;
//! assert_eq!(code.module.metadata["description"], "Four shapes");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod write;

use std::collections::HashSet;
use std::io::Write;

use nncc_compose::Error;
use nncc_core::Blob;
use rawzip::{DataDescriptorOutput, ZipArchive, ZipArchiveWriter};

use crate::Engine;
use crate::error::Result;
use crate::fields::{AnyTable, FIRST_UNION, SECOND_UNION};
use crate::file::File;
use crate::importer::Importer;
pub use crate::schema::field::Fields;
use crate::schema::field::{Field, Owned, Table};
pub use crate::schema::{
    Buffer, Metadata, Model, NamedTensor, Operator, OperatorCode, Quantization, Signature,
    Subgraph, Tensor,
};
use crate::schema::{OperatorRef, SubgraphRef};

/// All that a `.tflite` file holds.
#[derive(Clone, Debug)]
pub struct Document {
    /// Weights that followed the FlatBuffer are in their buffers here.
    pub model: Model,
    /// For each tensor of the first subgraph, its name in the imported code, which no other has.
    pub tensor_names: Vec<String>,
    /// The name of each of its operator codes, such as `CONV_2D`.
    pub operator_names: Vec<String>,
    file: Blob,
}

impl Document {
    /// Reads a file that can be [imported](crate::import).
    pub fn read(bytes: &Blob) -> Result<Self, Error> {
        Ok(Self::of(&Importer::new(
            File::open(bytes)?,
            Engine::LiteRt,
            &[],
        )?)?)
    }

    fn of(importer: &Importer<'_>) -> Result<Self> {
        let file = &importer.file;
        let mut model = Model::read(file, file.model)?;
        for (index, buffer) in model.buffers.iter_mut().enumerate() {
            buffer.data = file.bytes.share(file.buffer(index as u32)?)?;
            buffer.offset = 0;
            buffer.size = 0;
        }
        for (subgraph, &reader) in model.subgraphs.iter_mut().zip(&importer.subgraphs) {
            subgraph.read_options(file, reader)?;
        }
        let main = crate::subgraph::Subgraph::new(importer, 0, 0)?;
        let names = (0..model.subgraphs[0].tensors.len()).map(|index| main.name(index as i32));
        Ok(Self {
            tensor_names: names.collect::<Result<_>>()?,
            operator_names: importer.conversions.names(),
            model,
            file: file.bytes.clone(),
        })
    }

    /// The bytes of the file. It fails if a table has a field that enco does not know and that may
    /// be an offset, since what that leads to cannot be moved.
    pub fn write(&self) -> Result<Vec<u8>, Error> {
        let identifier = self.file[4..8].try_into().expect("the file was recognised");
        let mut bytes = write::flatbuffer(&self.model.fields(), identifier)?;
        append_associated_files(&self.file, &mut bytes)
            .map_err(|cause| Error::Damaged(format!("its associated files: {cause}")))?;
        Ok(bytes)
    }
}

/// TFLite's metadata keeps files such as labels in a zip archive after the FlatBuffer.
fn append_associated_files(old: &[u8], new: &mut Vec<u8>) -> Result<(), rawzip::Error> {
    let archive = ZipArchive::from_slice(old).ok();
    let Some(archive) = archive.filter(|archive| archive.end_offset() == old.len() as u64) else {
        return Ok(());
    };
    let builder = ZipArchiveWriter::builder().with_offset(new.len() as u64);
    let mut copy = builder.build(new);
    let mut records = archive.entries();
    while let Some(record) = records.next_entry()? {
        let name = String::from_utf8_lossy(record.file_path().as_bytes()).into_owned();
        let entry = copy.new_file(name.as_str());
        let (mut entry, _) = entry
            .compression_method(record.compression_method())
            .start()?;
        entry.write_all(archive.get_entry(record.wayfinder())?.data())?;
        entry.finish(DataDescriptorOutput::new(
            record.crc32(),
            record.uncompressed_size_hint(),
        ))?;
    }
    copy.finish().map(drop)
}

impl Model {
    /// Removes the tensors of the first subgraph that nothing refers to, and the operator codes and
    /// the bytes of the buffers that are then left over.
    pub fn prune(&mut self) {
        let Subgraph {
            tensors,
            inputs,
            outputs,
            operators,
            ..
        } = &mut self.subgraphs[0];
        let operands = operators.iter_mut().flat_map(|operator| {
            [
                &mut operator.inputs,
                &mut operator.outputs,
                &mut operator.intermediates,
            ]
        });
        let indices = [inputs, outputs].into_iter().chain(operands).flatten();
        let indices = indices.filter(|index| **index >= 0).map(bytemuck::cast_mut);
        let signatures = self
            .signatures
            .iter_mut()
            .filter(|signature| signature.subgraph == 0);
        let named = signatures
            .flat_map(|signature| signature.inputs.iter_mut().chain(&mut signature.outputs));
        keep_only(
            tensors,
            indices
                .chain(named.map(|named| &mut named.tensor))
                .collect(),
        );

        let operators = self
            .subgraphs
            .iter_mut()
            .flat_map(|subgraph| &mut subgraph.operators);
        keep_only(
            &mut self.operator_codes,
            operators.map(|operator| &mut operator.code_index).collect(),
        );

        let tensors = self.subgraphs.iter().flat_map(|subgraph| &subgraph.tensors);
        let used: HashSet<_> = (tensors.map(|tensor| tensor.buffer))
            .chain(self.metadata.iter().map(|entry| entry.buffer))
            .chain(self.metadata_buffers.iter().map(|&index| index as u32))
            .collect();
        for (index, buffer) in (0..).zip(&mut self.buffers) {
            if !used.contains(&index) {
                buffer.data = Blob::default();
            }
        }
    }
}

/// Keeps the items that `indices` refer to, and renumbers those.
fn keep_only<T>(items: &mut Vec<T>, indices: Vec<&mut u32>) {
    let mut kept: Vec<_> = indices.iter().map(|index| **index).collect();
    kept.sort_unstable();
    kept.dedup();
    for index in indices {
        *index = kept.partition_point(|old| old < index) as u32;
    }
    let mut old = 0..;
    items.retain(|_| {
        old.next()
            .is_some_and(|old| kept.binary_search(&old).is_ok())
    });
}

impl Subgraph {
    fn read_options<'a>(&mut self, file: &File<'a>, reader: SubgraphRef<'a>) -> Result<()> {
        for (operator, reader) in self
            .operators
            .iter_mut()
            .zip(file.tables(reader.operators()?)?)
        {
            let appended = [
                operator.appended_options_offset,
                operator.appended_options_size,
            ];
            let custom =
                file.inline_or_appended(reader.custom_options()?, appended, "custom options")?;
            operator.custom_options = custom.to_vec();
            operator.appended_options_offset = 0;
            operator.appended_options_size = 0;
            for (union, tag) in [
                (FIRST_UNION, operator.options_tag),
                (SECOND_UNION, operator.second_options_tag),
            ] {
                if let Some(options) = options(file, reader, union, tag)? {
                    operator.others.insert(union + 1, Field::Table(options));
                }
            }
        }
        Ok(())
    }
}

/// The table of a union. The importer has refused fields that it does not know, and of the others
/// only those that are listed here are no scalars.
fn options<'a>(
    file: &File<'a>,
    operator: OperatorRef<'a>,
    union: usize,
    tag: u8,
) -> Result<Option<Fields>> {
    let Some(AnyTable(table)) = operator.0.access(union + 1, "Operator", "options")? else {
        return Ok(None);
    };
    let (of_integers, of_bytes): (&[usize], &[usize]) = match (union, tag) {
        // FullyConnected, Reshape, Squeeze, VarHandle and StableHLOComposite
        (FIRST_UNION, 8) => (&[], &[5]),
        (FIRST_UNION, 17 | 30) => (&[0], &[]),
        (FIRST_UNION, 111) => (&[], &[0, 1]),
        (SECOND_UNION, 21) => (&[], &[0, 2]),
        _ => (&[], &[]),
    };
    let mut fields = Fields::read(table, &[])?;
    for (position, field) in &mut fields.0 {
        if of_integers.contains(position) {
            *field = Field::vector(&Vec::<i32>::own(
                file,
                table.access(*position, "Options", "vector")?,
            )?);
        } else if of_bytes.contains(position) {
            *field = Field::vector(&Vec::<u8>::own(
                file,
                table.access(*position, "Options", "vector")?,
            )?);
        } else if let Field::Ambiguous(bytes) = field {
            *field = Field::Scalar(std::mem::take(bytes));
        }
    }
    Ok(Some(fields))
}

impl Operator {
    /// Gives it the option table with this tag, whose only field is a fused activation.
    #[must_use]
    pub fn with_activation(mut self, tag: u8, activation: i8) -> Self {
        let mut options = Fields::default();
        options.insert(0, Field::scalar(activation));
        self.options_tag = tag;
        self.others.insert(FIRST_UNION + 1, Field::Table(options));
        self
    }
}
