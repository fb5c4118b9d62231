//! Checks an operation's operands when it is added.

use super::Call;
use super::domain::Domain;
use super::table::OPERATORS;
use crate::error::{Result, ensure, refuse};
use crate::operand::Code;

/// What the library knows of an operation code.
pub(crate) struct Operator {
    pub(super) code: i32,
    pub(super) name: &'static str,
    /// It applies to the first input that a signature spells `S`, `T` or `F`.
    pub(super) domain: Domain,
    /// Its signatures, such as `Si|b>T`: a letter for each input, then `>` and one for each output.
    ///
    /// `i`, `f` and `b` are integer, float and boolean scalars, and `I`, `F` and `B` are such
    /// tensors. `f` has 16 bits if the first output has, and else 32. `T` is any tensor, `S` is one
    /// of the first output's type, and `s` is a scalar for one of its elements. A list may end at
    /// `|`, and `*` repeats the letter before it. Without `>` there is one output, a tensor.
    pub(super) forms: &'static [&'static str],
    pub(super) convert: fn(&Call) -> Result,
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
        if let Some(data) = self.forms[form]
            .find(['S', 'T', 'F'])
            .and_then(|n| inputs.get(n))
        {
            ensure!(
                self.domain.admits(*data),
                "{} cannot take {data:?}",
                self.name
            );
        }
        Ok(form)
    }
}

fn spells(letters: &str, codes: &[Code], output: Code) -> bool {
    let mut codes = codes.iter().copied().peekable();
    let mut previous = '|';
    for letter in letters.chars() {
        match letter {
            '|' if codes.peek().is_none() => return true,
            '|' => {}
            '*' => {
                while codes
                    .next_if(|&code| stands_for(previous, code, output))
                    .is_some()
                {}
            }
            _ if codes
                .next()
                .is_some_and(|code| stands_for(letter, code, output)) =>
            {
                previous = letter
            }
            _ => return false,
        }
    }
    codes.next().is_none()
}

fn stands_for(letter: char, code: Code, output: Code) -> bool {
    match letter {
        'i' => code == Code::Int32,
        'f' if output == Code::TensorFloat16 => code == Code::Float16,
        'f' => code == Code::Float32,
        'b' => code == Code::Bool,
        's' if matches!(output, Code::TensorFloat32 | Code::TensorFloat16) => {
            stands_for('f', code, output)
        }
        's' => code == Code::Int32,
        'I' => code == Code::TensorInt32,
        'F' => matches!(code, Code::TensorFloat32 | Code::TensorFloat16),
        'B' => code == Code::TensorBool8,
        'S' => code == output && code != Code::Quant8PerChannel,
        _ => !code.is_scalar(),
    }
}
