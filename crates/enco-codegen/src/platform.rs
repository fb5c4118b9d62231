//! The machine that a library is for.

use std::fmt;
use std::process::Command;

use neurun_cpu::{Isa, Target};

use crate::{Error, Result, tool};

/// The cores with the DSP extension, about which a stable rustc says nothing.
const DSP_CORES: [&str; 7] = [
    "cortex-m4",
    "cortex-m7",
    "cortex-m33",
    "cortex-m35p",
    "cortex-m52",
    "cortex-m55",
    "cortex-m85",
];

/// Those of them with Helium.
const HELIUM_CORES: [&str; 3] = ["cortex-m52", "cortex-m55", "cortex-m85"];

/// A Rust target, a processor, and the kernels that suit them.
#[derive(Clone, Debug)]
pub struct Platform {
    pub(crate) triple: Option<String>,
    pub(crate) cpu: Option<String>,
    kernels: Target,
}

/// What to favour when a model is planned and its code is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Optimize {
    Speed,
    Size,
}

impl Platform {
    /// Without `triple` it is this machine, and without `cpu` that one's processor or the target's
    /// baseline. `kernels` overrides the choice that follows from them. Only `triple` and `cpu`
    /// need rustc.
    pub fn new(triple: Option<&str>, cpu: Option<&str>, kernels: Option<Target>) -> Result<Self> {
        let mut platform = Self {
            triple: triple.map(str::to_owned),
            cpu: cpu.map(str::to_owned),
            kernels: kernels.unwrap_or(Isa::best().target()),
        };
        if platform.triple.is_some() || platform.cpu.is_some() {
            platform.check_names()?;
            platform.kernels = platform.choose_kernels(kernels)?;
        }
        Ok(platform)
    }

    /// The instruction set to plan for.
    pub fn kernels(&self) -> Target {
        self.kernels
    }

    /// What to favour unless told: size on bare metal, and else speed.
    pub fn goal(&self) -> Result<Optimize> {
        let is_bare_metal = self.triple.is_some() && self.cfg()?.is_bare_metal();
        Ok(if is_bare_metal {
            Optimize::Size
        } else {
            Optimize::Speed
        })
    }

    pub(crate) fn cfg(&self) -> Result<Cfg> {
        let cpu = self.cpu.iter().map(|cpu| format!("-Ctarget-cpu={cpu}"));
        tool::output(self.rustc("cfg").args(cpu)).map(Cfg)
    }

    /// The command that asks rustc about the target.
    pub(crate) fn rustc(&self, question: &str) -> Command {
        let mut rustc = Command::new("rustc");
        rustc.args(["--print", question]).args(
            self.triple
                .iter()
                .map(|triple| format!("--target={triple}")),
        );
        rustc
    }

    /// The best kernels that the processor can run, or the wanted ones if they are of its
    /// architecture.
    fn choose_kernels(&self, wanted: Option<Target>) -> Result<Target> {
        let cfg = self.cfg()?;
        let cpu = self.cpu.as_deref().unwrap_or_default();
        // Whoever asks for a set vouches for the processor's features.
        let has = |features: &str| {
            wanted.is_some() || features.split(' ').all(|name| cfg.has("feature", name))
        };
        let x86 = cfg.has("arch", "x86_64");
        let neon = cfg.has("arch", "aarch64") && cfg.has("feature", "neon");
        let suits = |kernels: &Target| match kernels {
            Target::Avx512 => x86 && has("avx512f avx512bw avx512dq avx512vl avx512vnni"),
            Target::AvxVnni => x86 && has("avx2 fma f16c avxvnni"),
            Target::Avx2 => x86 && has("avx2 fma f16c"),
            Target::NeonI8mm => neon && has("dotprod i8mm"),
            Target::NeonDot => neon && has("dotprod"),
            Target::Neon => neon,
            Target::Simd128 => cfg.has("arch", "wasm32") && cpu != "mvp",
            Target::Portable => wanted.is_some() || !cfg.is_bare_metal(),
            // Without the hard float ABI a library leaves the registers of the FPU alone.
            Target::Helium => HELIUM_CORES.contains(&cpu) && cfg.has("abi", "eabihf"),
            Target::Dsp => {
                self.triple
                    .as_ref()
                    .is_some_and(|triple| triple.starts_with("thumbv7em"))
                    || DSP_CORES.contains(&cpu)
            }
            Target::Scalar => true,
        };
        let mut choices = Target::ALL
            .into_iter()
            .filter(|&kernels| wanted.is_none_or(|wanted| wanted == kernels));
        choices
            .find(suits)
            .ok_or_else(|| Error::Argument("that instruction set is not this target's".into()))
    }

    fn check_names(&self) -> Result<()> {
        let check = |name: &str, list: &mut Command| {
            if tool::output(list)?
                .lines()
                .any(|line| line.split_whitespace().next() == Some(name))
            {
                return Ok(());
            }
            let words: Vec<_> = list.get_args().map(|word| word.to_string_lossy()).collect();
            Err(Error::Argument(format!(
                "Rust does not know {name:?}; see `rustc {}`",
                words.join(" ")
            )))
        };
        if let Some(triple) = &self.triple {
            // Given an unknown target, rustc would not even list the known ones.
            let host = Self {
                triple: None,
                ..self.clone()
            };
            check(triple, &mut host.rustc("target-list"))?;
        }
        if let Some(cpu) = &self.cpu {
            check(cpu, &mut self.rustc("target-cpus"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.triple.as_deref().unwrap_or("this machine"))?;
        if let Some(cpu) = &self.cpu {
            write!(f, " ({cpu})")?;
        }
        write!(f, ", with the {} kernels", self.kernels)
    }
}

/// What `rustc --print cfg` says.
pub(crate) struct Cfg(String);

impl Cfg {
    /// Whether `target_KEY` has this value.
    pub(crate) fn has(&self, key: &str, value: &str) -> bool {
        let wanted = format!("target_{key}={value:?}");
        self.0.lines().any(|line| line == wanted)
    }

    pub(crate) fn is_bare_metal(&self) -> bool {
        self.has("os", "none")
    }

    pub(crate) fn is_elf(&self) -> bool {
        let others = [
            ("vendor", "apple"),
            ("family", "windows"),
            ("family", "wasm"),
            ("os", "uefi"),
        ];
        !others.iter().any(|(key, value)| self.has(key, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_follow_the_processor() {
        let x86 = Some("x86_64-unknown-linux-gnu");
        let kernels = |triple, cpu, wanted| {
            Platform::new(triple, cpu, wanted)
                .map(|found| found.kernels)
                .ok()
        };
        assert_eq!(kernels(x86, None, None), Some(Target::Portable));
        assert_eq!(
            kernels(x86, None, Some(Target::Avx512)),
            Some(Target::Avx512)
        );
        assert_eq!(kernels(x86, Some("haswell"), None), Some(Target::Avx2));
        assert_eq!(
            kernels(x86, Some("skylake-avx512"), None),
            Some(Target::Avx2)
        );
        assert_eq!(kernels(x86, Some("alderlake"), None), Some(Target::AvxVnni));
        assert_eq!(kernels(x86, Some("znver4"), None), Some(Target::Avx512));
        assert_eq!(
            kernels(Some("thumbv6m-none-eabi"), Some("cortex-m0"), None),
            Some(Target::Scalar)
        );
        assert_eq!(
            kernels(Some("thumbv7m-none-eabi"), None, Some(Target::Dsp)),
            None
        );
        assert_eq!(
            kernels(Some("thumbv7em-none-eabi"), None, None),
            Some(Target::Dsp)
        );
        assert_eq!(
            kernels(Some("thumbv8m.main-none-eabihf"), None, None),
            Some(Target::Scalar)
        );
        assert_eq!(
            kernels(Some("thumbv8m.main-none-eabihf"), Some("cortex-m33"), None),
            Some(Target::Dsp)
        );
        assert_eq!(
            kernels(Some("wasm32-unknown-unknown"), None, None),
            Some(Target::Simd128)
        );
        assert_eq!(
            kernels(Some("wasm32-unknown-unknown"), Some("mvp"), None),
            Some(Target::Portable)
        );
        let arm = Some("aarch64-unknown-linux-gnu");
        assert_eq!(kernels(arm, None, None), Some(Target::Neon));
        assert_eq!(
            kernels(arm, Some("cortex-a76"), None),
            Some(Target::NeonDot)
        );
        assert_eq!(
            kernels(arm, Some("neoverse-n2"), None),
            Some(Target::NeonI8mm)
        );
        assert_eq!(
            kernels(arm, Some("neoverse-n2"), Some(Target::Neon)),
            Some(Target::Neon)
        );
        assert_eq!(
            kernels(Some("thumbv6m-none-eabi"), None, Some(Target::Avx2)),
            None
        );
        assert_eq!(kernels(x86, Some("cortex-m0"), None), None);
        assert_eq!(kernels(Some("abacus"), None, None), None);
    }
}
