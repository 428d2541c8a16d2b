//! What the broker itself says to a sandbox.

use std::fmt::Display;
use std::io;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::ext::ReasonPhrase;
use hyper::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, TRANSFER_ENCODING,
};
use hyper::http::response::Parts;
use hyper::{Response, StatusCode};

use crate::denial::Reason;
use crate::target::Target;

pub type ReplyBody = BoxBody<Bytes, io::Error>;
pub type Reply = Response<ReplyBody>;

/// Why a request was not passed on.
#[derive(Debug)]
pub enum Refusal {
    Malformed(&'static str),
    Denied(Target, Reason),
    Unreachable(Target, String),
}

impl Refusal {
    pub fn unreachable(target: &Target, cause: impl Display) -> Self {
        Self::Unreachable(target.clone(), cause.to_string())
    }

    pub fn reply(&self) -> Reply {
        match self {
            Self::Malformed(why) => {
                own(StatusCode::BAD_REQUEST, format!("Lockwork cannot pass this on: {why}."))
            }
            Self::Denied(target, reason) => {
                let advice = advice(target, reason);
                own(StatusCode::FORBIDDEN, format!("Lockwork denied {target}: {reason}. {advice}"))
            }
            Self::Unreachable(target, cause) => {
                own(StatusCode::BAD_GATEWAY, format!("Lockwork could not reach {target}: {cause}."))
            }
        }
    }
}

fn advice(target: &Target, reason: &Reason) -> String {
    let means = match reason {
        Reason::OtherTlsName(_) | Reason::NoTlsName | Reason::OtherHost(_) => {
            return "A request must name the host that it is sent to.".to_owned();
        }
        Reason::NoNetwork => "by changing network.mode".to_owned(),
        Reason::NotListed | Reason::PrivateAddress | Reason::Upload | Reason::LargeFetch => {
            format!("with --allow-host {target}")
        }
        Reason::GuardedAddress => "with --allow-host and that address".to_owned(),
    };
    format!("Only the user can allow it, {means}. Do without it, or say that you need it.")
}

pub fn tunnel_opened() -> Reply {
    Response::new(ReplyBody::default())
}

/// A reply with this head, and `text` instead of any body that the head tells of.
pub fn with_text(mut head: Parts, text: impl Into<Bytes>) -> Reply {
    for name in [CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING] {
        head.headers.remove(name);
    }
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    Response::from_parts(head, Full::new(text.into()).map_err(|never| match never {}).boxed())
}

fn own(status: StatusCode, text: String) -> Reply {
    let mut reply = with_text(Response::new(()).into_parts().0, format!("{text}\n"));
    *reply.status_mut() = status;
    // Of a refused CONNECT, programs show the status line at most.
    if let Ok(phrase) = ReasonPhrase::try_from(text) {
        reply.extensions_mut().insert(phrase);
    }
    reply
}
