//! A JSON number as it was written, with arithmetic that rounds nothing.

use std::{
    borrow::Cow,
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
};

use serde_json::Number;

/// The digits of the largest 128-bit integer.
const MAX_INTEGER_DIGITS: i64 = 39;
/// A float keeps every number that is spelled with no more digits than this.
const DIGITS_OF_A_FLOAT: usize = 15;
/// The most decimal places, and the largest digits, that a `rust_decimal::Decimal` holds.
const MAX_DECIMAL_SCALE: i64 = 28;
const MAX_DECIMAL_DIGITS: u128 = (1 << 96) - 1;

/// The spelling of a JSON number. Two are equal if their values are.
#[derive(Debug, Clone)]
pub(crate) struct Numeral(Spelling);

#[derive(Debug, Clone)]
enum Spelling {
    /// JSON spells an integer in only one way, so the common ones need no text.
    Integer(i64),
    Text(Box<str>),
}

impl Numeral {
    /// `spelling` is one that a JSON parser has accepted.
    pub(super) fn spelled(spelling: &str) -> Self {
        match spelling.parse::<i64>() {
            Ok(integer) if spelling != "-0" => integer.into(),
            _ => Self(Spelling::Text(spelling.into())),
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        text.parse::<Number>().ok()?;
        Some(Self::spelled(text))
    }

    pub(crate) fn spelling(&self) -> Cow<'_, str> {
        match &self.0 {
            Spelling::Integer(integer) => integer.to_string().into(),
            Spelling::Text(text) => Cow::Borrowed(text),
        }
    }

    /// Whether serde reads it as an integer, as it does not `7.0` or `-0`.
    pub(crate) fn is_spelled_as_integer(&self) -> bool {
        match &self.0 {
            Spelling::Integer(_) => true,
            Spelling::Text(text) => !text.contains(['.', 'e', 'E']) && &**text != "-0",
        }
    }

    /// Its value, if it is spelled as an integer that fits.
    pub(crate) fn as_i128(&self) -> Option<i128> {
        match &self.0 {
            Spelling::Integer(integer) => Some((*integer).into()),
            Spelling::Text(text) => text.parse().ok().filter(|_| self.is_spelled_as_integer()),
        }
    }

    /// Whether it has no fraction, however it is spelled.
    pub(crate) fn is_whole(&self) -> bool {
        self.is_spelled_as_integer() || self.decimal().exponent >= 0
    }

    /// The integer that a number such as `7.0` or `7e3` is, if 128 bits might hold it.
    pub(crate) fn as_integer(&self) -> Option<Self> {
        let decimal = self.decimal();
        let zeros = usize::try_from(decimal.exponent).ok()?;
        if decimal.magnitude() > MAX_INTEGER_DIGITS {
            return None;
        }
        let spelling = match decimal.sign {
            Ordering::Equal => "0".to_owned(),
            Ordering::Less => format!("-{}{}", decimal.digits, "0".repeat(zeros)),
            Ordering::Greater => decimal.digits + &"0".repeat(zeros),
        };
        Some(Self::spelled(&spelling))
    }

    /// Whether a `serde_json::Value` would hold it as another number.
    pub(crate) fn is_rounded(&self) -> bool {
        let Spelling::Text(text) = &self.0 else {
            return false;
        };
        let held = text.parse::<Number>();
        !held.is_ok_and(|held| Self::from(&held) == *self)
    }

    /// Whether it is meant as an integer, and [is rounded](Self::is_rounded).
    pub(crate) fn is_rounded_integer(&self) -> bool {
        if !matches!(&self.0, Spelling::Text(text) if text.len() > DIGITS_OF_A_FLOAT) {
            return false;
        }
        let is_meant_as_integer = self.is_spelled_as_integer()
            || self.as_integer().is_some_and(|whole| whole.fits_64_bits());
        is_meant_as_integer && self.is_rounded()
    }

    fn fits_64_bits(&self) -> bool {
        let range = i128::from(i64::MIN)..=i128::from(u64::MAX);
        self.as_i128().is_some_and(|value| range.contains(&value))
    }

    /// Whether a `rust_decimal::Decimal` would lose some of its decimal places.
    pub(crate) fn has_too_many_places(&self) -> bool {
        let decimal = self.decimal();
        let digits = decimal.digits.parse::<u128>();
        let fits = digits.is_ok_and(|digits| digits <= MAX_DECIMAL_DIGITS);
        decimal.exponent < 0 && (decimal.exponent < -MAX_DECIMAL_SCALE || !fits)
    }

    /// Worked out in decimal, in which 19.99 is a multiple of 0.01.
    pub(crate) fn is_multiple_of(&self, divisor: &Self) -> bool {
        let value = self.decimal();
        let divisor = divisor.decimal();
        let Ok(modulus @ 1..) = divisor.digits.parse::<u64>() else {
            return false;
        };
        let Ok(zeros) = usize::try_from(value.exponent - divisor.exponent) else {
            return value.sign.is_eq();
        };
        // Further zeros bring only more factors of 2 and 5 than 64 bits can have.
        let zeros = std::iter::repeat_n(b'0', zeros.min(64));
        let remainder = value.digits.bytes().chain(zeros).fold(0, |rest, digit| {
            (rest * 10 + u128::from(digit - b'0')) % u128::from(modulus)
        });
        remainder == 0
    }

    fn decimal(&self) -> Decimal {
        let spelling = self.spelling();
        let unsigned = spelling.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = [whole, fraction].concat();
        let significant = all_digits.trim_start_matches('0');
        let digits = significant.trim_end_matches('0');
        if digits.is_empty() {
            return Decimal {
                sign: Ordering::Equal,
                digits: String::new(),
                exponent: 0,
            };
        }
        // A parser accepts an exponent past 32 bits only if it is negative.
        let exponent = i64::from(exponent.parse().unwrap_or(i32::MIN));
        Decimal {
            sign: if spelling.starts_with('-') {
                Ordering::Less
            } else {
                Ordering::Greater
            },
            digits: digits.to_owned(),
            exponent: exponent + (significant.len() - digits.len()) as i64 - fraction.len() as i64,
        }
    }
}

/// `digits` times ten to the power of `exponent`. The digits neither start nor end with a zero.
#[derive(Hash)]
struct Decimal {
    /// How it compares to zero.
    sign: Ordering,
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// How many digits stand before the point.
    fn magnitude(&self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }
}

impl Ord for Numeral {
    fn cmp(&self, other: &Self) -> Ordering {
        if let (Some(ours), Some(theirs)) = (self.as_i128(), other.as_i128()) {
            return ours.cmp(&theirs);
        }
        let ours = self.decimal();
        let theirs = other.decimal();
        let by_size = (ours.magnitude(), &ours.digits).cmp(&(theirs.magnitude(), &theirs.digits));
        let by_value = if ours.sign.is_lt() {
            by_size.reverse()
        } else {
            by_size
        };
        ours.sign.cmp(&theirs.sign).then(by_value)
    }
}

impl PartialOrd for Numeral {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Numeral {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Numeral {}

impl Hash for Numeral {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // `7.0` is equal to `7`, and so must have its hash.
        let integer = match self.0 {
            Spelling::Integer(integer) => Some(integer),
            Spelling::Text(_) => self
                .as_integer()
                .and_then(|whole| whole.as_i128()?.try_into().ok()),
        };
        match integer {
            Some(integer) => integer.hash(state),
            None => self.decimal().hash(state),
        }
    }
}

impl From<&Number> for Numeral {
    fn from(number: &Number) -> Self {
        match number.as_i64() {
            Some(integer) => integer.into(),
            None => Self::spelled(&number.to_string()),
        }
    }
}

impl From<i64> for Numeral {
    fn from(integer: i64) -> Self {
        Self(Spelling::Integer(integer))
    }
}

impl From<usize> for Numeral {
    fn from(count: usize) -> Self {
        i64::try_from(count).unwrap_or(i64::MAX).into()
    }
}

impl fmt::Display for Numeral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelling())
    }
}
