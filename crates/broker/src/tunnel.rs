//! A connection to one target. It carries TLS or plain HTTP, since only there can the site's name
//! be checked.

use std::io::{self, Cursor};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use crate::conversation::{self, Inside};
use crate::decision::Access;
use crate::dial::{self, Stream};
use crate::egress::Egress;
use crate::forward::Origin;
use crate::hello::{self, Hello};
use crate::reply::Refusal;
use crate::target::{Host, Names, Scheme, Site, Target};

/// For a request's head, a TLS hello or a handshake.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// It bounds a request's head too.
pub const BUFFER_BYTES: usize = 64 << 10;

pub struct Tunnel {
    pub client: Stream,
    pub target: Target,
    pub names: Names,
    /// Without one, each request tries again, and is told why it fails.
    pub server: Option<Server>,
}

/// A stream to a target that the rules allow.
pub struct Server {
    stream: Stream,
    access: Access,
}

impl Server {
    pub async fn dial(egress: &Egress, target: &Target) -> Result<Self, Refusal> {
        let proxy = egress.upstream.proxies().for_tunnel(target);
        let (admitted, proxy) = egress.admit(target, proxy).await?;
        let access = admitted.access();
        let stream = dial::for_tunnel(admitted, proxy.as_ref()).await;
        let stream = stream.map_err(|cause| Refusal::unreachable(target, cause))?;
        egress.note_reached(target);
        Ok(Self { stream, access })
    }

    pub async fn into_origin(self, egress: &Egress, site: &Site) -> io::Result<Origin> {
        let stream = match site.scheme {
            Scheme::Http => self.stream,
            Scheme::Https => {
                timeout(HEAD_TIMEOUT, egress.upstream.secure(self.stream, &site.target.host))
                    .await??
            }
        };
        Origin::over(stream, site.clone(), self.access, None).await
    }
}

impl Tunnel {
    /// The client believes that it has reached the target itself.
    pub async fn from_loopback(egress: &Egress, target: &Target, client: Stream) -> Self {
        let server = Server::dial(egress, target).await.ok();
        Self { client, target: target.clone(), names: Names::AnyLocalhost, server }
    }

    pub async fn carry(self, egress: &Egress) -> io::Result<()> {
        let Self { client, target, names, server } = self;
        let mut client = BufReader::new(client);
        let first = timeout(HEAD_TIMEOUT, client.fill_buf()).await??.first().copied();
        if first != Some(hello::HANDSHAKE_RECORD) {
            let site = Site { scheme: Scheme::Http, target };
            let origin = origin_over(server, egress, &site).await;
            conversation::inside(egress, Box::new(client), Inside { site, names }, origin).await;
            return Ok(());
        }
        let hello = timeout(HEAD_TIMEOUT, Hello::read(&mut client)).await??;
        let asked = match hello.check(&target, names) {
            Ok(host) => host,
            Err((named, reason)) => {
                egress.denials.report(&named, &reason);
                client.write_all(&hello::ACCESS_DENIED).await?;
                return client.shutdown().await;
            }
        };
        let site = Site { scheme: Scheme::Https, target };
        let needs_credential = egress.upstream.registries().has_credential_for(&site);
        match server {
            Some(Server { stream, access: Access::Full }) if !needs_credential => {
                pass_through(client, &hello, stream).await
            }
            server => {
                let accept = accept(egress, client, hello, &asked);
                let (client, origin) = tokio::join!(accept, origin_over(server, egress, &site));
                conversation::inside(egress, client?, Inside { site, names }, origin).await;
                Ok(())
            }
        }
    }
}

async fn pass_through(
    mut client: BufReader<Stream>,
    hello: &Hello,
    mut server: Stream,
) -> io::Result<()> {
    server.write_all(&hello.bytes).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES)
        .await
        .map(drop)
}

/// Ends the client's TLS here, so that each of its requests can be judged.
async fn accept(
    egress: &Egress,
    client: BufReader<Stream>,
    hello: Hello,
    host: &Host,
) -> io::Result<Stream> {
    let acceptor = egress.authority()?.acceptor(host)?;
    let (from_client, to_client) = tokio::io::split(client);
    let client = tokio::io::join(Cursor::new(hello.bytes).chain(from_client), to_client);
    Ok(Box::new(timeout(HEAD_TIMEOUT, acceptor.accept(client)).await??))
}

async fn origin_over(server: Option<Server>, egress: &Egress, site: &Site) -> Option<Origin> {
    server?.into_origin(egress, site).await.ok()
}
