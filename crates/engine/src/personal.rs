//! Taking in a person's own token: once, to prove who they are on a forge, or to keep for their runs.

use lockwork_core::{Code, Error, Result, cleaned};
use lockwork_directory::{Caller, Claim, ForgeAccount, PersonalCredential};
use lockwork_forge::{Failure, Place};
use lockwork_scan::Masker;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;
use utoipa::ToSchema;

use crate::Engine;
use crate::destination::{Destination, with_only_token};
use crate::log::mask;
use crate::permission::PATIENCE;

const MAX_TOKEN_BYTES: usize = 4096;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewLink {
    /// Such as `https://github.com`. The server must know that forge.
    site: String,
    /// The forge is asked whose it is, and it is not kept.
    token: Option<String>,
    /// Instead of a token, on an ADMIN's word.
    login: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCredential {
    /// It must be able to push. It is stored encrypted, and never returned.
    token: String,
}

impl Engine {
    /// Without a user, the caller's own.
    pub async fn link(
        &self,
        caller: &Caller,
        user: Option<String>,
        new: NewLink,
    ) -> Result<ForgeAccount> {
        let whose = caller.may_link(user.as_deref())?;
        // A token goes only to a forge that the operator has named.
        let place = self.forges.anywhere_on(&site_of(&new.site)?)?;
        let claim = match (new.token, new.login) {
            (Some(token), None) => Claim::Proved(self.login_of(&place, checked(&token)?).await?),
            (None, Some(login)) => Claim::Stated(login),
            _ => {
                return Err(invalid(
                    "give one of `token` and `login`",
                    "only an ADMIN may give a login",
                ));
            }
        };
        let link = move |it: &Caller, editor: &mut _| {
            it.link(editor, user.as_deref(), place.site(), claim)
        };
        self.edit(caller, link).await.inspect(|_| self.sights.forget(whose))
    }

    pub async fn unlink(
        &self,
        caller: &Caller,
        user: Option<String>,
        site: &str,
    ) -> Result<ForgeAccount> {
        let site = site_of(site)?;
        self.edit(caller, move |it, editor| it.unlink(editor, user.as_deref(), &site)).await
    }

    pub async fn save_credential(
        &self,
        caller: &Caller,
        typed: &str,
        new: NewCredential,
    ) -> Result<PersonalCredential> {
        let (repository, token) =
            (caller.may_save_credential(typed)?.clone(), checked(&new.token)?);
        let origin = with_only_token(repository.url.clone(), token.clone());
        trying(&token, async { Destination::at(origin, &self.forges).await?.check().await })
            .await?;
        let key = self.secret_key().await?;
        let save = move |it: &Caller, editor: &mut _| {
            it.save_credential(editor, &repository, &token, &key)
        };
        self.edit(caller, save).await.inspect(|it| self.sights.forget(it.user_id))
    }

    async fn login_of(&self, place: &Place, token: SecretString) -> Result<String> {
        let refused = |failure: Failure| {
            let is_refusal = matches!(failure, Failure::Refused(..));
            Error::new(
                if is_refusal { Code::RepoAccessDenied } else { Code::RepoUnreachable },
                format!("{} did not say whose the token is: {failure}", place.site()),
                "check that the token is valid, and may read its own user",
            )
        };
        let forge = self.forges.connect(place, token.clone())?;
        trying(&token, async { forge.login().await.map_err(refused) }).await
    }
}

/// What goes wrong does not repeat the token.
async fn trying<T>(token: &SecretString, work: impl Future<Output = Result<T>>) -> Result<T> {
    let silent =
        |_| Error::new(Code::RepoUnreachable, "the forge does not answer", "try again later");
    tokio::time::timeout(PATIENCE, work).await.map_err(silent)?.map_err(|mut error| {
        mask(&Masker::new([token.expose_secret()]), error.texts_mut());
        error
    })
}

fn checked(typed: &str) -> Result<SecretString> {
    let token = cleaned(typed);
    match (1..=MAX_TOKEN_BYTES).contains(&token.len())
        && token.bytes().all(|it| it.is_ascii_graphic())
    {
        true => Ok(token.into()),
        false => Err(invalid(
            &format!("`token` must be one word of 1 to {MAX_TOKEN_BYTES} ASCII characters"),
            "copy the token again",
        )),
    }
}

fn site_of(typed: &str) -> Result<Url> {
    let typed = typed.trim();
    let site =
        Url::parse(&if typed.contains("://") { typed.into() } else { format!("https://{typed}") });
    let is_plain =
        |it: &Url| matches!(it.scheme(), "http" | "https") && !it.authority().contains('@');
    site.ok()
        .filter(is_plain)
        .ok_or_else(|| invalid("`site` is not a site", "write it as https://github.com"))
}

fn invalid(message: &str, hint: &str) -> Error {
    Error::new(Code::InvalidRequest, message, hint)
}
