//! The values that `--set` gives to inputs.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use enco::{DType, Element, Port, Shape, Tensor, TensorType};
use nncc_core::f16;

use crate::files::npy;

/// A `.npy` file, or numbers that are read as the input's type. Those take the input's shape if the
/// model gives it.
pub(crate) fn value(text: &str, port: &Port) -> Result<Tensor> {
    if Path::new(text)
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
    {
        return npy::read(text.as_ref()).with_context(|| text.to_owned());
    }
    let words: Vec<_> = text
        .split([',', ' ', '[', ']'])
        .filter(|word| !word.is_empty())
        .collect();
    let values = match port.dtype {
        DType::Bool => parse(&words, |word| match &*word.to_lowercase() {
            "true" | "1" => Some(1u8),
            "false" | "0" => Some(0),
            _ => None,
        }),
        DType::I8 => parse(&words, number::<i8>),
        DType::U8 => parse(&words, number::<u8>),
        DType::I16 => parse(&words, number::<i16>),
        DType::U16 => parse(&words, number::<u16>),
        DType::I32 => parse(&words, number::<i32>),
        DType::U32 => parse(&words, number::<u32>),
        DType::I64 => parse(&words, number::<i64>),
        DType::U64 => parse(&words, number::<u64>),
        DType::F16 => parse(&words, number::<f16>),
        DType::F32 => parse(&words, number::<f32>),
        DType::F64 => parse(&words, number::<f64>),
    };
    let values =
        values.with_context(|| format!("expected {} values or a .npy file", port.dtype))?;
    let shape = match (port.default_shape(), &port.dims) {
        (Ok(shape), _) if shape.count() == words.len() => shape,
        (_, None) if words.len() == 1 && !text.contains('[') => Shape::default(),
        (_, dims) => {
            // The values lie along the last axis.
            let rank = dims.as_ref().map_or(1, Vec::len);
            ensure!(rank > 0, "expected one value, found {}", words.len());
            Shape::new([vec![1; rank - 1], vec![words.len()]].concat())?
        }
    };
    Ok(values.with_type(TensorType::new(port.dtype, shape))?)
}

fn number<T: FromStr>(word: &str) -> Option<T> {
    word.parse().ok()
}

fn parse<T: Element>(words: &[&str], convert: impl Fn(&str) -> Option<T>) -> Result<Tensor> {
    let values = words
        .iter()
        .map(|word| convert(word).ok_or_else(|| anyhow!("found {word:?}")));
    Ok(Tensor::vector(&values.collect::<Result<Vec<_>>>()?)?)
}

#[cfg(test)]
mod tests {
    use enco::{Model, Options};

    use super::*;

    fn set(ty: &str, text: &str) -> Result<Tensor> {
        let code = format!("input %x: {ty}\noutput %x").parse()?;
        let model = Model::from_code(code, &Options::default())?;
        value(text, &model.inputs()[0])
    }

    #[test]
    fn numbers_take_the_type_and_shape_of_their_input() -> Result<()> {
        assert_eq!(set("int64[]", "16000")?, Tensor::scalar(16000i64)?);
        assert_eq!(
            set("float32[2, 2]", "[[1, 2], [3, -0.5]]")?,
            Tensor::from_slice([2, 2], &[1f32, 2.0, 3.0, -0.5])?
        );
        assert_eq!(
            set("int32 dims [batch, length]", "7,8,9")?,
            Tensor::from_slice([1, 3], &[7, 8, 9])?
        );
        assert_eq!(set("bool[1]", "True")?.integers()?, [1]);
        let error = set("uint8[]", "256").unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "expected uint8 values or a .npy file: found \"256\""
        );
        Ok(())
    }
}
