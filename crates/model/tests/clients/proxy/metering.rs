use lockwork_core::{Charge, RunEvent, Usage, Usd};
use lockwork_testkit::{Fault, Release, Script, Step, Tokens, Wire};
use serde_json::json;

use super::{Stand, always_done, read};
use crate::rig::{Allowance, Rig, raw_stream};

const TOKENS: Tokens = Tokens { input: 1000, output: 50, cache_read: 600, cache_write: 300 };

#[tokio::test]
async fn a_call_is_charged_what_native_is_charged() {
    for wire in Wire::ALL {
        let script = Script::new().step(Step::says("Done.").using(TOKENS));
        let (stand, native) = (Stand::new(wire, script.clone()), Rig::new(wire, script));
        stand.call().await;
        let usage = native.reply().await.usage;
        assert_eq!(stand.books.charges(), [Charge { usage, estimated: false }]);
        assert_eq!(stand.books.other_events(), [RunEvent::Step { number: 1 }]);
    }
}

#[tokio::test]
async fn a_reply_that_is_not_streamed_is_charged_too() {
    for (wire, usage, nanos) in [
        (
            Wire::Messages,
            json!({"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 2}),
            28_600,
        ),
        (
            Wire::Responses,
            json!({"input_tokens": 10, "input_tokens_details": {"cached_tokens": 6}, "output_tokens": 2}),
            28_600,
        ),
        (
            Wire::Chat,
            json!({"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 6}, "completion_tokens": 2}),
            0,
        ),
    ] {
        let reply = json!({"usage": usage, "error": null}).to_string();
        let document = Fault::http(200, &[("content-type", "application/json")], &reply);
        let stand = Stand::new(wire, Script::new().fails(document));
        assert_eq!(stand.call_with(stand.body(json!({"stream": false}))).await, (200, reply));
        let usage = Usage {
            input_tokens: 10,
            output_tokens: 2,
            cache_read_tokens: 6,
            cache_write_tokens: 0,
            cost_usd: Usd::from_nanos(nanos),
        };
        assert_eq!(stand.books.charges(), [Charge { usage, estimated: false }]);
        assert_eq!((stand.steps(), stand.sent().get("stream_options")), (1, None));
    }
}

#[tokio::test]
async fn a_search_that_the_provider_makes_costs_a_cent() {
    let search = json!({"type": "web_search_call"});
    let counted = json!({"input_tokens": 1, "output_tokens": 1, "server_tool_use": {"web_search_requests": 2}});
    let response =
        json!({"output": [search, search], "usage": {"input_tokens": 1, "output_tokens": 1}});
    for (wire, events) in [
        (
            Wire::Messages,
            [json!({"type": "message_delta", "usage": counted}), json!({"type": "message_stop"})],
        ),
        (
            Wire::Responses,
            [
                json!({"type": "response.output_item.done", "item": search}),
                json!({"type": "response.completed", "response": response}),
            ],
        ),
    ] {
        let stream = events.map(|event| format!("data: {event}\n\n")).concat();
        let stand = Stand::new(wire, Script::new().step(raw_stream(stream)));
        stand.call().await;
        assert_eq!(stand.books.charges()[0].usage.cost_usd, Usd::from_nanos(20_012_000));
    }
}

#[tokio::test]
async fn the_output_limit_is_lowered_to_the_grant_or_added() {
    for (wire, asked, key) in [
        (Wire::Messages, json!({"max_tokens": 64_000}), "max_tokens"),
        (Wire::Responses, json!({}), "max_output_tokens"),
        (Wire::Responses, json!({"max_tokens": 5000}), "max_output_tokens"),
        (Wire::Chat, json!({"max_tokens": null}), "max_tokens"),
        (Wire::Chat, json!({}), "max_completion_tokens"),
    ] {
        let stand = Stand::new(wire, always_done());
        *stand.books.allowance.lock().unwrap() = Allowance::OutputTokens(4000);
        stand.call_with(stand.body(asked)).await;
        assert_eq!(stand.sent()[key], 4000);
    }
}

#[tokio::test]
async fn a_thinking_budget_stays_under_a_lowered_limit() {
    let stand = Stand::new(Wire::Messages, always_done());
    let body = stand.body(json!({"max_tokens": 32_000, "thinking": {"budget_tokens": 31_999}}));
    for (granted, budget) in [(32_000, 31_999), (4000, 2000)] {
        *stand.books.allowance.lock().unwrap() = Allowance::OutputTokens(granted);
        stand.call_with(body.clone()).await;
        assert_eq!(stand.sent()["thinking"]["budget_tokens"], budget);
    }
}

#[tokio::test]
async fn a_reservation_is_the_last_report_and_a_token_for_each_new_byte() {
    let stand = Stand::new(Wire::Messages, always_done());
    let said = |content| json!({"role": "user", "content": content});
    let source = json!({"type": "base64", "data": "A".repeat(500_000)});
    let mut history = Vec::new();
    for content in [
        json!("a".repeat(100_000)),
        json!("b".repeat(10_000)),
        json!([{"type": "image", "source": source}]),
        json!([{"type": "document", "source": source}]),
    ] {
        history.push(said(content));
        stand.call_with(stand.body(json!({"messages": history}))).await;
    }
    let thousands = stand.books.asks().into_iter().map(|ask| ask.input_tokens / 1000);
    assert_eq!(Vec::from_iter(thousands), [101, 25 + 11, 27 + 17, 1000 + 127]);
}

#[tokio::test]
async fn a_cut_stream_is_charged_an_estimate() {
    for wire in Wire::ALL {
        let stand = Stand::new(wire, Script::new().step(Step::says("word ".repeat(600)).cut()));
        assert_eq!(stand.call().await.0, 200);
        let [Charge { usage, estimated: true }] = stand.books.charges()[..] else { panic!() };
        assert!(usage.input_tokens > 0 && usage.output_tokens == 500, "{usage:?}");
    }
}

#[tokio::test]
async fn hanging_up_before_the_usage_saves_nothing() {
    for wire in Wire::ALL {
        let release = Release::new();
        let step = Step::says("Mostly hidden reasoning.").using(TOKENS).held_until(&release);
        let stand = Stand::new(wire, Script::new().step(step));
        let mut steps = stand.proxy.steps();
        stand.hang_up(async { steps.changed().await.unwrap() }).await;
        tokio::task::yield_now().await;
        release.release();
        stand.books.charged.cancelled().await;
        let [Charge { usage, estimated: false }] = stand.books.charges()[..] else { panic!() };
        assert_eq!((usage.input_tokens, usage.output_tokens), (TOKENS.input, TOKENS.output));
    }
}

#[tokio::test]
async fn settling_cuts_and_charges_every_call_and_the_next_turn_is_served() {
    let stand = Stand::new(Wire::Responses, Script::new().hangs().hangs().says("Done."));
    let responses = [stand.start().await, stand.start().await];
    stand.proxy.settle().await.unwrap();
    assert_eq!(stand.books.open(), 0);
    assert_eq!(Vec::from_iter(stand.books.charges().iter().map(|it| it.estimated)), [true; 2]);
    for response in responses {
        assert!(http_body_util::BodyExt::collect(response.into_body()).await.is_err());
    }
    assert_eq!(read(stand.start().await).await.0, 200);
}
