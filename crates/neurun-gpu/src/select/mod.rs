//! Turns an operation into dispatches of shaders. It touches no device, so it is also the test of
//! support.

mod lines;
mod movement;
mod product;
mod window;

use nncc_core::{DType, Op, Operand, Shape, TensorType, View};
use wgpu::Limits;

use crate::Result;
use crate::epilogue::{self, Output};
use crate::shader::{Shader, THREADS};
use crate::tensor::{DeviceTensor, Storage};

/// The most rounds of loops in one thread. Drivers cut longer loops short, or take the device for
/// hung.
const MAX_ROUNDS: usize = 60_000;
/// No shader declares more.
const WORKGROUP_BYTES: u32 = 2 * 16 * (THREADS as u32 + 16);
/// The most buffers that an operation binds before others are fused to it.
pub(crate) const OWN_BINDINGS: usize = 4;

/// Collects dispatches, and the buffers of the arena that they use.
pub(crate) struct Selector<'a> {
    limits: &'a Limits,
    /// Of the operations that are being selected for.
    pub(crate) name: String,
    pub(crate) sizes: Vec<usize>,
    pub(crate) dispatches: Vec<Dispatch>,
    /// Buffers of one word that is set if an index is out of range, each with its operation's name.
    pub(crate) alarms: Vec<(usize, String)>,
}

pub(crate) struct Dispatch {
    pub(crate) name: String,
    pub(crate) kernel: &'static str,
    pub(crate) shader: Shader,
    pub(crate) grid: [u32; 2],
    pub(crate) macs: Option<u64>,
}

/// An operation's inputs and result.
struct Call<'a> {
    operands: &'a [Operand<'a>],
    /// All are dense, except that a matrix product's may be any views.
    inputs: &'a [DeviceTensor],
    shape: &'a Shape,
    y: Output,
}

impl Call<'_> {
    fn input_shape(&self, n: usize) -> &Shape {
        &self.operands[n].ty.shape
    }
}

impl<'a> Selector<'a> {
    pub(crate) fn new(limits: &'a Limits) -> Self {
        let (name, sizes, dispatches, alarms) = Default::default();
        Self {
            limits,
            name,
            sizes,
            dispatches,
            alarms,
        }
    }

    /// Whether there are kernels for the operation, within the device's limits.
    pub(crate) fn try_out(
        mut self,
        op: &Op,
        operands: &[Operand<'_>],
        outputs: &[&TensorType],
    ) -> Result {
        let &[result] = outputs else {
            decline!("the GPU has no kernel for it")
        };
        let is_read = |&(n, x): &(usize, &Operand<'_>)| !op.is_parameter(n) || x.value.is_none();
        for (n, Operand { ty, .. }) in operands.iter().enumerate().filter(is_read) {
            let integers = matches!(ty.dtype, DType::I32 | DType::I64);
            let fits = match (op, n) {
                (Op::Cast, _) => integers || ty.dtype == DType::F32,
                (Op::Gather(_), 1) => integers,
                _ => ty.dtype == DType::F32,
            };
            let bias = matches!(
                (op, n),
                (Op::Conv(_) | Op::ConvTranspose(_) | Op::MatMul(_), 2)
            );
            if !fits || ty.shape.count() == 0 && !bias {
                decline!("the GPU has no kernel for an input of {ty}");
            }
        }
        if result.dtype != DType::F32 || result.shape.count() == 0 {
            decline!("the GPU has no kernel for a result of {result}");
        }
        let value = |x: &Operand<'_>| {
            x.value.map_or_else(
                || self.buffer(x.ty.dtype, &x.ty.shape),
                DeviceTensor::constant,
            )
        };
        let inputs: Vec<_> = operands.iter().map(value).collect();
        let y = self.buffer(DType::F32, &result.shape);
        self.select(op, operands, &inputs, &result.shape, y.into())
    }

    /// Appends the dispatches that compute an operation's result, which has this shape.
    pub(crate) fn select(
        &mut self,
        op: &Op,
        operands: &[Operand<'_>],
        inputs: &[DeviceTensor],
        shape: &Shape,
        y: Output,
    ) -> Result {
        if let Some(view) = op.view(operands)? {
            return self.copy(&inputs[0].viewed(view), y);
        }
        let call = Call {
            operands,
            inputs,
            shape,
            y,
        };
        match op {
            Op::Conv(conv) => self.conv(conv, call),
            Op::ConvTranspose(transpose) => self.conv_transpose(transpose, call),
            Op::MatMul(product) => self.matmul(product, call),
            Op::Pool(pool) => self.pool(pool, call),
            Op::Reduce(reduce) => self.reduce(reduce.kind, &reduce.mask(operands)?, call),
            Op::Softmax(softmax) => self.softmax(softmax, call),
            Op::Normalize(normalize) => self.normalize(normalize, call),
            Op::Resize(resize) => self.resize(resize, call),
            Op::Gather(indexing) => self.gather(*indexing, call),
            Op::Concat(axis) => self.concat(shape.axis(*axis)?, call),
            Op::Pad(mode) => self.pad(*mode, call),
            Op::Tile => self.tile(call),
            Op::Cast => self.copy(&inputs[0], call.y),
            Op::Unary(_) | Op::Binary(_) | Op::Affine(_) => {
                let epilogue = epilogue::of(op, 0, &inputs[1..], shape)?;
                self.copy(&inputs[0].broadcast(shape), call.y.after(epilogue))
            }
            _ => decline!("the GPU has no kernel for it"),
        }
    }

    /// A new buffer in the arena.
    pub(crate) fn buffer(&mut self, dtype: DType, shape: &Shape) -> DeviceTensor {
        self.sizes.push(shape.count().saturating_mul(dtype.size()));
        DeviceTensor {
            storage: Storage::Arena(self.sizes.len() - 1),
            dtype,
            view: View::dense(shape),
        }
    }

    fn copy(&mut self, x: &DeviceTensor, y: Output) -> Result {
        let mut shader = Shader::new(x.count());
        shader.read("value", x)?;
        self.map(
            if y.epilogue.ops().is_empty() {
                "Copy"
            } else {
                "Elementwise"
            },
            shader,
            0,
            &y,
        )
        .map(drop)
    }

    /// Runs a shader that defines `value(i)` for each element of `y`.
    fn map(
        &mut self,
        kernel: &'static str,
        mut shader: Shader,
        rounds: usize,
        y: &Output,
    ) -> Result<&mut Dispatch> {
        let count = y.value.count();
        shader.numbers([("COUNT", count)]);
        shader.line(include_str!("../shaders/map.wgsl"));
        let workgroups = (count / shader.width).div_ceil(THREADS);
        self.dispatch(kernel, shader, workgroups, rounds, y)
    }

    /// Completes a shader in which a thread goes through at most `rounds` of loops, and checks
    /// every limit.
    fn dispatch(
        &mut self,
        kernel: &'static str,
        mut shader: Shader,
        workgroups: usize,
        rounds: usize,
        y: &Output,
    ) -> Result<&mut Dispatch> {
        let limits = self.limits;
        let most = limits.max_compute_workgroups_per_dimension.max(1) as usize;
        let down = workgroups.div_ceil(most);
        let across = workgroups.div_ceil(down);
        shader.numbers([("WORKGROUPS", workgroups)]);
        shader.line(format_args!(
            "fn workgroup_number(id: vec3u) -> u32 {{ return id.y * {across} + id.x; }}"
        ));
        shader.write(y)?;

        let threads = limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x);
        if (threads as usize) < THREADS
            || limits.max_compute_workgroup_storage_size < WORKGROUP_BYTES
        {
            decline!("the GPU's workgroups are too small");
        }
        if down > most || rounds > MAX_ROUNDS {
            decline!("it is too much work for one dispatch");
        }
        if shader.bindings.len() > limits.max_storage_buffers_per_shader_stage as usize {
            decline!("the GPU cannot bind {} buffers", shader.bindings.len());
        }
        // Positions are 32 bits wide, with some room for threads past the end.
        let largest = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(1 << 31)
            & !15;
        if shader
            .bindings
            .iter()
            .any(|storage| self.bytes(storage) as u64 > largest)
        {
            decline!("a tensor is over the GPU's limit of {largest} bytes");
        }
        let name = self.name.clone();
        let grid = [across as u32, down as u32];
        Ok(self.dispatches.push_mut(Dispatch {
            name,
            kernel,
            shader,
            grid,
            macs: None,
        }))
    }

    pub(crate) fn bytes(&self, storage: &Storage) -> usize {
        match storage {
            Storage::Arena(n) => self.sizes[*n],
            Storage::Constant(bytes, _) => bytes.len(),
        }
    }
}
