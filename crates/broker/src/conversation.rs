//! The HTTP requests on one connection from a sandbox.

use std::convert::Infallible;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Mutex;

use crate::decision::Access;
use crate::denial::Reason;
use crate::dial::{self, Stream};
use crate::egress::Egress;
use crate::forward::Origin;
use crate::read::Read;
use crate::registry::Credential;
use crate::reply::{self, Refusal, Reply};
use crate::screen::screen;
use crate::target::{HTTP_PORT, HTTPS_PORT, Names, Scheme, Site, Target};
use crate::tunnel::{BUFFER_BYTES, HEAD_TIMEOUT, Server, Tunnel};

/// The tunnel that requests come through.
pub struct Inside {
    pub site: Site,
    pub names: Names,
}

/// What one request leaves for the next.
struct Conversation<'a> {
    egress: &'a Egress,
    inside: Option<Inside>,
    origin: Option<Origin>,
    granted: Option<(OnUpgrade, Target, Server)>,
}

/// Answers requests until the connection ends or becomes a tunnel.
pub async fn as_proxy(egress: &Egress, client: Stream) -> Option<Tunnel> {
    let conversation = Conversation { egress, inside: None, origin: None, granted: None };
    let (upgrade, target, server) = conversation.hold(client).await?.granted?;
    let client = Box::new(TokioIo::new(upgrade.await.ok()?));
    Some(Tunnel { client, target, names: Names::Exact, server: Some(server) })
}

pub async fn inside(egress: &Egress, client: Stream, inside: Inside, origin: Option<Origin>) {
    Conversation { egress, inside: Some(inside), origin, granted: None }.hold(client).await;
}

impl Conversation<'_> {
    async fn hold(self, client: Stream) -> Option<Self> {
        let conversation = Mutex::new(self);
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(conversation.lock().await.answer(request).await)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(BUFFER_BYTES)
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(client), service);
        connection.with_upgrades().await.ok()?;
        Some(conversation.into_inner())
    }

    async fn answer(&mut self, request: Request<Incoming>) -> Reply {
        let outcome = if request.method() == Method::CONNECT && self.inside.is_none() {
            self.open_tunnel(request).await
        } else {
            self.forward(request).await
        };
        outcome.unwrap_or_else(|refusal| {
            if let Refusal::Denied(target, reason) = &refusal {
                self.egress.denials.report(target, reason);
            }
            refusal.reply()
        })
    }

    async fn open_tunnel(&mut self, request: Request<Incoming>) -> Result<Reply, Refusal> {
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let target = parse_target(authority, HTTPS_PORT)?;
        let server = Server::dial(self.egress, &target).await?;
        self.granted = Some((hyper::upgrade::on(request), target, server));
        Ok(reply::tunnel_opened())
    }

    async fn forward(&mut self, request: Request<Incoming>) -> Result<Reply, Refusal> {
        let (egress, site) = (self.egress, site_of(&request, self.inside.as_ref())?);
        let credential = egress.upstream.registries().credential_for(&site, request.uri().path());
        let origin = self.origin_for(&site).await?;
        let takes_credential = credential.is_some() && egress.reads.is_read(&site, &request);
        if origin.access() == Access::Full && !takes_credential {
            let reply = origin.send(request.map(Either::Left)).await;
            return reply.map_err(|cause| Refusal::unreachable(&site.target, cause));
        }
        let read = egress.reads.accept(&site, request).await;
        let read = read.map_err(|reason| Refusal::Denied(site.target.clone(), reason))?;
        let reply = self.send_read(&site, &read, credential).await?;
        egress.reads.learn(&site, &read, &reply);
        Ok(match credential {
            Some(credential) => screen(reply, credential),
            None => reply,
        })
    }

    async fn send_read(
        &mut self,
        site: &Site,
        read: &Read,
        credential: Option<&Credential>,
    ) -> Result<Reply, Refusal> {
        if let Ok(reply) = self.origin_for(site).await?.send(read.to_request(credential)).await {
            return Ok(reply);
        }
        // A server may close an idle connection just as it is used, and a read is safe to repeat.
        self.origin = None;
        let reply = self.origin_for(site).await?.send(read.to_request(credential)).await;
        reply.map_err(|cause| Refusal::unreachable(&site.target, cause))
    }

    async fn origin_for(&mut self, site: &Site) -> Result<&mut Origin, Refusal> {
        if let Some(mut origin) = self.origin.take()
            && origin.is_ready_for(site).await
        {
            return Ok(self.origin.insert(origin));
        }
        Ok(self.origin.insert(connect(self.egress, site).await?))
    }
}

pub async fn connect(egress: &Egress, site: &Site) -> Result<Origin, Refusal> {
    let target = &site.target;
    let unreachable = |cause| Refusal::unreachable(target, cause);
    if site.scheme == Scheme::Https {
        let server = Server::dial(egress, target).await?;
        return server.into_origin(egress, site).await.map_err(unreachable);
    }
    let proxy = egress.upstream.proxies().for_request(target);
    let (admitted, proxy) = egress.admit(target, proxy).await?;
    let access = admitted.access();
    let stream = dial::for_requests(admitted, proxy.as_ref()).await.map_err(unreachable)?;
    egress.note_reached(target);
    Origin::over(stream, site.clone(), access, proxy).await.map_err(unreachable)
}

/// Where a request goes. Its URL, its `Host` and the tunnel that it came through must agree.
fn site_of(request: &Request<Incoming>, inside: Option<&Inside>) -> Result<Site, Refusal> {
    // A proxy answers TRACE with the request that it got, password and all.
    if matches!(*request.method(), Method::TRACE | Method::CONNECT) {
        return Err(Refusal::Malformed("its method is not supported here"));
    }
    let uri = request.uri();
    let in_url = match uri.authority() {
        Some(_) if uri.scheme_str() != Some("http") => {
            return Err(Refusal::Malformed("any URL but an http:// one needs CONNECT"));
        }
        Some(authority) => Some(parse_target(authority.as_str(), HTTP_PORT)?),
        None => None,
    };
    let (site, names) = match (inside, &in_url) {
        (Some(Inside { site, names }), _) => (site.clone(), *names),
        (None, Some(target)) => {
            (Site { scheme: Scheme::Http, target: target.clone() }, Names::Exact)
        }
        (None, None) => return Err(Refusal::Malformed("a request to a proxy needs a whole URL")),
    };
    let in_headers = (request.headers().get_all(HOST).iter())
        .map(|value| parse_target(value.to_str().unwrap_or_default(), site.target.port))
        .collect::<Result<Vec<_>, _>>()?;
    match in_url.into_iter().chain(in_headers).find(|named| !names.agree(named, &site.target)) {
        Some(other) => Err(Refusal::Denied(other, Reason::OtherHost(site.target))),
        None => Ok(site),
    }
}

fn parse_target(authority: &str, default_port: u16) -> Result<Target, Refusal> {
    Target::parse(authority, default_port).ok_or(Refusal::Malformed("its host is not valid"))
}
