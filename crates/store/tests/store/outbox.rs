//! Callbacks. The store is told what time it is, so nothing waits.

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use lockwork_core::{AuditEntry, Code, EndpointId, Paging, RunId, RunResult, RunStatus, Tenancy};
use lockwork_store::{Callback, Delivery, DeliveryStatus, NewRun, Outcome, Owner, Store};

use crate::fixture::{Place, spec, succeed};
use crate::{Test, tests};

pub const TESTS: &[Test] = tests![
    a_run_ends_and_its_callback_is_queued_together_or_not_at_all,
    retries_double_to_six_hours_for_a_day_and_a_redelivery_starts_anew,
    no_attempt_is_taken_twice,
    an_attempt_that_never_ended_is_made_again_and_a_late_failure_is_ignored,
    only_what_is_over_is_forgotten_after_30_days,
];

async fn calling(store: &Store, endpoint: EndpointId) -> Owner {
    let (id, context) = (RunId::random(), "a\0b".into());
    let callback = Some(Callback { endpoint, url: None, context, dashboard_url: String::new() });
    let new = NewRun { callback, ..NewRun::new(id, "Fix it", spec("Fix it")) };
    store.create_run(new, |_, _| Ok(Vec::new())).await.unwrap();
    store.claim(id).await.unwrap().unwrap()
}

/// A store in which a new endpoint has this many deliveries due.
async fn with_due(place: &Place, count: usize) -> (Store, EndpointId) {
    let (store, endpoint) = (place.open().await, EndpointId::random());
    for _ in 0..count {
        succeed(&store, &calling(&store, endpoint).await).await;
    }
    (store, endpoint)
}

async fn history(store: &Store, endpoint: EndpointId) -> Vec<Delivery> {
    store.deliveries(endpoint, Paging { limit: 100, offset: 0 }).await.unwrap().items
}

fn minutes(count: i64) -> SignedDuration {
    SignedDuration::from_mins(count)
}

async fn a_run_ends_and_its_callback_is_queued_together_or_not_at_all(place: &Place) {
    let (store, endpoint) = with_due(place, 0).await;
    let owner = calling(&store, endpoint).await;
    place.execute("ALTER TABLE deliveries RENAME TO hidden").await;

    store.finish(&owner, RunStatus::Failed, None, RunResult::default()).await.unwrap_err();

    place.execute("ALTER TABLE hidden RENAME TO deliveries").await;
    assert_eq!(store.run(owner.run()).await.unwrap().status, RunStatus::Running);
    assert_eq!(history(&store, endpoint).await, []);
    succeed(&store, &owner).await;
    store.outbox_grew().await;
    assert_eq!(store.endpoints_due(Timestamp::now()).await.unwrap(), [endpoint]);
}

async fn retries_double_to_six_hours_for_a_day_and_a_redelivery_starts_anew(place: &Place) {
    let (store, endpoint) = with_due(place, 1).await;
    let (id, mut bodies) = (history(&store, endpoint).await[0].id, Vec::new());
    let entry = || AuditEntry::now(Tenancy::LOCAL.launched_by, "callback.redeliver", id, &());
    for attempts in [12, 24] {
        let refusal = store.redeliver(endpoint, id, entry()).await.unwrap_err();
        assert_eq!(refusal.code, Code::RunConflict);
        let mut times = Vec::new();
        while let Some(now) = history(&store, endpoint).await[0].next_attempt_at {
            let early = now - SignedDuration::from_micros(1);
            assert!(store.take_attempts(endpoint, 9, early).await.unwrap().is_empty());
            let attempt = store.take_attempts(endpoint, 9, now).await.unwrap().pop().unwrap();
            bodies.push((attempt.id, attempt.body.clone()));
            store.end_attempt(attempt, Outcome::Answered(302)).await.unwrap();
            times.push(now);
        }

        let waits = Vec::from_iter(times.windows(2).map(|it| it[1].duration_since(it[0])));
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 64, 128, 256, 360, 360].map(minutes));
        let Delivery { status, attempts: made, last_status_code, .. } =
            history(&store, endpoint).await.remove(0);
        assert_eq!((status, made, last_status_code), (DeliveryStatus::Dead, attempts, Some(302)));
        assert_eq!(store.redeliver(EndpointId::random(), id, entry()).await.unwrap(), None);
        store.redeliver(endpoint, id, entry()).await.unwrap().unwrap();
    }
    bodies.dedup();
    assert_eq!(bodies.len(), 1);
}

async fn no_attempt_is_taken_twice(place: &Place) {
    let (_, endpoint) = with_due(place, 10).await;
    let (stores, now) = (join_all((0..6).map(|_| place.open())).await, Timestamp::now());

    let taken = join_all(stores.iter().map(|store| store.take_attempts(endpoint, 3, now))).await;

    let mut ids = Vec::from_iter(taken.into_iter().flat_map(Result::unwrap).map(|it| it.id));
    ids.sort();
    assert!(ids.len() == 10 && ids.is_sorted_by(|one, next| one < next), "{ids:?}");
}

async fn an_attempt_that_never_ended_is_made_again_and_a_late_failure_is_ignored(place: &Place) {
    let ((store, endpoint), now) = (with_due(place, 1).await, Timestamp::now());
    let lost = store.take_attempts(endpoint, 1, now).await.unwrap().remove(0);

    let next = store.take_attempts(endpoint, 1, now + minutes(1)).await.unwrap().remove(0);
    store.end_attempt(lost, Outcome::Withheld("late".into())).await.unwrap();

    assert_eq!(history(&store, endpoint).await[0].status, DeliveryStatus::Pending);
    store.end_attempt(next, Outcome::Answered(204)).await.unwrap();
    assert_eq!(history(&store, endpoint).await[0].status, DeliveryStatus::Delivered);
    assert_eq!(store.endpoints_due(now + minutes(9999)).await.unwrap(), []);
}

async fn only_what_is_over_is_forgotten_after_30_days(place: &Place) {
    let ((store, endpoint), now) = (with_due(place, 3).await, Timestamp::now());
    for outcome in [Outcome::Answered(200), Outcome::Withheld("no".into())] {
        let attempt = store.take_attempts(endpoint, 1, now).await.unwrap().remove(0);
        store.end_attempt(attempt, outcome).await.unwrap();
    }

    for (age, left) in [(30 * 24 * 60 - 5, 3), (30 * 24 * 60, 1)] {
        store.prune_deliveries(now + minutes(age)).await.unwrap();
        assert_eq!(history(&store, endpoint).await.len(), left);
    }
    assert_eq!(history(&store, endpoint).await[0].status, DeliveryStatus::Pending);
}
