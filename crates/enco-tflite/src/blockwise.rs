//! Weights whose rows are quantised in blocks, with the scales in a tensor of their own.

use nncc_compose::operators::BlockwiseWeights;
use nncc_compose::{ensure, unsupported};
use nncc_core::op::BlockwiseMatMul;
use nncc_core::{Buffer, DType, Shape, Tensor, TensorType};

use crate::error::Result;
use crate::fields::{self, AnyTable};
use crate::file::File;
use crate::operator::{OMITTED, Operator};
use crate::schema::TensorRef;
use crate::tensor::{self, INT4, INT8};

/// The tag of such details of a quantisation, and the field that holds them.
const TAG: u8 = 2;
const DETAILS: usize = 5;

/// The fields of the details. The first two are the indices of tensors.
const SCALES: usize = 0;
const ZERO_POINTS: usize = 1;
const BLOCK_SIZE: usize = 2;

/// What the table of such a tensor says.
struct Layout {
    scales: i32,
    buffer: u32,
    bits: usize,
    /// `[filters, blocks, bytes of a block]`
    codes: Shape,
    depth: usize,
}

/// Input `n`, if it is such weights.
pub(crate) fn weights<'a>(
    operator: &Operator<'a>,
    n: usize,
) -> Result<Option<BlockwiseWeights<'a, coco_ir::Builder>>> {
    let subgraph = operator.subgraph;
    let index = operator.input_index(n)?;
    let Some(layout) = subgraph.parse(index, layout)? else {
        return Ok(None);
    };
    // A table of embeddings often shares its buffer with the last layer.
    let key = (layout.buffer, layout.bits, layout.codes.clone());
    let known = subgraph
        .importer
        .blockwise_codes
        .borrow()
        .get(&key)
        .cloned();
    let codes = match known {
        Some(codes) => codes,
        None => subgraph.parse(index, |file, _| codes(file, &layout))?,
    };
    subgraph
        .importer
        .blockwise_codes
        .borrow_mut()
        .insert(key, codes.clone());
    let scales = subgraph.value(layout.scales)?;
    ensure!(
        scales.dtype().is_float(),
        "the scales of blocks are {}",
        scales.dtype()
    );
    Ok(Some(BlockwiseWeights {
        codes: operator.composer.constant(Ok(codes)),
        scales: scales
            .cast(DType::F32)
            .reshape([layout.codes[0] as i64, layout.codes[1] as i64]),
        zero_points: None,
        product: BlockwiseMatMul {
            bits: layout.bits,
            depth: layout.depth,
            may_round: false,
        },
    }))
}

fn layout<'a>(file: &File<'a>, tensor: TensorRef<'a>) -> Result<Option<Layout>> {
    let Some(quantization) = tensor.quantization()? else {
        return Ok(None);
    };
    let details = match quantization.details_tag()? {
        TAG => quantization.0.access(DETAILS, "Quantization", "details")?,
        _ => None,
    };
    let Some(AnyTable(details)) = details else {
        return Ok(None);
    };
    fields::refuse_unknown(tensor.0, fields::TENSOR, "tensors")?;
    fields::refuse_unknown(quantization.0, fields::QUANTIZATION, "quantisations")?;
    fields::refuse_unknown(details, BLOCK_SIZE + 1, "blockwise quantisations")?;
    let field = |position: usize| -> Result<i32> {
        Ok(details
            .access::<i32>(position, "Blockwise", "")?
            .unwrap_or(0))
    };
    if field(ZERO_POINTS)? != OMITTED {
        unsupported!("blocks with zero points");
    }
    if tensor.sparsity()?.is_some() || tensor.external_buffer()? != 0 {
        unsupported!("blocks that are sparse or in a separate file");
    }
    let bits = match tensor.element_type()? {
        INT4 => 4,
        INT8 => 8,
        _ => unsupported!("blocks of other than int4 or int8"),
    };
    let shape = tensor::shape(file, tensor)?;
    let &[filters, depth] = shape.dims() else {
        unsupported!("blocks in other than matrices")
    };
    let block = usize::try_from(field(BLOCK_SIZE)?).unwrap_or(0);
    let fills_words = block.is_multiple_of(32 / bits);
    if block == 0 || !fills_words || !depth.is_multiple_of(block) {
        unsupported!("blocks of {block} in rows of {depth}");
    }
    Ok(Some(Layout {
        scales: field(SCALES)?,
        buffer: tensor.buffer()?,
        bits,
        codes: Shape::new([filters, depth / block, block / (8 / bits)])?,
        depth,
    }))
}

/// Flipping their signs makes the integers unsigned, around the middle of their range.
fn codes(file: &File<'_>, layout: &Layout) -> Result<Tensor> {
    let signs = if layout.bits == 4 { 0x88 } else { 0x80 };
    let integers = file.buffer(layout.buffer)?;
    file.budget.spend(integers.len())?;
    let mut codes = Buffer::copy_of(integers)?;
    codes.iter_mut().for_each(|byte| *byte ^= signs);
    Ok(Tensor::new(
        TensorType::new(DType::U8, layout.codes.clone()),
        codes.into(),
    )?)
}
