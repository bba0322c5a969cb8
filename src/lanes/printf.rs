//! CUDA's `printf`: C's conversions, on arguments that lie in a buffer, each aligned to its size.

use super::service::Reader;

/// A wider field, or more digits, is cut to this.
const MAX_WIDTH: usize = 1024;

/// What follows a `%`.
#[derive(Default)]
struct Conversion<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    length: &'a str,
    letter: char,
}

/// Takes the characters at the start of `text` that are among `these`.
fn take<'a>(text: &mut &'a str, these: &str) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(text.find(|it| !these.contains(it)).unwrap_or(text.len()));
    taken
}

/// Returns the text, and how many arguments it took.
pub fn format(
    mut rest: &str,
    arguments: u64,
    reader: &mut Reader,
) -> Result<(String, u32), String> {
    let (mut printed, mut used, mut count) = (String::new(), 0_u64, 0);
    let mut argument = |bytes: usize, reader: &mut Reader| {
        let offset = used.next_multiple_of(bytes as u64);
        (used, count) = (offset + bytes as u64, count + 1);
        reader.number(arguments.wrapping_add(offset), bytes)
    };
    while let Some((plain, after)) = rest.split_once('%') {
        printed += plain;
        rest = after;
        let mut number = |rest: &mut &str| match take(rest, "0123456789*") {
            "*" => argument(4, reader).map(|it| i64::from(it as i32)),
            digits => Ok(digits.parse().unwrap_or(0)),
        };
        let (flags, width) = (take(&mut rest, "-+ #0"), number(&mut rest)?);
        let precision = if take(&mut rest, ".").is_empty() { -1 } else { number(&mut rest)? };
        let flags = &if width < 0 { format!("-{flags}") } else { flags.into() };
        let (length, mut letters) = (take(&mut rest, "hlzjtL"), rest.chars());
        let conversion = Conversion {
            flags,
            width: MAX_WIDTH.min(width.unsigned_abs() as usize),
            precision: usize::try_from(precision).ok().map(|it| it.min(MAX_WIDTH)),
            length,
            letter: letters.next().unwrap_or('%'),
        };
        rest = letters.as_str();
        let is_long = length.starts_with(['l', 'z', 'j', 't']);
        printed += &match conversion.letter {
            '%' => "%".into(),
            'c' => conversion.pad("", &char::from(argument(4, reader)? as u8).to_string(), false),
            's' => {
                let address = argument(8, reader)?;
                let text: String = reader
                    .text(address)?
                    .chars()
                    .take(conversion.precision.unwrap_or(usize::MAX))
                    .collect();
                conversion.pad("", &text, false)
            }
            'p' => conversion.pad("0x", &format!("{:x}", argument(8, reader)?), false),
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' => {
                conversion.integer(argument(if is_long { 8 } else { 4 }, reader)?, is_long)
            }
            'f' | 'F' | 'e' | 'E' | 'g' | 'G' => {
                conversion.float(f64::from_bits(argument(8, reader)?))
            }
            other => return Err(format!("`%{}` is not supported", other.escape_debug())),
        };
    }
    Ok((printed + rest, count))
}

impl Conversion<'_> {
    fn pad(&self, prefix: &str, body: &str, takes_zeros: bool) -> String {
        let room = self.width.saturating_sub(prefix.len() + body.len());
        let text = if self.flags.contains('-') {
            format!("{prefix}{body}{}", " ".repeat(room))
        } else if takes_zeros && self.flags.contains('0') {
            format!("{prefix}{}{body}", "0".repeat(room))
        } else {
            format!("{}{prefix}{body}", " ".repeat(room))
        };
        if self.letter.is_uppercase() { text.to_uppercase() } else { text }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let flagged = ["+", " "].into_iter().find(|&flag| self.flags.contains(flag));
        if is_negative { "-" } else { flagged.unwrap_or("") }
    }

    fn integer(&self, bits: u64, is_long: bool) -> String {
        let spare = if is_long { 0 } else { 64 - (32 >> self.length.matches('h').count().min(2)) };
        let (unsigned, signed) = (bits << spare >> spare, (bits << spare) as i64 >> spare);
        let marked = |prefix| if self.flags.contains('#') && unsigned != 0 { prefix } else { "" };
        let (prefix, digits) = match self.letter {
            'd' | 'i' => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            'u' => ("", unsigned.to_string()),
            'o' => (marked("0"), format!("{unsigned:o}")),
            _ => (marked("0x"), format!("{unsigned:x}")),
        };
        let digits =
            format!("{:0>1$}", digits.trim_start_matches('0'), self.precision.unwrap_or(1));
        self.pad(prefix, &digits, self.precision.is_none())
    }

    fn float(&self, value: f64) -> String {
        let (size, places) = (value.abs(), self.precision.unwrap_or(6));
        if !value.is_finite() {
            return self.pad(
                self.sign(value < 0.0),
                if value.is_nan() { "nan" } else { "inf" },
                false,
            );
        }
        let scientific = |places: usize| {
            let text = format!("{size:.places$e}");
            let (digits, exponent) = text.split_once('e').expect("it has an exponent");
            (digits.to_owned(), exponent.parse::<i32>().ok())
        };
        let (mut digits, exponent) = match self.letter.to_ascii_lowercase() {
            'f' => (format!("{size:.places$}"), None),
            'e' => scientific(places),
            _ => match scientific(places.max(1) - 1) {
                (_, Some(exponent)) if (-4..places.max(1) as i32).contains(&exponent) => {
                    (format!("{size:.0$}", (places.max(1) as i32 - 1 - exponent) as usize), None)
                }
                other => other,
            },
        };
        if self.letter.eq_ignore_ascii_case(&'g')
            && digits.contains('.')
            && !self.flags.contains('#')
        {
            digits = digits.trim_end_matches('0').trim_end_matches('.').into();
        }
        digits.extend(exponent.map(|it| format!("e{it:+03}")));
        self.pad(self.sign(value.is_sign_negative()), &digits, true)
    }
}
