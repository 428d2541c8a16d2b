//! What the model proxy adds to a call's first token, beside what LiteLLM's adds.

mod litellm;

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lockwork_testkit::{Script, ScriptedModel, Step, Tokens, Wire};
use serde_json::json;

use self::litellm::LiteLlm;
use super::log::Log;
use super::report::{Figure, Report, Row, Target};
use super::sitting::Sitting;
use crate::process::{Succeed, command, flush_disks};

const NOTE: &str = "The first token is timed by one small Python client, from the first byte of a \
    streamed Messages request, on a kept connection, as the median of 200 calls 10 ms apart. What \
    a proxy adds is that, less the same against the scripted model itself. For Lockwork the client \
    is a command of a real Claude Code run, so it passes the sandbox's port and the SQLite ledger. \
    LiteLLM has one worker and no database, so it keeps no budget.";

const CALLS: usize = 200;
/// The system's, which a sandbox shows too.
const PYTHON: &str = "/usr/bin/python3";
const SIZES: [(&str, usize); 2] = [("2 kB", 2000), ("400 kB", 400_000)];
const FILES: [&str; 2] = ["small.json", "large.json"];

pub fn measure(sitting: &Sitting, work: &Path, report: &mut Report) -> Result<()> {
    let id = Wire::Messages.model().trim_start_matches("anthropic/");
    let [small, large] = SIZES.map(|(_, bytes)| request(id, bytes));
    let client = include_str!("client.py");
    sitting.commit(&[("client.py", client), (FILES[0], &small), (FILES[1], &large)])?;
    flush_disks();

    let direct = {
        let model = ScriptedModel::start(answers());
        from_the_host(sitting, model.address(), ScriptedModel::KEY)?
    };
    let ours = from_a_run(sitting)?;
    let theirs = {
        let model = ScriptedModel::start(answers());
        let peer = LiteLlm::start(&model, id, work)?;
        let medians = from_the_host(sitting, peer.address, LiteLlm::KEY)?;
        ensure!(model.requests().len() > FILES.len() * CALLS, "LiteLLM answered by itself");
        medians
    };

    for (index, (size, _)) in SIZES.into_iter().enumerate() {
        let added = |times: [Duration; 2]| Figure::Time(times[index].saturating_sub(direct[index]));
        let what = format!("What the proxy adds to the first token, p50: a request of {size}");
        report.add(Row::under(what, added(ours), Figure::millis(1)));
        report.add(Row {
            what: "The same, beside LiteLLM's".into(),
            figure: added(ours),
            peer: Some(("LiteLLM", added(theirs))),
            target: Some(Target::Within(0.1)),
        });
    }
    report.note(NOTE);
    Ok(())
}

fn answers() -> Script {
    // Or hundreds of large requests would spend the run's budget.
    let done = Step::says("Done.").using(Tokens { input: 100, output: 2, ..Tokens::default() });
    Script::new().accepting_any_history().otherwise(move |_| done.clone())
}

fn client_arguments() -> String {
    format!("client.py {CALLS} {}", FILES.join(" "))
}

fn from_the_host(sitting: &Sitting, address: SocketAddr, key: &str) -> Result<[Duration; 2]> {
    let mut client = command(PYTHON);
    client.args(client_arguments().split(' ')).current_dir(&sitting.checkout).env_clear();
    client.env("ANTHROPIC_BASE_URL", format!("http://{address}")).env("ANTHROPIC_API_KEY", key);
    medians(&client.succeed()?)
}

/// A program's commands inherit the proxy's address and the run's token.
fn from_a_run(sitting: &Sitting) -> Result<[Duration; 2]> {
    let model = ScriptedModel::start(answers().bash(format!("{PYTHON} {}", client_arguments())));
    let mut run = sitting.run("Time the calls", &model, Wire::Messages);
    run.args(["--runtime", "claude-code", "--max-steps", "1000"]).succeed()?;
    let requests = model.requests();
    let results = requests.last().context("the run made no call")?.tool_results();
    let medians = medians(&results.first().context("the client never ran")?.text)?;
    let metered = Log::of_latest_run(sitting)?.events("model.usage").len();
    ensure!(metered == requests.len(), "{metered} of {} calls were metered", requests.len());
    Ok(medians)
}

fn medians(output: &str) -> Result<[Duration; 2]> {
    let nanos = output.lines().filter_map(|line| line.strip_prefix("median ")?.parse().ok());
    let medians = Vec::from_iter(nanos.map(Duration::from_nanos));
    medians.try_into().ok().with_context(|| format!("the client said: {output}"))
}

/// An agent's history of about `bytes`: calls that each read 1 kB of code.
fn request(model: &str, bytes: usize) -> String {
    let line = |n| format!("{n}\t    let value = table.get(\"key\").unwrap_or(&fallback);\n");
    let code = String::from_iter((1..=18).map(line));
    let mut messages = json!({"role": "user", "content": "Fix the failing test."}).to_string();
    while messages.len() < bytes - 1000 {
        let (id, input) = (format!("toolu_{}", messages.len()), json!({"path": "src/table.rs"}));
        let call = json!({"type": "tool_use", "id": id, "name": "read", "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": code});
        for (role, block) in [("assistant", call), ("user", result)] {
            messages += &format!(",{}", json!({"role": role, "content": [block]}));
        }
    }
    let tool = json!({"name": "read", "description": "Reads.", "input_schema": {"type": "object"}});
    // In this order the scripted model need not read the history.
    format!(
        r#"{{"model":"{model}","system":"You fix code.","tools":[{tool}],"max_tokens":32000,"stream":true,"messages":[{messages}]}}"#
    )
}
