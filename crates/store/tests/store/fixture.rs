use std::path::PathBuf;

use jiff::Timestamp;
use lockwork_core::{
    Account, Ask, Budget, Deliver, Fit, Grant, Limits, RequestId, RunEvent, RunId, RunResult,
    RunSpec, RunStatus, Tenancy, Usd,
};
use lockwork_store::{Database, NewRun, Owner, Purse, Store};
use tempfile::TempDir;

pub const BUDGET: Budget = Budget { input_tokens: 1000, output_tokens: 1000, cost: None };
pub const ASK: Ask = Ask {
    input_tokens: 100,
    input_cost: Usd::from_nanos(1000),
    cost_per_output_token: Usd::from_nanos(10),
    wanted_output_tokens: 400,
    least_output_tokens: 100,
};

/// Room for one test's store, which nothing has opened yet.
pub enum Place {
    Sqlite(TempDir),
    Postgres(String),
}

impl Place {
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    /// A path or a URL.
    pub fn address(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("{}/home/store.db", folder.path().display()),
            Self::Postgres(url) => url.clone(),
        }
    }

    pub async fn open(&self) -> Store {
        Store::open(database(&self.address())).await.unwrap()
    }

    /// Runs SQL behind the store's back.
    pub async fn execute(&self, sql: &str) {
        match self {
            Self::Sqlite(_) => {
                rusqlite::Connection::open(self.address()).unwrap().execute_batch(sql).unwrap();
            }
            Self::Postgres(url) => crate::postgres::execute(url, sql).await,
        }
    }
}

pub fn database(address: &str) -> Database {
    if address.starts_with("postgres:") {
        Database::Postgres(address.into())
    } else {
        Database::Sqlite(PathBuf::from(address))
    }
}

pub fn spec(prompt: &str) -> RunSpec {
    RunSpec {
        agent: "implementer".into(),
        agent_pin: Default::default(),
        tenancy: Tenancy::LOCAL,
        repo_name: None,
        allow_public_hosts: Vec::new(),
        asked: Default::default(),
        prompt: prompt.into(),
        repo: "/srv/repo".into(),
        instructions: None,
        base_commit: None,
        allow_hosts: Vec::new(),
        sandbox: None,
        image: None,
        dirty: false,
        copy: Vec::new(),
        continues: None,
        follows: None,
        issue: None,
        asked_by: None,
        runtime: Default::default(),
        publishes: None,
        base_branch: Some("main".into()),
        deliver: Deliver::Branch,
        model: "anthropic/model".parse().unwrap(),
        limits: Limits { max_cost_usd: Some(Usd::from_nanos(70_000_000)), ..Limits::default() },
    }
}

pub async fn create(
    store: &Store,
    id: RunId,
    request: RequestId,
    title: &str,
    spec: &RunSpec,
) -> lockwork_core::Result<()> {
    store
        .create_run(
            NewRun {
                request,
                dirty: Some(b"dirty".to_vec()),
                ..NewRun::new(id, title, spec.clone())
            },
            |_, _| Ok(Vec::new()),
        )
        .await
}

pub fn purse(account: Account) -> Purse {
    Purse { account, model: "a/b".parse().unwrap(), budget: BUDGET, caps: Vec::new() }
}

pub async fn queued(store: &Store) -> RunId {
    let id = RunId::random();
    create(store, id, RequestId::random(), "Fix it", &spec("Fix it")).await.unwrap();
    id
}

pub async fn running(store: &Store) -> Owner {
    store.claim(queued(store).await).await.unwrap().unwrap()
}

pub async fn succeed(store: &Store, owner: &Owner) {
    store.finish(owner, RunStatus::Succeeded, None, RunResult::default()).await.unwrap();
}

pub async fn granted(store: &Store, owner: &Owner, account: Account) -> Grant {
    match store.reserve(owner, purse(account), &ASK).await.unwrap() {
        Fit::Fits(grant) => grant,
        refusal => panic!("{refusal:?}"),
    }
}

pub fn message(text: &str) -> (Timestamp, RunEvent) {
    let at = Timestamp::from_microsecond(1_700_000_000_123_456).unwrap();
    (at, RunEvent::Message { text: text.into() })
}

pub async fn log(store: &Store, run: RunId) -> Vec<RunEvent> {
    store.events(run, 0, u64::MAX).await.unwrap().into_iter().map(|logged| logged.event).collect()
}
