//! A spawned program, as the host holds it.

use std::future::pending;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::AsyncWriteExt as _;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt as _, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt};

use crate::client::{PATIENCE, settled};
use crate::link::Link;
use crate::protocol::{self, ENDING, ENVELOPE_BYTES, KEPT_ERROR_BYTES};
use crate::{GuestError, Output};

/// Reading gives the program's output, and writing its input, which a shutdown closes. Each waits
/// while the other end is behind. What is written after the program has stopped reading is lost.
///
/// When the program exits, or this is dropped, all that it started is killed.
#[derive(Debug)]
pub struct Process {
    link: Link,
    call: yamux::Stream,
    streams: Compat<yamux::Stream>,
    _turns: Option<OwnedSemaphorePermit>,
}

impl Process {
    pub(crate) fn new(
        link: Link,
        call: yamux::Stream,
        streams: yamux::Stream,
        turns: Option<OwnedSemaphorePermit>,
    ) -> Self {
        Self { link, call, streams: streams.compat(), _turns: turns }
    }

    /// Closes its input, and gives its exit with the last 16 KiB of its errors as `head`. Unread
    /// output is dropped. One that is still there after two seconds is killed, as timed out.
    pub async fn ending(self) -> Result<Output, GuestError> {
        let Self { link, mut call, mut streams, _turns } = self;
        let hang_up = async {
            let _ = streams.shutdown().await;
            let _ = tokio::io::copy(&mut streams, &mut tokio::io::sink()).await;
            pending().await
        };
        let reply = async {
            call.write_all(ENDING).await?;
            protocol::receive(&mut call, KEPT_ERROR_BYTES + ENVELOPE_BYTES).await.map(Ok)
        };
        let exchange = async {
            tokio::select! {
                reply = reply => reply,
                never = hang_up => never,
            }
        };
        settled(&link, PATIENCE, exchange).await
    }
}

impl AsyncRead for Process {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.streams).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Process {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.streams).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.streams).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.streams).poll_shutdown(cx)
    }
}
