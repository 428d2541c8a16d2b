//! Values as people type and read them.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use lockwork_broker::HostRule;
use lockwork_core::{ModelName, Usd};
use lockwork_model::{HttpUrl, ModelInfo, ModelSettings, ProviderSettings};
use lockwork_sandbox::Limits;

use super::Config;
use super::key::{Expected, Given};

const LONGEST_TIMEOUT_SECONDS: u32 = 7 * 24 * 60 * 60;
const HIGHEST_PRICE: f64 = 10_000.0;

type Parsed<T> = Result<T, Expected>;

impl Given<'_> {
    pub fn provider_in<'c>(&self, config: &'c mut Config) -> &'c mut ProviderSettings {
        config.models.provider_mut(&self.names[0])
    }

    pub fn model_in<'c>(&self, config: &'c mut Config) -> &'c mut ModelSettings {
        config.models.model_mut(&self.names[0])
    }

    pub fn parsed<T: FromStr>(&self, expected: &'static str) -> Parsed<T> {
        self.text.parse().map_err(|_| expected.into())
    }

    pub fn count<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Parsed<T> {
        let expected = || format!("a whole number from {} to {}", range.start(), range.end());
        self.text.parse().ok().filter(|it| range.contains(it)).ok_or_else(|| expected().into())
    }

    pub fn model(&self) -> Parsed<ModelName> {
        self.parsed("provider/id, such as anthropic/claude-sonnet-5-6")
    }

    pub fn listed_model(&self) -> Parsed<ModelName> {
        let listed = self.model().ok().filter(|name| ModelInfo::listed(name).is_some());
        listed.ok_or("a model in the catalog, such as anthropic/claude-sonnet-5-6".into())
    }

    pub fn dollars(&self) -> Parsed<Usd> {
        self.parsed("dollars above 0 and up to 1000000, such as 2.50")
    }

    /// Typed for a million tokens. Rounded up, so that a cheap model never counts as free.
    pub fn token_price(&self) -> Parsed<Usd> {
        let dollars = self.text.trim_start_matches('$').parse::<f64>().ok();
        let dollars = dollars.filter(|dollars| (0.0..=HIGHEST_PRICE).contains(dollars));
        let price = dollars.map(|it| Usd::from_nanos(Usd::from(it).nanos().div_ceil(1_000_000)));
        price.ok_or("dollars for a million tokens, from 0 to 10000, such as 2.50".into())
    }

    pub fn size(&self) -> Parsed<u64> {
        Limits::parse_size(self.text).ok_or(Limits::EXPECTED_SIZE.into())
    }

    pub fn processes(&self) -> Parsed<u64> {
        Limits::parse_processes(self.text).ok_or(Limits::EXPECTED_PROCESSES.into())
    }

    /// A bare number is refused: 90 may mean seconds or days.
    pub fn duration(&self) -> Parsed<Duration> {
        let in_seconds = |span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
        let signed = self.text.parse().ok().and_then(in_seconds).filter(|it| it.is_positive());
        let duration = signed.map(|it| it.unsigned_abs());
        duration.ok_or("a time with its unit (s, m, h, d or w), such as 15m or 90d".into())
    }

    /// A bare number is seconds, as it is for `--timeout`.
    pub fn timeout_seconds(&self) -> Parsed<u32> {
        let with_unit = || self.duration().ok()?.as_secs().try_into().ok();
        let seconds = self.text.parse().ok().or_else(with_unit);
        let seconds = seconds.filter(|it| (1..=LONGEST_TIMEOUT_SECONDS).contains(it));
        seconds.ok_or("seconds from 1 to 604800, or a time such as 30m".into())
    }

    pub fn folders(&self) -> Parsed<Vec<String>> {
        let folders = self.text.split(':').map(str::trim).filter(|folder| !folder.is_empty());
        let full = |it: &str| (it.starts_with('/') || it.starts_with("~/")).then(|| it.to_owned());
        folders.map(full).collect::<Option<_>>().ok_or("paths that start with / or ~/".into())
    }

    pub fn signing_key(&self) -> Parsed<String> {
        let id = self.text.trim_start_matches("0x").trim_end_matches('!');
        let is_an_id = id.len() >= 16 && id.chars().all(|it| it.is_ascii_hexdigit());
        let key = (self.text.starts_with('/') || is_an_id).then(|| self.text.to_owned());
        key.ok_or("the path of an SSH key, starting with /, or an OpenPGP key's fingerprint".into())
    }

    pub fn hosts(&self) -> Parsed<Vec<HostRule>> {
        let hosts = self.text.split([',', ' ']).filter(|host| !host.is_empty()).map(str::parse);
        let expected = "hosts with commas between them, such as a.example.com,*.example.org";
        hosts.collect::<Result<_, _>>().map_err(|_| expected.into())
    }

    pub fn url(&self) -> Parsed<HttpUrl> {
        self.text.parse().map_err(Expected::from)
    }

    /// Only capitals pass, so that a key pasted here by mistake is refused and never printed.
    pub fn variable(&self) -> Parsed<String> {
        let name = self.text.trim_start_matches('$');
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        let expected = "a variable's name in capitals, such as GATEWAY_TOKEN, and not its value";
        if is_name { Ok(name.to_owned()) } else { Err(expected.into()) }
    }
}

pub fn size_text(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB")];
    let (shift, unit) =
        units.into_iter().find(|(shift, _)| bytes >> shift > 0).unwrap_or((10, "KiB"));
    format!("{} {unit}", (bytes as f64 / (1_u64 << shift) as f64 * 10.0).round() / 10.0)
}

pub(super) fn duration_text(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let whole = units.into_iter().find(|(length, _)| seconds.is_multiple_of(*length));
    let (length, unit) = whole.unwrap_or((1, "s"));
    format!("{}{unit}", seconds / length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(text: &str) -> Given<'_> {
        Given { names: &[], text }
    }

    #[test]
    fn a_time_needs_a_unit_of_fixed_length() {
        for text in ["14d", "2w", "14 days", "336h"] {
            assert_eq!(given(text).duration(), Ok(Duration::from_secs(14 * 86_400)), "{text}");
        }
        for text in ["14", "0d", "-1d", "3 months", "soon"] {
            assert!(given(text).duration().is_err(), "{text}");
        }
        assert_eq!(["1800", "30m"].map(|text| given(text).timeout_seconds().unwrap()), [1800; 2]);
    }

    #[test]
    fn a_price_is_exact_and_only_zero_is_free() {
        let nanos =
            ["$2.50", "0.07", "0.0001", "0"].map(|it| given(it).token_price().unwrap().nanos());
        assert_eq!(nanos, [2500, 70, 1, 0]);
        for text in ["-1", "2,50", "NaN", "inf"] {
            assert!(given(text).token_price().is_err(), "{text}");
        }
    }
}
