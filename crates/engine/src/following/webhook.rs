//! Taking in a forge's webhook.

use http::HeaderMap;
use lockwork_core::{Code, Error, Result};
use lockwork_directory::Caller;
use lockwork_forge::Hook;
use lockwork_store::Watched;
use secrecy::ExposeSecret;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Engine;

pub const WEBHOOK_PATH: &str = "/api/v1/webhooks/forge";

/// What to enter on the forge.
#[derive(Serialize, ToSchema)]
pub struct Webhook {
    /// Only its path, where the server's address is not known.
    pub url: String,
    /// Shown only this once.
    pub secret: String,
}

impl Engine {
    /// `site` is where the forge finds the server.
    pub async fn renew_webhook(
        &self,
        caller: &Caller,
        repository: String,
        site: &str,
    ) -> Result<Webhook> {
        let key = self.secret_key().await?;
        let secret =
            self.edit(caller, move |it, editor| it.renew_webhook_secret(editor, &repository, &key));
        let url = format!("{}{WEBHOOK_PATH}", site.trim_end_matches('/'));
        Ok(Webhook { url, secret: secret.await?.expose_secret().to_owned() })
    }

    /// A repository that is not known is refused as a wrong signature is, so that neither shows.
    pub async fn receive_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<()> {
        let refused = || {
            let message = "the webhook is not signed with the secret of a repository that it names";
            let hint = "use the latest secret from `lockwork repos webhook`, and register the repository at the address that its forge gives it";
            Error::new(Code::Forbidden, message, hint)
        };
        let Hook { repository, about } = Hook::read(headers, body).ok_or_else(refused)?;
        let located = self.forges.locate(&repository).map_err(|_| refused())?;
        let is_signed = |secret: &_| Hook::is_signed(headers, body, secret);
        let is_the_sites = self.forges.webhook_secret(&located).is_some_and(is_signed);

        let (directory, key, place) =
            (self.directory().await?, self.home.secret_key()?, located.to_string());
        let mut addressees = Vec::from_iter(is_the_sites.then_some(None));
        for it in directory.active_repositories() {
            if self.forges.locate(&it.url).is_ok_and(|it| it.to_string() == place)
                && (is_the_sites
                    || directory.webhook_secret(&key, it.id)?.as_ref().is_some_and(is_signed))
            {
                addressees.push(Some(it.id));
            }
        }
        for repo_id in &addressees {
            let watched = Watched { repo_id: *repo_id, place: place.clone() };
            about.iter().for_each(|it| drop(self.inbox.hooks.send((watched.clone(), it.clone()))));
        }
        if addressees.is_empty() { Err(refused()) } else { Ok(()) }
    }
}
