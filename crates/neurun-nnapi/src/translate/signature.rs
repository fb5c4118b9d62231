//! Checks an operation's operands when it is added.

use super::Node;
use super::table::OPERATORS;
use crate::error::{Result, ensure, refuse};
use crate::operand::Code;

/// What the library knows of an operation code.
pub(crate) struct Operator {
    pub(super) code: i32,
    pub(super) name: &'static str,
    /// Its signatures, such as `Si|b>T`: a letter for each input, then `>` and one for each output.
    ///
    /// `i`, `f` and `b` are integer, float and boolean scalars, and `s` is any scalar. `I`, `F` and `B` are such
    /// tensors, `T` is any tensor, and `S` is one of the first output's type. A list may end at `|`, and `*` repeats
    /// the letter before it. Without `>` there is one output, a tensor.
    pub(super) forms: &'static [&'static str],
    pub(super) convert: fn(&Node) -> Result,
}

impl Operator {
    pub(crate) fn find(code: i32) -> Result<&'static Self> {
        let Some(operator) = OPERATORS.iter().find(|operator| operator.code == code) else {
            refuse!("operation code {code} is not implemented")
        };
        Ok(operator)
    }

    /// The position of the signature that the operands have.
    pub(crate) fn form(&self, inputs: &[Code], outputs: &[Code]) -> Result<usize> {
        ensure!(!outputs.is_empty(), "{} has no outputs", self.name);
        let fits = |form: &&str| {
            let (reads, writes) = form.split_once('>').unwrap_or((*form, "T"));
            spells(reads, inputs, outputs[0]) && spells(writes, outputs, outputs[0])
        };
        let Some(form) = self.forms.iter().position(fits) else {
            refuse!("{} cannot take {inputs:?} and give {outputs:?}", self.name)
        };
        Ok(form)
    }
}

fn spells(letters: &str, codes: &[Code], output: Code) -> bool {
    let (mut codes, mut previous) = (codes.iter().copied().peekable(), '|');
    for letter in letters.chars() {
        match letter {
            '|' if codes.peek().is_none() => return true,
            '|' => {}
            '*' => while codes.next_if(|&code| stands_for(previous, code, output)).is_some() {},
            _ if codes.next().is_some_and(|code| stands_for(letter, code, output)) => previous = letter,
            _ => return false,
        }
    }
    codes.next().is_none()
}

fn stands_for(letter: char, code: Code, output: Code) -> bool {
    match letter {
        'i' => code == Code::Int32,
        'f' => matches!(code, Code::Float32 | Code::Float16),
        'b' => code == Code::Bool,
        's' => code.is_scalar(),
        'I' => code == Code::TensorInt32,
        'F' => matches!(code, Code::TensorFloat32 | Code::TensorFloat16),
        'B' => code == Code::TensorBool8,
        'S' => code == output && code != Code::Quant8PerChannel,
        _ => !code.is_scalar(),
    }
}
