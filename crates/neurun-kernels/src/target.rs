//! Instruction sets by name, and what packing must know of them.

use core::fmt;

/// An instruction set that kernels are written for, whether or not this machine has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Target {
    /// Plain Rust, which the compiler vectorises as it can.
    Portable,
    /// AVX2 with FMA.
    Avx2,
    /// The same with dot products of bytes.
    AvxVnni,
    /// AVX-512 F, BW, DQ and VL, with VNNI.
    Avx512,
    /// What every AArch64 application processor has.
    Neon,
    /// NEON with dot products of bytes.
    NeonDot,
    /// NEON with those, and with products of matrices of bytes.
    NeonI8mm,
    /// WebAssembly's vectors.
    Simd128,
    /// Plain Rust in little code and memory, for microcontrollers.
    Scalar,
    /// The same with the dual multiply-accumulate of Arm's DSP extension.
    Dsp,
    /// The same with the vectors of Arm's M-profile, in the inner loops of integer layers.
    Helium,
}

impl Target {
    /// All of them, best first.
    pub const ALL: [Self; 11] = [
        Self::Avx512,
        Self::AvxVnni,
        Self::Avx2,
        Self::NeonI8mm,
        Self::NeonDot,
        Self::Neon,
        Self::Simd128,
        Self::Portable,
        Self::Helium,
        Self::Dsp,
        Self::Scalar,
    ];

    /// The name that users write, which is also that of this crate's feature.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::AvxVnni => "avx-vnni",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
            Self::NeonDot => "neon-dot",
            Self::NeonI8mm => "neon-i8mm",
            Self::Simd128 => "simd128",
            Self::Scalar => "scalar",
            Self::Dsp => "dsp",
            Self::Helium => "helium",
        }
    }

    /// The 32-bit lanes in a vector of the general kernels.
    pub const fn lanes(self) -> usize {
        match self {
            Self::Scalar | Self::Dsp | Self::Helium => 1,
            Self::Portable | Self::Neon | Self::NeonDot | Self::NeonI8mm | Self::Simd128 => 4,
            Self::Avx2 | Self::AvxVnni => 8,
            Self::Avx512 => 16,
        }
    }

    /// Whether the general kernels have vectors on it.
    pub const fn has_vectors(self) -> bool {
        self.lanes() > 1
    }

    /// Whether it is for microcontrollers, where code and memory count for more than speed, and
    /// `f64` is done in software.
    pub const fn is_microcontroller(self) -> bool {
        matches!(self, Self::Scalar | Self::Dsp | Self::Helium)
    }

    /// Whether it has Winograd's convolution. Filters grow up to four times for that, which is too
    /// much for small devices and for downloads.
    pub const fn has_winograd(self) -> bool {
        !matches!(self, Self::Portable | Self::Simd128) && !self.is_microcontroller()
    }

    /// The most vectors across a tile of a matrix product: six rows of them nearly fill the
    /// registers.
    pub const fn tile_vectors(self) -> usize {
        match self {
            Self::Avx512 | Self::Neon | Self::NeonDot | Self::NeonI8mm => 4,
            _ => 2,
        }
    }

    /// The integer products that one lane sums in one step: four of bytes, or two of 16-bit
    /// numbers.
    pub const fn dot_depth(self) -> usize {
        match self {
            Self::AvxVnni | Self::Avx512 | Self::NeonDot | Self::NeonI8mm => 4,
            _ => 2,
        }
    }

    /// The same in a convolution's tiles, where a product of matrices sums eight.
    pub(crate) const fn tile_depth(self) -> usize {
        if matches!(self, Self::NeonI8mm) {
            8
        } else {
            self.dot_depth()
        }
    }

    /// Whether its dot product takes activations as signed bytes.
    pub(crate) const fn has_signed_dot(self) -> bool {
        matches!(self, Self::NeonDot | Self::NeonI8mm)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
