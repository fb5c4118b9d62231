//! A few bytes that stand for a tensor, for a self-test.

/// It does not depend on the order of the elements, so a tensor may come in any pieces.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Digest {
    /// Of integers.
    hash: u32,
    /// Of finite floats, whose last places may differ from machine to machine.
    magnitude: f32,
}

impl Digest {
    /// That of nothing.
    pub const ZERO: Self = Self {
        hash: 0,
        magnitude: 0.0,
    };

    /// With more of the tensor, which is `f32` or else integers.
    #[must_use]
    pub fn with(mut self, bytes: &[u8], is_float: bool) -> Self {
        if is_float {
            let floats = bytes
                .as_chunks()
                .0
                .iter()
                .map(|&float| f32::from_ne_bytes(float));
            self.magnitude += floats.filter(|x| x.is_finite()).map(f32::abs).sum::<f32>();
        } else {
            for &byte in bytes {
                let spread = (u32::from(byte) + 1).wrapping_mul(0x9e37_79b9);
                self.hash = self.hash.wrapping_add(spread.wrapping_mul(spread >> 15));
            }
        }
        self
    }

    /// Whether both stand for the same tensor.
    pub fn agrees(self, other: Self) -> bool {
        const TOLERANCE: f32 = 1e-3;
        self.hash == other.hash
            && (self.magnitude - other.magnitude).abs() <= TOLERANCE * other.magnitude
    }

    /// As it lies in memory.
    pub fn to_bits(self) -> [u32; 2] {
        [self.hash, self.magnitude.to_bits()]
    }
}
