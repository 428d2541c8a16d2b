//! A run's log from a server, across dropped connections and restarts.

use std::time::{Duration, Instant};

use futures::stream::{self, LocalBoxStream};
use futures::{StreamExt, TryStreamExt};
use lockwork_core::{Code, LoggedEvent, Result, Run, RunEvent, RunId};
use reqwest::header::{HeaderMap, HeaderName};
use sse_stream::SseByteStream;

use super::Log;
use crate::api::{Call, Connection};
use crate::terminal;

const PATIENCE: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

struct Reader<'a> {
    server: &'a Connection,
    run: String,
    /// Each event's data. An error is a broken connection.
    frames: LocalBoxStream<'static, Result<Option<String>, ()>>,
    last_seq: u64,
    /// The run had ended before this connection was made, so its clean end is the log's.
    had_ended: bool,
    is_done: bool,
}

pub async fn open(server: &Connection, run: RunId) -> Result<Log<'_>> {
    let frames = stream::empty().boxed_local();
    let mut reader = Reader {
        server,
        run: run.to_string(),
        frames,
        last_seq: 0,
        had_ended: false,
        is_done: false,
    };
    reader.connect().await?;
    let log = stream::try_unfold(reader, |mut reader| async {
        Ok(reader.next().await?.map(|event| (event, reader)))
    });
    Ok(log.boxed_local())
}

impl Reader<'_> {
    async fn connect(&mut self) -> Result<()> {
        let call = Call::get(&["workflow-runs", &self.run, "events"]);
        let resume = HeaderMap::from_iter([(
            HeaderName::from_static("last-event-id"),
            self.last_seq.into(),
        )]);
        let response = patiently(async || self.server.send(&call, resume.clone()).await).await?;
        self.frames = SseByteStream::new(response.bytes_stream())
            .map_ok(|it| it.data)
            .map_err(drop)
            .boxed_local();
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<LoggedEvent>> {
        while !self.is_done {
            match self.frames.next().await {
                Some(Ok(data)) => {
                    // A newer server may have events that this version does not know.
                    let logged =
                        data.and_then(|data| serde_json::from_str::<LoggedEvent>(&data).ok());
                    if let Some(logged) = logged.filter(|it| it.seq > self.last_seq) {
                        self.last_seq = logged.seq;
                        self.is_done = matches!(logged.event, RunEvent::Ended { .. });
                        return Ok(Some(logged));
                    }
                }
                // An old run's log is gone, and with it the event that ends it.
                None if self.had_ended => self.is_done = true,
                None | Some(Err(())) => {
                    tokio::time::sleep(FIRST_PAUSE).await;
                    let call = Call::get(&["workflow-runs", &self.run]);
                    let run: Run = patiently(async || self.server.ask(&call).await).await?;
                    self.had_ended = run.status.is_final();
                    self.connect().await?;
                }
            }
        }
        Ok(None)
    }
}

/// Repeats a read while the server is away.
pub async fn patiently<T>(read: impl AsyncFn() -> Result<T>) -> Result<T> {
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        match read().await {
            Err(error) if error.code == Code::ServerUnavailable && began.elapsed() < PATIENCE => {
                if pause == FIRST_PAUSE {
                    terminal::note(&format!("{}; trying again for 10 minutes", error.message));
                }
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            outcome => return outcome,
        }
    }
}
