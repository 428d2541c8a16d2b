//! Callbacks: managing endpoints, and checking what a launch asks for.

mod send;

use lockwork_broker::{Clearance, PostError};
use lockwork_core::{AuditEntry, Code, Error, Page, Paging, Result, RunId};
use lockwork_directory::{
    CallbackEvent, CallbackUrl, Caller, Endpoint, EndpointChange, EndpointWithSecret, NewEndpoint,
    NewSlackWebhook,
};
use lockwork_store::{Delivery, SealedUrl};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Engine;

const MAX_CONTEXT_BYTES: usize = 1024;

/// Where to tell of the run's end: exactly one of `endpointId` and `url`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Callback {
    /// The id or name of an endpoint of one of the caller's teams.
    pub endpoint_id: Option<String>,
    /// Under such an endpoint. Its query is kept as a secret.
    pub url: Option<String>,
    /// Any JSON of up to 1,024 bytes, which is sent back.
    pub context: Option<serde_json::Value>,
    /// The server's own address, for the link to the run.
    #[serde(skip)]
    pub site: String,
}

impl Engine {
    pub async fn create_endpoint(
        &self,
        caller: &Caller,
        team: String,
        new: NewEndpoint,
    ) -> Result<EndpointWithSecret> {
        let key = self.secret_key().await?;
        self.edit(caller, move |it, editor| {
            it.create_endpoint(editor, &team, new, &key, check_origin)
        })
        .await
    }

    pub async fn create_slack_webhook(
        &self,
        caller: &Caller,
        team: String,
        new: NewSlackWebhook,
    ) -> Result<Endpoint> {
        let key = self.secret_key().await?;
        self.edit(caller, move |it, editor| {
            it.create_slack_webhook(editor, &team, new, &key, check_origin)
        })
        .await
    }

    pub async fn change_endpoint(
        &self,
        caller: &Caller,
        team: String,
        typed: String,
        change: EndpointChange,
    ) -> Result<Endpoint> {
        self.edit(caller, move |it, editor| {
            it.change_endpoint(editor, &team, &typed, change, check_origin)
        })
        .await
    }

    pub async fn rotate_endpoint_secret(
        &self,
        caller: &Caller,
        team: String,
        typed: String,
    ) -> Result<EndpointWithSecret> {
        let key = self.secret_key().await?;
        self.edit(caller, move |it, editor| it.rotate_endpoint_secret(editor, &team, &typed, &key))
            .await
    }

    /// Newest first.
    pub async fn deliveries(
        &self,
        caller: &Caller,
        team: &str,
        endpoint: &str,
        paging: Paging,
    ) -> Result<Page<Delivery>> {
        self.store.deliveries(caller.endpoint(team, endpoint)?.id, paging).await
    }

    /// Sends a dead delivery again, with the same id and bytes.
    pub async fn redeliver(
        &self,
        caller: &Caller,
        team: &str,
        endpoint: &str,
        delivery: &str,
    ) -> Result<Delivery> {
        let endpoint = caller.endpoint(team, endpoint)?.id;
        let missing = || {
            let hint = "give a whole id from the list of its deliveries";
            Error::new(Code::NotFound, "the endpoint has no such delivery", hint)
        };
        let id = delivery.trim().parse().map_err(|_| missing())?;
        let detail = serde_json::json!({"deliveryId": id});
        let entry = AuditEntry::now(caller.actor(), "callback.redeliver", endpoint, &detail);
        self.store.redeliver(endpoint, id, entry).await?.ok_or_else(missing)
    }

    /// What is to be stored with the run. Nothing, if the endpoint does not want to hear of its end.
    pub(crate) fn checked_callback(
        &self,
        caller: &Caller,
        run: RunId,
        Callback { endpoint_id, url, context, site }: Callback,
    ) -> Result<Option<lockwork_store::Callback>> {
        let context = context.unwrap_or_default();
        if context.to_string().len() > MAX_CONTEXT_BYTES {
            let message = format!("the callback's `context` is over {MAX_CONTEXT_BYTES} bytes");
            return Err(Error::new(Code::InvalidRequest, message, "send an id in its place"));
        }
        let (endpoint, url) = match (endpoint_id, url) {
            (Some(typed), None) => (caller.may_call_back(&typed)?, None),
            (None, Some(typed)) => {
                let url = CallbackUrl::parse(&typed)?;
                let endpoint = caller.may_call_back_at(&url)?;
                let sealed = self.home.secret_key()?.seal(&run.to_string(), &url.to_secret())?;
                let without_query = url.without_query().to_owned();
                (endpoint, Some(SealedUrl { without_query, sealed }))
            }
            _ => {
                let message = "a callback takes exactly one of `endpointId` and `url`";
                return Err(Error::new(Code::InvalidRequest, message, "give one, and only one"));
            }
        };
        let dashboard_url = crate::page_of(run, &site);
        let kept = lockwork_store::Callback { endpoint: endpoint.id, url, context, dashboard_url };
        Ok(endpoint.events.contains(&CallbackEvent::Completed).then_some(kept))
    }
}

pub(crate) fn clearance(allow_private_network: bool) -> Clearance {
    if allow_private_network { Clearance::Private } else { Clearance::Public }
}

/// It only tells early what every send would find.
fn check_origin(endpoint: &Endpoint) -> Result<()> {
    clearance(endpoint.allow_private_network).check(endpoint.url()?.expose_secret()).map_err(
        |why| {
            let hint = remedy(&why).unwrap_or("give another origin");
            Error::new(Code::InvalidCallbackUrl, format!("the origin is refused: {why}"), hint)
        },
    )
}

pub(crate) fn remedy(why: &PostError) -> Option<&'static str> {
    matches!(why, PostError::PlainHttp | PostError::PrivateAddress | PostError::Unchecked)
        .then_some("an ADMIN can admit it with `allowPrivateNetwork` (--allow-private-network)")
}
