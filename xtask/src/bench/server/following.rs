//! Following pull requests, on the stand-in for GitHub.

use std::fs::File;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockwork_testkit::{
    Client, On, Repo, Script, ScriptedModel, Server, Stage, StandIn, Step, Who, Wire, wait_until,
};
use serde_json::json;

use super::{REPOSITORY, calls_made};
use crate::bench::report::{Figure, Report, Row};
use crate::bench::sitting::Sitting;

const NOTE: &str = "A round is timed from just before the comment is made to the end of the model's \
    first request, with default settings. Idle pull requests are counted with the poll 50 times as \
    fast, to which every interval scales, from when each has been seen once.";

const DEBOUNCE: Duration = Duration::from_secs(5);
const ROUNDS: u32 = 8;
const IDLE_PULLS: usize = 100;
const FAST_POLL: &str = "0.3";
const FAST_HOUR: Duration = Duration::from_secs(3600 / 50);
const A_TENTH_OF_THE_LIMIT: usize = 500;

struct Following {
    admin: Client,
    model: ScriptedModel,
    server: Server,
    github: StandIn,
}

pub fn measure(sitting: &Sitting, report: &mut Report) -> Result<()> {
    sitting.commit(&[(".lockwork.yml", "setup: []\npull_request: {max_rounds: 20}\n")])?;
    let it = Following::start(sitting, "15")?;
    let secret = it
        .admin
        .post(&format!("repositories/{}/webhook", REPOSITORY.replace('/', "%2F")), json!({}));
    it.open_pulls(2)?;
    let slowest = it.slowest_round(1, |round| Duration::from_millis(1900) * round)?;
    let what = format!("Comment to its round by polling, slowest of {ROUNDS}");
    report.add(Row::under(what, Figure::Time(slowest), Figure::millis(30_000)));
    let url = format!("{}/api/v1/webhooks/forge", it.server.url);
    it.github.send_webhooks(&url, secret.data().text("/secret"));
    let slowest = it.slowest_round(2, |_| Duration::ZERO)?;
    ensure!(slowest > DEBOUNCE, "a round did not wait for its burst to end");
    let what = format!("End of the debounce to its round by webhook, slowest of {ROUNDS}");
    report.add(Row::under(what, Figure::Time(slowest - DEBOUNCE), Figure::millis(200)));
    drop(it);

    Following::start(sitting, FAST_POLL)?.count_idle_calls(report)?;
    report.note(NOTE);
    Ok(())
}

impl Following {
    fn start(sitting: &Sitting, poll: &str) -> Result<Self> {
        sitting.empty_home()?;
        let (github, clone) = (StandIn::github(), Repo::at(&sitting.checkout));
        clone.git(["push", "-q", &github.git_url(Who::Owner), "HEAD:refs/heads/main"]);
        let script = Script::new().otherwise(|request| match calls_made(request) {
            0 => Step::writes("note.txt", fastrand::u64(..).to_string()),
            _ => Step::says("Done."),
        });
        let script = (0..IDLE_PULLS).fold(script, |script, _| script.approves_review());
        let model = ScriptedModel::start(script);
        let mut serve = sitting.lockwork();
        serve.envs(model.env(Wire::Messages)).env("GITHUB_URL", github.site());
        serve.args(["serve", "--json", "--port", "0", "--drain", "0", "--poll", poll]);
        let log = sitting.home.join("server.log");
        let server = Server::start(serve.stderr(File::create(&log)?), &log);
        let admin = server.admin();
        let url = github.git_url(Who::Owner);
        admin.post("repositories", json!({"name": REPOSITORY, "url": url})).data();
        Ok(Self { admin, model, server, github })
    }

    fn open_pulls(&self, count: usize) -> Result<()> {
        for _ in 0..count {
            let launch = self.admin.launch(REPOSITORY, json!({"deliver": "draft_pr"}));
            let run = self.admin.wait(&launch.run_id()).0;
            ensure!(run["result"]["prUrl"].is_string(), "no pull request was opened: {run}");
        }
        Ok(())
    }

    /// `pause` comes before each round, so that they meet the poll at different moments.
    fn slowest_round(&self, pull: u64, pause: impl Fn(u32) -> Duration) -> Result<Duration> {
        let (on, mut slowest) = (On::Pull(pull), Duration::ZERO);
        for round in 0..ROUNDS {
            thread::sleep(pause(round));
            let (asked, next) = (Instant::now(), self.model.requests().len() + 1);
            self.github.comment(Who::Reviewer, on, "/lockwork fix it");
            slowest = slowest.max(self.model.wait_for_request(next).arrived - asked);
            let comments = 2 * (round as usize + 1);
            wait_until("it answers", || self.github.comments(on).len() == comments);
            let answer = self.github.comments(on).concat();
            ensure!(answer.matches("Pushed").count() * 2 == comments, "a round failed: {answer}");
        }
        Ok(slowest)
    }

    fn count_idle_calls(&self, report: &mut Report) -> Result<()> {
        self.open_pulls(IDLE_PULLS)?;
        wait_until("each has been seen", || {
            let calls = self.github.calls();
            let is_seen =
                |pull| calls.iter().any(|it| it.path.contains(&format!("/{pull}/reviews")));
            (1..=IDLE_PULLS).all(is_seen)
        });
        let count = || (self.github.counted_calls() as usize, self.github.calls().len());
        for hour in ["first", "second"] {
            let before = count();
            thread::sleep(FAST_HOUR);
            let (counted, all) = (count().0 - before.0, count().1 - before.1);
            ensure!(all > 0, "it does not poll");
            let what =
                format!("Calls against the limit, {IDLE_PULLS} idle pull requests, {hour} hour");
            report.add(Row {
                peer: Some(("all calls, with the 304s", Figure::Count(all))),
                ..Row::under(what, Figure::Count(counted), Figure::Count(A_TENTH_OF_THE_LIMIT))
            });
        }
        Ok(())
    }
}
