//! The proxy: the life of one connection from a sandbox.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::decision::{self, Admitted};
use crate::denial::{Denial, Denials};
use crate::dial::{self, Stream};
use crate::forward::{self, Origin};
use crate::hello::{self, Hello};
use crate::idle;
use crate::reply::{self, Refusal, Reply};
use crate::resolver::Resolver;
use crate::rules::Rules;
use crate::target::{HTTPS_PORT, Target};
use crate::upstream::{Proxy, Upstream};

/// For a request's head or a TLS hello to arrive.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
/// Where only the proxy can resolve names, every connection may wait this long.
const LOOKUP_TIMEOUT_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// It bounds a request's head too.
const BUFFER_BYTES: usize = 64 << 10;

/// One run's way out.
#[derive(Clone)]
pub struct Egress {
    rules: Arc<Rules>,
    upstream: Upstream,
    resolver: Resolver,
    denials: Arc<Denials>,
    reached: Arc<std::sync::Mutex<BTreeSet<String>>>,
}

/// What one request leaves for the next on its connection.
#[derive(Default)]
struct Conversation {
    /// The target of the tunnel that the requests come through, if they do.
    inside: Option<Target>,
    origin: Option<Origin>,
    granted: Option<Tunnel>,
}

struct Tunnel {
    target: Target,
    client: OnUpgrade,
    server: Stream,
}

impl Egress {
    /// `on_denial` hears of each denial, up to a bound for this value and its clones.
    pub fn new(
        rules: Rules,
        upstream: Upstream,
        on_denial: impl Fn(Denial) + Send + Sync + 'static,
    ) -> Self {
        Self {
            rules: Arc::new(rules),
            upstream,
            resolver: Resolver::new(),
            denials: Arc::new(Denials::new(on_denial)),
            reached: Arc::default(),
        }
    }

    /// The hosts that took a connection, sorted and spelled as rules.
    pub fn reached(&self) -> Vec<String> {
        self.reached.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    fn note_reached(&self, target: &Target) {
        self.reached.lock().unwrap_or_else(PoisonError::into_inner).insert(target.to_string());
    }

    /// Serves a connection to its end. Dropping the future closes all that it opened.
    pub async fn serve(&self, connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (client, quiet) = idle::watch(connection, IDLE_TIMEOUT);
        let client: Stream = Box::new(client);
        let work = async {
            if let Some(tunnel) = self.converse(client, Conversation::default()).await {
                // A broken connection concerns only its two ends, which both see it close.
                let _ = self.carry(tunnel).await;
            }
        };
        tokio::select! {
            () = work => {}
            () = quiet => {}
        }
    }

    /// Answers requests until the connection ends or becomes a tunnel.
    async fn converse(&self, client: Stream, conversation: Conversation) -> Option<Tunnel> {
        let conversation = Mutex::new(conversation);
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.answer(request, &mut *conversation.lock().await).await)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(BUFFER_BYTES)
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(client), service);
        connection.with_upgrades().await.ok()?;
        conversation.into_inner().granted
    }

    async fn answer(&self, request: Request<Incoming>, conversation: &mut Conversation) -> Reply {
        let outcome = if request.method() == Method::CONNECT && conversation.inside.is_none() {
            self.open_tunnel(request).await.map(|tunnel| {
                conversation.granted = Some(tunnel);
                reply::tunnel_opened()
            })
        } else {
            self.forward(request, conversation).await
        };
        outcome.unwrap_or_else(|refusal| {
            if let Refusal::Denied(target, reason) = &refusal {
                self.denials.report(target, reason);
            }
            refusal.reply()
        })
    }

    async fn forward(
        &self,
        request: Request<Incoming>,
        conversation: &mut Conversation,
    ) -> Result<Reply, Refusal> {
        let target = forward::target_of(&request, conversation.inside.as_ref())?;
        let unreachable = |cause| Refusal::unreachable(&target, cause);
        if let Some(origin) = &mut conversation.origin
            && origin.is_ready_for(&target).await
        {
            return origin.send(request).await.map_err(unreachable);
        }
        let (admitted, proxy) = self.admit(&target, self.upstream.for_request(&target)).await?;
        let stream = dial::for_requests(admitted, proxy.as_ref()).await.map_err(unreachable)?;
        let origin = Origin::over(stream, target.clone(), proxy).await.map_err(unreachable)?;
        self.note_reached(&target);
        conversation.origin.insert(origin).send(request).await.map_err(unreachable)
    }

    async fn open_tunnel(&self, request: Request<Incoming>) -> Result<Tunnel, Refusal> {
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let target = forward::parse_target(authority, HTTPS_PORT)?;
        let (admitted, proxy) = self.admit(&target, self.upstream.for_tunnel(&target)).await?;
        let server = dial::for_tunnel(admitted, proxy.as_ref()).await;
        let server = server.map_err(|cause| Refusal::unreachable(&target, cause))?;
        self.note_reached(&target);
        Ok(Tunnel { target, client: hyper::upgrade::on(request), server })
    }

    /// The rules speak first, even if the host's proxy is unusable.
    async fn admit(
        &self,
        target: &Target,
        proxy: io::Result<Option<Proxy>>,
    ) -> Result<(Admitted, Option<Proxy>), Refusal> {
        let limit = if let Ok(None) = proxy { LOOKUP_TIMEOUT } else { LOOKUP_TIMEOUT_BEHIND_PROXY };
        let admitted =
            decision::admit(&self.rules, target, move |name| self.resolver.resolve(name, limit))
                .await
                .map_err(|reason| Refusal::Denied(target.clone(), reason))?;
        Ok((admitted, proxy.map_err(|cause| Refusal::unreachable(target, cause))?))
    }

    /// A tunnel carries TLS or plain HTTP, since only there can the site's name be checked.
    async fn carry(&self, Tunnel { target, client, mut server }: Tunnel) -> io::Result<()> {
        let mut client = BufReader::new(TokioIo::new(client.await.map_err(io::Error::other)?));
        let first = timeout(HEAD_TIMEOUT, client.fill_buf()).await??.first().copied();
        if first != Some(hello::HANDSHAKE_RECORD) {
            let origin = Some(Origin::over(server, target.clone(), None).await?);
            let conversation = Conversation { inside: Some(target), origin, granted: None };
            self.converse(Box::new(client), conversation).await;
            return Ok(());
        }
        let hello = timeout(HEAD_TIMEOUT, Hello::read(&mut client)).await??;
        if let Err((named, reason)) = hello.check(&target) {
            self.denials.report(&named, &reason);
            client.write_all(&hello::ACCESS_DENIED).await?;
            return client.shutdown().await;
        }
        server.write_all(&hello.bytes).await?;
        tokio::io::copy_bidirectional_with_sizes(
            &mut client,
            &mut server,
            BUFFER_BYTES,
            BUFFER_BYTES,
        )
        .await
        .map(drop)
    }
}
