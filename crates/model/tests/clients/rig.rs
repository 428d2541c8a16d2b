use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use lockwork_core::{Ask, Charge, Error, EventSink, Grant, ReservationId, Result, RunEvent};
use lockwork_model::{
    AskError, Conversation, Ledger, Model, Providers, Reply, Settings, ToolResult, ToolSpec,
};
use lockwork_testkit::{Fault, Script, ScriptedModel, Step, Wire};
use serde_json::json;
use tokio_util::sync::CancellationToken;

/// A metered client of a scripted model.
pub struct Rig {
    pub server: Arc<ScriptedModel>,
    pub model: Model,
    pub books: Arc<Books>,
    pub interrupt: CancellationToken,
}

impl Rig {
    pub fn new(wire: Wire, script: Script) -> Self {
        Self::with_env(wire, ScriptedModel::start(script), &[])
    }

    pub fn with_env(wire: Wire, server: ScriptedModel, overrides: &[(&str, &str)]) -> Self {
        let books = Arc::new(Books::default());
        let overrides = overrides.iter().map(|&(name, value)| (name.into(), value.into()));
        let model =
            metered(server.env(wire).into_iter().chain(overrides), Settings::default(), &books);
        Self { server: Arc::new(server), model, books, interrupt: CancellationToken::new() }
    }

    pub async fn try_ask(&self, conversation: &Conversation) -> Result<Reply, AskError> {
        let outcome = self.model.ask(conversation, &self.interrupt).await;
        assert_eq!(self.books.open(), 0, "a reservation was left open");
        outcome
    }

    pub async fn reply(&self) -> Reply {
        self.try_ask(&conversation()).await.unwrap()
    }

    pub async fn error(&self) -> Error {
        match self.try_ask(&conversation()).await {
            Err(AskError::Failed(error)) => error,
            other => panic!("expected a failure, got {other:?}"),
        }
    }

    /// Asks, and answers each call as an agent would.
    pub async fn step(&self, conversation: &mut Conversation) -> Reply {
        let reply = self.try_ask(conversation).await.unwrap();
        let results = reply.tool_calls.iter().map(|call| ToolResult {
            id: call.id.clone(),
            text: call.arguments.clone().map_or_else(|reason| reason, |_| "ok".into()),
            is_error: call.arguments.is_err(),
        });
        conversation.push_reply(reply.clone());
        conversation.push_tool_results(results.collect());
        reply
    }

    pub async fn request_arrives(&self, number: usize) {
        let server = self.server.clone();
        tokio::task::spawn_blocking(move || server.wait_for_request(number)).await.unwrap();
    }
}

pub fn metered(
    env: impl IntoIterator<Item = (String, String)>,
    settings: Settings,
    books: &Arc<Books>,
) -> Model {
    let providers = Providers::new(env, settings);
    let name = providers.default_model().unwrap();
    let provider = providers.connect(&name).unwrap();
    Model::new(name, provider, books.clone(), books.clone())
}

pub fn tool(name: &str) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": {"command": {"type": "string"}}});
    ToolSpec { name: name.into(), description: "Does one thing.".into(), parameters }
}

pub fn conversation() -> Conversation {
    let mut conversation = Conversation::new("You fix code.", vec![tool("bash")]);
    conversation.push_user("Fix it.");
    conversation
}

/// A 200 with exactly this body.
pub fn raw_stream(body: impl Into<String>) -> Step {
    Step::fails(Fault::http(200, &[("content-type", "text/event-stream")], body))
}

/// A ledger and an event log that only take notes.
#[derive(Default)]
pub struct Books {
    pub allowance: Mutex<Allowance>,
    /// Canceled when the first retry is announced.
    pub retrying: CancellationToken,
    /// Canceled at the first charge.
    pub charged: CancellationToken,
    open: Mutex<HashSet<ReservationId>>,
    asks: Mutex<Vec<Ask>>,
    charges: Mutex<Vec<Charge>>,
    retries: Mutex<Vec<(String, u64)>>,
    other_events: Mutex<Vec<RunEvent>>,
}

#[derive(Clone, Default)]
pub enum Allowance {
    #[default]
    Plenty,
    OutputTokens(u64),
    Blocked,
    Spent(Error),
}

impl Books {
    pub fn open(&self) -> usize {
        self.open.lock().unwrap().len()
    }

    /// All but the retries.
    pub fn other_events(&self) -> Vec<RunEvent> {
        self.other_events.lock().unwrap().clone()
    }

    pub fn asks(&self) -> Vec<Ask> {
        self.asks.lock().unwrap().clone()
    }

    pub fn charges(&self) -> Vec<Charge> {
        self.charges.lock().unwrap().clone()
    }

    pub fn retry_reasons(&self) -> Vec<String> {
        self.retries.lock().unwrap().iter().map(|(reason, _)| reason.clone()).collect()
    }

    pub fn retry_waits(&self) -> Vec<u64> {
        self.retries.lock().unwrap().iter().map(|(_, millis)| *millis).collect()
    }
}

#[async_trait]
impl Ledger for Books {
    async fn reserve(&self, ask: &Ask) -> Result<Grant> {
        let allowance = self.allowance.lock().unwrap().clone();
        let output_tokens = match allowance {
            Allowance::Plenty => ask.wanted_output_tokens,
            Allowance::OutputTokens(tokens) => tokens,
            Allowance::Blocked => std::future::pending().await,
            Allowance::Spent(error) => return Err(error),
        };
        let reservation = ReservationId::random();
        self.open.lock().unwrap().insert(reservation);
        self.asks.lock().unwrap().push(*ask);
        Ok(Grant { reservation, output_tokens })
    }

    async fn settle(&self, reservation: ReservationId, charge: Charge) -> Result<()> {
        assert!(self.open.lock().unwrap().remove(&reservation));
        self.charges.lock().unwrap().push(charge);
        self.charged.cancel();
        Ok(())
    }
}

impl EventSink for Books {
    fn emit(&self, event: RunEvent) {
        let RunEvent::Retry { reason, wait_millis } = event else {
            return self.other_events.lock().unwrap().push(event);
        };
        self.retries.lock().unwrap().push((reason, wait_millis));
        self.retrying.cancel();
    }
}
