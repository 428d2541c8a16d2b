//! What is particular to Codex. The shared suite uses a model that calls its tools from scripts.

use lockwork_testkit::{Fault, Ran, Script, Step, Tokens, fake_token, or_skip};
use serde_json::{Value, json};

use super::{Driven, installed};
use crate::mcp::rogue::Rogue;

fn codex(script: Script) -> Option<Driven> {
    or_skip(installed("codex")).map(|()| Driven::by("codex", script))
}

fn patch(body: &str) -> Step {
    Step::calls_raw("apply_patch", &format!("*** Begin Patch\n{body}\n*** End Patch"))
}

fn oks(results: Vec<Value>) -> Vec<bool> {
    results.iter().map(|it| it["ok"] == true).collect()
}

#[test]
fn each_kind_of_model_gets_one_way_to_edit() {
    let ours = "listDirectory readFile searchFiles view_image";
    let harmless =
        "clock__curr_time list_mcp_resource_templates list_mcp_resources read_mcp_resource";
    for (model, tools) in [
        ("gpt-6.2-sol", format!("apply_patch exec wait {harmless} send_message_to_user_async")),
        ("gpt-5.5-2026-04-23", "apply_patch".to_owned()),
        ("unheard-of", "editFile writeFile".to_owned()),
    ] {
        let edit = json!({"path": "README.md", "oldText": "hello", "newText": "bye"});
        let script = Script::new().writes("a", "a").writes("id_rsa", "x").calls("editFile", edit);
        let Some(it) = codex(script.bash("touch b").says("Done.")) else { return };

        let run = it.run(&["Go", "--model", &format!("openai/{model}")]).succeeds();

        assert_eq!(run.files(), ["README.md", "a", "b"]);
        assert_eq!(oks(it.events(&run, "tool.result")), [true, false, true, true]);
        let (mut offered, expected) =
            (it.requests()[0].tool_names(), format!("{tools} {ours} exec_command write_stdin"));
        let mut expected = Vec::from_iter(expected.split(' '));
        offered.sort();
        expected.sort_unstable();
        assert_eq!(offered, expected, "{model}");
        assert_eq!(
            [it.events(&run, "run.notice"), it.events(&run, "agent.unknown")].concat(),
            [0; 0]
        );
        it.assert_metered(&run);
    }
}

#[test]
fn every_file_of_a_patch_is_vetted_and_one_refusal_stops_it_all() {
    let update = "*** Update File: README.md";
    let script = Script::new()
        .step(patch("*** Add File: first\n+a\n*** Add File: id_rsa\n+a"))
        .step(patch(&format!("{update}\n*** Move to: id_rsa\n@@\n-hello\n+bye")))
        .step(patch("*** Delete File: .git/HEAD"))
        .step(patch(&format!("{update}\n@@\n hello\n+{}", fake_token())))
        .bash("apply_patch <<'END'\n*** Begin Patch\n*** Add File: id_rsa\n+a\n*** End Patch\nEND")
        .step(patch(&format!(
            "{update}\n*** Move to: a.js\n@@\n hello\n+eval(a)\n*** Delete File: old"
        )))
        .says("Done.");
    let Some(it) = codex(script) else { return };
    it.world.origin().write("old", "old\n").commit("Add");

    let run = it.run(&["Go"]).succeeds();

    assert_eq!(run.files(), ["README.md", "a.js", "old"]);
    assert_eq!(oks(it.events(&run, "tool.result")), [false, false, false, false, false, true]);
    assert_eq!(it.events(&run, "tool.call")[5]["subject"], "README.md, a.js, old");
    let told = Vec::from_iter(it.requests()[1..].iter().map(|it| it.user_texts().pop().unwrap()));
    let expected = [
        "id_rsa is",
        "id_rsa is",
        ".git/HEAD is",
        "line 2 has",
        "id_rsa is",
        "Warning: line 2 has",
    ];
    assert!(told.iter().zip(expected).all(|(told, it)| told.contains(it)), "{told:#?}");
}

#[test]
fn no_script_folder_or_terminal_gets_a_command_past_the_scanners() {
    let both = "await Promise.allSettled(['touch fine', 'touch id_rsa'].map(cmd => tools.exec_command({cmd})))";
    let typed = "const shell = await tools.exec_command({cmd: 'sleep 1; bash', yield_time_ms: 250});\n\
                 await tools.write_stdin({session_id: shell.session_id, chars: 'touch typed\\n', yield_time_ms: 2000})";
    let script = Script::new()
        .step(Step::calls_raw("exec", both))
        .calls("exec_command", json!({"cmd": "echo x > config", "workdir": ".git"}))
        .calls("exec_command", json!({"cmd": "touch terminal", "tty": true}))
        .step(Step::calls_raw("exec", typed))
        .says("Done.");
    let Some(it) = codex(script) else { return };

    let run = it.run(&["Go"]).succeeds();

    assert_eq!(run.files(), ["fine"]);
    assert!(it.requests()[2].user_texts().pop().unwrap().contains(".git/config is"));
    assert!(
        it.world.tool_results()[3].text.contains("stdin is closed"),
        "{:?}",
        it.world.tool_results()
    );
}

#[test]
fn a_steer_during_a_command_arrives_with_its_result() {
    let Some(it) = codex(Script::new().bash("until test -e go; do sleep 0.02; done").says("Done."))
    else {
        return;
    };
    let (id, waiting) = it.start(&["Go"]);
    it.world.wait_for_event(&id, "tool.call");

    it.world.runs(["steer", &id, "A late word"]).exits(0);
    it.world.wait_for_event(&id, "agent.steered");
    std::fs::write(it.world.checkouts()[0].join("go"), "").unwrap();

    Ran::from(waiting.wait_with_output().unwrap()).succeeds();
    assert!(it.requests()[1].user_texts().pop().unwrap().contains("A late word"));
}

#[test]
fn a_server_outlives_its_step_and_its_call_ends_with_the_turn() {
    let server = "until test -e /tmp/ask; do sleep 0.02; done; touch served; sleep 600";
    let script = Script::new()
        .calls("exec_command", json!({"cmd": server, "yield_time_ms": 250}))
        .bash("touch /tmp/ask; until test -e served; do sleep 0.02; done");
    let Some(it) = codex(script.says("Done.")) else { return };

    let run = it.run(&["Go"]).succeeds();

    assert_eq!(run.files(), ["served"]);
    assert!(it.events(&run, "tool.result")[1]["output"].to_string().contains("still running"));
}

#[test]
fn a_tool_whose_schema_it_cannot_read_is_still_offered() {
    let script = Script::new().calls("mcp_b", json!({"pair": ["x", 1]})).says("Done.");
    let Some(it) = codex(script) else { return };
    let rogue = Rogue::start();
    let add = [
        "mcp",
        "add",
        "tools",
        &rogue.url("tuples"),
        "--allow-private-network",
        "yes",
        "--tool",
        "*",
    ];
    it.world.lockwork(add).exits(0);

    it.run(&["Go", "--mcp", "tools"]).succeeds();

    assert!(it.world.tool_results()[0].text.contains(r#"b {"pair":["x",1]}"#));
    assert_eq!(
        it.requests()[0].json().to_string().matches("The schema of its arguments").count(),
        2
    );
}

#[test]
fn a_word_to_the_user_waits_for_nobody_and_a_skill_is_not_called_by_name() {
    let word = json!({"message": "Which one?"});
    let Some(it) = codex(Script::new().calls("send_message_to_user_async", word).says("Done."))
    else {
        return;
    };
    let skill = "---\nname: release\ndescription: Releases\n---\nIts body";
    let set_up = "setup: mkdir -p ~/.agents/skills/home && sed s/release/home/ .agents/skills/*/* > ~/.agents/skills/home/SKILL.md";
    it.world
        .origin()
        .write(".agents/skills/release/SKILL.md", skill)
        .write(".lockwork.yml", set_up)
        .commit("Add");

    let run = it.run(&["Use $release and $home"]).succeeds();

    assert_eq!(
        (run.text("/result/text"), &it.events(&run, "agent.message")[0]["text"]),
        ("Done.", &"Which one?".into())
    );
    assert!(!it.requests()[0].json().to_string().contains("Its body"));
}

#[test]
fn it_goes_on_after_a_full_history_an_overflow_and_the_output_limit() {
    let full = Tokens { input: 120_000, output: 10, ..Tokens::default() };
    let script = Script::new()
        .step(Step::bash("touch a").using(full))
        .bash("touch b")
        .fails(Fault::PromptTooLong { window: 100_000 })
        .step(Step::says("Half").stopped_by_output_limit())
        .says("Done.");
    let Some(it) = codex(script) else { return };

    let run = it.run(&["Go", "--model", "openai/unheard-of"]).succeeds();

    assert_eq!((run.files(), run.text("/result/text")), (vec!["a", "b"], "Done."));
    let summaries = it.world.model().requests_for(lockwork_testkit::Purpose::Compaction);
    assert_eq!(summaries.len(), 2);
    assert_eq!(it.requests().pop().unwrap().system_prompt().matches("# Where you are").count(), 1);
    it.assert_metered(&run);
}

#[test]
fn a_stream_that_is_always_cut_ends_the_run_with_the_cause() {
    let Some(it) = codex(Script::new().otherwise(|_| Step::says("Never whole.").cut())) else {
        return;
    };

    let run = it.run(&["Go"]).fails_with("MODEL_UNAVAILABLE");

    assert!(run.message().contains("stream"), "{run:?}");
    assert_eq!(it.requests().len(), 3);
}
