//! Programs whose input and output are carried to the host as they come.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::future::pending;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, sink};
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::sync::CancellationToken;

use super::commands::{Child, Commands, pipe_from_child, pipe_to_child};
use super::output::CHUNK_BYTES;
use crate::protocol::{self, ENDING, KEPT_ERROR_BYTES};
use crate::{Exit, Failure, Output, Spawn};

/// How long a program has to exit, once the host waits for that.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Spawned {
    unattached: RefCell<HashMap<u64, oneshot::Sender<yamux::Stream>>>,
}

struct Pipes {
    input: pipe::Sender,
    output: pipe::Receiver,
    errors: pipe::Receiver,
}

impl Spawned {
    /// Runs a program for no longer than the host holds `call`.
    pub async fn keep(
        &self,
        commands: &Commands,
        spawn: &Spawn,
        call: yamux::Stream,
    ) -> io::Result<()> {
        let (mut from_host, mut to_host) = tokio::io::split(call.compat());
        let (child, Pipes { input, output, errors }) = match start(commands, spawn).await {
            Ok(started) => started,
            Err(failure) => {
                to_host.write_all(&protocol::encode(&Err::<u64, _>(failure))?).await?;
                return to_host.shutdown().await;
            }
        };
        let number = child.number;
        let (attach, attached) = oneshot::channel();
        self.unattached.borrow_mut().retain(|_, waiting| !waiting.is_closed());
        self.unattached.borrow_mut().insert(number, attach);
        to_host.write_all(&protocol::encode(&Ok::<_, Failure>(number))?).await?;

        let is_awaited = CancellationToken::new();
        let let_go = async {
            while from_host.read_exact(&mut [0; ENDING.len()]).await.is_ok() {
                is_awaited.cancel();
            }
        };
        let talk = async {
            let streams = attached.await.map_err(io::Error::other)?;
            let (said, heard) = tokio::io::split(streams.compat());
            let report = async {
                let ending = follow(child, (output, heard), errors, &is_awaited).await;
                to_host.write_all(&protocol::encode(&ending)?).await
            };
            tokio::try_join!(report, feed(said, input))?;
            // Dropping the call now would reset it under the host's last word.
            pending().await
        };
        tokio::select! {
            () = let_go => Ok(()),
            failed = talk => failed,
        }
    }

    pub fn attach(&self, number: u64, streams: yamux::Stream) -> io::Result<()> {
        let waiting = self.unattached.borrow_mut().remove(&number);
        waiting.and_then(|it| it.send(streams).ok()).ok_or(io::ErrorKind::NotFound.into())
    }
}

async fn start<'a>(commands: &'a Commands, spawn: &Spawn) -> Result<(Child<'a>, Pipes), Failure> {
    let pipes = || io::Result::Ok((pipe_to_child()?, pipe_from_child()?, pipe_from_child()?));
    let ((input, stdin), (output, stdout), (errors, stderr)) =
        pipes().map_err(|error| Failure::io("a pipe", &error))?;
    let streams = [stdin, stdout, stderr].map(Into::into);
    let child = commands.start_child(&spawn.argv, &spawn.env, streams).await?;
    Ok((child, Pipes { input, output, errors }))
}

async fn feed(from_host: impl AsyncRead + Unpin, mut input: pipe::Sender) -> io::Result<()> {
    let mut from_host = BufReader::with_capacity(CHUNK_BYTES, from_host);
    let _ = copy_buf(&mut from_host, &mut input).await;
    drop(input);
    // The host must not wait for credit that a closed pipe would never give.
    copy_buf(&mut from_host, &mut sink()).await.map(drop)
}

/// Returns when the program and its family are dead, and its output has been sent.
async fn follow(
    mut child: Child<'_>,
    (output, mut to_host): (pipe::Receiver, impl AsyncWrite + Unpin),
    errors: pipe::Receiver,
    is_awaited: &CancellationToken,
) -> Output {
    let is_dead = CancellationToken::new();
    let life = async {
        let overdue = async {
            is_awaited.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let exit = tokio::select! {
            exit = child.exit() => exit,
            () = overdue => Exit::TimedOut,
        };
        let exceeded = child.kill().await;
        is_dead.cancel();
        (exit, exceeded)
    };
    let forward = async {
        let mut output = Outflow::new(output, &is_dead);
        while let Some(chunk) = output.next().await
            && to_host.write_all(chunk).await.is_ok()
        {}
        let _ = to_host.shutdown().await;
    };
    let keep_errors = async {
        let (mut errors, mut kept, mut total) =
            (Outflow::new(errors, &is_dead), VecDeque::new(), 0);
        while let Some(chunk) = errors.next().await {
            total += chunk.len() as u64;
            kept.extend(chunk);
            kept.drain(..kept.len().saturating_sub(KEPT_ERROR_BYTES));
        }
        (Vec::from(kept).into(), total)
    };
    let ((exit, exceeded), (), (head, total_bytes)) = tokio::join!(life, forward, keep_errors);
    let tail = Default::default();
    Output { exit, head, tail, total_bytes, full_output_path: None, saved_bytes: 0, exceeded }
}

/// A pipe that ends with what it holds at its program's death, whoever else still has it open.
struct Outflow<'a> {
    pipe: pipe::Receiver,
    is_dead: &'a CancellationToken,
    has_ended: bool,
    chunk: Vec<u8>,
}

impl<'a> Outflow<'a> {
    fn new(pipe: pipe::Receiver, is_dead: &'a CancellationToken) -> Self {
        Self { pipe, is_dead, has_ended: false, chunk: vec![0; CHUNK_BYTES] }
    }

    async fn next(&mut self) -> Option<&[u8]> {
        if self.has_ended {
            return None;
        }
        let count = match self.is_dead.run_until_cancelled(self.pipe.read(&mut self.chunk)).await {
            Some(count) => count.ok()?,
            None => {
                self.has_ended = true;
                self.chunk.resize(rustix::io::ioctl_fionread(&self.pipe).ok()? as usize, 0);
                rustix::io::read(&self.pipe, &mut self.chunk[..]).ok()?
            }
        };
        (count > 0).then(|| &self.chunk[..count])
    }
}
