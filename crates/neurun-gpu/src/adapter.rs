//! The GPUs of this machine.

use std::fmt;

use wgpu::{Backends, DeviceType, Features, InstanceDescriptor, InstanceFlags};

use crate::{Error, Gpu};

/// A GPU as one graphics interface offers it.
#[derive(Clone, Debug)]
pub struct Adapter(wgpu::Adapter);

impl Adapter {
    /// All that there are, the most promising first. This is what loads the drivers.
    pub fn all() -> Vec<Self> {
        // Validation layers are slow, and wgpu would turn them on in every debug build.
        let plain = InstanceDescriptor {
            flags: InstanceFlags::empty(),
            ..InstanceDescriptor::new_without_display_handle()
        };
        let instance = wgpu::Instance::new(plain.with_env());
        let mut adapters = pollster::block_on(instance.enumerate_adapters(Backends::PRIMARY));
        adapters.sort_by_key(|adapter| kind(adapter.get_info().device_type).0);
        adapters.into_iter().map(Self).collect()
    }

    /// What it is.
    pub fn info(&self) -> Info {
        Info::from(self.0.get_info())
    }

    /// The size of the largest tensor that it can bind.
    pub fn largest_tensor_bytes(&self) -> u64 {
        self.0.limits().max_storage_buffer_binding_size
    }

    /// A backend on a new device, with the adapter's own limits.
    pub fn open(&self) -> Result<Gpu, Error> {
        self.open_within(self.0.limits())
    }

    /// The same within lower limits, to plan as for a smaller device.
    pub fn open_within(&self, required_limits: wgpu::Limits) -> Result<Gpu, Error> {
        let required_features = self.0.features() & Features::TIMESTAMP_QUERY;
        let wanted = wgpu::DeviceDescriptor {
            required_features,
            required_limits,
            ..Default::default()
        };
        let opened = pollster::block_on(self.0.request_device(&wanted));
        let (device, queue) = opened.map_err(|error| Error::Driver(error.to_string()))?;
        Ok(Gpu::on(device, queue))
    }
}

/// A description of an adapter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Info {
    /// Its maker's name for it.
    pub name: String,
    /// `discrete`, `integrated`, `virtual`, `other` or `software`.
    pub kind: &'static str,
    /// `vulkan`, `metal` or `dx12`.
    pub interface: &'static str,
    /// The name and version of its driver.
    pub driver: String,
}

impl Info {
    /// Whether it is a program on the CPU, whose speed says nothing of any GPU's.
    pub fn is_software(&self) -> bool {
        self.kind == kind(DeviceType::Cpu).1
    }
}

impl From<wgpu::AdapterInfo> for Info {
    fn from(info: wgpu::AdapterInfo) -> Self {
        let driver = format!("{} {}", info.driver, info.driver_info)
            .trim()
            .to_owned();
        Self {
            name: info.name,
            kind: kind(info.device_type).1,
            interface: info.backend.to_str(),
            driver,
        }
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, {}, through {}",
            self.name, self.kind, self.interface
        )
    }
}

/// Its rank and its name.
fn kind(device: DeviceType) -> (u8, &'static str) {
    match device {
        DeviceType::DiscreteGpu => (0, "discrete"),
        DeviceType::IntegratedGpu => (1, "integrated"),
        DeviceType::VirtualGpu => (2, "virtual"),
        DeviceType::Other => (3, "other"),
        DeviceType::Cpu => (4, "software"),
    }
}
