//! What people do on a stand-in.

use super::ledger::{Actor, Event, Kind, READ_ONLY_TOKEN, Source, State, Thread, token_of};
use crate::{On, Repo, SeenPull, Stage, StandIn, Who};

const REVIEWER: Actor = Actor::Person(Who::Reviewer);

impl StandIn {
    fn run_job(&self, sha: &str, name: &str, state: &str, log: &str) {
        self.site.act(|ledger| {
            assert!(ledger.resolve(sha).is_some(), "{sha} was not pushed");
            ledger.add_check(
                Actor::Person(Who::Bot),
                sha,
                name,
                state,
                Source::Job { log: log.to_owned() },
            );
        });
    }
}

impl Stage for StandIn {
    fn prefix(&self) -> &'static str {
        self.site.face.maker().prefix
    }

    fn site(&self) -> String {
        self.ledger().site.clone()
    }

    fn token(&self, who: Who) -> String {
        token_of(who)
    }

    fn read_only_token(&self) -> String {
        READ_ONLY_TOKEN.to_owned()
    }

    fn host(&self, clone: &Repo) -> String {
        let url = format!("{}/owner/shop.git", self.site());
        clone.git(["remote", "add", "origin", &url]);
        clone.git(["push", "-q", &self.git_url(Who::Owner), "main"]);
        url
    }

    fn send_webhooks(&self, url: &str, secret: &str) {
        self.site.outbox.lock().unwrap().subscribers.push((url.to_owned(), secret.to_owned()));
        self.site.act(|ledger| ledger.events.push((Actor::Person(Who::Owner), Event::HookAdded)));
    }

    fn pulls(&self) -> Vec<SeenPull> {
        let ledger = self.ledger();
        let seen = |thread: &Thread| {
            let people = thread.pull.reviewers.iter().map(|it| it.login().to_owned());
            let teams = thread.pull.teams.iter().map(|it| format!("owner/{it}"));
            SeenPull {
                number: thread.on.number(),
                url: self.site.face.web_url(&ledger, thread.on),
                title: thread.title.clone(),
                body: thread.body.clone(),
                author: thread.author.login().to_owned(),
                is_draft: thread.pull.is_draft,
                is_open: thread.state == State::Open,
                branch: thread.pull.branch.clone(),
                base: thread.pull.base.clone(),
                labels: thread.labels.clone(),
                reviewers: people.chain(teams).collect(),
            }
        };
        ledger.pulls().map(seen).collect()
    }

    fn comments(&self, on: On) -> Vec<String> {
        self.ledger().thread(on).comments().map(|it| it.text.clone()).collect()
    }

    fn eyed(&self, on: On) -> Vec<String> {
        let ledger = self.ledger();
        let thread = ledger.thread(on);
        let on_code = thread.remarks.iter().filter(|it| matches!(it.kind, Kind::OnCode { .. }));
        let remarks = thread.comments().chain(on_code).map(|it| (it.id, &it.text));
        let all = [(thread.id, &thread.body)].into_iter().chain(remarks);
        let eyed = all.filter(|(id, _)| ledger.reactions.contains(&(*id, "eyes".to_owned())));
        eyed.map(|(_, text)| text.clone()).collect()
    }

    fn passed_checks(&self, sha: &str) -> Vec<String> {
        let ledger = self.ledger();
        let passed = ledger.checks_of(sha, false).into_iter().filter(|it| it.has_passed());
        passed.map(|it| it.name.clone()).collect()
    }

    fn is_issue_open(&self, number: u64) -> bool {
        self.ledger().thread(On::Issue(number)).state == State::Open
    }

    fn comment(&self, who: Who, on: On, text: &str) {
        self.site.act(|ledger| ledger.remark(Actor::Person(who), on, Kind::Comment, text));
    }

    fn request_changes(&self, who: Who, pull: u64, text: &str, on_code: &[(&str, u32, &str)]) {
        self.site.act(|ledger| {
            for &(path, line, text) in on_code {
                let kind = Kind::OnCode { path: path.to_owned(), line };
                ledger.remark(Actor::Person(who), On::Pull(pull), kind, text);
            }
            ledger.remark(Actor::Person(who), On::Pull(pull), Kind::ChangesRequested, text);
        });
    }

    fn approve(&self, who: Who, pull: u64) {
        self.site
            .act(|ledger| ledger.remark(Actor::Person(who), On::Pull(pull), Kind::Approval, ""));
    }

    fn pass_check(&self, sha: &str, name: &str) {
        self.run_job(sha, name, "success", "");
    }

    fn fail_check(&self, sha: &str, name: &str, log: &str) {
        self.run_job(sha, name, "failed", log);
    }

    fn open_issue(&self, who: Who, title: &str, text: &str) -> u64 {
        self.site.act(|ledger| ledger.open(Actor::Person(who), title, text, None)).number()
    }

    fn merge(&self, pull: u64) {
        self.site.act(|ledger| ledger.merge(REVIEWER, On::Pull(pull)));
    }

    fn set_open(&self, pull: u64, is_open: bool) {
        let state = if is_open { State::Open } else { State::Closed };
        self.site.act(|ledger| ledger.set_state(REVIEWER, On::Pull(pull), state));
    }
}
