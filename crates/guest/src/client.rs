//! The calls that the host makes. Each bounds its reply in size and in time.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bstr::BString;
use futures::AsyncWriteExt;
use lockwork_core::Error;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, BufStream};
use tokio::sync::Semaphore;
use tokio_util::compat::TokioAsyncReadCompatExt;

use crate::error::broken;
use crate::link::Link;
use crate::protocol::{self, ENVELOPE_BYTES, MAX_CONNECTIONS, MAX_REQUEST_BYTES, Request};
use crate::{
    Exec, Failure, FailureKind, Finding, GuestError, LineRange, Lines, Listener, Listing,
    MAX_WRITE_BYTES, Matches, Output, Process, SearchLimits, Settings, SideWork, Sought, Spawn,
};

/// How long a guest may take, beyond a command's own timeout. It gives up on slow work sooner.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// If it was we who were suspended, by Ctrl-Z say, the reply is only waiting to be read.
const LAST_LOOK: Duration = Duration::from_secs(2);
/// Further calls wait their turn.
const MAX_CALLS: usize = 64;
/// What the numbers and lengths around one line or entry can take in a reply.
const ITEM_BYTES: usize = 48;
const MAX_FILE_NAME_BYTES: usize = 1024;
const MAX_FINDINGS_BYTES: usize = 256 << 10;

type Result<T> = std::result::Result<T, GuestError>;

/// The host's handle on a sandbox's guest. Calls may run at once, and dropping one cancels it.
///
/// Paths are those inside the sandbox; a relative one starts from [`WORKSPACE`](crate::WORKSPACE).
#[derive(Clone, Debug)]
pub struct Guest {
    link: Link,
    turns: Arc<Semaphore>,
    connection_slots: Arc<Semaphore>,
}

impl Guest {
    pub async fn connect(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        settings: &Settings,
    ) -> lockwork_core::Result<Self> {
        let mut stream = BufStream::new(stream).compat();
        let handshake = async {
            protocol::greet(&mut stream).await?;
            stream.write_all(&protocol::encode(settings)?).await?;
            stream.flush().await?;
            protocol::expect_greeting(&mut stream).await
        };
        within(PATIENCE, handshake).await?;
        Ok(Self {
            link: Link::new(stream),
            turns: Arc::new(Semaphore::new(MAX_CALLS)),
            connection_slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        })
    }

    /// Closes the stream. Every call, in flight or later, fails as gone with `reason`.
    pub fn close(&self, reason: Error) {
        self.link.close(reason);
    }

    /// Runs a command in the workspace, with no input and no terminal.
    ///
    /// It returns when the command itself exits; what that left in the background lives on. On
    /// timeout, or when this future is dropped, all that the command started is killed.
    pub async fn exec(&self, exec: Exec) -> Result<Output> {
        let (max_bytes, timeout) = (exec.keep_bytes, exec.timeout);
        self.call_for(Request::Exec(exec), max_bytes, timeout.saturating_add(PATIENCE)).await
    }

    /// Starts a program in the workspace, under the same limits as a command.
    pub async fn spawn(&self, spawn: Spawn) -> Result<Process> {
        let request = encoded(Request::Spawn(spawn))?;
        // One for each of its substreams.
        let turns = Arc::clone(&self.turns).acquire_many_owned(2).await.ok();
        let exchange = async {
            let mut call = self.link.open().await?;
            call.write_all(&request).await?;
            let number = match protocol::receive(&mut call, ENVELOPE_BYTES).await? {
                Ok(number) => number,
                Err(failure) => return Ok(Err(failure)),
            };
            let mut streams = self.link.open().await?;
            streams.write_all(&protocol::encode(&Request::Attach { number })?).await?;
            Ok(Ok(Process::new(self.link.clone(), call, streams, turns)))
        };
        settled(&self.link, PATIENCE, exchange).await
    }

    /// The whole file, or a failure of kind [`FailureKind::TooLarge`].
    pub async fn read_file(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>> {
        let request = Request::ReadFile { path: path.into(), max_bytes };
        self.call::<BString>(request, max_bytes).await.map(Vec::from)
    }

    pub async fn read_lines(&self, path: &str, range: LineRange) -> Result<Lines> {
        // Each line costs at least a byte of `max_bytes`.
        let items = range.max_lines.min(range.max_bytes).saturating_mul(ITEM_BYTES);
        let request = Request::ReadLines { path: path.into(), range };
        self.call(request, items.saturating_add(range.max_bytes)).await
    }

    /// Replaces the file in one step. It makes missing folders, keeps an existing file's mode, and
    /// writes through a symbolic link.
    pub async fn write_file(&self, path: &str, bytes: impl Into<Vec<u8>>) -> Result<()> {
        self.call(Request::WriteFile { path: path.into(), bytes: bytes.into().into() }, 0).await
    }

    pub async fn list_directory(&self, path: &str, max_entries: usize) -> Result<Listing> {
        let max_bytes = max_entries.saturating_mul(MAX_FILE_NAME_BYTES + ITEM_BYTES);
        self.call(Request::ListDirectory { path: path.into(), max_entries }, max_bytes).await
    }

    /// Finds a regular expression in a file, or in the text files beneath a folder. It obeys
    /// `.gitignore`, includes dotfiles, and skips `.git`.
    pub async fn search(&self, pattern: &str, path: &str, limits: SearchLimits) -> Result<Matches> {
        let items = limits.max_matches.min(limits.max_bytes).saturating_mul(ITEM_BYTES);
        let request = Request::Search { pattern: pattern.into(), path: path.into(), limits };
        self.call(request, items.saturating_add(limits.max_bytes)).await
    }

    /// What was stashed, or left on a branch that `HEAD` does not contain.
    pub async fn side_work(&self, base_sha: &str) -> Result<Vec<SideWork>> {
        let request = Request::SideWork { base_sha: base_sha.into() };
        let mut offered: Vec<SideWork> = self.call(request, SideWork::MAX_BYTES).await?;
        offered.retain(|work| work.name.len() <= SideWork::MAX_NAME_BYTES);
        offered.truncate(SideWork::MAX_COUNT);
        Ok(offered)
    }

    /// [`Sought::find`], among the sandbox's files.
    pub async fn find(&self, sought: Sought) -> Result<Vec<Finding>> {
        self.call(Request::Find(sought), MAX_FINDINGS_BYTES).await
    }

    /// Opens a port on the sandbox's loopback, whose connections come to the host.
    pub async fn listen(&self, port: u16) -> Result<Listener> {
        self.call::<()>(Request::Listen { port }, 0).await?;
        Ok(Listener::new(self.link.clone(), Arc::clone(&self.connection_slots), port))
    }

    async fn call<T: DeserializeOwned>(&self, request: Request, max_bytes: usize) -> Result<T> {
        self.call_for(request, max_bytes, PATIENCE).await
    }

    async fn call_for<T: DeserializeOwned>(
        &self,
        request: Request,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<T> {
        let request = encoded(request)?;
        let _turn = self.turns.acquire().await;
        let exchange = async {
            let mut stream = self.link.open().await?;
            stream.write_all(&request).await?;
            let max_bytes = max_bytes.saturating_add(ENVELOPE_BYTES);
            protocol::receive::<std::result::Result<T, Failure>>(&mut stream, max_bytes).await
        };
        settled(&self.link, patience, exchange).await
    }
}

fn encoded(request: Request) -> Result<Vec<u8>> {
    let encoded = protocol::encode(&request).ok();
    encoded.filter(|bytes| bytes.len() <= MAX_REQUEST_BYTES).ok_or_else(|| {
        let message = format!("at most {} MiB can be sent at once", MAX_WRITE_BYTES >> 20);
        GuestError::Failed(Failure::new(FailureKind::TooLarge, message))
    })
}

/// A guest that breaks off an exchange, or takes too long over it, is given up.
pub(crate) async fn settled<T>(
    link: &Link,
    patience: Duration,
    exchange: impl Future<Output = io::Result<std::result::Result<T, Failure>>>,
) -> Result<T> {
    match within(patience, exchange).await {
        Ok(reply) => reply.map_err(GuestError::Failed),
        Err(error) => Err(GuestError::Gone(link.close(error))),
    }
}

async fn within<T>(
    patience: Duration,
    exchange: impl Future<Output = io::Result<T>>,
) -> lockwork_core::Result<T> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WriteZero};
    let silence = async {
        tokio::time::sleep(patience).await;
        tokio::time::sleep(LAST_LOOK).await;
    };
    tokio::select! {
        result = exchange => result.map_err(|error| match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof | WriteZero => broken("its guest ended"),
            _ => broken(error),
        }),
        () = silence => Err(broken("its guest stopped answering")),
    }
}
