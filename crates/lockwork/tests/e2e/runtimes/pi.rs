//! What is particular to Pi. The shared suite has it speak Messages.

use lockwork_testkit::{Fault, Purpose, Script, Step, Wire, fake_token, or_skip};
use serde_json::json;

use super::{Driven, installed};

fn pi(wire: Wire, script: Script) -> Option<Driven> {
    or_skip(installed("pi"))?;
    let it = Driven::by("pi", script);
    Some(Driven { world: it.world.speaking(wire), ..it })
}

#[test]
fn it_works_for_two_turns_on_every_wire_with_models_that_it_knows_and_does_not() {
    let known = Wire::ALL.map(|wire| (wire, wire.model(), wire != Wire::Chat));
    // Its own flag would take these for others that it knows.
    let unknown = [
        (Wire::Messages, "anthropic/claude-sonnet", false),
        (Wire::Responses, "openai/gpt:high", false),
    ];
    for (wire, model, reasons) in known.into_iter().chain(unknown) {
        let script =
            Script::new().writes("a", "a").calls("searchFiles", json!({"pattern": "hello"}));
        let Some(it) = pi(wire, script.says("First.").bash("touch b").says("Done.")) else {
            return;
        };
        it.world.origin().write(".lockwork.yml", "verify: test -f b").commit("Verify");

        let run = it.run(&["Go", "--model", model]).succeeds();

        assert_eq!((run.files(), run.text("/result/text")), (vec!["a", "b"], "Done."));
        let last = it.requests().pop().unwrap();
        let (sent, mut tools) = (last.json(), last.tool_names());
        tools.sort();
        assert_eq!(tools, ["bash", "edit", "ls", "read", "searchFiles", "write"]);
        assert_eq!((last.wire, sent["model"].as_str()), (wire, model.split('/').nth(1)));
        let is_reasoning =
            sent["thinking"]["type"] == "adaptive" || sent["reasoning"]["effort"] == "medium";
        assert_eq!(is_reasoning, reasons, "{model}: {} {}", sent["thinking"], sent["reasoning"]);
        assert!(last.tool_results()[1].text.contains("README.md:1:hello"));
        assert_eq!(it.events(&run, "agent.unknown"), [0; 0]);
        it.assert_metered(&run);
    }
}

#[test]
fn every_spelling_of_a_path_and_every_edit_is_vetted() {
    let edits = |last: &str| {
        let edits =
            json!([{"oldText": "one", "newText": "1"}, {"oldText": "two", "newText": last}]);
        json!({"path": "a.js", "edits": edits})
    };
    let script = Script::new()
        .writes("file:///workspace/id%5Frsa", "x")
        .writes("~/../../workspace/id_rsa", "x")
        .calls("edit", edits(&fake_token()))
        .calls("searchFiles", json!({}))
        .calls("find", json!({"pattern": "*"}))
        .calls("edit", edits("eval(a)"))
        .says("Done.");
    let Some(it) = pi(Wire::Messages, script) else { return };
    it.world.origin().write("a.js", "one\r\ntwo\r\n").commit("Add");

    let run = it.run(&["Go"]).succeeds();

    assert_eq!(run.files(), ["a.js"]);
    let results = it.events(&run, "tool.result");
    assert_eq!(
        Vec::from_iter(results.iter().map(|it| it["ok"] == true)),
        [false, false, false, false, false, true]
    );
    assert!(it.world.tool_results()[..3].iter().all(|it| it.text.contains("Refused, and nothing")));
    assert!(it.requests()[6].user_texts().pop().unwrap().contains("a.js: Warning: line 2"));
}

#[test]
fn its_start_changes_no_file_and_a_template_is_not_called_by_name() {
    for folder in ["commands", "prompts"] {
        let Some(it) = pi(Wire::Messages, Script::new().says("Done.")) else { return };
        it.world.origin().write(format!(".pi/{folder}/fix.md"), "A template").commit("Add");

        let run = it.run(&["/fix"]).succeeds();

        assert_eq!((run.diff(), it.requests()[0].user_texts()), ("", vec!["/fix".to_owned()]));
    }
}

#[test]
fn it_goes_on_after_an_overflow_and_the_output_limit() {
    let long = |step| format!("touch {step}; yes {step}{} | head -n 400", "-".repeat(100));
    let script = (1..=3).fold(Script::new(), |script, step| script.bash(long(step)));
    let script = script.fails(Fault::PromptTooLong { window: 100_000 });
    let script = script.step(Step::says("Half").stopped_by_output_limit().using_its_whole_limit());
    let Some(it) = pi(Wire::Messages, script.says("Done.")) else { return };

    let run = it.run(&["Go"]).succeeds();

    assert_eq!((run.files(), run.text("/result/text")), (vec!["1", "2", "3"], "Done."));
    assert!(!it.world.model().requests_for(Purpose::Compaction).is_empty());
    assert!(it.requests().pop().unwrap().user_texts().pop().unwrap().contains("output limit"));
    it.assert_metered(&run);
}

#[test]
fn a_stream_that_is_always_cut_ends_the_run_with_the_cause() {
    for wire in Wire::ALL {
        let Some(it) = pi(wire, Script::new().otherwise(|_| Step::says("Never whole.").cut()))
        else {
            return;
        };

        let run = it.run(&["Go"]).fails_with("MODEL_UNAVAILABLE");

        assert!(run.message().contains("was cut off"), "{run:?}");
        assert_eq!((it.requests().len(), run.text("/result/text")), (3, ""), "{wire:?}");
    }
}
