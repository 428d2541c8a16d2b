//! A person's accounts on forges, and their own tokens for repositories.

use std::io::{self, IsTerminal};

use clap::{Args, Subcommand};
use lockwork_core::{Code, Error, Result};

use super::Desk;
use crate::api::Call;
use crate::terminal::table::{Cell, Column};
use crate::{host, input};

const ACCOUNT: &[Column] =
    &[Column("site", "/site", Cell::Plain), Column("login", "/login", Cell::Plain)];
const CREDENTIAL: &[Column] = &[
    Column("repository", "/repoId", Cell::Named(&["repositories"])),
    Column("saved", "/savedAt", Cell::Time),
];

#[derive(Args)]
pub struct Whose {
    /// Another person's, which takes an ADMIN
    #[arg(long)]
    user: Option<String>,
}

#[derive(Subcommand)]
pub enum AccountsCommand {
    /// List linked accounts
    List(Whose),
    /// Link the account whose token is on standard input; the token is not kept
    Link {
        /// Such as github.com
        site: String,
        /// Link this account without a token, which takes an ADMIN
        #[arg(long)]
        login: Option<String>,
        #[command(flatten)]
        whose: Whose,
    },
    /// Remove a link, and with it any grant on that site's repositories
    Unlink {
        site: String,
        #[command(flatten)]
        whose: Whose,
    },
}

#[derive(Subcommand)]
pub enum CredentialsCommand {
    /// List the repositories that have a saved token
    List(Whose),
    /// Save the token on standard input, for your own runs on a repository
    Save { repo: String },
    /// Remove a saved token
    Remove {
        repo: String,
        #[command(flatten)]
        whose: Whose,
    },
}

impl Whose {
    fn added_to(self, call: Call) -> Call {
        call.query("userId", self.user)
    }
}

pub(super) async fn accounts(desk: &Desk, command: AccountsCommand) -> Result<()> {
    use AccountsCommand::*;
    const ALL: &[&str] = &["forge-accounts"];
    let call = match command {
        List(whose) => return desk.list(whose.added_to(Call::get(ALL)), ACCOUNT).await,
        Link { site, login, whose } => {
            let token = login.is_none().then(piped_token).transpose()?;
            let call = Call::put(ALL).with("site", site).maybe("login", login);
            whose.added_to(call.maybe("token", token))
        }
        Unlink { site, whose } => whose.added_to(Call::delete(ALL).query("site", Some(site))),
    };
    desk.show(call, ACCOUNT).await
}

pub(super) async fn credentials(desk: &Desk, command: CredentialsCommand) -> Result<()> {
    use CredentialsCommand::*;
    let named = host::without_credential;
    let call = match command {
        List(whose) => {
            return desk.list(whose.added_to(Call::get(&["credentials"])), CREDENTIAL).await;
        }
        Save { repo } => {
            Call::put(&["repositories", &named(&repo)?, "credential"]).with("token", piped_token()?)
        }
        Remove { repo, whose } => {
            whose.added_to(Call::delete(&["repositories", &named(&repo)?, "credential"]))
        }
    };
    desk.show(call, CREDENTIAL).await
}

/// An argument would stay in the shell's history, and a terminal would show what is typed.
fn piped_token() -> Result<String> {
    if io::stdin().is_terminal() {
        let hint = "pipe it in, as from `gh auth token`, or redirect a file";
        return Err(Error::new(
            Code::InvalidRequest,
            "the token is read from standard input",
            hint,
        ));
    }
    input::typed_or_piped("-".to_owned(), "the token")
}
