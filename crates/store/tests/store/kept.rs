use jiff::Timestamp;
use lockwork_core::{Error, Finding, FindingSource, RunResult, RunStatus, Severity};
use lockwork_store::{Mark, Publish};

use crate::fixture::{Place, running, succeed};

pub const TESTS: &[crate::Test] = crate::tests![
    a_kept_change_replaces_the_one_before,
    the_latest_intent_to_publish_is_kept,
    a_run_needs_its_user_until_it_is_handled,
    expiry_removes_only_what_old_runs_kept,
    the_first_verdict_stands_for_every_run,
];

async fn a_kept_change_replaces_the_one_before(place: &Place) {
    let store = place.open().await;
    let (owner, other) = (running(&store).await, running(&store).await);
    store.keep_change(&other, b"other".to_vec()).await.unwrap();
    assert_eq!(store.change(owner.run()).await, Ok(None));

    let large = (0..3_000_000_u32).flat_map(u32::to_le_bytes).collect();
    for record in [large, b"\0\xff".to_vec(), Vec::new()] {
        store.keep_change(&owner, record.clone()).await.unwrap();
        assert!(store.change(owner.run()).await.unwrap() == Some(record));
    }
    assert_eq!(store.change(other.run()).await.unwrap().unwrap(), b"other");
}

async fn a_run_needs_its_user_until_it_is_handled(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    let run = owner.run();
    store.mark(run, Mark::Handled).await.unwrap();
    assert_eq!(store.is_cancel_asked(run).await, Ok(false));
    store.mark(run, Mark::CancelAsked).await.unwrap();
    assert_eq!(store.is_cancel_asked(run).await, Ok(true));

    let error = Some(Error::internal("broken"));
    store.finish(&owner, RunStatus::Failed, error, RunResult::default()).await.unwrap();
    assert!(store.run(run).await.unwrap().needs_user);

    store.mark(run, Mark::Applied).await.unwrap();
    let handled = store.run(run).await.unwrap();
    assert!(!handled.needs_user && handled.applied_at.is_some());
}

async fn expiry_removes_only_what_old_runs_kept(place: &Place) {
    let store = place.open().await;
    let owners = [running(&store).await, running(&store).await, running(&store).await];
    for owner in &owners {
        store.keep_change(owner, b"kept".to_vec()).await.unwrap();
    }
    let [old, young, unfinished] = &owners;
    succeed(&store, old).await;
    succeed(&store, young).await;

    let cutoff: Timestamp = store.run(young.run()).await.unwrap().ended_at.unwrap();
    store.expire(cutoff).await.unwrap();

    assert_eq!((store.change(old.run()).await, store.dirty(old.run()).await), (Ok(None), Ok(None)));
    assert_eq!(store.events(old.run(), 0, 10).await, Ok(Vec::new()));
    assert!(store.run(old.run()).await.unwrap().expired_at.is_some());
    for run in [young.run(), unfinished.run()] {
        assert_eq!(store.change(run).await.unwrap().unwrap(), b"kept");
        assert_eq!(store.dirty(run).await.unwrap().unwrap(), b"dirty");
    }
}

async fn the_latest_intent_to_publish_is_kept(place: &Place) {
    let store = place.open().await;
    let owner = running(&store).await;
    assert_eq!(store.publish(owner.run()).await, Ok(None));
    for sha in ["1", "2"] {
        let publish = Publish { branch: "lockwork/é".into(), sha: sha.repeat(40) };
        store.record_publish(&owner, publish.clone()).await.unwrap();
        assert_eq!(store.publish(owner.run()).await, Ok(Some(publish)));
    }
}

async fn the_first_verdict_stands_for_every_run(place: &Place) {
    let store = place.open().await;
    let critical = Finding {
        source: FindingSource::Review,
        severity: Severity::Critical,
        file: "a\0".into(),
        line: Some(1),
        description: "a back door".into(),
    };
    let keys: Vec<String> = (0..500).map(|n| format!("key\0{n}")).collect();
    let first: Vec<_> =
        keys.iter().step_by(2).map(|key| (key.clone(), vec![critical.clone()])).collect();
    store.record_verdicts(&running(&store).await, &first).await.unwrap();
    assert_eq!(store.verdicts(lockwork_core::OrgId::DEFAULT, &keys).await.unwrap(), first);

    let clean = [(keys[0].clone(), vec![]), (keys[1].clone(), vec![])];
    store.record_verdicts(&running(&store).await, &clean).await.unwrap();
    assert_eq!(
        store.verdicts(lockwork_core::OrgId::DEFAULT, &keys[..2]).await.unwrap(),
        [first[0].clone(), clean[1].clone()]
    );
    assert_eq!(store.verdicts(lockwork_core::OrgId::DEFAULT, &[]).await.unwrap(), []);
}
