//! The guest itself: the first process of a sandbox.

mod commands;
mod files;
mod lines;
mod output;
mod ports;
mod processes;
mod search;
mod side_work;
mod spawned;
mod walk;
mod watchdog;

use std::future::poll_fn;
use std::io;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use rustix::process::DumpableBehavior;
use serde::Serialize;
use tokio::io::BufStream;
use tokio::task::{LocalSet, spawn_local};
use tokio_util::compat::TokioAsyncReadCompatExt;

use self::commands::Commands;
use self::ports::Ports;
use self::spawned::Spawned;
pub use self::watchdog::Cgroup;
use crate::protocol::{self, MAX_REQUEST_BYTES, Request};
use crate::{Failure, WORKSPACE};

/// When a call that has no timeout of its own gives up: well before the host gives up on us.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Answers the host until `stream` closes. The caller then exits, which ends the whole sandbox.
pub fn serve(stream: UnixStream, cgroup: Option<Cgroup>) -> io::Result<()> {
    if !rustix::process::getpid().is_init() {
        // Anywhere else, the watchdog would count and kill processes that are not ours.
        return Err(io::Error::other("the guest must be the first process of a sandbox"));
    }
    // Otherwise a command could trace us, or reach our stream through /proc.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    std::env::set_current_dir(WORKSPACE)?;
    stream.set_nonblocking(true)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let mut stream = BufStream::new(tokio::net::UnixStream::from_std(stream)?).compat();
        protocol::greet(&mut stream).await?;
        protocol::expect_greeting(&mut stream).await?;
        let settings = protocol::receive(&mut stream, MAX_REQUEST_BYTES).await?;
        let commands = Commands::start(settings, cgroup)?;
        let ports = Rc::new(Ports::new());
        let spawned = Rc::new(Spawned::default());

        let mut host =
            yamux::Connection::new(stream, protocol::multiplexing(), yamux::Mode::Server);
        while let Some(Ok(call)) = poll_fn(|cx| host.poll_next_inbound(cx)).await {
            spawn_local(answer(call, Rc::clone(&commands), Rc::clone(&ports), Rc::clone(&spawned)));
        }
        Ok(())
    })
}

async fn answer(
    mut call: yamux::Stream,
    commands: Rc<Commands>,
    ports: Rc<Ports>,
    spawned: Rc<Spawned>,
) -> io::Result<()> {
    let request = match protocol::receive(&mut call, MAX_REQUEST_BYTES).await? {
        Request::Accept { port } => return ports.carry_next(port, call).await,
        Request::Spawn(spawn) => return spawned.keep(&commands, &spawn, call).await,
        Request::Attach { number } => return spawned.attach(number, call),
        request => request,
    };
    let mut unexpected = [0];
    let reply = tokio::select! {
        reply = perform(request, &commands, &ports) => reply?,
        _canceled = call.read(&mut unexpected) => return Ok(()),
    };
    call.write_all(&reply).await?;
    call.close().await
}

async fn perform(request: Request, commands: &Commands, ports: &Ports) -> io::Result<Vec<u8>> {
    match request {
        Request::Exec(exec) => protocol::encode(&commands.run(&exec).await),
        Request::Listen { port } => protocol::encode(&ports.listen(port)),
        Request::Accept { .. } | Request::Spawn(_) | Request::Attach { .. } => {
            Err(io::Error::other("a stream is not a call"))
        }
        Request::SideWork { base_sha } => {
            protocol::encode(&side_work::collect(commands, &base_sha).await)
        }
        Request::Find(sought) => on_path(sought.command.clone(), move |_| Ok(sought.find())).await,
        Request::ReadFile { path, max_bytes } => {
            on_path(path, move |path| files::read(path.as_ref(), max_bytes)).await
        }
        Request::ReadLines { path, range } => {
            on_path(path, move |path| lines::read(path.as_ref(), range)).await
        }
        Request::WriteFile { path, bytes } => {
            on_path(path, move |path| files::write(path.as_ref(), &bytes)).await
        }
        Request::ListDirectory { path, max_entries } => {
            on_path(path, move |path| files::list(path.as_ref(), max_entries)).await
        }
        Request::Search { pattern, path, limits } => match search::compile(&pattern) {
            Ok(regex) => {
                on_path(path, move |path| search::run(&regex, path.as_ref(), limits)).await
            }
            Err(failure) => protocol::encode(&Err::<(), _>(failure)),
        },
    }
}

async fn on_path<T: Serialize + Send + 'static>(
    path: String,
    work: impl FnOnce(&str) -> io::Result<T> + Send + 'static,
) -> io::Result<Vec<u8>> {
    let subject = if path.is_empty() { ".".to_owned() } else { path };
    let path = subject.clone();
    let result = on_thread(move || work(&path)).await;
    protocol::encode(&result.map_err(|error| Failure::io(&subject, &error)))
}

/// Unlike tokio's pool, this fails rather than panics at the process limit, and keeps no idle thread.
async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (done, result) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(done.send(work())))?;
    result.await.map_err(io::Error::other)?
}
