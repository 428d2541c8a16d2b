use std::time::Duration;

use futures::FutureExt;
use lockwork_core::{Charge, Code, Error};
use lockwork_model::{Halt, ProxyRules};
use lockwork_testkit::{Fault, Script, ScriptedModel, Step, Wire};
use serde_json::{Value, json};

use super::{CLOSED, Stand, always_done, read};
use crate::rig::Allowance;

const BUSY: Fault = Fault::RateLimit { retry_after: Duration::ZERO };

/// Checks that a call gets the answer that stops every program, and that so does the next.
async fn halts(stand: &Stand) -> Halt {
    let mut sent = None;
    for _ in 0..2 {
        let response = stand.start().await;
        assert_eq!(response.headers()["x-should-retry"], "false");
        let (status, text) = read(response).await;
        let error = &serde_json::from_str::<Value>(&text).unwrap()["error"];
        assert_eq!(status, 429);
        assert_eq!([&error["type"], &error["code"]], ["insufficient_quota"; 2]);
        let requests = stand.server.requests().len();
        assert_eq!(*sent.get_or_insert(requests), requests);
    }
    stand.proxy.halted().now_or_never().unwrap()
}

async fn halts_with(stand: &Stand) -> Code {
    match halts(stand).await {
        Halt::Failed(error) => error.code,
        Halt::OutOfSteps => panic!("out of steps"),
    }
}

#[tokio::test]
async fn the_program_never_sees_what_a_retry_cures() {
    for wire in Wire::ALL {
        let down = Fault::http(500, &[("retry-after", "0")], "");
        let stand = Stand::new(wire, Script::new().fails(BUSY).fails(down).says("Done."));
        assert_eq!(stand.call().await.0, 200);
        assert_eq!(stand.books.retry_waits(), [0, 0]);
        assert_eq!(stand.books.charges()[..2], [Charge::default(); 2]);
        assert_eq!(stand.steps(), 1);
    }
}

#[tokio::test]
async fn a_fatal_error_or_the_last_retry_halts_the_proxy() {
    for wire in Wire::ALL {
        for (step, code, requests) in [
            (Step::fails(Fault::BadKey), Code::ModelAuthFailed, 1),
            (Step::says("Half.").broken_by(Fault::BadKey), Code::ModelAuthFailed, 1),
            (Step::fails(Fault::EmptyQuota), Code::ModelQuotaExceeded, 1),
            (Step::fails(Fault::http(404, &[], "no such model")), Code::ModelRequestRejected, 1),
            (Step::fails(BUSY), Code::ModelUnavailable, 9),
        ] {
            let stand = Stand::new(wire, Script::new().otherwise(move |_| step.clone()));
            assert_eq!(halts_with(&stand).await, code);
            assert_eq!((stand.server.requests().len(), stand.books.open()), (requests, 0));
        }
    }
}

#[tokio::test]
async fn a_spent_budget_halts_it_before_the_provider_is_called() {
    let stand = Stand::new(Wire::Messages, always_done());
    let spent = Error::new(Code::BudgetExceeded, "spent", "raise it");
    *stand.books.allowance.lock().unwrap() = Allowance::Spent(spent.clone());
    assert_eq!(halts(&stand).await, Halt::Failed(spent));
    *stand.books.allowance.lock().unwrap() = Allowance::Plenty;
    halts(&stand).await;
    assert!(stand.server.requests().is_empty());
}

#[tokio::test]
async fn calls_made_together_get_no_more_than_the_steps_that_are_left() {
    let script = always_done().fails(Fault::InvalidRequest("No.".into()));
    let stand = Stand::under(ProxyRules { max_steps: 2, ..CLOSED }, Wire::Chat, script);
    let answers = futures::future::join_all((0..5).map(|_| stand.call())).await;
    let mut statuses = Vec::from_iter(answers.into_iter().map(|(status, _)| status));
    statuses.sort();
    assert_eq!(statuses, [200, 200, 400, 429, 429]);
    assert_eq!((halts(&stand).await, stand.steps()), (Halt::OutOfSteps, 2));
}

#[tokio::test]
async fn a_call_that_is_abandoned_while_it_waits_uses_up_a_step() {
    let script = Script::new().fails(Fault::RateLimit { retry_after: Duration::from_secs(60) });
    let stand = Stand::under(ProxyRules { max_steps: 1, ..CLOSED }, Wire::Chat, script);
    stand.hang_up(stand.books.retrying.cancelled()).await;
    assert_eq!(halts(&stand).await, Halt::OutOfSteps);
}

#[tokio::test]
async fn an_overflow_is_left_to_the_program() {
    let too_long = Fault::PromptTooLong { window: 4096 };
    for wire in Wire::ALL {
        for (step, status) in [
            (Step::fails(too_long.clone()), 400),
            (Step::default().broken_by(too_long.clone()), 200),
        ] {
            let stand = Stand::new(wire, always_done().step(step));
            let answer = stand.call().await;
            assert!(answer.0 == status && answer.1.contains("error"), "{answer:?}");
            assert_eq!(stand.proxy.last_failure().unwrap().code, Code::PromptTooLong);
            assert_eq!(stand.call().await.0, 200);
            assert_eq!((stand.steps(), stand.proxy.last_failure()), (1, None));
        }
    }
}

#[tokio::test]
async fn a_program_cannot_repeat_a_failure_forever() {
    let rejected = Step::fails(Fault::InvalidRequest("No.".into()));
    for (step, calls, retries, code) in [
        (rejected, 20, 0, Code::ModelRequestRejected),
        (Step::says("Half.").cut(), 4, 3, Code::ModelUnavailable),
    ] {
        let stand = Stand::new(Wire::Responses, Script::new().otherwise(move |_| step.clone()));
        for _ in 0..calls {
            assert_eq!(stand.proxy.halted().now_or_never(), None);
            stand.call().await;
        }
        assert_eq!(halts_with(&stand).await, code);
        assert_eq!(stand.server.requests().len(), calls);
        assert_eq!(stand.books.retry_waits().len(), retries);
    }
}

#[tokio::test]
async fn a_key_that_the_provider_repeats_never_reaches_the_program() {
    let key = ScriptedModel::KEY;
    let escaped = format!(r#"{{"error":{{"message":"\u0073{}"}}}}"#, &key[1..]);
    let document = json!({"content": key}).to_string();
    for step in [
        Step::fails(Fault::InvalidRequest(format!("Bad {key}"))),
        Step::fails(Fault::http(400, &[("x-key", key)], format!("Bad {key}"))),
        Step::fails(Fault::http(400, &[], escaped)),
        Step::fails(Fault::http(200, &[("content-type", "application/json")], document)),
        Step::says("Half.").broken_by(Fault::InvalidRequest(format!("Bad {key}"))),
    ] {
        let stand = Stand::new(Wire::Messages, Script::new().step(step));
        let response = stand.start().await;
        let text = format!("{:?} {:?}", response.headers().clone(), read(response).await);
        assert!(text.contains("***") && !text.contains(&key[1..]), "{text}");
    }
}
