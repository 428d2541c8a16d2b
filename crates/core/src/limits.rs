use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Usd;

/// A run's token budget, by name.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Tier {
    #[default]
    Standard,
    Large,
    Epic,
}

/// The caps that one run works under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_steps: u32,
    pub max_wall_clock_seconds: u32,
    pub budget_tier: Tier,
    pub max_cost_usd: Option<Usd>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_steps: 200,
            max_wall_clock_seconds: 2 * 60 * 60,
            budget_tier: Tier::default(),
            max_cost_usd: None,
        }
    }
}
