//! A real HTTP server that plays a [`Script`] in any of the three wire formats.

mod client;
mod fault;
mod head;
mod history;
mod request;
mod script;
mod server;
mod step;
mod stream;
mod whole;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::sync::oneshot;

pub use fault::Fault;
pub use head::Purpose;
pub use request::{Request, ToolResult};
pub use script::Script;
use server::Stage;
pub use step::{Release, Step, Tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    Messages,
    Responses,
    Chat,
}

impl Wire {
    pub const ALL: [Self; 3] = [Self::Messages, Self::Responses, Self::Chat];

    /// The first two cost $2 for a million input tokens and $10 for output; the last is unpriced.
    pub fn model(self) -> &'static str {
        match self {
            Self::Messages => "anthropic/claude-sonnet-5-6",
            Self::Responses => "openai/gpt-6.2-sol",
            Self::Chat => "openai-compatible/scripted",
        }
    }
}

/// Serves on loopback from a thread of its own, until it is dropped.
pub struct ScriptedModel {
    address: SocketAddr,
    stage: Arc<Stage>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl ScriptedModel {
    /// The key in [`env`](Self::env). [`Fault::BadKey`] repeats it, as a careless provider might.
    pub const KEY: &str = "scripted-model-key-7c1f09d2b6e4";

    pub fn start(script: Script) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let address = listener.local_addr().expect("a bound address");
        let stage = Arc::new(Stage::new(script));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn({
            let stage = stage.clone();
            move || server::serve(listener, stage, stopped)
        });
        Self { address, stage, running: Some((stop, thread)) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The variables that point Lockwork at this server.
    pub fn env(&self, wire: Wire) -> Vec<(String, String)> {
        let (maker, path) = match wire {
            Wire::Messages => ("ANTHROPIC", ""),
            Wire::Responses | Wire::Chat => ("OPENAI", "/v1"),
        };
        vec![
            ("LOCKWORK_MODEL".to_owned(), wire.model().to_owned()),
            (format!("{maker}_API_KEY"), Self::KEY.to_owned()),
            (format!("{maker}_BASE_URL"), format!("http://{}{path}", self.address)),
            ("NO_PROXY".to_owned(), self.address.ip().to_string()),
        ]
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.stage.requests()
    }

    pub fn requests_for(&self, purpose: Purpose) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.purpose == purpose).collect()
    }

    /// The usage that all replies so far have reported, or were about to when they were cut.
    pub fn tokens_served(&self) -> Tokens {
        self.requests().iter().fold(Tokens::default(), |sum, Request { served, .. }| Tokens {
            input: sum.input + served.input,
            output: sum.output + served.output,
            cache_read: sum.cache_read + served.cache_read,
            cache_write: sum.cache_write + served.cache_write,
        })
    }

    /// The headers of each request for the list of models, which only [`KEY`](Self::KEY) may see.
    pub fn listings(&self) -> Vec<axum::http::HeaderMap> {
        self.stage.listings()
    }

    /// Blocks until request `number`, counted from 1, has arrived.
    pub fn wait_for_request(&self, number: usize) -> Request {
        self.stage.wait_for(number, |_| true)
    }

    /// Blocks until the reply to request `number` has ended, or its client has left.
    pub fn wait_until_finished(&self, number: usize) -> Request {
        self.stage.wait_for(number, |request| request.finished.is_some())
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
