use lockwork_core::{Account, Charge, Code, Fit, RunEvent, RunStatus, Spend, Usage, Usd};

use crate::fixture::{ASK, Place, granted, log, running, succeed};

pub const TESTS: &[crate::Test] = crate::tests![
    reservations_make_a_call_wait_and_only_spend_refuses_it,
    settling_twice_counts_once,
    accounts_are_budgeted_apart_and_shown_together,
    a_reservation_is_settled_only_by_its_own_run,
    finishing_charges_open_calls_as_estimates,
    absurd_usage_saturates,
];

const USAGE: Usage = Usage {
    input_tokens: 110,
    output_tokens: 20,
    cache_read_tokens: 100,
    cache_write_tokens: 4,
    cost_usd: Usd::from_nanos(55),
};

fn reported(usage: Usage) -> Charge {
    Charge { usage, estimated: false }
}

fn output(output_tokens: u64) -> Charge {
    reported(Usage { output_tokens, ..Usage::default() })
}

async fn reservations_make_a_call_wait_and_only_spend_refuses_it(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    let ask =
        async || store.reserve(&owner, crate::fixture::purse(Account::Agent), &ASK).await.unwrap();
    let mut grants = Vec::new();
    while let Fit::Fits(grant) = ask().await {
        grants.push(grant);
    }
    assert_eq!(grants.iter().map(|grant| grant.output_tokens).collect::<Vec<_>>(), [400, 400, 200]);
    assert_eq!(ask().await, Fit::Wait);

    for grant in grants {
        store.settle(&owner, grant.reservation, output(250)).await.unwrap();
    }
    let last = granted(&store, &owner, Account::Agent).await;
    assert_eq!(last.output_tokens, 250);
    store.settle(&owner, last.reservation, output(151)).await.unwrap();
    assert_eq!(ask().await, Fit::Exceeded);
}

async fn settling_twice_counts_once(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    let grant = granted(&store, &owner, Account::Agent).await;
    let spend = Spend { input_tokens: 20, output_tokens: 20, cost: Usd::from_nanos(55) };
    assert_eq!(store.settle(&owner, grant.reservation, reported(USAGE)).await, Ok(spend));
    assert_eq!(store.settle(&owner, grant.reservation, output(999)).await, Ok(spend));
    succeed(&store, &owner).await;
    assert_eq!(store.run(owner.run()).await.unwrap().usage, USAGE);
}

async fn accounts_are_budgeted_apart_and_shown_together(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    let agent = granted(&store, &owner, Account::Agent).await;
    granted(&store, &owner, Account::Agent).await;
    store.settle(&owner, agent.reservation, output(1000)).await.unwrap();

    granted(&store, &owner, Account::Review).await;
    let review = granted(&store, &owner, Account::Review).await;
    assert_eq!(review.output_tokens, 400);
    assert_eq!(store.settle(&owner, review.reservation, reported(USAGE)).await, Ok(USAGE.into()));
    assert_eq!(store.run(owner.run()).await.unwrap().usage, USAGE + output(1000).usage);
}

async fn a_reservation_is_settled_only_by_its_own_run(place: &Place) {
    let store = place.open().await;
    let grant = granted(&store, &running(&store).await, Account::Agent).await;
    let outcome = store.settle(&running(&store).await, grant.reservation, output(1)).await;
    assert_eq!(outcome.unwrap_err().code, Code::Internal);
}

async fn finishing_charges_open_calls_as_estimates(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    granted(&store, &owner, Account::Review).await;
    succeed(&store, &owner).await;

    let usage = ASK.worst_case(400);
    assert_eq!(store.run(owner.run()).await.unwrap().usage, usage);
    assert_eq!(
        log(&store, owner.run()).await,
        [
            RunEvent::Usage { account: Account::Review, usage, estimated: true },
            RunEvent::Ended { status: RunStatus::Succeeded, error: None }
        ]
    );
}

async fn absurd_usage_saturates(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    let first = granted(&store, &owner, Account::Agent).await;
    let second = granted(&store, &owner, Account::Agent).await;
    for grant in [first, second] {
        store.settle(&owner, grant.reservation, output(u64::MAX)).await.unwrap();
    }
    assert_eq!(
        store.reserve(&owner, crate::fixture::purse(Account::Agent), &ASK).await,
        Ok(Fit::Exceeded)
    );
}
