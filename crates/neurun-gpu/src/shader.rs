//! Writes a shader: a template from `shaders/`, after the constants and the accessors that
//! specialise it.
//!
//! Buffers' places are in the bindings and not in the text, so equal layers give equal text.

use std::fmt::Display;

use neurun_core::EpilogueOp;
use nncc_core::{DType, MAX_ELEMENTS, View};

use crate::Result;
use crate::epilogue::{Output, formula, number};
use crate::tensor::{DeviceTensor, Storage};

/// The size of every workgroup.
pub(crate) const THREADS: usize = 256;

pub(crate) struct Shader {
    pub(crate) text: String,
    pub(crate) bindings: Vec<Storage>,
    /// The floats in the template's type `V`: 1 or 4.
    pub(crate) width: usize,
}

impl Shader {
    /// A shader that works on vectors if `run`, the number of neighbours that are treated alike,
    /// allows it.
    pub(crate) fn new(run: usize) -> Self {
        let width = if run.is_multiple_of(4) { 4 } else { 1 };
        let (floats, bits, lane) = if width == 4 {
            ("vec4f", "vec4u", "v")
        } else {
            ("f32", "u32", "v[lane]")
        };
        let mut shader = Self {
            text: String::new(),
            bindings: Vec::new(),
            width,
        };
        shader.line(format_args!("alias V = {floats};\nalias Bits = {bits};"));
        shader.line(format_args!(
            "fn from_lane(v: vec4f, lane: u32) -> V {{ return {lane}; }}"
        ));
        shader.numbers([("WIDTH", width), ("THREADS", THREADS)]);
        shader.line(include_str!("shaders/math.wgsl"));
        shader
    }

    pub(crate) fn line(&mut self, text: impl Display) {
        self.text += &format!("{text}\n");
    }

    pub(crate) fn define(&mut self, name: &str, value: impl Display) {
        self.line(format_args!("const {name} = {value};"));
    }

    pub(crate) fn numbers<const N: usize>(&mut self, numbers: [(&str, usize); N]) {
        numbers
            .into_iter()
            .for_each(|(name, value)| self.define(name, format_args!("{value}u")));
    }

    /// Binds an array of `element`, and gives its name.
    pub(crate) fn bind(&mut self, storage: &Storage, element: &str) -> String {
        let n = self.bindings.len();
        // A buffer has one kind of access in a dispatch, and the arena is one buffer.
        let access = if let Storage::Arena(_) = storage {
            "read_write"
        } else {
            "read"
        };
        self.line(format_args!(
            "@group(0) @binding({n}) var<storage, {access}> buffer{n}: array<{element}>;"
        ));
        self.bindings.push(storage.clone());
        format!("buffer{n}")
    }

    /// Binds an input, and gives the names of its vectors and of a function for its single words.
    fn bind_input(&mut self, storage: &Storage) -> (String, String) {
        let same = |bound: &Storage| matches!((bound, storage), (Storage::Arena(a), Storage::Arena(b)) if a == b);
        if let Some(n) = self.bindings.iter().position(same) {
            return (format!("buffer{n}"), format!("buffer{n}_word"));
        }
        let buffer = self.bind(storage, "vec4u");
        self.line(format_args!(
            "fn {buffer}_word(at: u32) -> u32 {{ return {buffer}[at / 4][at % 4]; }}"
        ));
        (buffer.clone(), buffer + "_word")
    }

    /// Defines `NAME_1(i)`, which is element `i` as a float; `NAME_4(i)`, which is four from a
    /// multiple of four on; and `NAME(i)`, which is a `V`.
    pub(crate) fn read(&mut self, name: &str, value: &DeviceTensor) -> Result {
        if value.count() > MAX_ELEMENTS {
            decline!("an operand is repeated to over {MAX_ELEMENTS} elements");
        }
        if let (Storage::Constant(bytes, _), DType::F32) = (&value.storage, value.dtype)
            && let Ok(bytes) = <[u8; 4]>::try_from(&**bytes)
        {
            self.read_number(name, f32::from_ne_bytes(bytes));
            return Ok(());
        }
        let (buffer, word) = self.bind_input(&value.storage);
        let view = value.view.simplified();
        let at = position(&view, "i");
        let one = match value.dtype {
            DType::I32 => format!("f32(bitcast<i32>({word}({at})))"),
            DType::I64 => format!("float_of_int64({word}(2 * ({at})), {word}(2 * ({at}) + 1))"),
            _ => format!("bitcast<f32>({word}({at}))"),
        };
        let four = match innermost_stride(&view) {
            Some(0) => format!("vec4f({name}_1(i))"),
            Some(1) if value.dtype == DType::F32 => format!("bitcast<vec4f>({buffer}[({at}) / 4])"),
            _ => format!("vec4f({name}_1(i), {name}_1(i + 1), {name}_1(i + 2), {name}_1(i + 3))"),
        };
        self.accessors(name, &one, &four);
        Ok(())
    }

    /// The same where every element is this number.
    pub(crate) fn read_number(&mut self, name: &str, value: f32) {
        self.accessors(name, &number(value), &format!("vec4f({})", number(value)));
    }

    fn accessors(&mut self, name: &str, one: &str, four: &str) {
        let width = self.width;
        self.line(format_args!(
            "fn {name}_1(i: u32) -> f32 {{ return {one}; }}"
        ));
        self.line(format_args!(
            "fn {name}_4(i: u32) -> vec4f {{ return {four}; }}"
        ));
        self.line(format_args!(
            "fn {name}(i: u32) -> V {{ return {name}_{width}(i); }}"
        ));
    }

    /// Defines `indices(i)`, for dense integers. One that is too wide for an `i32` comes out of any
    /// range.
    pub(crate) fn read_indices(&mut self, indices: &DeviceTensor) {
        let index = match (indices.dtype, self.bind_input(&indices.storage)) {
            (DType::I64, (_, word)) => format!("narrow({word}(2 * i), {word}(2 * i + 1))"),
            (_, (_, word)) => format!("bitcast<i32>({word}(i))"),
        };
        self.line(format_args!(
            "fn indices(i: u32) -> i32 {{ return {index}; }}"
        ));
    }

    /// Defines `finish(i, result)`, which takes a `V` through the epilogue and stores it.
    pub(crate) fn write(&mut self, output: &Output) -> Result {
        let mut body = String::new();
        for (n, op) in output.epilogue.ops().iter().enumerate() {
            if let EpilogueOp::Binary { operand, .. } = op {
                self.read(&format!("operand{n}"), operand)?;
                body += &format!("    w = operand{n}(i);\n");
            }
            body += &format!("    v = {};\n", formula(op)?);
        }
        let view = output.value.view.simplified();
        let vectors = self.width == 4 && innermost_stride(&view) == Some(1);
        let buffer = self.bind(&output.value.storage, if vectors { "vec4f" } else { "f32" });
        if vectors {
            body += &format!("    {buffer}[({}) / 4] = v;\n", position(&view, "i"));
        } else {
            for lane in 0..self.width {
                body += &format!(
                    "    {buffer}[{}] = vec4f(v)[{lane}];\n",
                    position(&view, &format!("(i + {lane})"))
                );
            }
        }
        self.line(format_args!(
            "fn finish(i: u32, result: V) {{\n    var v = result;\n    var w: V;\n{body}}}"
        ));
        Ok(())
    }
}

/// An expression for the position of element `index`. Negative strides wrap around.
fn position(view: &View, index: &str) -> String {
    let mut text = format!("{}u", view.offset);
    let mut inner = view.count();
    for (axis, (&dim, &stride)) in view.dims.iter().zip(&view.strides).enumerate() {
        inner /= dim;
        let wrap = if axis == 0 {
            String::new()
        } else {
            format!(" % {dim}u")
        };
        if stride != 0 {
            text += &format!(" + {index} / {inner}u{wrap} * {}u", stride as u32);
        }
    }
    text
}

/// 0 if each four elements of a simplified view are the same one, and 1 if they are an aligned
/// vector.
fn innermost_stride(view: &View) -> Option<isize> {
    let (&stride, outer) = view.strides.split_last()?;
    let &length = view.dims.last()?;
    let aligned = view.offset.is_multiple_of(4) && outer.iter().all(|stride| stride % 4 == 0);
    (length.is_multiple_of(4) && (stride == 0 || stride == 1 && aligned)).then_some(stride)
}
