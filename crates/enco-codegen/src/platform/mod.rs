//! The machine that a library is for.

mod cpus;
mod system;

use std::fmt;
use std::process::Command;

use neurun_cpu::{Isa, Target};

pub(crate) use self::system::{Arch, System};
use crate::{Error, Result, tool};

/// A Rust target, a processor, and the kernels that suit them.
#[derive(Clone, Debug)]
pub struct Platform {
    pub(crate) triple: Option<String>,
    pub(crate) cpu: Option<String>,
    pub(crate) system: System,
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
    /// baseline. `kernels` overrides the choice that follows from them. The names are checked if
    /// rustc is installed.
    pub fn new(triple: Option<&str>, cpu: Option<&str>, kernels: Option<Target>) -> Result<Self> {
        let mut platform = Self {
            triple: triple.map(str::to_owned),
            cpu: cpu.map(str::to_owned),
            system: triple.map_or_else(System::host, System::of),
            kernels: kernels.unwrap_or(Isa::best().target()),
        };
        if platform.triple.is_some() || platform.cpu.is_some() {
            match platform.check_names() {
                Ok(()) | Err(Error::MissingTool(_)) => {}
                Err(error) => return Err(error),
            }
            platform.kernels = platform.choose_kernels(kernels)?;
        }
        Ok(platform)
    }

    /// The instruction set to plan for.
    pub fn kernels(&self) -> Target {
        self.kernels
    }

    /// What to favour unless told: size on a microcontroller, and else speed.
    pub fn goal(&self) -> Result<Optimize> {
        Ok(if self.system.is_embedded {
            Optimize::Size
        } else {
            Optimize::Speed
        })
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
        let System {
            arch,
            is_embedded,
            is_hard_float,
            baseline,
            ..
        } = self.system;
        let cpu = self.cpu.as_deref().unwrap_or(baseline);
        // Whoever asks for a set vouches for the processor's features.
        let has = |kernels| match cpu {
            _ if wanted.is_some() => true,
            "native" => Isa::detect(kernels).is_some(),
            _ => cpus::suit(kernels, cpu),
        };
        let suits = |&kernels: &Target| match kernels {
            Target::Avx512 | Target::AvxVnni | Target::Avx2 => arch == Arch::X86_64 && has(kernels),
            Target::NeonI8mm | Target::NeonDot => arch == Arch::AArch64 && has(kernels),
            Target::Neon => arch == Arch::AArch64,
            Target::Simd128 => arch == Arch::Wasm32 && cpu != "mvp",
            Target::Portable => wanted.is_some() || !is_embedded,
            // Without the hard float ABI a library leaves the registers of the FPU alone.
            Target::Helium => cpus::suit(kernels, cpu) && is_hard_float,
            Target::Dsp => cpus::suit(kernels, cpu) || cpus::suit(kernels, baseline),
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
        // Only Espressif's rustc can list Xtensa's.
        if let Some(cpu) = self
            .cpu
            .as_ref()
            .filter(|_| self.system.arch != Arch::Xtensa)
        {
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
        let m55 = |triple| kernels(Some(triple), Some("cortex-m55"), None);
        assert_eq!(m55("thumbv8m.main-none-eabihf"), Some(Target::Helium));
        assert_eq!(m55("thumbv8m.main-none-eabi"), Some(Target::Dsp));
        for triple in [
            "riscv32imc-esp-espidf",
            "riscv32imc-unknown-none-elf",
            "xtensa-esp32s3-espidf",
        ] {
            let platform = Platform::new(Some(triple), None, None).unwrap();
            assert_eq!(
                (platform.kernels, platform.goal().unwrap()),
                (Target::Scalar, Optimize::Size)
            );
        }
        assert_eq!(kernels(x86, Some("cortex-m0"), None), None);
        assert_eq!(kernels(Some("abacus"), None, None), None);
    }
}
