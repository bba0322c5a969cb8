//! The values that the narrow floating-point formats hold, and rounding to them.

use crate::op::Rounding;

/// A number format narrower than `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    Bf16,
    /// A register has it in its top 19 bits.
    Tf32,
    E4m3,
    E5m2,
    E2m3,
    E3m2,
    E2m1,
    /// A power of two without a sign, which scales a block of other values.
    Ue8m0,
    /// A signed byte in units of 1/64.
    S2f6,
}

/// The half that a tensor copy fills in for elements out of bounds, if it is to fill in NaNs.
pub const OUT_OF_BOUNDS_NAN: u32 = 0x7ff7;

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "tf32" => Self::Tf32,
            "e4m3" => Self::E4m3,
            "e5m2" => Self::E5m2,
            "e2m3" => Self::E2m3,
            "e3m2" => Self::E3m2,
            "e2m1" => Self::E2m1,
            "ue8m0" => Self::Ue8m0,
            "s2f6" => Self::S2f6,
            _ => return None,
        })
    }

    /// The widths of the exponent and of the fraction, in bits.
    #[inline(always)]
    pub fn fields(self) -> (u32, u32) {
        match self {
            Self::F16 => (5, 10),
            Self::Bf16 => (8, 7),
            Self::Tf32 => (8, 10),
            Self::E4m3 => (4, 3),
            Self::E5m2 => (5, 2),
            Self::E2m3 => (2, 3),
            Self::E3m2 => (3, 2),
            Self::E2m1 => (2, 1),
            Self::Ue8m0 => (8, 0),
            Self::S2f6 => (1, 6),
        }
    }

    /// The bits that one value takes in a register.
    #[inline(always)]
    pub fn container_bits(self) -> u32 {
        match self {
            Self::Tf32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::E2m1 => 4,
            _ => 8,
        }
    }

    #[inline(always)]
    pub fn sign(self) -> u32 {
        1 << (self.fields().0 + self.fields().1)
    }

    /// The bits of the largest finite value.
    #[inline(always)]
    pub fn largest(self) -> u32 {
        match self {
            _ if self.has_infinity() => self.sign() - (1 << self.fields().1) - 1,
            Self::E4m3 | Self::Ue8m0 => self.sign() - 2,
            _ => self.sign() - 1,
        }
    }

    #[inline(always)]
    fn has_infinity(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::Tf32 | Self::E5m2)
    }

    /// The exponent of the smallest normal number.
    #[inline(always)]
    fn lowest(self) -> i32 {
        2 - (1 << (self.fields().0 - 1))
    }

    /// The value of the low bits of `word`.
    #[inline(always)]
    pub fn value(self, word: u32) -> f64 {
        let (bits, places) = (word & (self.sign() - 1), self.fields().1);
        let size = match self {
            Self::S2f6 => return f64::from(word as i8) / 64.0,
            _ if bits == self.largest() + 1 && self.has_infinity() => f64::INFINITY,
            _ if bits > self.largest() => f64::NAN,
            Self::Ue8m0 => return power_of_two(bits as i32 - 127),
            _ => {
                // The fields go into a double's. A subnormal gets a leading one, which is taken off again.
                let is_subnormal = bits >> places == 0;
                let bias = (1022 + self.lowest()) as u64 + u64::from(is_subnormal);
                f64::from_bits((u64::from(bits) << (52 - places)) + (bias << 52))
                    - if is_subnormal { power_of_two(self.lowest()) } else { 0.0 }
            }
        };
        if word & self.sign() != 0 { -size } else { size }
    }

    /// Rounds `value` to this format. With `None`, rounds to nearest with ties away from zero.
    #[inline(always)]
    pub fn round(self, value: f64, rounding: Option<Rounding>) -> u32 {
        let is_negative = value.is_sign_negative() && self != Self::Ue8m0;
        match (rounding, is_negative) {
            (None, _) => self.round_by(value, f64::round),
            (Some(Rounding::Nearest), _) => self.round_by(value, f64::round_ties_even),
            (Some(Rounding::Up), false) | (Some(Rounding::Down), true) => {
                self.round_by(value, f64::ceil)
            }
            _ if value.is_finite() => self.finite(self.round_by(value, f64::floor)),
            _ => self.round_by(value, f64::floor),
        }
    }

    /// `whole` rounds the magnitude, which it gets in units of the last place. A format that has no
    /// infinity saturates, except `ue8m0`, which overflows to its NaN.
    #[inline(always)]
    pub fn round_by(self, value: f64, whole: impl Fn(f64) -> f64) -> u32 {
        let (size, is_negative, places) = (value.abs(), value.is_sign_negative(), self.fields().1);
        let exponent = |lowest| ((size.to_bits() >> 52) as i32 - 1023).clamp(lowest, 200);
        match self {
            _ if value.is_nan() => self.sign() - 1,
            Self::S2f6 => u32::from(whole(size * 64.0).copysign(value) as i8 as u8),
            Self::Ue8m0 => {
                let units = whole(size * power_of_two(-exponent(-127))).clamp(1.0, 2.0);
                ((exponent(-127) + 126) as u32).wrapping_add(units as u32).min(self.sign() - 1)
            }
            _ => {
                let exponent = exponent(self.lowest());
                let units = whole(size * power_of_two(places as i32 - exponent)) as u32;
                let bits = units.saturating_add(((exponent - self.lowest()) as u32) << places);
                bits.min(self.largest() + u32::from(self.has_infinity()))
                    | (u32::from(is_negative) * self.sign())
            }
        }
    }

    /// Turns the result of an overflow into the largest finite value of its sign.
    #[inline(always)]
    pub fn finite(self, word: u32) -> u32 {
        let overflows = self.has_infinity() || self == Self::Ue8m0;
        word - u32::from(overflows && word & (self.sign() - 1) == self.largest() + 1)
    }

    #[inline(always)]
    pub fn flushed(self, word: u32) -> u32 {
        let is_tiny = (word & (self.sign() - 1)) >> self.fields().1 == 0;
        if is_tiny { word & self.sign() } else { word }
    }
}
