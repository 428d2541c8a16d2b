//! Stand-ins for GitHub Enterprise Server and GitLab: one forge in memory, with two faces. They
//! follow their makers' documents, and know nothing of how Lockwork reads them.

mod call;
mod github;
mod gitlab;
mod ledger;
mod site;
mod staging;
mod webhooks;

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use self::call::{Call, Reply};
pub use self::github::GitHubApp;
use self::ledger::{Actor, Event, Ledger};
use self::site::Site;
use self::webhooks::Notice;
pub use self::webhooks::Webhook;
use super::contract::Maker;
use crate::{On, Repo};

/// On drop it fails the test if there are any [violations](Self::take_violations).
pub struct StandIn {
    site: Arc<Site>,
    _runtime: Runtime,
    _folder: TempDir,
}

/// What becomes of one attempt to open a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It is opened, and the answer is a 502.
    LostReply,
    RateLimited,
    Redirected,
    /// Only on GitHub.
    DraftsRefused,
    DraftIgnored,
}

/// A call to the API.
#[derive(Clone, Debug)]
pub struct SeenCall {
    pub method: String,
    /// With the query.
    pub path: String,
    pub body: Value,
    pub status: u16,
}

/// All in which the two forges differ.
trait Face: Send + Sync {
    fn maker(&self) -> &'static Maker;
    /// Of its API.
    fn root(&self) -> &'static str;
    fn web_url(&self, ledger: &Ledger, on: On) -> String;
    fn answer(&self, ledger: &mut Ledger, call: &Call) -> Reply;
    fn notices(&self, ledger: &Ledger, by: Actor, event: &Event) -> Vec<Notice>;
    fn sign(&self, notice: &Notice, secret: &str, delivery: u64) -> Webhook;
    fn habits(&self) -> ledger::Habits;
}

impl StandIn {
    pub fn github() -> Self {
        Self::start(&github::GitHub)
    }

    pub fn gitlab() -> Self {
        Self::start(&gitlab::GitLab)
    }

    fn start(face: &'static dyn Face) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let [front, storage] =
            [(); 2].map(|()| runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());
        let url = |socket: &TcpListener| format!("http://{}", socket.local_addr().unwrap());
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::at(folder.path());
        repo.git(["init", "-q", "--bare", "-b", "main"]);
        let ledger = Ledger::new(url(&front), url(&storage), repo, face.habits());
        let site = Arc::new(Site::new(face, ledger));
        let app = Router::new().fallback(site::answer).layer(DefaultBodyLimit::disable());
        runtime.spawn(axum::serve(front, app.with_state(site.clone())).into_future());
        let app = Router::new().fallback(site::download_log);
        runtime.spawn(axum::serve(storage, app.with_state(site.clone())).into_future());
        Self { site, _runtime: runtime, _folder: folder }
    }

    /// The bare repository behind it.
    pub fn repo(&self) -> Repo {
        self.ledger().repo.clone()
    }

    /// For the next attempts, in turn.
    pub fn suffer(&self, mishaps: &[Mishap]) {
        self.ledger().mishaps.extend(mishaps);
    }

    /// No page is longer, whatever is asked for.
    pub fn limit_pages_to(&self, items: usize) {
        self.ledger().longest_page = items;
    }

    /// From now on it is a 401, for git too.
    pub fn revoke(&self, token: &str) {
        self.ledger().tokens.remove(token);
    }

    /// Only on GitHub. Its installation's tokens last for `token_life`.
    pub fn install_app(&self, token_life: Duration) -> GitHubApp {
        github::install_app(&mut self.ledger(), token_life)
    }

    /// As if their hour were over.
    pub fn end_app_tokens(&self) {
        self.ledger().tokens.retain(|_, token| token.of != Actor::App);
    }

    pub fn suspend_app(&self) {
        self.ledger().installation.as_mut().unwrap().suspended = Some(Timestamp::now());
    }

    /// Everyone's calls are refused for so long, and the next one in any case.
    pub fn use_up_rate_limit(&self, until_reset: SignedDuration) {
        self.ledger().limited_until = Some(Timestamp::now() + until_reset);
    }

    /// Only on GitHub: no token may read paths with this segment, in place of any earlier one.
    pub fn withhold(&self, segment: &'static str) {
        self.ledger().withheld = Some(segment);
    }

    /// Only on GitLab: gives the commit on which the merge request's pipeline now runs.
    pub fn merge_on_trial(&self, pull: u64) -> String {
        self.ledger().merge_on_trial(On::Pull(pull))
    }

    pub fn calls(&self) -> Vec<SeenCall> {
        self.ledger().calls.clone()
    }

    /// How many of the calls counted against a rate limit. On GitHub a 304 does not.
    pub fn counted_calls(&self) -> u64 {
        self.ledger().spent.iter().map(|(_, count)| count).sum()
    }

    /// All that were sent or are about to be, oldest first.
    pub fn webhooks(&self) -> Vec<Webhook> {
        self.site.outbox.lock().unwrap().sent.clone()
    }

    /// What the maker's API description rules out, calls that the stand-in does not serve, a token
    /// sent to where logs are stored, and quick actions that GitLab would have run.
    pub fn take_violations(&self) -> Vec<String> {
        let mut violations = std::mem::take(&mut self.ledger().violations);
        violations.extend(self.site.contract.take_violations());
        violations
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.site.ledger.lock().unwrap()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let violations = self.take_violations();
            assert!(violations.is_empty(), "against the forge's rules:\n{}", violations.join("\n"));
        } else if let Ok(ledger) = self.site.ledger.lock() {
            // They may be why the test failed.
            ledger.violations.iter().for_each(|it| eprintln!("{it}"));
        }
    }
}
