use lockwork_core::{
    Account, Actor, Charge, Code, Error, LoggedEvent, Page, Paging, Reach, RequestId, Run,
    RunEvent, RunId, RunResult, RunSpec, RunStatus, Tenancy, Usage,
};
use lockwork_store::{Owner, Publish, RunFilter, Steer, Store};

use crate::fixture::{ASK, Place, granted, log, message, queued, running, spec, succeed};

pub const TESTS: &[crate::Test] = crate::tests![
    a_run_comes_back_whole_with_its_nuls,
    events_are_numbered_per_run_and_paged,
    a_replaced_owner_can_write_nothing,
    a_final_status_never_changes,
    a_finish_that_fails_leaves_no_trace,
    ids_are_found_by_any_unique_prefix,
    lists_are_newest_first_and_without_diffs,
    every_page_of_every_filter_holds_the_runs_that_it_should,
    only_queued_and_running_runs_are_unfinished,
    a_steer_waits_until_the_log_shows_it_and_goes_with_its_run,
];

fn id<T: std::str::FromStr<Err: std::fmt::Debug>>(prefix: &str) -> T {
    format!("{prefix:9<32}").parse().unwrap()
}

async fn a_run_comes_back_whole_with_its_nuls(place: &Place) {
    let store = place.open().await;
    let (id, request, text) = (RunId::random(), RequestId::random(), "a\0b '?1' \\u0000 é");
    crate::fixture::create(&store, id, request, text, &spec(text)).await.unwrap();
    let new = store.run(id).await.unwrap();
    let expected = Run {
        applied_at: None,
        expired_at: None,
        needs_user: false,
        id,
        work_request_id: request,
        is_agent_run: true,
        status: RunStatus::Queued,
        title: text.into(),
        spec: spec(text),
        created_at: new.created_at,
        ended_at: None,
        error: None,
        result: None,
        usage: Usage::default(),
    };
    assert_eq!(new, expected);

    let owner = store.claim(id).await.unwrap().unwrap();
    assert_eq!(store.run(id).await.unwrap().status, RunStatus::Running);
    store.append(&owner, &[message(text)]).await.unwrap();
    let (status, error) = (RunStatus::TimedOut, Some(Error::new(Code::AgentStuck, text, text)));
    let result = RunResult { text: text.into(), diff: text.into(), ..RunResult::default() };
    store.finish(&owner, status, error.clone(), result.clone()).await.unwrap();

    let ended = place.open().await.run(id).await.unwrap();
    assert!(ended.ended_at >= Some(ended.created_at));
    let (ended_at, result) = (ended.ended_at, Some(result));
    assert_eq!(
        ended,
        Run { status, ended_at, error: error.clone(), result, needs_user: true, ..expected }
    );
    assert_eq!(log(&store, id).await, [message(text).1, RunEvent::Ended { status, error }]);
}

async fn events_are_numbered_per_run_and_paged(place: &Place) {
    let store = place.open().await;
    let (first, second) = (running(&store).await, running(&store).await);
    store.append(&first, &[message("a"), message("b")]).await.unwrap();
    store.append(&second, &[message("x")]).await.unwrap();
    store.append(&first, &[message("c"), message("d")]).await.unwrap();

    let logged = |seq, text| LoggedEvent { seq, at: message(text).0, event: message(text).1 };
    assert_eq!(store.events(first.run(), 1, 2).await.unwrap(), [logged(2, "b"), logged(3, "c")]);
    assert_eq!(store.events(first.run(), 4, 2).await.unwrap(), []);
    assert_eq!(store.events(second.run(), 0, 9).await.unwrap(), [logged(1, "x")]);
}

async fn assert_cannot_write(store: &Store, owner: &Owner, grant: lockwork_core::Grant) {
    let publish = Publish { branch: "branch".into(), sha: "sha".into() };
    let outcomes = [
        store.append(owner, &[message("late")]).await,
        store.reserve(owner, crate::fixture::purse(Account::Agent), &ASK).await.map(drop),
        store.settle(owner, grant.reservation, Charge::default()).await.map(drop),
        store.keep_change(owner, b"late".to_vec()).await,
        store.record_publish(owner, publish).await,
        store.record_verdicts(owner, &[("key".into(), vec![])]).await,
        store.finish(owner, RunStatus::Failed, None, RunResult::default()).await,
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().code), [Code::RunOwnerLost; 7]);
}

async fn a_replaced_owner_can_write_nothing(place: &Place) {
    let store = place.open().await;
    let old = running(&store).await;
    let grant = granted(&store, &old, Account::Agent).await;
    let new = place.open().await.claim(old.run()).await.unwrap().unwrap();

    assert_cannot_write(&store, &old, grant).await;
    succeed(&store, &new).await;
}

async fn a_final_status_never_changes(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    let grant = granted(&store, &owner, Account::Agent).await;
    succeed(&store, &owner).await;
    let ended = store.run(owner.run()).await.unwrap();

    assert!(store.claim(owner.run()).await.unwrap().is_none());
    assert_cannot_write(&store, &owner, grant).await;
    assert_eq!(store.run(owner.run()).await.unwrap(), ended);
}

async fn a_finish_that_fails_leaves_no_trace(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    granted(&store, &owner, Account::Agent).await;
    let before = store.run(owner.run()).await.unwrap();
    let finish = async |status| store.finish(&owner, status, None, RunResult::default()).await;
    assert_eq!(finish(RunStatus::Queued).await.unwrap_err().code, Code::Internal);

    place.execute("ALTER TABLE results RENAME TO hidden").await;
    assert_eq!(finish(RunStatus::Failed).await.unwrap_err().code, Code::StoreUnavailable);
    place.execute("ALTER TABLE hidden RENAME TO results").await;

    assert_eq!(store.run(owner.run()).await.unwrap(), before);
    assert_eq!(log(&store, owner.run()).await, []);
    succeed(&store, &owner).await;
}

async fn ids_are_found_by_any_unique_prefix(place: &Place) {
    let store = place.open().await;
    for prefix in ["ab0", "abf", "ac"] {
        crate::fixture::create(&store, id(prefix), RequestId::random(), "", &spec(""))
            .await
            .unwrap();
    }
    let find = async |typed: &str| {
        store.find(typed, lockwork_core::Reach::Everything).await.map_err(|error| error.code)
    };
    let whole = id::<RunId>("ac").to_string();

    assert_eq!(find(" AB f\n").await, Ok(id("abf")));
    assert_eq!(find(&whole).await, Ok(id("ac")));
    assert_eq!(find("ab").await, Err(Code::AmbiguousId));
    for typed in ["", " ", "ad", "%", "a_", "a\0", "é", &format!("{whole}0")] {
        assert_eq!(find(typed).await, Err(Code::AgentRunNotFound), "{typed:?}");
    }
    assert_eq!(store.run(id("ad")).await.unwrap_err().code, Code::AgentRunNotFound);
    assert_eq!(store.claim(id("ad")).await.unwrap_err().code, Code::AgentRunNotFound);
}

async fn lists_are_newest_first_and_without_diffs(place: &Place) {
    let store = place.open().await;
    for (run, request) in [("2", "aa"), ("3", "ab"), ("1", "aa")] {
        crate::fixture::create(&store, id(run), id(request), run, &spec("")).await.unwrap();
    }
    let titles = async |request: Option<&str>, limit, offset| {
        let runs = store
            .list(
                RunFilter { request: request.map(Into::into), ..RunFilter::everything() },
                Paging { limit, offset },
            )
            .await
            .map(|page| page.items);
        runs.map(|runs| runs.into_iter().map(|run| run.title).collect::<String>())
    };
    assert_eq!(titles(None, 9, 0).await.unwrap(), "132");
    assert_eq!(titles(None, 1, 1).await.unwrap(), "3");
    assert_eq!(titles(Some("AA"), 9, 0).await.unwrap(), "12");
    assert_eq!(titles(Some("aa"), 9, 1).await.unwrap(), "2");
    assert_eq!(titles(Some("b"), 9, 0).await.unwrap(), "");
    assert_eq!(titles(Some("a"), 9, 0).await.unwrap_err().code, Code::AmbiguousId);

    let owner = store.claim(id("1")).await.unwrap().unwrap();
    let listed = RunResult { text: "Done.".into(), ..RunResult::default() };
    let result = RunResult { diff: "+a".into(), ..listed.clone() };
    store.finish(&owner, RunStatus::Succeeded, None, result).await.unwrap();
    assert_eq!(
        store.list(RunFilter::everything(), Paging { limit: 1, offset: 0 }).await.unwrap().items[0]
            .result,
        Some(listed)
    );
}

async fn every_page_of_every_filter_holds_the_runs_that_it_should(place: &Place) {
    let (store, mut newest_first) = (place.open().await, Vec::new());
    for n in 0..30 {
        let [repository, team, user] = [3, 4, 5].map(|kinds| (n % kinds).to_string());
        let tenancy = Tenancy {
            repo_id: Some(id(&repository)),
            team_id: id(&team),
            launched_by: Actor::User(id(&user)),
            ..Tenancy::LOCAL
        };
        let (run, spec) = (RunId::random(), RunSpec { tenancy, ..spec("") });
        crate::fixture::create(&store, run, RequestId::random(), "", &spec).await.unwrap();
        if n % 7 > 0 {
            let owner = store.claim(run).await.unwrap().unwrap();
            store.finish(&owner, RunStatus::Failed, None, RunResult::default()).await.unwrap();
        }
        newest_first.insert(0, (n, run));
    }
    let check = async |filter: RunFilter, wanted: &dyn Fn(u32) -> bool| {
        let all = Vec::from_iter(newest_first.iter().filter(|it| wanted(it.0)).map(|it| it.1));
        for offset in 0..all.len() + 2 {
            let paging = Paging { limit: 4, offset: offset as u64 };
            let Page { items, total } = store.list(filter.clone(), paging).await.unwrap();
            let expected = Vec::from_iter(all.iter().copied().skip(offset).take(4));
            let found = Vec::from_iter(items.iter().map(|run| run.id));
            assert_eq!((found, total), (expected, all.len() as u64), "{filter:?} at {offset}");
        }
    };
    type Seen = fn(u32) -> bool;
    let reaches: [(_, Seen); 4] = [
        (Reach::Everything, |_| true),
        (Reach::Repositories(vec![id("0"), id("1"), id("7")]), |n| n % 3 < 2),
        (Reach::Repositories(Vec::new()), |_| false),
        (Reach::LaunchedBy(Actor::User(id("1"))), |n| n % 5 == 1),
    ];
    for (reach, seen) in reaches {
        let any = || RunFilter { reach: reach.clone(), ..RunFilter::default() };
        let status = |status| RunFilter { status: Some(status), ..any() };
        check(any(), &seen).await;
        check(status(RunStatus::Queued), &|n| seen(n) && n % 7 == 0).await;
        check(status(RunStatus::Failed), &|n| seen(n) && n % 7 > 0).await;
        check(RunFilter { repository: Some(id("2")), ..any() }, &|n| seen(n) && n % 3 == 2).await;
        check(RunFilter { team: Some(id("2")), ..any() }, &|n| seen(n) && n % 4 == 2).await;
        let both = RunFilter { user: Some(id("2")), team: Some(id("2")), ..any() };
        check(both, &|n| seen(n) && n % 20 == 2).await;
    }
}

async fn only_queued_and_running_runs_are_unfinished(place: &Place) {
    let store = place.open().await;
    let waiting = queued(&store).await;
    succeed(&store, &running(&store).await).await;
    let working = running(&store).await.run();
    assert_eq!(store.unfinished().await.unwrap(), [waiting, working]);
}

async fn a_steer_waits_until_the_log_shows_it_and_goes_with_its_run(place: &Place) {
    let store = place.open().await;
    let (owner, by) = (running(&store).await, Tenancy::LOCAL.launched_by);
    let (run, steer) =
        (owner.run(), |text: &str| Steer { by, author: "a".into(), text: text.into() });
    let taken = RunEvent::Steered { by, author: "a".into(), text: "one".into() };

    assert_eq!(store.steer(run, steer("one")).await, Ok(1));
    assert_eq!(store.asks().await.unwrap().steers, [(run, 1)]);
    store.append(&owner, &[(jiff::Timestamp::now(), taken)]).await.unwrap();
    assert_eq!(store.asks().await.unwrap().steers, []);
    assert_eq!(store.steer(run, steer("t\0wo")).await, Ok(2));
    assert_eq!(store.steers(run, 1).await.unwrap(), [steer("t\0wo")]);

    // As after a crash, it is another owner that ends the run.
    succeed(&store, &store.claim(run).await.unwrap().unwrap()).await;
    let log = log(&store, run).await;
    assert!(matches!(&log[1..], [RunEvent::Notice { text }, _] if text.starts_with("steer 2,")));
    assert_eq!(store.steers(run, 0).await.unwrap(), []);
    assert_eq!(store.steer(run, steer("three")).await.unwrap_err().code, Code::RunConflict);
}
