//! Passing HTTP requests on.

use std::io;

use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::header::{
    CONNECTION, CONTENT_LENGTH, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION,
    TRANSFER_ENCODING,
};
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio_util::task::AbortOnDropHandle;

use crate::decision::Access;
use crate::dial::Stream;
use crate::proxy::Proxy;
use crate::reply::{self, Reply};
use crate::target::Site;

const HOP_HEADERS: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "upgrade",
];

type OutgoingBody = Either<Incoming, Full<Bytes>>;
pub type Outgoing = Request<OutgoingBody>;

/// A connection that takes requests for one site.
pub struct Origin {
    site: Site,
    access: Access,
    /// Set if the other end is the host's proxy.
    proxy: Option<Proxy>,
    sender: SendRequest<OutgoingBody>,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

impl Origin {
    pub async fn over(
        stream: Stream,
        site: Site,
        access: Access,
        proxy: Option<Proxy>,
    ) -> io::Result<Self> {
        let (sender, connection) = Builder::new()
            .preserve_header_case(true)
            .title_case_headers(true)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        let _driver = AbortOnDropHandle::new(tokio::spawn(connection));
        Ok(Self { site, access, proxy, sender, _driver })
    }

    /// What the rules allow at the address that this connection went to.
    pub fn access(&self) -> Access {
        self.access
    }

    pub async fn is_ready_for(&mut self, site: &Site) -> bool {
        self.site == *site && self.sender.ready().await.is_ok()
    }

    pub async fn send(&mut self, mut request: Outgoing) -> io::Result<Reply> {
        self.address(&mut request).map_err(io::Error::other)?;
        let response = self.sender.send_request(request).await.map_err(io::Error::other)?;
        let (mut head, body) = response.into_parts();
        head.version = Version::HTTP_11;
        remove_hop_headers(&mut head.headers);
        let is_error = head.status.is_client_error() || head.status.is_server_error();
        match &self.proxy {
            Some(proxy) if head.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(proxy.wrong_password())
            }
            // A proxy's error page may quote the request, password and all.
            Some(Proxy { authorization: Some(_), .. }) if is_error => {
                Ok(reply::with_text(head, ""))
            }
            _ => Ok(Response::from_parts(head, body.map_err(io::Error::other).boxed())),
        }
    }

    /// Spells the target as it was checked, so that no later reader can take it for another.
    fn address(&self, request: &mut Outgoing) -> hyper::http::Result<()> {
        let (authority, uri) = (self.site.authority(), request.uri());
        let front =
            if self.proxy.is_some() { format!("http://{authority}") } else { String::new() };
        let path = uri.path().strip_prefix('/').unwrap_or_default();
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() = format!("{front}/{path}{query}").parse()?;
        *request.version_mut() = Version::HTTP_11;

        let headers = request.headers_mut();
        remove_hop_headers(headers);
        // The body is framed anew, so that no second request can hide in it.
        if headers.remove(TRANSFER_ENCODING).is_some() {
            headers.remove(CONTENT_LENGTH);
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        headers.insert(HOST, authority.try_into()?);
        if let Some(Proxy { authorization: Some(authorization), .. }) = &self.proxy {
            headers.insert(PROXY_AUTHORIZATION, authorization.clone());
        }
        Ok(())
    }
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let lists: Vec<HeaderValue> = headers.get_all(CONNECTION).iter().cloned().collect();
    let listed = lists.iter().filter_map(|list| list.to_str().ok()).flat_map(|it| it.split(','));
    for name in listed.map(str::trim).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}
