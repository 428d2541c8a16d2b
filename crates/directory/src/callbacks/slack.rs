//! Slack's incoming webhooks: endpoints whose whole URL is their secret.

use lockwork_core::{Code, Error, Result, TeamId};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{CallbackUrl, CheckOrigin, Endpoint, NewEndpoint};
use crate::{Caller, Directory, Editor, SecretKey};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewSlackWebhook {
    pub name: String,
    /// It is stored encrypted, and only its origin is ever shown.
    pub url: String,
    pub allow_private_network: Option<bool>,
}

impl Endpoint {
    pub(super) fn require_plain(&self) -> Result<()> {
        if !self.is_slack {
            return Ok(());
        }
        let message = "a Slack webhook has only its URL, and that cannot be changed";
        Err(Error::new(Code::InvalidRequest, message, "remove it, and add the new one"))
    }
}

impl Directory {
    pub fn slack_webhooks(&self, team: TeamId) -> impl Iterator<Item = &Endpoint> {
        let all = self.callback_endpoints.values();
        all.filter(move |it| it.is_slack && !it.disabled && it.team_id == team)
    }
}

impl Caller {
    pub fn create_slack_webhook(
        &self,
        editor: &mut Editor,
        team: &str,
        NewSlackWebhook { name, url, allow_private_network }: NewSlackWebhook,
        key: &SecretKey,
        check: CheckOrigin,
    ) -> Result<Endpoint> {
        self.as_lead_of(team)?;
        let url = CallbackUrl::parse(&url)?;
        let (origin, path_prefix, events, disabled) = (url.origin().to_owned(), None, None, None);
        let new =
            NewEndpoint { name, origin, path_prefix, events, allow_private_network, disabled };
        let (permit, plain) = self.new_endpoint(team, new, check)?;
        let (owner, it) = (plain.id.to_string(), Endpoint { is_slack: true, ..plain });
        let draft = editor.change(permit, "callback.create", it.id, &it);
        draft.secrets.put(owner.clone(), key.seal(&owner, &url.to_secret())?);
        Ok(draft.callback_endpoints.put(it.id, it))
    }
}
