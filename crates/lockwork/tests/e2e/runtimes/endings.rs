//! Caps, cancels and a model's faults.

use lockwork_testkit::{Fault, Ran, Script, Step, Tokens};

use super::Driven;

on_every_runtime!(
    a_budget_stops_it_at_once_and_its_change_is_kept,
    the_step_cap_warns_it_and_then_leaves_it_unfinished,
    a_cancel_ends_all_that_it_started_and_charges_the_call_in_flight,
    a_busy_model_and_a_cut_stream_are_tried_again_and_a_bad_key_is_not,
    a_request_that_the_provider_rejects_fails_with_its_words,
    a_model_that_declines_fails_the_run,
);

fn a_budget_stops_it_at_once_and_its_change_is_kept(runtime: &'static str) {
    let costly =
        Step::writes("a", "a").using(Tokens { input: 1000, output: 499_900, ..Tokens::default() });
    let it = Driven::by(runtime, Script::new().step(costly).says("Never asked for."));

    let run = it.run(&["Go"]).fails_with("BUDGET_EXCEEDED");

    assert_eq!((run.files(), it.world.model().requests().len()), (vec!["a"], 1));
    it.assert_metered(&run);
}

fn the_step_cap_warns_it_and_then_leaves_it_unfinished(runtime: &'static str) {
    let script = (1..=4).fold(Script::new(), |script, step| script.bash(format!("touch {step}")));
    let it = Driven::by(runtime, script);

    let run = it.run(&["Go", "--max-steps", "3"]).succeeds();

    assert_eq!(
        (run.text("/result/stoppedReason"), run.files()),
        ("max_steps", vec!["1", "2", "3"])
    );
    let is_warned =
        |it: &lockwork_testkit::Request| it.json().to_string().contains("close to its limit");
    assert_eq!(Vec::from_iter(it.requests().iter().map(is_warned)), [false, false, true]);
}

fn a_cancel_ends_all_that_it_started_and_charges_the_call_in_flight(runtime: &'static str) {
    let stubborn = "touch a; setsid sh -c \"trap '' TERM; sleep 600\" >/dev/null 2>&1 &";
    let it = Driven::by(runtime, Script::new().bash(stubborn).hangs());
    let (id, waiting) = it.start(&["Go"]);
    it.world.model().wait_for_request(2);

    it.world.runs(["cancel", &id]).exits(0);

    let run = Ran::from(waiting.wait_with_output().unwrap()).fails_with("RUN_CANCELED");
    assert_eq!((run.files(), it.world.sandboxed_processes()), (vec!["a"], vec![]));
    let estimated = it.events(&run, "model.usage").into_iter().map(|it| it["estimated"] == true);
    assert_eq!(Vec::from_iter(estimated), [false, true]);
}

fn a_busy_model_and_a_cut_stream_are_tried_again_and_a_bad_key_is_not(runtime: &'static str) {
    let script = Script::new()
        .fails(Fault::RateLimit { retry_after: Default::default() })
        .step(Step::bash("echo once >> a").cut())
        .bash("echo once >> a")
        .fails(Fault::BadKey);
    let it = Driven::by(runtime, script);

    let run = it.run(&["Go"]).fails_with("MODEL_AUTH_FAILED");

    assert_eq!(it.world.model().requests().len(), 4);
    assert_eq!(run["result"]["filesChanged"][0]["linesAdded"], 1);
    assert!(!it.events(&run, "model.retry").is_empty());
    assert!(!run.to_string().contains(lockwork_testkit::ScriptedModel::KEY));
}

fn a_request_that_the_provider_rejects_fails_with_its_words(runtime: &'static str) {
    let rejects = |_: &_| Step::fails(Fault::InvalidRequest("no such thing".to_owned()));
    let it = Driven::by(runtime, Script::new().otherwise(rejects));

    let run = it.run(&["Go"]).fails_with("MODEL_REQUEST_REJECTED");

    assert!(run.message().contains("no such thing"), "{run:?}");
    assert_eq!(run["usage"]["inputTokens"], 0);
}

fn a_model_that_declines_fails_the_run(runtime: &'static str) {
    let it =
        Driven::by(runtime, Script::new().otherwise(|_| Step::says("No.").stopped_by_refusal()));

    let run = it.run(&["Go"]).fails_with("MODEL_REQUEST_REJECTED");

    assert!(run.message().contains("declined"), "{run:?}");
}
