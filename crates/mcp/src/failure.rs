//! The SDK's errors, in words for a person or a model.

use std::error::Error;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;

use crate::MAX_MESSAGE_BYTES;

const CLOSED: &str = "it closed the connection";

pub(crate) fn too_large() -> String {
    format!("its answer is over {} MiB", MAX_MESSAGE_BYTES >> 20)
}

pub(crate) fn too_slow(limit: Duration) -> String {
    format!("it did not answer within {} s", limit.as_secs())
}

pub(crate) fn of_start(error: ClientInitializeError) -> String {
    match error {
        ClientInitializeError::TransportError { error, .. } => first_cause(&error),
        ClientInitializeError::ConnectionClosed(_) => CLOSED.to_owned(),
        ClientInitializeError::ResponseTooLarge { .. } => too_large(),
        ClientInitializeError::JsonRpcError(error) => format!("it refused: {}", error.message),
        _ => "it does not speak a version of MCP that Lockwork does".to_owned(),
    }
}

pub(crate) fn of_request(error: ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.message.into_owned(),
        ServiceError::TransportClosed => CLOSED.to_owned(),
        ServiceError::ResponseTooLarge { .. } => too_large(),
        other => first_cause(&other),
    }
}

/// The layers above it only name the SDK's types.
pub(crate) fn first_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
