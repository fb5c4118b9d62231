/// The state and the scratch together.
pub const ARENA_BYTES: usize = STATE_BYTES + SCRATCH_BYTES;

/// Working memory for [`run`]. It holds nothing between runs, so models can take turns with the largest.
#[repr(C, align(64))]
pub struct Scratch([u8; SCRATCH_BYTES]);

impl Scratch {
    /// All zeros, so that a `static` one takes no flash.
    pub const fn new() -> Self {
        Self([0; SCRATCH_BYTES])
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl core::ops::Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl core::ops::DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// Why a run failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The processor lacks the instruction set that the weights were packed for.
    Cpu,
    /// The scratch does not have [`SCRATCH_BYTES`] from a multiple of [`ALIGN`] on.
    Memory,
    /// The step of this number met a value that its operator is not defined for.
    Step(usize, neurun_kernels::Fault),
    /// A loop seems endless, or made more trips than its output has rows.
    Loop,
    /// In the self-test, the output at this position is not the host's.
    SelfTest(usize),
    /// An earlier run failed, and the state has not been reset since.
    TornState,
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self {
            Self::Cpu => write!(f, "this processor lacks instructions that the model was compiled for"),
            Self::Memory => write!(f, "the scratch must have {SCRATCH_BYTES} bytes, aligned to {ALIGN}"),
            Self::Step(step, fault) => write!(f, "node {:?}: {fault}", steps::NODES.get(*step).unwrap_or(&"")),
            Self::Loop => write!(f, "a loop seems endless, or made more trips than its output has rows"),
            Self::SelfTest(output) => write!(f, "output {output} is not the host's answer"),
            Self::TornState => write!(f, "an earlier run left the state half updated; reset it"),
        }
    }
}

impl core::error::Error for Error {}
