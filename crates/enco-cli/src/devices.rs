//! `enco devices`

use std::io::Write;

use anyhow::Result;
use enco::{Adapter, Target};
use neurun_cpu::{Cpu, Isa};
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Devices {
    /// Prints one JSON object
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let isas: Vec<_> = Target::ALL
            .into_iter()
            .filter_map(Isa::detect)
            .map(|isa| isa.target().name())
            .collect();
        let architecture = std::env::consts::ARCH;
        let cores = Cpu::cores();
        let features = features();
        let adapters: Vec<_> = Adapter::all()
            .iter()
            .map(|adapter| (adapter.info(), adapter.largest_tensor_bytes()))
            .collect();
        if self.json {
            let gpus = adapters.iter().map(|(info, largest)| {
                json!({
                    "name": info.name,
                    "kind": info.kind,
                    "interface": info.interface,
                    "driver": info.driver,
                    "largest_tensor_bytes": largest,
                })
            });
            let cpu = json!({"architecture": architecture, "cores": cores, "isas": isas, "features": features});
            return Ok(writeln!(
                out,
                "{}",
                json!({"cpu": cpu, "gpus": gpus.collect::<Value>()})
            )?);
        }
        writeln!(
            out,
            "cpu    {architecture}, {cores} core(s), --isa {}",
            isas.join("|")
        )?;
        if !features.is_empty() {
            writeln!(out, "       {}", features.join(" "))?;
        }
        for (n, (info, largest)) in adapters.iter().enumerate() {
            writeln!(out, "gpu {n}  {info}")?;
            writeln!(
                out,
                "       {}; tensors of up to {} MiB",
                info.driver,
                largest / MIB
            )?;
        }
        if adapters.is_empty() {
            writeln!(out, "gpu    none found")?;
        }
        Ok(())
    }
}

/// Those of the processor's extensions that bear on neural networks.
fn features() -> Vec<&'static str> {
    #[allow(unused_macros)]
    macro_rules! present {
        ($detect:ident: $($name:tt)*) => {
            [$(std::arch::$detect!($name).then_some($name)),*].into_iter().flatten().collect()
        };
    }
    cfg_select! {
        target_arch = "x86_64" => {
            present!(is_x86_feature_detected: "avx2" "fma" "f16c" "avxvnni" "avx512f" "avx512bw" "avx512dq" "avx512vl" "avx512vnni")
        }
        target_arch = "aarch64" => { present!(is_aarch64_feature_detected: "neon" "dotprod" "i8mm" "fp16" "sve") }
        _ => { Vec::new() }
    }
}
