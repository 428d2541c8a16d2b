//! Trying a key with a request that costs nothing.

use std::time::Duration;

use lockwork_core::{Code, Error, Result};
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;

use super::{HttpProvider, rejection};
use crate::Failure;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyTrial {
    Accepted {
        host: String,
    },
    /// The provider answered, but not in a way that says whether the key may call models.
    Unclear {
        host: String,
        status: u16,
    },
}

impl HttpProvider {
    pub(crate) async fn try_key(&self) -> Result<KeyTrial> {
        let endpoint = &self.endpoint;
        let request = || self.client.get(endpoint.models_url()).timeout(TIMEOUT);
        let response = self.with_key(request).await.map_err(|failure| self.error_of(failure))?;
        let (host, status) = (endpoint.host().to_owned(), response.status());
        let label = response.headers().get(CONTENT_TYPE);
        if status.is_success() && !label.is_some_and(|it| it.as_bytes().starts_with(b"text/html")) {
            return Ok(KeyTrial::Accepted { host });
        }
        // A 403 proves nothing: a key may be allowed to call models but not to list them.
        let fatal = [
            StatusCode::UNAUTHORIZED,
            StatusCode::PAYMENT_REQUIRED,
            StatusCode::PROXY_AUTHENTICATION_REQUIRED,
        ];
        if fatal.contains(&status) {
            return Err(self.error_of(rejection(response).await.failure(endpoint)));
        }
        Ok(KeyTrial::Unclear { host, status: status.as_u16() })
    }

    fn error_of(&self, failure: Failure) -> Error {
        match failure {
            Failure::Fatal(error) | Failure::Passing { error, .. } => error,
            Failure::Overflow { .. } => Error::new(
                Code::ModelRequestRejected,
                format!("{} refused to list its models", self.endpoint.host()),
                format!("check {}", self.endpoint.url_setting),
            ),
        }
    }
}
