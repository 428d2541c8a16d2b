//! Whether a pull request could be opened. A run needs none, so nothing here fails.

use lockwork_core::{Error, Result};
use lockwork_forge::Accounts;
use lockwork_workspace::Origin;

use super::Check;
use crate::host::{self, Host};

const NAME: &str = "forge";

pub async fn check(host: &Host) -> Check {
    let found = describe(&Accounts::from_env(host.environment())).await;
    found.unwrap_or_else(|Error { message, hint, .. }| Check::warning(NAME, message, hint))
}

async fn describe(accounts: &Accounts) -> Result<Check> {
    let sites = accounts.usable_sites().await?;
    let names = Vec::from_iter(sites.iter().map(|it| it.as_str().trim_end_matches('/')));
    let tokens = match names.join(", ") {
        names if names.is_empty() => "no token, which only a pull request needs".to_owned(),
        names => format!("a token for {names}"),
    };
    let origin = Origin::Local(host::directory()?).cloned_from().await;
    let Some(Origin::Remote { url, login, .. }) = origin else {
        return Ok(Check::ok(NAME, tokens));
    };
    let Ok(place) = accounts.locate(&url) else {
        return Ok(Check::ok(NAME, format!("{tokens}; `origin` is on no known forge")));
    };
    let message = format!("{tokens}; `origin` is {place}");
    Ok(match sites.contains(place.site()) || login.is_some_and(|it| it.password.is_some()) {
        true => Check::ok(NAME, message),
        false => Check::warning(NAME, message, place.how_to_set_a_token()),
    })
}
