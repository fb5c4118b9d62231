//! The struct of one subnet: `init` builds and compiles its model, and `run` executes that.

use nncc_core::Quant;

use super::{Data, about, float, indent, list};
use crate::Result;
use crate::nnapi::call::Call;
use crate::nnapi::model::{Argument, Tensor};

pub(super) fn print(Call { number, model, .. }: &Call, data: &Data) -> Result<String> {
    let mut init = String::from("Builder m(&model);\n");
    let mut declared = 0;
    let mut node = None;
    for operation in &model.operations {
        if node.replace(&operation.node) != Some(&operation.node) {
            put!(init, "\n{}", about(&operation.node));
        }
        // An operation's output is made last, after all that it reads.
        let end = operation.output + 1;
        for n in std::mem::replace(&mut declared, end)..end {
            init += &declaration(n, &model.tensors[n], data)?;
        }
        let arguments = list(operation.arguments.iter().map(argument));
        put!(
            init,
            "m.add(ANEURALNETWORKS_{}, {{{arguments}}}, {{t{}}});",
            operation.code,
            operation.output
        );
    }
    let inputs: Vec<_> = model.inputs.iter().map(|&(x, _)| x).collect();
    let outputs = &model.outputs;
    put!(
        init,
        "\nreturn m.compile({{{}}}, {{{}}}, &compilation);",
        names(&inputs),
        names(outputs)
    );

    let parameters = inputs.iter().map(|x| format!("const void *t{x}"));
    let parameters = list(parameters.chain(outputs.iter().map(|y| format!("void *t{y}"))));
    let [reads, writes] = [&inputs, outputs].map(|tensors| {
        list(
            tensors
                .iter()
                .map(|&n| format!("{{t{n}, {}}}", model.tensors[n].ty.bytes())),
        )
    });
    let mut members = format!("int init() {{\n{}}}\n\n", indent(&init));
    put!(
        members,
        "int run({parameters}) const {{\n  return compute({{{reads}}}, {{{writes}}});\n}}"
    );
    Ok(format!(
        "struct Subnet{number} : Subnet {{\n{}}};\n",
        indent(&members)
    ))
}

fn names(tensors: &[usize]) -> String {
    list(tensors.iter().map(|n| format!("t{n}")))
}

fn declaration(n: usize, Tensor { code, ty, value }: &Tensor, data: &Data) -> Result<String> {
    let mut described = format!(
        "ANEURALNETWORKS_TENSOR_{code}, {{{}}}",
        list(ty.shape.iter())
    );
    if let Some((scale, zero_point)) = ty.quant.as_ref().and_then(Quant::uniform) {
        described += &format!(", {}, {zero_point}", float(scale));
    }
    let mut text = match value {
        Some(bytes) => {
            format!(
                "const Tensor t{n} = m.constant({}, {}, {described});\n",
                data.offset(bytes),
                bytes.len()
            )
        }
        None => format!("const Tensor t{n} = m.tensor({described});\n"),
    };
    if let Some((quant, Some(axis))) = ty.quant.as_ref().map(|quant| (quant, quant.axis())) {
        let scales = nncc_core::Tensor::vector(quant.scales())?;
        put!(
            text,
            "m.scales(t{n}, {axis}, {}, {});",
            ty.shape[axis],
            data.offset(scales.bytes())
        );
    }
    Ok(text)
}

fn argument(argument: &Argument) -> String {
    match argument {
        Argument::Tensor(n) => format!("t{n}"),
        Argument::Integers(values, dims) => {
            format!("m.integers({{{}}}, {{{}}})", list(dims), list(values))
        }
        Argument::Integer(value) => value.to_string(),
        Argument::Float(value) => float(*value),
        Argument::Half(value) => format!("Half{{{:#06x}}}", value.to_bits()),
        Argument::Flag(value) => value.to_string(),
        Argument::Activation(code) => format!("ANEURALNETWORKS_FUSED_{code}"),
    }
}
