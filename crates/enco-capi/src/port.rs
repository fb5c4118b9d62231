//! `enco_port`

use std::ffi::{CString, c_char};

use enco::{Dim, Quant};

use crate::pointer::c_string;
use crate::tensor::type_code;

const OPEN: i64 = -1;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Port {
    pub name: *const c_char,
    pub dtype: i32,
    pub rank: i64,
    pub axes: *const Axis,
    pub scale: f32,
    pub zero_point: i32,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Axis {
    pub length: i64,
    pub name: *const c_char,
}

/// An array of ports, with all that they point to. Moving it moves none of that.
#[derive(Default)]
pub(crate) struct Ports {
    pub(crate) ports: Vec<Port>,
    axes: Vec<Vec<Axis>>,
    names: Vec<CString>,
}

impl Ports {
    pub(crate) fn of(ports: &[enco::Port]) -> Self {
        let mut all = Self::default();
        ports.iter().for_each(|port| all.push(port));
        all
    }

    fn push(&mut self, port: &enco::Port) {
        let axes: Vec<_> = port
            .dims
            .iter()
            .flatten()
            .map(|dim| self.axis(dim))
            .collect();
        let uniform = port.quant.as_ref().and_then(Quant::uniform);
        let (scale, zero_point) = uniform.unwrap_or_default();
        let name = self.keep(&port.name);
        self.ports.push(Port {
            name,
            dtype: type_code(port.dtype),
            rank: port.dims.as_ref().map_or(OPEN, |dims| dims.len() as i64),
            axes: axes.as_ptr(),
            scale,
            zero_point,
        });
        self.axes.push(axes);
    }

    fn axis(&mut self, dim: &Dim) -> Axis {
        match dim {
            &Dim::Fixed(length) => Axis {
                length: length as i64,
                name: c"".as_ptr(),
            },
            Dim::Open { name, .. } => Axis {
                length: OPEN,
                name: self.keep(name),
            },
        }
    }

    fn keep(&mut self, name: &str) -> *const c_char {
        let position = self.names.len();
        self.names.push(c_string(name));
        self.names[position].as_ptr()
    }
}
