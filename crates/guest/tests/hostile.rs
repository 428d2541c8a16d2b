//! The host's end, against a guest that lies or says nothing. The clock is tokio's paused one.

use std::future::poll_fn;
use std::time::Duration;

use futures::AsyncWriteExt as _;
use lockwork_core::{Code, Error};
use lockwork_guest::{Exec, Guest, GuestError, Settings, SideWork, Spawn};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio_util::compat::TokioAsyncReadCompatExt;

const GREETING: &[u8] = b"lockwork\x01\0\0\0";

async fn connect(greeting: &[u8]) -> (Result<Guest, Error>, DuplexStream) {
    let settings =
        Settings { env: [].into(), memory_bytes: 1, processes: 1, saved_output_bytes: 1 };
    let (ours, mut theirs) = tokio::io::duplex(1 << 16);
    theirs.write_all(greeting).await.unwrap();
    let guest = Guest::connect(ours, &settings).await;

    theirs.read_exact(&mut [0; GREETING.len()]).await.unwrap();
    let length = theirs.read_u32_le().await.unwrap();
    theirs.read_exact(&mut vec![0; length as usize]).await.unwrap();
    (guest, theirs)
}

/// A guest that gives every call the same bytes, and then says no more.
async fn answering(reply: Vec<u8>) -> Guest {
    let (guest, stream) = connect(GREETING).await;
    let mut host = yamux::Connection::new(stream.compat(), Default::default(), yamux::Mode::Server);
    tokio::spawn(async move {
        while let Some(Ok(mut call)) = poll_fn(|cx| host.poll_next_inbound(cx)).await {
            let reply = reply.clone();
            tokio::spawn(async move {
                let _ = call.write_all(&reply).await;
                std::future::pending::<()>().await;
            });
        }
    });
    guest.unwrap()
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

fn why_gone<T: std::fmt::Debug>(result: Result<T, GuestError>) -> String {
    match result {
        Err(GuestError::Gone(Error { code: Code::SandboxFailed, message, .. })) => message,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_or_missing_greeting_is_refused() {
    for (greeting, why) in [
        (&b"lockwork\x02\0\0\0"[..], "version 2"),
        (b"Welcome to Linux", "does not speak"),
        (b"lock", "stopped answering"),
    ] {
        let error = connect(greeting).await.0.unwrap_err();
        assert!(error.message.contains(why), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn silence_ends_a_call_after_its_own_timeout_and_all_later_ones_at_once() {
    let guest = answering(Vec::new()).await;
    let (began, timeout) = (tokio::time::Instant::now(), Duration::from_secs(3600));
    let why = why_gone(guest.exec(Exec { argv: Vec::new(), timeout, keep_bytes: 1 }).await);
    assert!(why.ends_with("stopped answering"), "{why}");
    assert_eq!(why_gone(guest.read_file("a", 1).await), why);
    assert_eq!(began.elapsed().as_secs(), 3662);
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_reads_nothing_cannot_block_a_write() {
    let (guest, _unread) = connect(GREETING).await;
    let why = why_gone(guest.unwrap().write_file("a", vec![0; 1 << 20]).await);
    assert!(why.ends_with("stopped answering"), "{why}");
}

#[tokio::test(start_paused = true)]
async fn a_reply_longer_than_was_asked_for_is_not_read() {
    let guest = answering(1_000_000_u32.to_le_bytes().into()).await;
    assert!(why_gone(guest.read_file("a", 1000).await).ends_with("is too long"));
}

#[tokio::test(start_paused = true)]
async fn garbage_ends_the_guest() {
    why_gone(answering(framed(&[0xff; 20])).await.read_file("a", 1000).await);

    let (guest, mut stream) = connect(GREETING).await;
    stream.write_all(&[0xff; 100]).await.unwrap();
    assert!(why_gone(guest.unwrap().read_file("a", 1).await).ends_with("its guest ended"));
}

#[tokio::test(start_paused = true)]
async fn side_work_is_bounded_whatever_is_offered() {
    let work = |name: String| SideWork { name, patch: "patch".into() };
    let mut offered = vec![work("long".repeat(100))];
    offered.extend(vec![work("short".into()); 1000]);
    let reply = postcard::to_stdvec(&Ok::<_, ()>(offered)).unwrap();
    let taken = answering(framed(&reply)).await.side_work("0").await.unwrap();
    assert_eq!(taken, vec![work("short".into()); SideWork::MAX_COUNT]);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_spawned_program_is_bounded_in_size_and_time() {
    let started = framed(&postcard::to_stdvec(&Ok::<u64, ()>(1)).unwrap());
    for (then, why) in [(&1_000_000_u32.to_le_bytes()[..], "is too long"), (b"", "answering")] {
        let guest = answering([&started, then].concat()).await;
        let process = guest.spawn(Spawn { argv: Vec::new(), env: [].into() }).await.unwrap();
        assert!(why_gone(process.ending().await).ends_with(why));
    }
}
