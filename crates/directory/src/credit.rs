//! The names and addresses that may stand in a commit.

use std::sync::LazyLock;

use lockwork_core::{Actor, Result, Tenancy};
use regex::Regex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Directory, names};

const MAX_ADDRESS_BYTES: usize = 254;

/// What would end git's field or its line, and what a reader cannot see.
static UNFIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[<>\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]")
        .expect("a constant pattern")
});

/// How a commit names the person who launched its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Attribution {
    None,
    Author,
    CoAuthorTrailer,
}

impl Directory {
    /// The launcher's name and verified address, if they are in the team that owns the repository.
    pub fn credit_for(&self, tenancy: &Tenancy) -> Option<(String, String)> {
        let Actor::User(id) = tenancy.launched_by else { return None };
        let user = self.users.get(&id).filter(|it| it.teams.contains_key(&tenancy.team_id))?;
        let address = user.verified_email.clone()?;
        Some((name("name", &user.name).unwrap_or_else(|_| address.clone()), address))
    }
}

pub(crate) fn name(field: &str, typed: &str) -> Result<String> {
    let name = names::line(field, typed)?;
    if UNFIT.is_match(&name) || !name.contains(char::is_alphanumeric) {
        let rule = "must hold a letter or a digit, and no angle bracket or invisible character";
        return Err(names::invalid(field, rule));
    }
    Ok(name)
}

pub(crate) fn address(field: &str, typed: &str) -> Result<String> {
    let address = typed.trim();
    let has_two_parts = address
        .split_once('@')
        .is_some_and(|(who, host)| !who.is_empty() && !host.is_empty() && !host.contains('@'));
    let is_plain = !UNFIT.is_match(address) && !address.contains(char::is_whitespace);
    match has_two_parts && is_plain && address.len() <= MAX_ADDRESS_BYTES {
        true => Ok(address.to_owned()),
        false => Err(names::invalid(field, "must be one address, such as bot@example.com")),
    }
}
