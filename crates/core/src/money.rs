use std::fmt::{self, Display};
use std::ops::Add;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const NANOS_PER_DOLLAR: f64 = 1e9;
const MAX_DOLLARS: f64 = 1e6;

/// Dollars, counted in whole billionths so that one token has an exact price. JSON shows dollars.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
)]
#[serde(from = "f64", into = "f64")]
#[schema(value_type = f64)]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    pub const fn nanos(self) -> u64 {
        self.0
    }

    pub const fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self((dollars * NANOS_PER_DOLLAR).round() as u64)
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> Self {
        amount.0 as f64 / NANOS_PER_DOLLAR
    }
}

impl FromStr for Usd {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().trim_start_matches('$').parse::<f64>() {
            Ok(dollars) if dollars > 0.0 && dollars <= MAX_DOLLARS => Ok(dollars.into()),
            _ => Err("expected dollars above 0 and up to 1000000, such as 2.50"),
        }
    }
}

impl Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let places = if dollars > 0.0 && dollars < 0.01 { 4 } else { 2 };
        f.pad(&format!("${dollars:.places$}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_amounts_are_exact_and_nonsense_is_refused() {
        assert_eq!(" $2.50".parse(), Ok(Usd::from_nanos(2_500_000_000)));
        assert_eq!("0.07".parse(), Ok(Usd::from_nanos(70_000_000)));
        for text in ["", "0", "-1", "NaN", "inf", "2,50", "1e9"] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn json_keeps_every_billionth(nanos in 0..1_000_000_000_000_000_u64) {
            let json = serde_json::to_string(&Usd::from_nanos(nanos)).unwrap();
            assert_eq!(serde_json::from_str::<Usd>(&json).unwrap().nanos(), nanos);
        }
    }
}
