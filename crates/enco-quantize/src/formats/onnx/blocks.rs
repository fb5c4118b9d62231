//! Weights that are quantised by themselves.

use enco::Tensor;
use enco_onnx::document::{Node, Value};
use ndarray::ArrayView2;

use super::graph::Graph;
use crate::Result;
use crate::fit::{BLOCK, Fitted};

const DOMAIN: &str = "com.microsoft";

/// It lets an engine round a product's input to 8 bits, which is several times as fast, and loses
/// far less than weights of 4 bits do.
const INT8_ACCURACY: i64 = 4;

/// The schema's number for float32.
const FLOAT: i64 = 1;

/// Stores a layer's weights, and returns the names of their codes, scales and zero points.
pub(super) fn weights(
    graph: &mut Graph,
    name: &str,
    fitted: &Fitted,
    bits: u32,
) -> Result<[String; 3]> {
    let (filters, blocks) = fitted.scales.dim();
    let codes = packed(
        fitted.codes.mapv(|code| code as u8).view(),
        blocks * BLOCK,
        bits,
    );
    let codes = Tensor::from_slice([filters, blocks, BLOCK * bits as usize / 8], &codes)?;
    let scales: Vec<_> = fitted.scales.iter().copied().collect();
    let zero_points = packed(fitted.zero_points.view(), blocks, bits);
    let zero_points = Tensor::from_slice([filters, zero_points.len() / filters], &zero_points)?;
    graph.document.require_opset(DOMAIN, 1);
    Ok([
        graph.constant(&format!("{name}_quantized"), &codes),
        graph.constant(
            &format!("{name}_scales"),
            &Tensor::from_slice([filters, blocks], &scales)?,
        ),
        graph.constant(&format!("{name}_zero_points"), &zero_points),
    ])
}

/// Turns a matrix product, but for its bias, into a `MatMulNBits` on such weights.
pub(super) fn product(node: &mut Node, weights: [String; 3], fitted: &Fitted, bits: u32) {
    let (filters, depth) = fitted.codes.dim();
    node.inputs.truncate(1);
    node.inputs.extend(weights);
    node.operator = "MatMulNBits".into();
    node.domain = DOMAIN.into();
    for of_gemm in ["alpha", "beta", "transA", "transB"] {
        node.take(of_gemm);
    }
    for (attribute, value) in [
        ("K", depth),
        ("N", filters),
        ("bits", bits as usize),
        ("block_size", BLOCK),
    ] {
        node.set(attribute, Value::Int(value as i64));
    }
    if bits == 4 {
        node.set("accuracy_level", Value::Int(INT8_ACCURACY));
    }
}

/// Turns a `Gather` into one from such weights, of 8 bits, in a table of this shape.
pub(super) fn look_up_in_blocks(
    graph: &mut Graph,
    mut gather: Node,
    [codes, scales, zero_points]: [String; 3],
    dims: &[usize],
) -> Result<()> {
    let dims: Vec<_> = dims.iter().map(|&length| length as i64).collect();
    let dims = graph.constant(&format!("{codes}_shape"), &Tensor::vector(&dims)?);
    let rows = graph
        .apply("Reshape", &[&codes, &dims], &format!("{codes}_rows"))
        .outputs[0]
        .clone();
    gather.inputs[0] = rows;
    gather.inputs.extend([scales, zero_points]);
    gather.operator = "GatherBlockQuantized".into();
    gather.domain = DOMAIN.into();
    gather.take("axis");
    gather.set("bits", Value::Int(u8::BITS.into()));
    gather.set("block_size", Value::Int(BLOCK as i64));
    graph.push(gather);
    Ok(())
}

/// Each row, filled with zeros to `len` codes and to a whole byte. The first code is in the low bits.
fn packed(codes: ArrayView2<'_, u8>, len: usize, bits: u32) -> Vec<u8> {
    let per_byte = (u8::BITS / bits) as usize;
    let mut bytes = vec![0; codes.nrows() * len.div_ceil(per_byte)];
    for (bytes, row) in bytes.chunks_mut(len.div_ceil(per_byte)).zip(codes.rows()) {
        for (n, code) in row.iter().enumerate() {
            bytes[n / per_byte] |= code << ((n % per_byte) as u32 * bits);
        }
    }
    bytes
}

/// Stores a table of embeddings as bytes with a scale for each row, and returns the names of both.
pub(super) fn table(graph: &mut Graph, name: &str, table: &Tensor) -> Result<[String; 2]> {
    let mut codes = Vec::new();
    let mut scales = Vec::new();
    for row in table.values::<f32>()?.chunks(table.shape()[1]) {
        let scale = row.iter().fold(0f32, |peak, x| peak.max(x.abs())) / f32::from(i8::MAX);
        codes.extend(row.iter().map(|x| (x / scale).round() as i8));
        scales.push(scale);
    }
    Ok([
        graph.constant(
            &format!("{name}_quantized"),
            &Tensor::from_slice(table.shape().dims(), &codes)?,
        ),
        graph.constant(
            &format!("{name}_scales"),
            &Tensor::from_slice([scales.len(), 1], &scales)?,
        ),
    ])
}

/// Replaces a `Gather` from such a table. Only the rows that it picks become floats.
pub(super) fn look_up(graph: &mut Graph, mut gather: Node, [codes, scales]: &[String; 2]) {
    let output = gather.outputs[0].clone();
    let picked = graph.fresh(&format!("{output}_codes"));
    let scales = graph
        .apply(
            "Gather",
            &[scales, &gather.inputs[1]],
            &format!("{output}_scales"),
        )
        .outputs[0]
        .clone();
    gather.inputs[0] = codes.clone();
    gather.outputs[0] = picked.clone();
    graph.push(gather);
    let cast = graph.apply("Cast", &[&picked], &format!("{output}_steps"));
    cast.set("to", Value::Int(FLOAT));
    let steps = cast.outputs[0].clone();
    let name = graph.fresh(&format!("{output}_scaling"));
    let mut product = Node::new("Mul", &[&steps, &scales], &output);
    product.name = name;
    graph.push(product);
}
