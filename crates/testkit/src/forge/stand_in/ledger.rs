//! What a forge knows, and what can be done to it.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::github::Installation;
use super::{Mishap, SeenCall};
use crate::{On, Repo, Who};

pub const READ_ONLY_TOKEN: &str = "read-only-token-for-tests";
pub const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

pub struct Ledger {
    pub site: String,
    /// Another origin, where logs are kept.
    pub storage: String,
    pub repo: Repo,
    habits: Habits,
    pub tokens: BTreeMap<String, Token>,
    pub installation: Option<Installation>,
    pub branches: BTreeMap<String, String>,
    pub threads: Vec<Thread>,
    pub checks: Vec<Check>,
    /// Each with the id of its thread or remark.
    pub reactions: Vec<(u64, String)>,
    last_id: u64,
    /// Those that no webhook has told of yet.
    pub events: Vec<(Actor, Event)>,
    pub mishaps: VecDeque<Mishap>,
    pub longest_page: usize,
    pub calls: Vec<SeenCall>,
    /// Of each one's rate limit.
    pub spent: Vec<(Actor, u64)>,
    pub limited_until: Option<Timestamp>,
    pub withheld: Option<&'static str>,
    pub violations: Vec<String>,
}

pub struct Habits {
    pub numbers_pulls_apart: bool,
    /// Beneath `refs/`.
    pub pull_refs: &'static str,
    /// A pattern for the words that close an issue.
    pub closing_words: &'static str,
    /// A remark that comes this soon after an update leaves the time of the update as it is.
    pub quiet_after_update: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Person(Who),
    App,
}

#[derive(Clone, Copy)]
pub struct Token {
    pub of: Actor,
    pub may_write: bool,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    Admin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Open,
    Closed,
    Merged,
}

/// An issue or a pull request.
pub struct Thread {
    pub id: u64,
    pub on: On,
    pub author: Actor,
    pub title: String,
    pub body: String,
    pub state: State,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub ended: Option<Timestamp>,
    pub labels: Vec<String>,
    pub remarks: Vec<Remark>,
    /// Empty for an issue.
    pub pull: Pull,
}

#[derive(Default)]
pub struct Pull {
    pub branch: String,
    pub base: String,
    /// It follows the branch while the pull request is open.
    pub head: String,
    pub is_draft: bool,
    pub reviewers: Vec<Who>,
    pub teams: Vec<String>,
    pub merge_commit: Option<String>,
    /// It stays when the head moves on.
    pub trial_merge: Option<String>,
}

#[derive(Clone)]
pub struct Remark {
    pub id: u64,
    pub author: Actor,
    pub text: String,
    pub at: Timestamp,
    /// The pull request's head at the time.
    pub commit: String,
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    Comment,
    Approval,
    ChangesRequested,
    /// Part of the next review.
    OnCode {
        path: String,
        line: u32,
    },
}

pub struct Check {
    pub id: u64,
    pub sha: String,
    pub name: String,
    /// In the forge's own word, for a status.
    pub state: String,
    pub by: Actor,
    pub at: Timestamp,
    pub source: Source,
}

pub enum Source {
    Status {
        description: Option<String>,
        url: Option<String>,
    },
    /// Of the forge's own CI.
    Job {
        log: String,
    },
}

pub enum Event {
    HookAdded,
    Pushed { branch: String, before: String, after: String },
    Opened(On),
    HeadMoved { on: On, before: String },
    MarkedReady(On),
    StateChanged(On),
    Remarked(On, Remark),
    Checked(u64),
}

impl Ledger {
    pub fn new(site: String, storage: String, repo: Repo, habits: Habits) -> Self {
        let token =
            |who, may_write| Token { of: Actor::Person(who), may_write, expires: Timestamp::MAX };
        let mut tokens = BTreeMap::from(Who::ALL.map(|who| (token_of(who), token(who, true))));
        tokens.insert(READ_ONLY_TOKEN.to_owned(), token(Who::Reviewer, false));
        Self {
            site,
            storage,
            repo,
            habits,
            tokens,
            installation: None,
            branches: BTreeMap::new(),
            threads: Vec::new(),
            checks: Vec::new(),
            reactions: Vec::new(),
            // No id can be taken for a number.
            last_id: 1000,
            events: Vec::new(),
            mishaps: VecDeque::new(),
            longest_page: 100,
            calls: Vec::new(),
            spent: Vec::new(),
            limited_until: None,
            withheld: None,
            violations: Vec::new(),
        }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn token(&self, given: Option<&str>) -> Option<Token> {
        self.tokens.get(given?).copied().filter(|it| it.expires > Timestamp::now())
    }

    /// Counts `calls` against their rate limit, and gives their total.
    pub fn spend(&mut self, actor: Actor, calls: u64) -> u64 {
        let so_far = self.spent.extract_if(.., |(it, _)| *it == actor).next().map_or(0, |it| it.1);
        self.spent.push((actor, so_far + calls));
        so_far + calls
    }

    /// When the limit that refuses this call ends.
    pub fn limit(&mut self) -> Option<Timestamp> {
        self.limited_until.take_if(|end| *end <= Timestamp::now()).or(self.limited_until)
    }

    pub fn find(&self, on: On) -> Option<&Thread> {
        self.threads.iter().find(|it| it.on == on)
    }

    pub fn thread(&self, on: On) -> &Thread {
        self.find(on).unwrap_or_else(|| panic!("there is no {on:?}"))
    }

    /// For a change, so it counts as updated.
    pub fn update(&mut self, on: On) -> &mut Thread {
        let thread = self.thread_mut(on);
        thread.updated = Timestamp::now();
        thread
    }

    fn thread_mut(&mut self, on: On) -> &mut Thread {
        self.threads
            .iter_mut()
            .find(|it| it.on == on)
            .unwrap_or_else(|| panic!("there is no {on:?}"))
    }

    pub fn pulls(&self) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(|it| it.is_a_pull())
    }

    pub fn open_pull_of(&self, branch: &str, base: &str) -> Option<&Thread> {
        let mut open = self.pulls().filter(|it| it.state == State::Open);
        open.find(|it| it.pull.branch == branch && it.pull.base == base)
    }

    /// Without a `pull` it is an issue.
    pub fn open(&mut self, author: Actor, title: &str, body: &str, pull: Option<Pull>) -> On {
        let counts =
            |it: &&Thread| !self.habits.numbers_pulls_apart || it.is_a_pull() == pull.is_some();
        let number = self.threads.iter().filter(counts).count() as u64 + 1;
        let on = if pull.is_some() { On::Pull(number) } else { On::Issue(number) };
        let (id, now) = (self.next_id(), Timestamp::now());
        self.threads.push(Thread {
            id,
            on,
            author,
            title: title.to_owned(),
            body: body.to_owned(),
            state: State::Open,
            created: now,
            updated: now,
            ended: None,
            labels: Vec::new(),
            remarks: Vec::new(),
            pull: pull.unwrap_or_default(),
        });
        self.follow_branch(on);
        self.events.push((author, Event::Opened(on)));
        on
    }

    pub fn remark(&mut self, author: Actor, on: On, kind: Kind, text: &str) -> Remark {
        let (id, at, quiet) = (self.next_id(), Timestamp::now(), self.habits.quiet_after_update);
        let thread = self.thread_mut(on);
        let commit = thread.pull.head.clone();
        let remark = Remark { id, author, text: text.to_owned(), at, commit, kind };
        thread.remarks.push(remark.clone());
        if at.duration_since(thread.updated) > quiet {
            thread.updated = at;
        }
        self.events.push((author, Event::Remarked(on, remark.clone())));
        remark
    }

    pub fn label(&mut self, on: On, labels: Vec<String>) {
        let thread = self.update(on);
        for label in labels {
            if !thread.labels.contains(&label) {
                thread.labels.push(label);
            }
        }
    }

    pub fn set_state(&mut self, by: Actor, on: On, state: State) {
        if [state, State::Merged].contains(&self.thread(on).state) {
            return;
        }
        let thread = self.update(on);
        (thread.state, thread.ended) = (state, (state != State::Open).then_some(thread.updated));
        self.follow_branch(on);
        self.events.push((by, Event::StateChanged(on)));
    }

    pub fn add_check(
        &mut self,
        by: Actor,
        sha: &str,
        name: &str,
        state: &str,
        source: Source,
    ) -> &Check {
        let (id, at) = (self.next_id(), Timestamp::now());
        let [sha, name, state] = [sha, name, state].map(str::to_owned);
        self.events.push((by, Event::Checked(id)));
        self.checks.push_mut(Check { id, sha, name, state, by, at, source })
    }

    pub fn check(&self, id: u64) -> Option<&Check> {
        self.checks.iter().find(|it| it.id == id)
    }

    /// Oldest first. Without `earlier_attempts`, only the last of each name and source.
    pub fn checks_of(&self, sha: &str, earlier_attempts: bool) -> Vec<&Check> {
        let all = || self.checks.iter().filter(|it| it.sha == sha);
        let is_last = |check: &Check| {
            !all().any(|it| {
                it.id > check.id && (&it.name, it.is_a_job()) == (&check.name, check.is_a_job())
            })
        };
        all().filter(|it| earlier_attempts || is_last(it)).collect()
    }

    /// The commit that a branch or a whole hash names.
    pub fn resolve(&self, name: &str) -> Option<String> {
        let found =
            self.repo.git_with(["cat-file", "--batch-check"], format!("{name}\n").as_bytes());
        String::from_utf8(found).unwrap().split_once(" commit ").map(|(sha, _)| sha.to_owned())
    }

    pub fn take_in_push(&mut self, by: Actor) {
        let listed = self.repo.git([
            "for-each-ref",
            "--format=%(refname:lstrip=2) %(objectname)",
            "refs/heads",
        ]);
        let now = listed.lines().filter_map(|it| it.split_once(' '));
        let now = now.map(|(branch, sha)| (branch.to_owned(), sha.to_owned())).collect();
        let mut earlier = std::mem::replace(&mut self.branches, now);
        for (branch, after) in self.branches.clone() {
            let before = earlier.remove(&branch).unwrap_or(NO_COMMIT.to_owned());
            if before != after {
                self.events.push((by, Event::Pushed { branch, before, after }));
            }
        }
        for (branch, before) in earlier {
            self.events.push((by, Event::Pushed { branch, before, after: NO_COMMIT.to_owned() }));
        }
        for on in Vec::from_iter(self.pulls().map(|it| it.on)) {
            if !self.branches.contains_key(&self.thread(on).pull.branch) {
                self.set_state(by, on, State::Closed);
            } else if let Some(before) = self.follow_branch(on) {
                self.events.push((by, Event::HeadMoved { on, before }));
            }
        }
    }

    /// Gives the earlier head, if it moved.
    fn follow_branch(&mut self, on: On) -> Option<String> {
        let thread = self.thread(on);
        let head = self.branches.get(&thread.pull.branch)?.clone();
        if thread.state != State::Open || thread.pull.head == head {
            return None;
        }
        let name = format!("refs/{}/{}/head", self.habits.pull_refs, on.number());
        self.repo.git(["update-ref", &name, &head]);
        Some(std::mem::replace(&mut self.update(on).pull.head, head))
    }

    fn merged(&self, on: On) -> String {
        let Pull { base, head, .. } = &self.thread(on).pull;
        let tree = self.repo.git(["merge-tree", "--write-tree", base, head]);
        self.repo.git(["commit-tree", &tree, "-p", base, "-p", head, "-m", "Merge"])
    }

    pub fn merge_on_trial(&mut self, on: On) -> String {
        let commit = self.merged(on);
        self.thread_mut(on).pull.trial_merge.insert(commit).clone()
    }

    /// With a merge commit. There must be no conflict.
    pub fn merge(&mut self, by: Actor, on: On) {
        assert!(self.thread(on).state == State::Open, "{on:?} is not open");
        if std::mem::take(&mut self.update(on).pull.is_draft) {
            self.events.push((by, Event::MarkedReady(on)));
        }
        let Thread { pull: Pull { base, head, .. }, body, .. } = self.thread(on);
        let messages = self.repo.git(["log", "--format=%B", &format!("{base}..{head}")]);
        let closing = format!(
            r"(?i)\b(?:{}):?\s+(?:(?:owner/shop)?#|\S+/owner/shop(?:/-)?/issues/)(\d+)",
            self.habits.closing_words
        );
        let (closing, said) = (Regex::new(&closing).unwrap(), format!("{body}\n{messages}"));
        let closed = closing.captures_iter(&said).map(|it| On::Issue(it[1].parse().unwrap()));
        let closed = Vec::from_iter(closed.filter(|it| base == "main" && self.find(*it).is_some()));
        let commit = self.merged(on);
        self.repo.git(["update-ref", &format!("refs/heads/{base}"), &commit]);

        self.update(on).pull.merge_commit = Some(commit);
        self.set_state(by, on, State::Merged);
        self.take_in_push(by);
        closed.into_iter().for_each(|issue| self.set_state(by, issue, State::Closed));
    }
}

impl Thread {
    pub fn is_a_pull(&self) -> bool {
        matches!(self.on, On::Pull(_))
    }

    pub fn comments(&self) -> impl Iterator<Item = &Remark> {
        self.remarks.iter().filter(|it| it.kind == Kind::Comment)
    }

    pub fn reviews(&self) -> impl Iterator<Item = &Remark> {
        self.remarks.iter().filter(|it| matches!(it.kind, Kind::Approval | Kind::ChangesRequested))
    }

    pub fn merged_at(&self) -> Option<Timestamp> {
        self.ended.filter(|_| self.state == State::Merged)
    }
}

impl Check {
    pub fn is_a_job(&self) -> bool {
        matches!(self.source, Source::Job { .. })
    }

    pub fn has_passed(&self) -> bool {
        self.state == "success"
    }

    pub fn log(&self) -> Option<&str> {
        match &self.source {
            Source::Job { log } => Some(log),
            Source::Status { .. } => None,
        }
    }

    /// A status's description and link.
    pub fn details(&self) -> (Option<&str>, Option<&str>) {
        match &self.source {
            Source::Status { description, url } => (description.as_deref(), url.as_deref()),
            Source::Job { .. } => (None, None),
        }
    }
}

impl Actor {
    pub fn named(login: &str) -> Option<Self> {
        Self::all().find(|it| it.login().eq_ignore_ascii_case(login))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Who::ALL.into_iter().map(Self::Person).chain([Self::App])
    }

    pub fn who(self) -> Option<Who> {
        match self {
            Self::Person(who) => Some(who),
            Self::App => None,
        }
    }

    pub fn id(self) -> u64 {
        self.who().map_or(100, |who| who as u64 + 101)
    }

    pub fn login(self) -> &'static str {
        self.who().map_or("helper[bot]", Who::login)
    }

    pub fn access(self) -> Access {
        match self {
            Self::Person(Who::Owner) => Access::Admin,
            Self::Person(Who::Stranger) => Access::Read,
            Self::Person(Who::Reviewer | Who::Bot) | Self::App => Access::Write,
        }
    }

    pub fn is_a_bot(self) -> bool {
        matches!(self, Self::Person(Who::Bot) | Self::App)
    }
}

pub fn token_of(who: Who) -> String {
    format!("{}-token-for-tests", who.login())
}
