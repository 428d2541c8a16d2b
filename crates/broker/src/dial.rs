//! Opening connections, directly or through the host's proxy.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::decision::Admitted;
use crate::proxy::Proxy;
use crate::target::{Host, Target};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long one address is tried alone, so that a dead IPv6 route costs little.
const HEAD_START: Duration = Duration::from_millis(250);

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

/// A stream that takes HTTP requests for the target: to itself, or to the proxy.
pub async fn for_requests(admitted: Admitted, proxy: Option<&Proxy>) -> io::Result<Stream> {
    Ok(Box::new(match proxy {
        Some(proxy) => {
            admitted.for_proxy()?;
            to_proxy(proxy).await?
        }
        None => directly(admitted).await?,
    }))
}

/// A stream whose other end is the target.
pub async fn for_tunnel(admitted: Admitted, proxy: Option<&Proxy>) -> io::Result<Stream> {
    match proxy {
        Some(proxy) => timeout(2 * CONNECT_TIMEOUT, through(proxy, admitted.for_proxy()?)).await?,
        None => Ok(Box::new(directly(admitted).await?)),
    }
}

async fn directly(admitted: Admitted) -> io::Result<TcpStream> {
    let port = admitted.target().port;
    first_to_answer(admitted.into_addresses()?, port).await
}

async fn to_proxy(proxy: &Proxy) -> io::Result<TcpStream> {
    let connect = async {
        let addresses = match &proxy.address.host {
            Host::Address(address) => vec![*address],
            Host::Name(name) => timeout(CONNECT_TIMEOUT, lookup_host((name.as_str(), 0)))
                .await??
                .map(|address| address.ip())
                .collect(),
        };
        first_to_answer(addresses, proxy.address.port).await
    };
    connect.await.map_err(|error| {
        io::Error::other(format!("the proxy in the user's {} failed: {error}", proxy.variable))
    })
}

async fn through(proxy: &Proxy, target: &Target) -> io::Result<Stream> {
    let mut request = Request::connect(target.authority()).header(HOST, target.authority());
    if let Some(authorization) = &proxy.authorization {
        request = request.header(PROXY_AUTHORIZATION, authorization);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(to_proxy(proxy).await?))
        .await
        .map_err(io::Error::other)?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
    let response = sender.send_request(request).await.map_err(io::Error::other)?;
    match response.status() {
        status if status.is_success() => {
            let tunnel = hyper::upgrade::on(response).await.map_err(io::Error::other)?;
            Ok(Box::new(TokioIo::new(tunnel)))
        }
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(proxy.wrong_password()),
        status => Err(io::Error::other(format!("the user's proxy answered {status}"))),
    }
}

async fn first_to_answer(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let race = async {
        let (mut untried, mut attempts) = (addresses.into_iter(), JoinSet::new());
        let mut failure = io::Error::other("it has no address");
        loop {
            if let Some(address) = untried.next() {
                attempts.spawn(TcpStream::connect((address, port)));
            }
            tokio::select! {
                attempt = attempts.join_next() => match attempt.transpose()? {
                    Some(Ok(stream)) => return Ok(stream),
                    Some(Err(error)) => failure = error,
                    None => return Err(failure),
                },
                () = sleep(HEAD_START), if untried.len() > 0 => {}
            }
        }
    };
    let stream = timeout(CONNECT_TIMEOUT, race).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}
