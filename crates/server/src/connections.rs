//! Accepting connections, within bounds on their number and on a request's head.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus::IntGauge;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Bounds;

const MAX_HEAD_BYTES: usize = 64 << 10;
/// A burst of new clients must fit, or each of the rest loses a second.
const BACKLOG: u32 = 4096;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Once `closing` is cancelled, it returns when the answers under way have ended. Dropping it cuts
/// them.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    bounds: Bounds,
    open: IntGauge,
    closing: CancellationToken,
) {
    let mut http = http1::Builder::new();
    // It also closes a connection that is idle between requests.
    http.timer(TokioTimer::new()).header_read_timeout(bounds.request_time);
    http.max_header_size(MAX_HEAD_BYTES);
    let (router, mut connections) = (Arc::new(TowerToHyperService::new(router)), JoinSet::new());
    loop {
        open.set(connections.len() as i64);
        let (stream, peer) = tokio::select! {
            biased;
            () = closing.cancelled() => break,
            Some(_) = connections.join_next() => continue,
            // The others wait in the kernel's queue.
            accepted = Listener::accept(&mut listener), if connections.len() < bounds.connections => {
                accepted
            }
        };
        tune(&stream);
        let (router, closing) = (router.clone(), closing.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.call(request)
        });
        let connection = http.serve_connection(TokioIo::new(stream), service);
        connections.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            match closing.run_until_cancelled(connection.as_mut()).await {
                Some(Ok(())) => {}
                Some(Err(cause)) => tracing::debug!(%peer, %cause, "connection closed"),
                None => {
                    connection.as_mut().graceful_shutdown();
                    connection.await.ok();
                }
            }
        });
        if connections.len() == bounds.connections {
            tracing::warn!(limit = bounds.connections, "further connections must wait");
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

fn tune(stream: &TcpStream) {
    /// Else a client that stops reading, or vanishes, would keep its place.
    const MAX_STALL: Duration = Duration::from_secs(300);
    stream.set_nodelay(true).ok();
    #[cfg(target_os = "linux")]
    rustix::net::sockopt::set_tcp_user_timeout(stream, MAX_STALL.as_millis() as u32).ok();
}
