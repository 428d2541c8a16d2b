//! The bytes on the stream.
//!
//! Each end first sends a greeting, and the host its settings. From then on the stream is
//! multiplexed. A call is a substream with one request and one reply; resetting it cancels the call.
//! A connection is a substream too, which the host opens ahead: the guest never opens one.
//!
//! A spawned program takes two. The first is a call with two replies, the program's number and then
//! its end. The second is its input and output, and so may be half closed, which rules out a reset.

use std::io;

use bstr::BString;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Exec, LineRange, MAX_WRITE_BYTES, SearchLimits, Sought, Spawn};

const MAGIC: &[u8; 8] = b"lockwork";
const VERSION: u32 = 1;
const MAX_SUBSTREAMS: usize = 256;
/// Few enough that calls always find a substream. Further connections wait their turn.
pub const MAX_CONNECTIONS: usize = MAX_SUBSTREAMS / 2;
/// The answer to [`Request::Accept`], once a command has connected. Its bytes follow.
pub const ACCEPTED: &[u8] = b"+";
/// What the host sends on the call of a spawned program, once it waits for that to end.
pub const ENDING: &[u8] = b".";
/// How much of a spawned program's errors is kept.
pub const KEPT_ERROR_BYTES: usize = 16 << 10;

/// Room in a message for all but its payload.
pub const ENVELOPE_BYTES: usize = 16 << 10;
pub const MAX_REQUEST_BYTES: usize = MAX_WRITE_BYTES + ENVELOPE_BYTES;

/// The reply to a call is a `Result<_, Failure>` of what its method on `Guest` returns.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Exec(Exec),
    ReadFile { path: String, max_bytes: usize },
    ReadLines { path: String, range: LineRange },
    WriteFile { path: String, bytes: BString },
    ListDirectory { path: String, max_entries: usize },
    Search { pattern: String, path: String, limits: SearchLimits },
    SideWork { base_sha: String },
    Find(Sought),
    Listen { port: u16 },
    Accept { port: u16 },
    Spawn(Spawn),
    Attach { number: u64 },
}

pub fn multiplexing() -> yamux::Config {
    let mut config = yamux::Config::default();
    // Windows never grow, so a call buffers at most the default credit.
    config
        .set_max_num_streams(MAX_SUBSTREAMS)
        .set_max_connection_receive_window(Some(MAX_SUBSTREAMS * yamux::DEFAULT_CREDIT as usize));
    config
}

pub async fn greet(stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    stream.write_all(MAGIC).await?;
    stream.write_all(&VERSION.to_le_bytes()).await?;
    stream.flush().await
}

pub async fn expect_greeting(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
    if &read_array(stream).await? != MAGIC {
        return Err(io::Error::other("the other end does not speak Lockwork's protocol"));
    }
    match u32::from_le_bytes(read_array(stream).await?) {
        VERSION => Ok(()),
        other => Err(io::Error::other(format!(
            "the other end speaks version {other} of the protocol, not {VERSION}"
        ))),
    }
}

/// A message behind its length, so that it can leave in one write.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    const PREFIX: usize = size_of::<u32>();
    let mut bytes = postcard::to_extend(message, vec![0; PREFIX]).map_err(io::Error::other)?;
    let length = u32::try_from(bytes.len() - PREFIX).map_err(io::Error::other)?;
    bytes[..PREFIX].copy_from_slice(&length.to_le_bytes());
    Ok(bytes)
}

pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    max_bytes: usize,
) -> io::Result<T> {
    let length = u32::from_le_bytes(read_array(stream).await?) as usize;
    if length > max_bytes {
        return Err(io::Error::other(format!("a message of {length} bytes is too long")));
    }
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).await?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

async fn read_array<const N: usize>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
