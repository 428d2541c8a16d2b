//! Pull requests, what was asked on them, and the answers that are owed.

use futures::future::join_all;
use jiff::Timestamp;
use lockwork_core::{
    Code, Deliver, Paging, Reach, RequestId, Result, RunId, RunSpec, Tenancy, Usd,
};
use lockwork_store::{
    ANSWER_LEASE, Errand, MergeOutcome, NewRun, PullFilter, PullGrouping, PullRequest, PullState,
    Store, Tally, Topic,
};

use crate::fixture::{Place, spec, succeed};
use crate::{Test, tests};

pub const TESTS: &[Test] = tests![
    a_command_starts_one_run_and_the_next_waits_for_its_end,
    an_errand_may_name_one_thing_twice,
    an_answer_is_owed_from_the_end_of_its_run_to_one_taker_at_a_time,
    only_a_run_that_goes_to_the_forge_inherits_an_errand,
    nothing_undoes_a_merge_and_each_outcome_is_tallied,
    a_watch_keeps_its_start_and_how_far_it_has_read,
];

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn pull(number: u64) -> PullRequest {
    PullRequest {
        url: format!("https://git.example.test/acme/shop/pulls/{number}"),
        number,
        place: "https://git.example.test/acme/shop".into(),
        repo: "https://git.example.test/acme/shop.git".into(),
        tenancy: Tenancy::LOCAL,
        run_id: RunId::random(),
        work_request_id: RequestId::random(),
        agent: "implementer".into(),
        model: "a/b".into(),
        title: "a\0b".into(),
        branch: "lockwork/a".into(),
        base_branch: "main".into(),
        head_sha: "ab".repeat(20),
        state: PullState::Open,
        is_draft: true,
        ci_status: None,
        checks: Vec::new(),
        reviews: Vec::new(),
        comments: 0,
        repairs: false,
        rounds: 0,
        cost_usd: Usd::from_nanos(number * 10),
        outcome: None,
        opened_at: at(number as i64),
        active_at: at(number as i64),
        merged_at: None,
        closed_at: None,
    }
}

fn topic() -> Topic {
    pull(1).topic()
}

fn errand(heard: &[&str]) -> Errand {
    Errand::new(topic(), heard.iter().map(|it| it.to_string()).collect())
}

async fn launch(store: &Store, spec: RunSpec, errand: Option<Errand>) -> Result<RunId> {
    let id = RunId::random();
    let new = NewRun { errand, ..NewRun::new(id, "Fix it", spec) };
    store.create_run(new, |_, _| Ok(Vec::new())).await.map(|_| id)
}

async fn ask(store: &Store, heard: &[&str]) -> Result<RunId> {
    launch(store, spec("Fix it"), Some(errand(heard))).await
}

async fn end(store: &Store, run: RunId) {
    succeed(store, &store.claim(run).await.unwrap().unwrap()).await;
}

async fn runs(store: &Store) -> Vec<RunId> {
    store.history(&topic()).await.unwrap().runs.iter().map(|(run, _)| run.id).collect()
}

async fn a_command_starts_one_run_and_the_next_waits_for_its_end(place: &Place) {
    let stores = [place.open().await, place.open().await];
    let asked = join_all(stores.iter().map(|store| ask(store, &["a"]))).await;
    let (started, store) = (Vec::from_iter(asked.into_iter().flatten()), &stores[0]);
    assert_eq!((started.len(), &runs(store).await), (1, &started));

    assert_eq!(ask(store, &["b"]).await.unwrap_err().code, Code::RunConflict);
    end(store, started[0]).await;
    assert_eq!(ask(store, &["0", "a"]).await.unwrap_err().code, Code::RunConflict);
    let next = ask(store, &["0", "b"]).await.unwrap();

    assert_eq!(runs(store).await, [started[0], next]);
}

async fn an_errand_may_name_one_thing_twice(place: &Place) {
    let store = place.open().await;

    store.hear(errand(&["lint\0", "lint\0"])).await.unwrap();
    ask(&store, &["build", "build"]).await.unwrap();

    let heard = store.history(&topic()).await.unwrap().heard;
    assert_eq!(heard, ["lint\0", "build"].map(String::from).into());
}

async fn an_answer_is_owed_from_the_end_of_its_run_to_one_taker_at_a_time(place: &Place) {
    let (store, topic, now) = (place.open().await, topic(), Timestamp::now());
    store.hear(errand(&["unanswered"])).await.unwrap();
    let run = ask(&store, &["a"]).await.unwrap();
    assert_eq!(store.topics_to_answer(now).await.unwrap(), []);
    assert!(store.take_answers(&topic, now).await.unwrap().is_empty());

    store.hear(Errand { notice: Some("No".into()), ..errand(&["b"]) }).await.unwrap();
    end(&store, run).await;
    assert!(store.topics_to_answer(now).await.unwrap().contains(&topic));
    let taken = join_all([(); 3].map(|()| store.take_answers(&topic, now))).await;
    let mut taken = Vec::from_iter(taken.into_iter().flat_map(Result::unwrap));
    assert_eq!(Vec::from_iter(taken.iter().map(|it| it.notice.as_deref())), [None, Some("No")]);
    assert_eq!(store.topics_to_answer(now).await.unwrap(), []);
    store.mark_answered(taken.remove(1)).await.unwrap();

    let again = store.take_answers(&topic, now + ANSWER_LEASE).await.unwrap();
    assert_eq!(Vec::from_iter(again.iter().map(|it| it.id)), [run]);
}

async fn only_a_run_that_goes_to_the_forge_inherits_an_errand(place: &Place) {
    let store = place.open().await;
    let first = ask(&store, &["a"]).await.unwrap();
    let going_on = |deliver| RunSpec { continues: Some(first), deliver, ..spec("Fix it") };

    launch(&store, going_on(Deliver::None), None).await.unwrap();
    let heir = launch(&store, going_on(Deliver::DraftPr), None).await.unwrap();

    assert_eq!(runs(&store).await, [first, heir]);
}

async fn nothing_undoes_a_merge_and_each_outcome_is_tallied(place: &Place) {
    let (store, outcome) = (place.open().await, Some(MergeOutcome::MergedEdited));
    let [open, merged] = [1, 2].map(pull);
    let merged = PullRequest { state: PullState::Merged, outcome, ..merged };
    for it in [open.clone(), pull(1), pull(2), pull(3)] {
        store.add_pull_request(it).await.unwrap();
    }

    store.update_pull_request(merged.clone()).await.unwrap();
    store.update_pull_request(pull(2)).await.unwrap();

    assert_eq!(store.pull_request(&topic()).await.unwrap(), Some(open));
    let filter =
        PullFilter { reach: Reach::Everything, repository: None, state: Some(PullState::Merged) };
    let page = store.pull_requests(filter, Paging { limit: 9, offset: 0 }).await.unwrap();
    assert_eq!((page.items, page.total), (vec![merged], 1));
    let recent = store.open_pull_requests(at(2)).await.unwrap();
    assert_eq!(Vec::from_iter(recent.iter().map(|it| it.number)), [3]);
    for (by, group) in [
        (PullGrouping::Agent, "implementer".to_owned()),
        (PullGrouping::Model, "a/b".to_owned()),
        (PullGrouping::Team, Tenancy::LOCAL.team_id.to_string()),
        (PullGrouping::Repository, String::new()),
    ] {
        let tally = |outcome, count, cost| Tally {
            group: group.clone(),
            outcome,
            count,
            cost: Usd::from_nanos(cost),
        };
        let tallies = store.tally_pull_requests(at(0)..at(9), Reach::Everything, by).await;
        assert_eq!(tallies.unwrap(), [tally(None, 2, 40), tally(outcome, 1, 20)]);
    }
}

async fn a_watch_keeps_its_start_and_how_far_it_has_read(place: &Place) {
    let (store, watched) = (place.open().await, topic().repository);
    assert_eq!(store.watch(&watched, at(1)).await.unwrap(), (at(1), at(1)));

    store.note_read_to(&watched, at(2)).await.unwrap();

    assert_eq!(store.watch(&watched, at(3)).await.unwrap(), (at(1), at(2)));
}
