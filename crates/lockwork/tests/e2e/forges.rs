//! The adapters, call by call, on a real Gitea and on stand-ins for GitHub and GitLab.

mod apps;
mod naming;
mod quirks;

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use lockwork_forge::{
    Access, Accounts, Check, CheckState, Draft, Failure, Forge, PullRequest, Remark, RemarkKind,
    State, Thread,
};
use lockwork_testkit::{On, Script, Stage, StandIn, Who, World, on_both_stand_ins, on_every_forge};
use tokio::runtime::{Builder, Runtime};

use crate::world;

on_every_forge!(a_pull_request_is_read_through_its_whole_life);
on_both_stand_ins!(
    every_page_is_read_and_an_unchanged_one_is_not_sent_again,
    a_short_rate_limit_is_waited_out_and_a_long_one_keeps_calls_back,
    of_a_long_log_the_last_whole_lines_are_read,
);

const BRANCH: &str = "lockwork/work";

/// Stages block, so the tests themselves cannot be async.
fn wait<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
    });
    RUNTIME.block_on(work)
}

#[track_caller]
fn ok<T>(call: impl Future<Output = Result<T, Failure>>) -> T {
    wait(call).unwrap()
}

/// With `settings` in the environment, each after the forge's prefix.
fn connect(stage: &dyn Stage, path: &str, settings: &[(&str, &str)]) -> Box<dyn Forge> {
    let site = stage.site();
    let env = settings.iter().copied().chain([("URL", site.as_str())]);
    let env = env.map(|(name, value)| (format!("{}_{name}", stage.prefix()), value.to_owned()));
    let accounts = Accounts::from_env(&env.collect());
    wait(accounts.connect_as_host(&accounts.locate(&format!("{site}/{path}")).unwrap())).unwrap()
}

fn acting_as(stage: &dyn Stage, who: Who) -> Box<dyn Forge> {
    connect(stage, "owner/shop", &[("TOKEN", &stage.token(who))])
}

/// A draft that adds the file `a`, opened by someone who may push and does not own the repository.
struct Proposal {
    forge: Box<dyn Forge>,
    pull: PullRequest,
    world: World,
}

fn propose(stage: &dyn Stage) -> Proposal {
    let (world, forge) = (world(Script::new()), acting_as(stage, Who::Bot));
    stage.host(world.origin());
    world.origin().write("a", "one\ntwo\n").commit("Add a");
    world.origin().git([
        "push",
        "-q",
        &stage.git_url(Who::Bot),
        &format!("HEAD:refs/heads/{BRANCH}"),
    ]);
    let draft =
        Draft { branch: BRANCH, base: "main", title: "Add a".into(), body: "/merge".into() };
    Proposal { pull: wait(forge.open(&draft)).unwrap(), forge, world }
}

fn told(remarks: &[Remark]) -> Vec<(&str, &str)> {
    remarks.iter().map(|it| (it.author.login.as_str(), it.text.as_str())).collect()
}

fn states(forge: &dyn Forge, sha: &str) -> Vec<(String, CheckState)> {
    let mut states =
        Vec::from_iter(ok(forge.checks(sha)).into_iter().map(|it| (it.name, it.state)));
    states.sort_by(|a, b| a.0.cmp(&b.0));
    states
}

fn check(forge: &dyn Forge, sha: &str, name: &str) -> Check {
    ok(forge.checks(sha)).into_iter().find(|it| it.name == name).unwrap()
}

fn log_of(forge: &dyn Forge, sha: &str, name: &str) -> String {
    let Check { log, summary, .. } = check(forge, sha, name);
    log.map_or(summary, |log| ok(forge.log(&log)))
}

/// One story, since a Gitea takes seconds to start.
fn a_pull_request_is_read_through_its_whole_life(stage: &dyn Stage) {
    let started = Timestamp::now() - SignedDuration::from_secs(1);
    let Proposal { forge, pull, world } = propose(stage);
    let (forge, number) = (&*forge, pull.number);
    let expected = PullRequest {
        number,
        url: stage.pulls()[0].url.parse().unwrap(),
        state: State::Draft,
        author: "robot".into(),
        title: "Add a".into(),
        base_branch: "main".into(),
        head_sha: world.origin().git(["rev-parse", "HEAD"]),
        ended_at: None,
    };
    assert_eq!([&pull, &ok(forge.pull(number))], [&expected; 2]);
    assert_eq!(ok(forge.find("lockwork/other", "main")), None);
    ok(forge.check());
    assert!(
        wait(connect(stage, "owner/none", &[("TOKEN", &stage.token(Who::Bot))]).check())
            .unwrap_err()
            .is_gone()
    );

    stage.define_label("agent");
    ok(forge.label(number, &["agent".into()]));
    ok(forge.ask_for_review(&pull, &["@reviewer".into(), "Robot".into()]));
    let seen = &stage.pulls()[0];
    assert_eq!([&seen.labels[..], &seen.reviewers], [["agent"], ["reviewer"]]);

    people_are_known(forge);
    remarks_are_read(stage, forge, number);
    checks_are_read(stage, forge, &pull.head_sha);
    let issue = an_issue_is_read(stage, forge);

    let changed = ok(forge.changed(started));
    let mut threads = Vec::from_iter(changed.iter().map(|it| it.thread));
    threads.sort();
    assert_eq!(threads, [Thread::Pull(number), issue]);
    assert!(changed.iter().all(|it| (started..=Timestamp::now()).contains(&it.at)));
    assert_eq!(ok(forge.changed(started + SignedDuration::from_hours(1))), []);

    let ending = || {
        let it = ok(forge.find(BRANCH, "main")).unwrap();
        assert_eq!((&it, &it.head_sha), (&ok(forge.pull(number)), &pull.head_sha));
        (it.state, it.ended_at.is_some_and(|at| at >= started))
    };
    ok(forge.close(number));
    assert_eq!(ending(), (State::Closed, true));
    stage.set_open(number, true);
    assert_eq!(ending(), (State::Draft, false));
    stage.merge(number);
    assert_eq!(ending(), (State::Merged, true));
}

fn people_are_known(forge: &dyn Forge) {
    assert_eq!(ok(forge.login()), "robot");
    assert_eq!(
        ["owner", "Reviewer", "stranger", "nobody"].map(|it| ok(forge.access_of(it))),
        [Access::Write, Access::Write, Access::Read, Access::None]
    );
}

fn remarks_are_read(stage: &dyn Stage, forge: &dyn Forge, number: u64) {
    let thread = Thread::Pull(number);
    stage.comment(Who::Stranger, On::Pull(number), "Nice");
    ok(forge.say(thread, "Thanks\n/close"));
    stage.request_changes(Who::Reviewer, number, "Not yet", &[("a", 2, "Say three")]);
    stage.approve(Who::Owner, number);

    let remarks = ok(forge.remarks(thread));
    let by = |kind| Vec::from_iter(remarks.iter().filter(|it| it.kind == kind).cloned());
    let on_gitlab = stage.prefix() == "GITLAB";
    let thanks = if on_gitlab { "Thanks\n\u{2060}/close" } else { "Thanks\n/close" };
    assert_eq!(told(&by(RemarkKind::Comment))[..2], [("stranger", "Nice"), ("robot", thanks)]);
    let on_code = RemarkKind::OnCode { path: "a".into(), line: Some(2), is_resolved: false };
    assert_eq!(told(&by(on_code)), [("reviewer", "Say three")]);
    let verdict = if on_gitlab { "" } else { "Not yet" };
    assert_eq!(told(&by(RemarkKind::ChangesRequested)), [("reviewer", verdict)]);
    assert!(told(&remarks).contains(&("reviewer", "Not yet")));
    assert_eq!(told(&by(RemarkKind::Approval)), [("owner", "")]);
    assert_eq!(remarks.len(), 5 + usize::from(on_gitlab));
    assert!(remarks.is_sorted_by_key(|it| it.at));
    let bots = remarks.iter().filter(|it| it.author.is_bot).map(|it| it.author.login.as_str());
    assert!(bots.eq((stage.prefix() != "GITEA").then_some("robot")));
    assert_eq!(ok(forge.remarks(thread)), remarks);
}

fn checks_are_read(stage: &dyn Stage, forge: &dyn Forge, sha: &str) {
    assert_eq!(states(forge, sha), []);
    ok(forge.pass_check(sha, "gate", "Passed"));
    stage.fail_check(sha, "lint", "flaky");
    stage.pass_check(sha, "lint");
    stage.fail_check(sha, "test", "2 is not 3");

    let (passed, failed) = (CheckState::Passed, CheckState::Failed);
    assert_eq!(
        states(forge, sha),
        [("gate".into(), passed), ("lint".into(), passed), ("test".into(), failed)]
    );
    assert_eq!(check(forge, sha, "gate").summary, "Passed");
    assert!(log_of(forge, sha, "test").contains("2 is not 3"));
}

fn an_issue_is_read(stage: &dyn Stage, forge: &dyn Forge) -> Thread {
    let number = stage.open_issue(Who::Reviewer, "Slow", "It is slow");
    ok(forge.say(Thread::Issue(number), "On it"));

    let issue = ok(forge.issue(number));
    assert_eq!((issue.title.as_str(), issue.is_open), ("Slow", true));
    assert!(issue.url.path().ends_with(&format!("/issues/{number}")));
    let remarks = [vec![issue.opening], ok(forge.remarks(Thread::Issue(number)))].concat();
    assert_eq!(told(&remarks), [("reviewer", "It is slow"), ("robot", "On it")]);
    Thread::Issue(number)
}

fn every_page_is_read_and_an_unchanged_one_is_not_sent_again(stage: &StandIn) {
    let Proposal { forge, pull, .. } = propose(stage);
    let (on, thread) = (On::Pull(pull.number), Thread::Pull(pull.number));
    let say = |numbers: std::ops::Range<u32>| {
        numbers.for_each(|it| stage.comment(Who::Reviewer, on, &it.to_string()));
    };
    let heard = || {
        Vec::from_iter(ok(forge.remarks(thread)).iter().map(|it| it.text.parse::<u32>().unwrap()))
    };
    say(0..100);
    assert_eq!(heard(), Vec::from_iter(0..100));
    // The first page stays as it was.
    say(100..102);
    stage.fail_check(&pull.head_sha, "test", "no");
    let look = || {
        let changed = ok(forge.changed(Timestamp::UNIX_EPOCH)).len();
        (heard(), changed, ok(forge.pull(pull.number)), states(&*forge, &pull.head_sha))
    };
    let first = look();
    assert_eq!(first.0, Vec::from_iter(0..102));

    let before = stage.calls().len();
    assert_eq!(look(), first);
    let again = stage.calls().split_off(before);
    assert!(again.len() > 4 && again.iter().all(|it| it.status == 304), "{again:#?}");

    stage.limit_pages_to(2);
    let too_long = wait(acting_as(stage, Who::Bot).remarks(thread)).unwrap_err();
    assert_eq!(too_long.to_string(), "the forge's list has over 50 pages");
}

fn a_short_rate_limit_is_waited_out_and_a_long_one_keeps_calls_back(stage: &StandIn) {
    let forge = acting_as(stage, Who::Owner);
    let statuses = || Vec::from_iter(stage.calls().iter().map(|it| it.status));
    let refusal = if stage.prefix() == "GITHUB" { 403 } else { 429 };

    stage.use_up_rate_limit(SignedDuration::ZERO);
    ok(forge.check());
    assert_eq!(statuses(), [refusal, 200]);

    stage.use_up_rate_limit(SignedDuration::from_mins(30));
    for failure in [wait(forge.check()).unwrap_err(), wait(forge.login()).unwrap_err()] {
        assert!(matches!(failure, Failure::Limited(it) if it.as_secs() > 1700), "{failure}");
    }
    assert_eq!(statuses(), [refusal, 200, refusal]);
}

fn of_a_long_log_the_last_whole_lines_are_read(stage: &StandIn) {
    let Proposal { forge, pull, .. } = propose(stage);
    let line = format!("<{}>\n", "é".repeat(500));
    stage.fail_check(&pull.head_sha, "test", &format!("first\n{}last", line.repeat(3000)));

    let log = log_of(&*forge, &pull.head_sha, "test");

    assert!(((2 << 20) - 2000..=2 << 20).contains(&log.len()), "{}", log.len());
    assert!(!log.contains("first") && log.contains("last"));
    assert!(log.split_inclusive('\n').next().unwrap().ends_with(&line));
}
