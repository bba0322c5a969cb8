//! A signal's width, and how waveforms show it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Bits,
    Number,
    Enum(&'static [&'static str]),
}

/// A signal's width, and how waveforms show it. A plain `usize` is a vector of that many bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(crate) width: usize,
    pub(crate) format: Format,
}

impl Shape {
    /// The names of an enum's values, from zero. Any other shape has none.
    pub fn state_names(self) -> &'static [&'static str] {
        if let Format::Enum(names) = self.format { names } else { &[] }
    }

    /// A vector of bits.
    pub const fn bits(width: usize) -> Self {
        Self { width, format: Format::Bits }
    }

    /// A number of `width` bits.
    pub const fn number(width: usize) -> Self {
        Self { width, format: Format::Number }
    }

    /// A number from 0 to `most`, in at least one bit.
    pub const fn up_to(most: usize) -> Self {
        Self::number((most | 1).ilog2() as usize + 1)
    }

    /// An index into `count` things, in at least one bit.
    pub const fn below(count: usize) -> Self {
        Self::up_to(count.saturating_sub(1))
    }

    /// An enum: one of `names`, encoded by position. See [`states!`](crate::states).
    pub const fn one_of(names: &'static [&'static str]) -> Self {
        Self { width: Self::below(names.len()).width, format: Format::Enum(names) }
    }

    /// The number of bits.
    pub const fn width(self) -> usize {
        self.width
    }
}

impl From<usize> for Shape {
    fn from(width: usize) -> Self {
        Self::bits(width)
    }
}

/// Declares an enum whose variants are hardware constants, shown by name in waveforms. Use its
/// `SHAPE` to declare a signal of that type.
#[macro_export]
macro_rules! states {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name { $($(#[$doc])* $variant),+ }

        impl $name {
            /// The shape of a signal that holds this enum.
            pub const SHAPE: $crate::Shape = $crate::Shape::one_of(&[$(stringify!($variant)),+]);

            /// This variant as a constant signal.
            #[track_caller]
            pub fn bits(self) -> $crate::Bits {
                $crate::Bits::lit(Self::SHAPE, self as u64)
            }
        }

        impl $crate::Operand for $name {
            #[track_caller]
            fn to_bits(self, _: usize) -> $crate::Bits {
                self.bits()
            }

            fn own_width(self) -> Option<usize> {
                Some(Self::SHAPE.width())
            }
        }

        impl From<$name> for u64 {
            fn from(state: $name) -> u64 {
                state as u64
            }
        }
    };
}
