use futures::future::join_all;
use lockwork_core::{Account, Fit, RunEvent, RunStatus};
use lockwork_store::{RunFilter, Store};

use crate::child::Role;
use crate::fixture::{ASK, BUDGET, Place, log, message, queued, running};

pub const TESTS: &[crate::Test] = crate::tests![
    twenty_processes_start_on_a_new_store_at_once,
    a_killed_owner_is_charged_and_its_change_is_kept,
    racing_calls_never_pass_the_budget,
    of_racing_claims_one_owner_is_left,
    racing_verdicts_do_not_deadlock,
];

/// Each has connections of its own, as separate processes would.
pub async fn rivals(place: &Place) -> Vec<Store> {
    join_all((0..8).map(|_| place.open())).await
}

async fn twenty_processes_start_on_a_new_store_at_once(place: &Place) {
    let mut children: Vec<_> = (0..20).map(|_| Role::WholeRun.start(&place.address())).collect();
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    let passed = children.iter_mut().map(|child| child.wait().unwrap().success());
    assert_eq!(passed.collect::<Vec<_>>(), [true; 20]);

    let runs = place
        .open()
        .await
        .list(RunFilter::everything(), lockwork_core::Paging { limit: 99, offset: 0 })
        .await
        .unwrap()
        .items;
    assert_eq!(runs.iter().map(|run| run.status).collect::<Vec<_>>(), [RunStatus::Succeeded; 20]);
}

async fn a_killed_owner_is_charged_and_its_change_is_kept(place: &Place) {
    let mut child = Role::HangsInCall.start(&place.address());
    child.kill().unwrap();
    child.wait().unwrap();

    let store = place.open().await;
    let run = store.unfinished().await.unwrap()[0];
    for _ in 0..2 {
        store.claim(run).await.unwrap().unwrap();
    }
    let usage = ASK.worst_case(400);
    assert_eq!(store.run(run).await.unwrap().usage, usage);
    let estimate = RunEvent::Usage { account: Account::Agent, usage, estimated: true };
    assert_eq!(log(&store, run).await, [estimate]);
    assert_eq!(store.change(run).await.unwrap().unwrap(), b"change");
}

async fn racing_calls_never_pass_the_budget(place: &Place) {
    let stores = rivals(place).await;
    for _ in 0..10 {
        let owner = running(&stores[0]).await;
        let asks = stores
            .iter()
            .map(|store| store.reserve(&owner, crate::fixture::purse(Account::Agent), &ASK));
        let granted = join_all(asks).await.into_iter().map(|fit| match fit.unwrap() {
            Fit::Fits(grant) => grant.output_tokens,
            Fit::Wait | Fit::Exceeded => 0,
        });
        assert_eq!(granted.sum::<u64>(), BUDGET.output_tokens);
    }
}

async fn of_racing_claims_one_owner_is_left(place: &Place) {
    let stores = rivals(place).await;
    let run = queued(&stores[0]).await;
    let mut writers = 0;
    for claim in join_all(stores.iter().map(|store| store.claim(run))).await {
        let owner = claim.unwrap().unwrap();
        writers += u32::from(stores[0].append(&owner, &[message("mine")]).await.is_ok());
    }
    assert_eq!(writers, 1);
}

async fn racing_verdicts_do_not_deadlock(place: &Place) {
    let store = place.open().await;
    let forwards: Vec<_> = (0..300).map(|n| (n.to_string(), vec![])).collect();
    let backwards: Vec<_> = forwards.iter().rev().cloned().collect();
    let (first, second) = tokio::join!(running(&store), running(&store));
    let outcomes = tokio::join!(
        store.record_verdicts(&first, &forwards),
        store.record_verdicts(&second, &backwards)
    );
    assert_eq!(outcomes, (Ok(()), Ok(())));
}
