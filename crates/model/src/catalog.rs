//! What is known about each model. `docs/models.md` names the sources.

use lockwork_core::{ModelName, Usd};

use crate::info::Thinking;
use crate::{ModelInfo, Price, Rates, Wire};

pub(crate) const DEFAULT_ANTHROPIC: &str = "claude-sonnet-5-6";
pub(crate) const DEFAULT_OPENAI: &str = "gpt-6.2-sol";
/// Both makers ask $10 for a thousand.
pub(crate) const WEB_SEARCH: Usd = Usd::from_nanos(10_000_000);

pub(crate) fn find(name: &ModelName) -> Option<ModelInfo> {
    match Wire::of_provider(&name.provider)? {
        Wire::Messages => anthropic(undated(&name.id)),
        Wire::Responses => openai(&name.id),
        Wire::Chat => None,
    }
}

fn anthropic(id: &str) -> Option<ModelInfo> {
    let current = |rates| listed(1_000_000, 128_000, Thinking::On, rates);
    // These think only within a fixed budget, which an output limit lowered to fit may not hold.
    let older = |rates| listed(200_000, 64_000, Thinking::Off, rates);
    Some(match id.strip_prefix("claude-")? {
        "fable-5-2" | "mythos-5-2" => current([8000, 200, 10_000, 40_000]),
        "fable-5-1" | "mythos-5-1" => current([10_000, 250, 12_500, 50_000]),
        "fable-5" | "mythos-5" => current([10_000, 1000, 12_500, 50_000]),
        "opus-5-6" | "opus-5-5" => current([4000, 200, 5000, 20_000]),
        "opus-5" | "opus-4-8" | "opus-4-7" | "opus-4-6" => current([5000, 500, 6250, 25_000]),
        "opus-4-5" => older([5000, 500, 6250, 25_000]),
        "sonnet-5-6" | "sonnet-5-5" => current([2000, 100, 2500, 10_000]),
        "sonnet-5" => current([2000, 200, 2500, 10_000]),
        "sonnet-4-6" => current([3000, 300, 3750, 15_000]),
        "sonnet-4-5" => older([3000, 300, 3750, 15_000]),
        "haiku-5-5" => stepped(current([100, 10, 125, 500]), 100_000, [500, 50, 625, 2500]),
        "haiku-4-5" => older([1000, 100, 1250, 5000]),
        _ => return None,
    })
}

fn openai(id: &str) -> Option<ModelInfo> {
    let long = |rates @ [input, read, write, output]: PerMillion| {
        let above = [input * 2, read * 2, write * 2, output * 3 / 2];
        stepped(listed(922_000, 128_000, Thinking::On, rates), 272_000, above)
    };
    let short = |rates| listed(272_000, 128_000, Thinking::On, rates);
    let gpt_4_1 = |rates| listed(1_047_576, 32_768, Thinking::Off, rates);
    let gpt_4o = |rates| listed(128_000, 16_384, Thinking::Off, rates);
    // The one snapshot that costs more than its alias.
    if id == "gpt-4o-2024-05-13" {
        return None;
    }
    Some(match undated(id).strip_prefix("gpt-")? {
        "6.3-astra" | "6.2-astra" => long([8000, 400, 10_000, 40_000]),
        "6-astra" => long([10_000, 1000, 12_500, 50_000]),
        "6.2-sol" | "6.1-sol" => long([2000, 100, 2500, 10_000]),
        "6-sol" => long([2000, 200, 2500, 10_000]),
        "6.1-terra" => long([1000, 50, 1250, 5000]),
        "6-luna" => long([100, 10, 125, 500]),
        "5.6" | "5.6-sol" => long([4000, 400, 5000, 20_000]),
        "5.6-terra" => long([2000, 200, 2500, 12_000]),
        "5.6-luna" => long([200, 20, 250, 1200]),
        // From here on, writing to the cache costs the same as plain input.
        "5.5" => long([5000, 500, 5000, 30_000]),
        "5.4" => long([2500, 250, 2500, 15_000]),
        "5.4-mini" => short([750, 75, 750, 4500]),
        "5.4-nano" => short([200, 20, 200, 1250]),
        "5.3-codex" | "5.2" => short([1750, 175, 1750, 14_000]),
        "5.1" | "5" => short([1250, 125, 1250, 10_000]),
        "5-mini" => short([250, 25, 250, 2000]),
        "5-nano" => short([50, 5, 50, 400]),
        "4.1" => gpt_4_1([2000, 500, 2000, 8000]),
        "4.1-mini" => gpt_4_1([400, 100, 400, 1600]),
        "4o" => gpt_4o([2500, 1250, 2500, 10_000]),
        "4o-mini" => gpt_4o([150, 75, 150, 600]),
        _ => return None,
    })
}

/// Input, cache read, cache write and output, in thousandths of a dollar for a million tokens:
/// that is, billionths for one.
type PerMillion = [u64; 4];

fn rates(per_million: PerMillion) -> Rates {
    let [input, cache_read, cache_write, output] = per_million.map(Usd::from_nanos);
    Rates { input, cache_read, cache_write, output }
}

fn listed(context_window: u64, max_output: u64, thinking: Thinking, base: PerMillion) -> ModelInfo {
    let price = Some(Price { base: rates(base), long_context: None });
    ModelInfo { context_window, max_output, price, window_is_certain: true, thinking }
}

fn stepped(info: ModelInfo, above: u64, long: PerMillion) -> ModelInfo {
    let long_context = Some((above, rates(long)));
    ModelInfo { price: info.price.map(|price| Price { long_context, ..price }), ..info }
}

/// `id` without a final `-20251001` or `-2026-04-23`.
fn undated(id: &str) -> &str {
    let before = |shape: &str| {
        let (alias, date) = id.split_at_checked(id.len().checked_sub(shape.len())?)?;
        let digits_hidden = date.chars().map(|c| if c.is_ascii_digit() { '0' } else { c });
        digits_hidden.eq(shape.chars()).then_some(alias)
    };
    before("-00000000").or_else(|| before("-0000-00-00")).unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use lockwork_core::Usage;

    use super::*;

    fn price(name: &str) -> Option<Price> {
        find(&name.parse().unwrap())?.price
    }

    #[test]
    fn a_snapshot_has_the_price_of_its_alias_and_a_relative_has_none() {
        for (dated, alias) in [
            ("anthropic/claude-haiku-4-5-20251001", "anthropic/claude-haiku-4-5"),
            ("openai/gpt-5.5-2026-04-23", "openai/gpt-5.5"),
        ] {
            assert_eq!(price(dated).unwrap(), price(alias).unwrap());
        }
        for name in [
            "anthropic/claude-opus-5-9",
            "openai/gpt-5.5-pro",
            "openai/gpt-4o-2024-05-13",
            "openai/éééééé",
            "openai-compatible/gpt-6.2-sol",
        ] {
            assert_eq!(price(name), None, "{name}");
        }
    }

    #[test]
    fn one_token_past_the_step_reprices_the_whole_call() {
        let dollars = |input_tokens| {
            let usage = Usage {
                input_tokens,
                cache_read_tokens: 200_000,
                cache_write_tokens: 70_000,
                output_tokens: 1000,
                ..Usage::default()
            };
            f64::from(price("openai/gpt-6.2-sol").unwrap().cost(&usage))
        };
        assert_eq!(dollars(272_000), 0.209);
        assert_eq!(dollars(272_001), 0.413004);
    }

    #[test]
    fn the_default_models_are_priced() {
        for name in [format!("anthropic/{DEFAULT_ANTHROPIC}"), format!("openai/{DEFAULT_OPENAI}")] {
            assert!(price(&name).is_some(), "{name}");
        }
    }
}
