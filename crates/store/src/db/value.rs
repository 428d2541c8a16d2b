//! How Rust values become parameters, and columns become Rust values.

use std::borrow::Cow;
use std::str::FromStr;

use jiff::Timestamp;
use lockwork_core::{
    Account, Actor, Code, DeliveryId, EndpointId, Error, OrgId, RepoId, RequestId, ReservationId,
    Result, RunId, RunStatus, TeamId, UserId,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// There is no conversion from `&str` on purpose: text from outside may hold a NUL, so it goes in
/// as JSON or as bytes.
pub(crate) enum Value<'a> {
    Null,
    Int(i64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
}

impl Value<'_> {
    pub fn json(value: &impl Serialize) -> Result<Self> {
        serde_json::to_string(value).map(|json| Self::Text(json.into())).map_err(Error::internal)
    }
}

/// Saturates: a provider may report any number.
impl From<u64> for Value<'_> {
    fn from(count: u64) -> Self {
        Self::Int(count.try_into().unwrap_or(i64::MAX))
    }
}

impl From<Timestamp> for Value<'_> {
    fn from(time: Timestamp) -> Self {
        Self::Int(time.as_microsecond())
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

macro_rules! stored_as_text {
    ($($type:ty),* => $spell:expr) => {$(
        impl From<$type> for Value<'_> {
            fn from(value: $type) -> Self {
                Self::Text($spell(&value).into())
            }
        }
    )*};
}

stored_as_text!(RunId, RequestId, ReservationId, OrgId, TeamId, UserId, RepoId => ToString::to_string);
stored_as_text!(DeliveryId, EndpointId => ToString::to_string);
stored_as_text!(Actor => |actor: &Actor| actor.id());
stored_as_text!(Account, RunStatus => <&'static str>::from);

/// A row's columns, which are taken from left to right.
pub(crate) struct Row<'a>(std::vec::IntoIter<Value<'a>>);

impl<'a> Row<'a> {
    pub fn new(columns: Vec<Value<'a>>) -> Self {
        Self(columns.into_iter())
    }

    /// NULL counts as nothing, as from an aggregate or an outer join that found no row.
    pub fn count(&mut self) -> Result<u64> {
        Ok(self.nullable(|row| row.int()?.try_into().map_err(damaged))?.unwrap_or(0))
    }

    pub fn time(&mut self) -> Result<Timestamp> {
        Timestamp::from_microsecond(self.int()?).map_err(damaged)
    }

    pub fn parsed<T: FromStr<Err: ToString>>(&mut self) -> Result<T> {
        self.text()?.parse().map_err(damaged)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.text()?).map_err(damaged)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        match self.0.next() {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => Err(damaged("expected bytes")),
        }
    }

    /// Text that was stored as bytes.
    pub fn string(&mut self) -> Result<String> {
        str::from_utf8(self.bytes()?).map(str::to_owned).map_err(damaged)
    }

    pub fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if let [Value::Null, ..] = self.0.as_slice() {
            self.0.next();
            return Ok(None);
        }
        read(self).map(Some)
    }

    fn int(&mut self) -> Result<i64> {
        match self.0.next() {
            Some(Value::Int(int)) => Ok(int),
            _ => Err(damaged("expected a number")),
        }
    }

    fn text(&mut self) -> Result<Cow<'a, str>> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(damaged("expected text")),
        }
    }
}

pub(super) fn damaged(cause: impl ToString) -> Error {
    Error::new(
        Code::StoreUnavailable,
        format!("the store is damaged: {}", cause.to_string()),
        "restore it from a backup, or set LOCKWORK_HOME to a new folder",
    )
}
