//! The part of the TFLite and circle formats that enco knows. The readers and the writers of its
//! tables are generated from these declarations.
//!
//! A field has its position in its table, and a scalar has its default. Enumerations are plain
//! integers, so that a value from a newer converter gets a message of ours. Names are bytes, since
//! nothing makes converters write valid UTF-8.

#[macro_use]
mod generate;
pub(crate) mod field;
mod options;

use nncc_core::Blob;

pub(crate) use self::options::*;

tables! {
    /// The root.
    Model, ModelRef {
        0 version: u32 = 0,
        1 operator_codes: Vec<OperatorCode>,
        /// The first is the entry point. Control flow and signatures refer to the others.
        2 subgraphs: Vec<Subgraph>,
        3 description: Vec<u8>,
        4 buffers: Vec<Buffer>,
        /// The buffers of metadata without names, in old files.
        5 metadata_buffers: Vec<i32>,
        6 metadata: Vec<Metadata>,
        7 signatures: Vec<Signature>,
    }

    /// A kind of operator.
    OperatorCode, OperatorCodeRef {
        /// The only code in old files. Newer ones hold 127 here for any code that does not fit.
        0 short_code: i8 = 0,
        1 custom_name: Vec<u8>,
        2 version: i32 = 1,
        3 code: i32 = 0,
    }

    /// A graph.
    Subgraph, SubgraphRef {
        0 tensors: Vec<Tensor>,
        1 inputs: Vec<i32>,
        2 outputs: Vec<i32>,
        /// In the order in which they run.
        3 operators: Vec<Operator>,
        4 name: Vec<u8>,
        5 debug_index: i32 = -1,
    }

    /// A node. Its fields 4 and 12 are unions of option tables.
    Operator, OperatorRef {
        0 code_index: u32 = 0,
        /// -1 stands for an optional input that is left out.
        1 inputs: Vec<i32>,
        2 outputs: Vec<i32>,
        3 options_tag: u8 = 0,
        /// A FlexBuffer for most custom operators, a C struct for MediaPipe's.
        5 custom_options: Vec<u8>,
        6 custom_options_format: i8 = 0,
        7 mutating_inputs: Vec<u8>,
        /// Tensors that only carry the quantisation of values inside an integer LSTM.
        8 intermediates: Vec<i32>,
        /// Of custom options that lie after the FlatBuffer, as a large model's weights do.
        9 appended_options_offset: u64 = 0,
        10 appended_options_size: u64 = 0,
        11 second_options_tag: u8 = 0,
        13 debug_index: i32 = -1,
    }

    /// An edge, or a constant. Its field 6 is its sparsity.
    Tensor, TensorRef {
        0 shape: Vec<i32>,
        1 element_type: i8 = 0,
        2 buffer: u32 = 0,
        3 name: Vec<u8>,
        4 quantization: Option<Quantization>,
        /// State that a recurrent operator updates in place.
        5 is_variable: bool = false,
        /// The shape again, with -1 for each length that the caller may change.
        7 shape_signature: Vec<i32>,
        8 has_rank: bool = false,
        /// Not zero if the values are in another file.
        10 external_buffer: u32 = 0,
    }

    /// The bytes of constants or of metadata.
    Buffer, BufferRef {
        0 data: Blob,
        /// A FlatBuffer holds 2 GiB at most, so larger models append their weights to it. An offset
        /// above 1 counts from the start of the file.
        1 offset: u64 = 0,
        2 size: u64 = 0,
    }

    /// What stored integers stand for.
    Quantization, QuantizationRef {
        0 min: Vec<f32>,
        1 max: Vec<f32>,
        2 scales: Vec<f32>,
        3 zero_points: Vec<i64>,
        /// Not zero for a scheme that replaces the scales: 1 custom, 2 blockwise, 3 along several
        /// axes. Its table is the next field.
        4 details_tag: u8 = 0,
        6 axis: i32 = 0,
    }

    /// A named buffer.
    Metadata, MetadataRef {
        0 name: Vec<u8>,
        1 buffer: u32 = 0,
    }

    /// The names under which callers know a subgraph and its ports.
    Signature, SignatureRef {
        0 inputs: Vec<NamedTensor>,
        1 outputs: Vec<NamedTensor>,
        2 key: Vec<u8>,
        3 tag: Vec<u8>,
        4 subgraph: u32 = 0,
    }

    /// A port of a signature.
    NamedTensor, NamedTensorRef {
        0 name: Vec<u8>,
        1 tensor: u32 = 0,
    }
}

readers! {
    SparsityRef {
        /// The order in which the tensor's axes, and then those of a block, are stored.
        0 traversal_order: Vec<i32>,
        /// For each axis of a block, the tensor's axis that it divides.
        1 block_map: Vec<i32>,
        2 levels: Vec<SparseLevelRef<'static>>,
    }

    SparseLevelRef {
        /// 0 dense, 1 compressed rows.
        0 format: i8 = 0,
        1 dense_size: i32 = 0,
        /// 1 int32, 2 uint16, 3 uint8.
        2 segments_type: u8 = 0,
        3 segments: IndicesRef<'static>,
        4 indices_type: u8 = 0,
        5 indices: IndicesRef<'static>,
    }

    /// Its one field, as each of the types that it can have.
    IndicesRef {
        0 as_i32: Vec<i32>,
        0 as_u16: Vec<u16>,
        0 as_u8: Vec<u8>,
    }
}

impl<'a> TensorRef<'a> {
    pub(crate) fn sparsity(&self) -> planus::Result<Option<SparsityRef<'a>>> {
        self.0.access(6, "Tensor", "sparsity")
    }
}
