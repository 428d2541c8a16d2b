//! A way to any forge, on which the call that opens a pull request can be stopped halfway.

use std::sync::{Arc, Mutex, mpsc};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use super::PATIENCE;
use crate::Stage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The forge never gets the call.
    BeforeOpening,
    /// The forge has answered.
    AfterOpening,
}

pub struct Relay {
    /// In place of the forge's own.
    pub site: String,
    held: mpsc::Receiver<Held>,
    _runtime: Runtime,
}

/// The connection of a caller who waits for an answer. On drop it is cut.
pub struct Held {
    _caller: TcpStream,
}

/// The first call springs it.
type Trap = Arc<Mutex<Option<(Moment, mpsc::Sender<Held>)>>>;

impl Relay {
    pub fn holding(stage: &dyn Stage, moment: Moment) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let site = format!("http://{}", socket.local_addr().unwrap());
        let (forge, (sender, held)) = (stage.site().replace("http://", ""), mpsc::channel());
        let trap = Trap::new(Mutex::new(Some((moment, sender))));
        runtime.spawn(async move {
            while let Ok((caller, _)) = socket.accept().await {
                tokio::spawn(pass_on(caller, forge.clone(), trap.clone()));
            }
        });
        Self { site, held, _runtime: runtime }
    }

    #[track_caller]
    pub fn wait(&self) -> Held {
        self.held.recv_timeout(PATIENCE).expect("a call that opens a pull request")
    }
}

async fn pass_on(mut caller: TcpStream, forge: String, trap: Trap) -> io::Result<()> {
    let mut forge = TcpStream::connect(forge).await?;
    let (mut asked, mut answered, mut sprung) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
    loop {
        tokio::select! {
            count = caller.read(&mut asked) => {
                let asked = &asked[..count?];
                if opens_a_pull(asked) {
                    sprung = trap.lock().unwrap().take();
                }
                if asked.is_empty() || matches!(sprung, Some((Moment::BeforeOpening, _))) {
                    break;
                }
                forge.write_all(asked).await?;
            }
            count = forge.read(&mut answered) => {
                let answered = &answered[..count?];
                if answered.is_empty() || sprung.is_some() {
                    break;
                }
                caller.write_all(answered).await?;
            }
        }
    }
    if let Some((_, test)) = sprung {
        test.send(Held { _caller: caller }).ok();
    }
    Ok(())
}

/// On loopback, a request's first line comes in one piece.
fn opens_a_pull(asked: &[u8]) -> bool {
    let mut words = asked.split(|it| *it == b' ');
    words.next() == Some(b"POST")
        && words
            .next()
            .is_some_and(|it| it.ends_with(b"/pulls") || it.ends_with(b"/merge_requests"))
}
