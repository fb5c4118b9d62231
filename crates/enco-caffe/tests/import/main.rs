//! Models that the tests write themselves, imported and run.

mod files;
mod layers;

use enco::{Input, Model, Options};
use prost::encoding::{WireType, encode_key, encode_varint};

/// A learned blob: its lengths and its values.
type Blob<'a> = (&'a [u64], &'a [f32]);

fn field(tag: u32, contents: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint(contents.len() as u64, &mut bytes);
    [&bytes, contents].concat()
}

fn floats(values: &[f32]) -> Vec<u8> {
    field(
        5,
        &values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect::<Vec<_>>(),
    )
}

/// A caffemodel with one layer, "it".
fn weights(blobs: &[Blob<'_>]) -> Vec<u8> {
    let blob = |&(dims, values): &Blob<'_>| {
        let mut lengths = Vec::new();
        dims.iter()
            .for_each(|&dim| encode_varint(dim, &mut lengths));
        field(7, &[field(7, &field(1, &lengths)), floats(values)].concat())
    };
    field(
        100,
        &[field(1, b"it"), blobs.iter().flat_map(blob).collect()].concat(),
    )
}

/// Each output with its shape and its values to four places, or the error.
fn run(prototxt: &[u8], caffemodel: &[u8], inputs: &[&[f32]]) -> String {
    let outputs = || -> Result<_, Box<dyn std::error::Error>> {
        let model = Model::from_code(
            enco_caffe::import(prototxt, caffemodel)?,
            &Options::default(),
        )?;
        let shapes = model
            .inputs()
            .iter()
            .map(|port| port.default_shape())
            .collect::<Result<Vec<_>, _>>()?;
        let inputs: Vec<_> = shapes
            .iter()
            .zip(inputs)
            .map(|(shape, values)| Input::new(shape, values))
            .collect();
        let mut lines = Vec::new();
        for output in model.session().run(&inputs)? {
            let values: Vec<_> = output
                .values::<f32>()?
                .iter()
                .map(|x| ((x * 1e4).round() / 1e4 + 0.0).to_string())
                .collect();
            lines.push(format!(
                "{} {} {}",
                output.name(),
                output.shape(),
                values.join(" ")
            ));
        }
        Ok(lines.join("; "))
    };
    outputs().unwrap_or_else(|error| error.to_string())
}
