//! Flags and columns that several objects have.

use std::str::FromStr;

use clap::{Args, ValueEnum};
use lockwork_core::Usd;
use serde::Serialize;

use crate::api::Call;
use crate::terminal::table::{Cell, Column};

pub const ID: Column = Column("id", "/id", Cell::Plain);
pub const NAME: Column = Column("name", "/name", Cell::Plain);
pub const ACTIVE: Column = Column("active", "/isActive", Cell::Plain);
pub const CREATED: Column = Column("created", "/createdAt", Cell::Time);
pub const TEAM: Column = Column("team", "/teamId", Cell::Named(&["teams"]));
pub const ORG: Column = Column("organization", "/organizationId", Cell::Named(&["organizations"]));
pub const CAP: Column = Column("monthly cap", "/monthlyBudgetUsdCents", Cell::Cents);

#[derive(Clone, Serialize, ValueEnum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Role {
    Engineer,
    Lead,
    Admin,
}

/// A value, or `none` or `never`, which is sent as `null`.
#[derive(Clone, Serialize)]
pub struct OrNone<T>(Option<T>);

#[derive(Clone, Serialize)]
pub struct Cents(u64);

#[derive(Args)]
pub struct Cap {
    /// The most that may be spent in a month; none removes the cap
    #[arg(long, value_name = "USD|none")]
    monthly_cap: Option<OrNone<Cents>>,
}

/// What can be changed of anything with a name and a cap.
#[derive(Args)]
pub struct NameAndCap {
    /// A new name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    cap: Cap,
}

impl Cap {
    pub fn added_to(self, call: Call) -> Call {
        call.maybe("monthlyBudgetUsdCents", self.monthly_cap)
    }
}

impl NameAndCap {
    pub fn added_to(self, call: Call) -> Call {
        self.cap.added_to(call.maybe("name", self.name))
    }
}

impl<T: FromStr> FromStr for OrNone<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        match text.trim().to_lowercase().as_str() {
            "none" | "never" => Ok(Self(None)),
            _ => text.trim().parse().map(Some).map(Self),
        }
    }
}

impl FromStr for Cents {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const NANOS_PER_CENT: u64 = 10_000_000;
        let dollars = text.trim_start_matches('$').parse::<f64>().ok();
        let nanos =
            dollars.filter(|it| it.is_finite() && *it >= 0.0).map(|it| Usd::from(it).nanos());
        let whole = nanos.filter(|nanos| nanos.is_multiple_of(NANOS_PER_CENT));
        whole
            .map(|nanos| Self(nanos / NANOS_PER_CENT))
            .ok_or("expected dollars and whole cents, such as 1500 or 2.50, or none")
    }
}
