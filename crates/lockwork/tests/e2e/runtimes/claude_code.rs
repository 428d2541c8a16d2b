//! What is particular to Claude Code.

use lockwork_testkit::{Fault, Purpose, Script, Step, Tokens, or_skip};
use serde_json::json;

use super::{Driven, installed};

fn claude_code(script: Script) -> Option<Driven> {
    or_skip(installed("claude-code"))?;
    // It asks again for one that lacks the tags.
    let summary = Step::says(format!("<summary>{}</summary>", Script::STOCK_SUMMARY));
    Some(Driven::by("claude-code", script.compaction(summary)))
}

#[test]
fn it_goes_on_after_an_overflow_and_the_output_limit() {
    let script = (1..=3).fold(Script::new(), |script, step| script.bash(format!("touch {step}")));
    let script = script.fails(Fault::PromptTooLong { window: 100_000 });
    let script = script.step(Step::says("Half").stopped_by_output_limit());
    let Some(it) = claude_code(script.says("Done.")) else { return };

    let run = it.run(&["Go"]).succeeds();

    assert_eq!((run.files(), run.text("/result/text")), (vec!["1", "2", "3"], "Done."));
    assert_eq!(it.world.model().requests_for(Purpose::Compaction).len(), 1);
    assert_eq!(it.events(&run, "agent.unknown"), [0; 0]);
    it.assert_metered(&run);
}

#[test]
fn it_summarises_within_the_window_that_the_settings_give() {
    let full = Tokens { input: 95_000, output: 10, ..Tokens::default() };
    let script = Script::new().bash("touch a").bash("touch b");
    let script = script.step(Step::bash("touch c").using(full)).says("Done.");
    let Some(it) = claude_code(script) else { return };
    it.world.lockwork(["config", "set", "models.anthropic/small.contextWindow", "100000"]).exits(0);

    it.run(&["Go", "--model", "anthropic/small"]).succeeds();

    assert_eq!(it.world.model().requests_for(Purpose::Compaction).len(), 1);
}

#[test]
fn a_document_that_it_reads_passes_the_proxy() {
    let script = Script::new().calls("readFile", json!({"path": "a.pdf"})).says("Done.");
    let Some(it) = claude_code(script) else { return };
    it.world.origin().write("a.pdf", "%PDF-1.4\n%%EOF\n").commit("Add");

    it.run(&["Go"]).succeeds();

    assert!(it.requests()[1].json().to_string().contains(r#""type":"document""#));
}
