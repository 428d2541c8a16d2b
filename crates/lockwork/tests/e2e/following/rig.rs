//! A server that follows a forge, and the people who use both.

use lockwork_testkit::{
    Client, On, Purpose, Repo, RunView, Script, Server, Stage, Who, World, wait_until,
};
use serde_json::{Value, json};

pub const PUBLIC_URL: &str = "https://lockwork.example.test";

/// How the server learns of anything. It has no other way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Webhook,
    Polling,
}

pub struct Rig<'a> {
    pub server: Server,
    pub admin: Client,
    pub world: World,
    pub forge: &'a dyn Stage,
    /// That of the repository's webhook.
    pub secret: String,
}

/// A pull request that Lockwork opened.
pub struct Pull<'a> {
    pub rig: Rig<'a>,
    pub number: u64,
    pub branch: String,
    pub first: RunView,
}

/// The run that opens the pull request. What is added to it serves the rounds.
pub fn opening() -> Script {
    Script::new().writes("a", "one\ntwo\n").says("Added a.").approves_review()
}

/// A round that writes one file.
pub fn then_writing(script: Script, path: &str, text: &str) -> Script {
    script.writes(path, text).says(format!("Wrote {path}.")).approves_review()
}

pub fn world_on(forge: &dyn Stage, settings: &str, script: Script) -> World {
    let world = crate::configured(settings, script).with_env("LOCKWORK_PUBLIC_URL", PUBLIC_URL);
    forge.host(world.origin());
    world.with_env(&format!("{}_URL", forge.prefix()), forge.site())
}

pub fn serve(world: &World, by: By) -> Server {
    let poll = if by == By::Polling { "0.1" } else { "0" };
    world.serve_with(["--drain", "0", "--debounce", "0.05", "--poll", poll])
}

impl<'a> Rig<'a> {
    /// The repository is registered as `shop`, with its owner's token.
    pub fn new(forge: &'a dyn Stage, by: By, settings: &str, script: Script) -> Self {
        let world = world_on(forge, settings, script);
        let server = serve(&world, by);
        let admin = server.admin();
        admin
            .post("repositories", json!({"name": "shop", "url": forge.git_url(Who::Owner)}))
            .data();
        let secret =
            admin.post("repositories/shop/webhook", json!({})).data().text("/secret").to_owned();
        if by == By::Webhook {
            forge.send_webhooks(&format!("{}/api/v1/webhooks/forge", server.url), &secret);
        }
        Self { server, admin, world, forge, secret }
    }

    pub fn open(self) -> Pull<'a> {
        let launch = json!({"deliver": "draft_pr", "prompt": "Add a file"});
        let first = self.admin.wait(&self.admin.launch("shop", launch).run_id());
        assert_eq!(first["status"], "succeeded", "{first:?}");
        let pull = self.forge.pulls().pop().unwrap();
        Pull { rig: self, number: pull.number, branch: pull.branch, first }
    }

    /// Stops the server, lets `meanwhile` happen, and starts another with `args`.
    pub fn restart(&mut self, args: &[&str], meanwhile: impl FnOnce()) {
        self.server.signal(rustix::process::Signal::TERM);
        self.server.wait();
        meanwhile();
        self.server = self.world.serve_with(["--drain", "0"].iter().chain(args).copied());
        self.admin.url = self.server.url.clone();
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<Value> {
        let runs = self.admin.get("workflow-runs").json();
        runs["data"].as_array().unwrap().iter().rev().cloned().collect()
    }

    /// Lockwork's comments, with `|` for what defuses them.
    pub fn answers(&self, on: On) -> Vec<String> {
        let own = self.forge.comments(on).into_iter().filter(|it| it.starts_with("<!-- lockwork "));
        own.map(|it| it.replace('\u{2060}', "|")).collect()
    }

    /// Waits for that one, counted from 1.
    #[track_caller]
    pub fn answer(&self, on: On, number: usize) -> String {
        self.wait_until("it answers", || self.answers(on).len() >= number);
        self.answers(on).remove(number - 1)
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, is_so: impl FnMut() -> bool) {
        wait_until(&format!("{what}; see {}", self.world.path("server.log").display()), is_so);
    }

    /// The first message of the latest conversation with the agent.
    pub fn last_task(&self) -> String {
        let request = self.world.model().requests_for(Purpose::Agent).pop().unwrap();
        request.user_texts().remove(0)
    }

    /// The test's own clone.
    pub fn clone(&self) -> &Repo {
        self.world.origin()
    }

    /// Where `branch` stands on the forge. The clone then has that commit.
    pub fn tip(&self, branch: &str) -> String {
        self.clone().git(["fetch", "-q", &self.forge.git_url(Who::Reviewer), branch]);
        self.clone().git(["rev-parse", "FETCH_HEAD"]).trim().to_owned()
    }

    /// The reviewer adds a commit to `branch`, and it is returned.
    pub fn push(&self, branch: &str, path: &str, text: &str) -> String {
        self.clone().git(["checkout", "-q", "--detach", &self.tip(branch)]);
        self.clone().write(path, text).commit("Change it by hand");
        let url = self.forge.git_url(Who::Reviewer);
        self.clone().git(["push", "-q", &url, &format!("HEAD:refs/heads/{branch}")]);
        self.tip(branch)
    }
}

impl Pull<'_> {
    pub fn comment(&self, who: Who, text: &str) {
        self.rig.forge.comment(who, On::Pull(self.number), text);
    }

    #[track_caller]
    pub fn answer(&self, number: usize) -> String {
        self.rig.answer(On::Pull(self.number), number)
    }

    pub fn head(&self) -> String {
        self.rig.tip(&self.branch)
    }

    /// As Lockwork has it.
    pub fn record(&self) -> Value {
        let listed = self.rig.admin.get("pull-requests").json();
        listed["data"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["number"] == self.number)
            .unwrap()
            .clone()
    }

    #[track_caller]
    pub fn wait_for(&self, field: &str, value: impl Into<Value>) {
        let value = value.into();
        self.rig.wait_until(&format!("{field} is {value}"), || self.record()[field] == value);
    }
}
