//! Reading requests. Every mistake is answered in the API's own shape.

use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use lockwork_core::{Code, Error, Paging, inert_line, shortened};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::reply::{Failure, Reply};

pub const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_PAGE: u64 = 100;
const DEFAULT_PAGE: u64 = 50;

/// An empty body counts as `{}`.
pub struct Json<T>(pub T);
pub struct Raw(pub Bytes);
pub struct Query<T>(pub T);
pub struct Path<T>(pub T);
pub struct Paged(pub Paging);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageParams {
    /// 50 unless given.
    #[param(minimum = 1, maximum = 100)]
    limit: Option<u64>,
    offset: Option<u32>,
}

impl<S: Send + Sync> FromRequest<S> for Raw {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Reply<Self> {
        let read = Bytes::from_request(request, state).await;
        Ok(Self(read.map_err(|fault| match fault.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Error::new(Code::PayloadTooLarge, "the body is over 1 MiB", "send less")
            }
            _ => invalid(fault.body_text()),
        })?))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Json<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Reply<Self> {
        let Raw(bytes) = Raw::from_request(request, state).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        // serde would read a struct from a list too.
        if json.first().is_some_and(|&first| first != b'{') {
            return Err(invalid("the body is not a JSON object").into());
        }
        let read = axum::Json::from_bytes(if json.is_empty() { b"{}" } else { json });
        Ok(Self(read.map_err(|fault| invalid(cause_of(&fault)))?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        Ok(Self(
            axum::extract::Query::try_from_uri(&parts.uri)
                .map_err(|fault| invalid(cause_of(&fault)))?
                .0,
        ))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let read = axum::extract::Path::from_request_parts(parts, state).await;
        Ok(Self(read.map_err(|fault| invalid(fault.body_text()))?.0))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Paged {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let Query(PageParams { limit, offset }) = Query::from_request_parts(parts, state).await?;
        match limit.unwrap_or(DEFAULT_PAGE) {
            limit @ 1..=MAX_PAGE => Ok(Self(Paging { limit, offset: offset.unwrap_or(0).into() })),
            _ => Err(invalid(format!("`limit` must be from 1 to {MAX_PAGE}")).into()),
        }
    }
}

/// Without the library's own preamble.
fn cause_of(fault: &dyn std::error::Error) -> String {
    fault.source().unwrap_or(fault).to_string()
}

pub fn invalid(why: impl Display) -> Error {
    let why = why.to_string();
    Error::new(Code::InvalidRequest, inert_line(&shortened(&why, 400)), "see /api/v1/openapi.json")
}
