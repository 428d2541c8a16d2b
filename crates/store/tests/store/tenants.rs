use futures::future::join_all;
use lockwork_core::{
    Account, Actor, AuditEntry, Charge, Code, Fit, MonthlyCap, Paging, Payer, Reach, Record,
    RepoId, RunId, RunSpec, TeamId, Tenancy, Usd, UserId,
};
use lockwork_store::{
    AuditFilter, Grouping, Lane, NewRun, Purse, RunFilter, Standing, Store, this_month,
};

use crate::fixture::{ASK, Place, purse, spec};
use crate::sharing::rivals;

pub const TESTS: &[crate::Test] = crate::tests![
    racing_edits_each_see_all_before_them,
    of_racing_launches_one_gets_the_slot_and_one_the_key,
    racing_runs_never_pass_a_monthly_cap,
    lists_and_usage_hold_only_what_is_within_reach,
];

const PAGE: Paging = Paging { limit: 50, offset: 0 };

fn on_server(tenancy: Tenancy) -> NewRun {
    let spec = RunSpec { tenancy, ..spec("Go") };
    NewRun { lane: Lane::Server, ..NewRun::new(RunId::random(), "Go", spec) }
}

fn tenant() -> Tenancy {
    let (team_id, repo_id) = (TeamId::random(), Some(RepoId::random()));
    Tenancy { team_id, repo_id, launched_by: Actor::User(UserId::random()), ..Tenancy::LOCAL }
}

async fn owner(store: &Store, tenancy: Tenancy) -> lockwork_store::Owner {
    let new = on_server(tenancy);
    let id = new.id;
    store.create_run(new, |_, _| Ok(Vec::new())).await.unwrap();
    store.claim(id).await.unwrap().unwrap()
}

async fn racing_edits_each_see_all_before_them(place: &Place) {
    let stores = rivals(place).await;
    let count_up = |news: lockwork_store::News| {
        let next = news.last().map_or(0, |(_, it)| it.body.parse().unwrap()) + 1u32;
        let record = Record { kind: "count".into(), key: "only".into(), body: next.to_string() };
        let entry = AuditEntry::now(Tenancy::LOCAL.launched_by, "count.up", next, &());
        Ok((vec![record], vec![entry], ()))
    };

    for edit in join_all(stores.iter().map(|store| store.edit_records(0, count_up))).await {
        edit.unwrap();
    }

    let news = stores[0].records_since(7).await.unwrap();
    assert_eq!((news.len(), news[0].0, news[0].1.body.as_str()), (1, 8, "8"));
    assert!(stores[0].records_since(8).await.unwrap().is_empty());
    let total = async |filter| stores[0].audit_log(filter, PAGE).await.unwrap().total;
    assert_eq!(total(AuditFilter::default()).await, 8);
    assert_eq!(total(AuditFilter { target: Some("3".into()), ..AuditFilter::default() }).await, 1);
}

async fn of_racing_launches_one_gets_the_slot_and_one_the_key(place: &Place) {
    let (stores, tenancy) = (rivals(place).await, tenant());
    let launches = stores.iter().enumerate().map(|(number, store)| {
        let new = NewRun { once: Some(format!("key {}", number % 4)), ..on_server(tenancy) };
        let id = new.id;
        store.create_run(new, move |queue: &[Standing], _| {
            Ok(Vec::from_iter(queue.iter().all(|it| !it.is_admitted).then_some(id)))
        })
    });

    let refused = join_all(launches).await.into_iter().filter_map(Result::err);

    assert_eq!(Vec::from_iter(refused.map(|error| error.code)), [Code::RunConflict; 4]);
    let queue = stores[0].queue().await.unwrap();
    assert_eq!((queue.len(), queue.iter().filter(|it| it.is_admitted).count()), (4, 1));
    assert!(queue.iter().all(|it| it.team_served_at.is_some()));
}

async fn racing_runs_never_pass_a_monthly_cap(place: &Place) {
    let (stores, tenancy) = (rivals(place).await, tenant());
    let one_call = ASK.worst_case(ASK.wanted_output_tokens).cost_usd;
    let payer = Payer::Team(tenancy.team_id);
    let cap = MonthlyCap { payer, name: "web".into(), limit_usd: one_call.times(3) };
    let asks = stores.iter().map(async |store| {
        let capped = Purse { caps: vec![cap.clone()], ..purse(Account::Agent) };
        store.reserve(&owner(store, tenancy).await, capped, &ASK).await.unwrap()
    });

    let fits = join_all(asks).await;

    assert_eq!(fits.iter().filter(|fit| matches!(fit, Fit::Fits(_))).count(), 3);
    assert_eq!(fits.iter().filter(|fit| matches!(fit, Fit::Wait)).count(), 5);
}

async fn lists_and_usage_hold_only_what_is_within_reach(place: &Place) {
    let (store, ours, usage) = (place.open().await, tenant(), ASK.worst_case(1));
    for tenancy in [ours, ours, tenant()] {
        let owner = owner(&store, tenancy).await;
        let grant = crate::fixture::granted(&store, &owner, Account::Agent).await;
        store.settle(&owner, grant.reservation, Charge { usage, estimated: false }).await.unwrap();
    }

    for (reach, runs) in [
        (Reach::Nothing, 0),
        (Reach::Repositories(Vec::new()), 0),
        (Reach::Repositories(vec![RepoId::random(), ours.repo_id.unwrap()]), 2),
        (Reach::LaunchedBy(ours.launched_by), 2),
        (Reach::Everything, 3),
    ] {
        let filter = RunFilter { reach: reach.clone(), ..RunFilter::default() };
        assert_eq!(store.list(filter, Paging { limit: 1, offset: 0 }).await.unwrap().total, runs);
        for by in [Grouping::Team, Grouping::Model] {
            let lines = store.usage(this_month(), reach.clone(), by).await.unwrap();
            let cost = lines.iter().fold(Usd::default(), |sum, (_, it)| sum + it.cost_usd);
            assert_eq!(cost, usage.cost_usd.times(runs), "{reach:?}");
        }
    }
    let spent = store.spent_by(Payer::Team(ours.team_id)).await.unwrap();
    assert_eq!(spent, usage.cost_usd.times(2));
}
