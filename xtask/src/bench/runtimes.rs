//! What Lockwork adds to Claude Code, Codex and Pi.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use lockwork_testkit::{InstalledRuntime, Purpose, Script, ScriptedModel, Wire};
use rustix::thread::UnshareFlags;
use serde_json::json;

use super::report::{Figure, Report, Row, Target};
use super::sitting::Sitting;
use crate::process::{Succeed, command, empty_folder, timed};

const NOTE: &str = "A runtime's run is `lockwork run --runtime`, from launch to exit. An instant model \
    has it run five commands and answer. The bare program is its own command for one prompt \
    (`claude --print`, `codex exec`, `pi --print`) with every approval, sandbox and side call off, \
    in the same checkout, and with a home that it has used before. The two take turns after one \
    run each, and medians are compared. Neither has any network but loopback.";

const STEPS: usize = 5;
const PROMPT: &str = "Run the commands";
const MOST_ADDED: Duration = Duration::from_millis(100);

pub fn time(sitting: &Sitting, work: &Path, runs: u32, report: &mut Report) -> Result<()> {
    let measure = || {
        leave_the_network()?;
        for runtime in ["claude-code", "codex", "pi"] {
            let [ours, bare] = medians(runtime, sitting, &work.join("bare-home"), runs)?;
            report.add(Row {
                what: format!("A run of {STEPS} steps with {runtime}, median of {runs}"),
                figure: Figure::Time(ours),
                peer: Some(("the bare program", Figure::Time(bare))),
                target: Some(Target::Under(Figure::Time(bare + MOST_ADDED))),
            });
        }
        report.note(NOTE);
        Ok(())
    };
    let joined = thread::scope(|scope| scope.spawn(measure).join());
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// For this thread and all that it starts, so that a bare program cannot call its maker.
#[allow(unsafe_code)]
fn leave_the_network() -> Result<()> {
    // SAFETY: only `FILES` could invalidate descriptors.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }
        .context("`runtimes` needs root, for a network of its own")?;
    command("/sbin/ip").args(["link", "set", "lo", "up"]).succeed().map(drop)
}

fn medians(runtime: &str, sitting: &Sitting, home: &Path, runs: u32) -> Result<[Duration; 2]> {
    let installed = InstalledRuntime::find(runtime)?;
    let wire = installed.wire.unwrap_or(Wire::Messages);
    let system = ["/usr/local/bin", "/usr/bin", "/bin"].map(Into::into);
    let path = env::join_paths(installed.folders.iter().chain(&system))?;
    let ours = sitting.with_options(&["--runtime", runtime]).with_variable("PATH", &path);
    empty_folder(home)?;

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..=runs {
        times[0].push(time_steps(|model| Ok(ours.run(PROMPT, model, wire)))?);
        times[1].push(time_steps(|model| {
            let mut bare = command(&installed.command);
            bare.env_clear().env("PATH", &path).env("HOME", home).env("SHELL", "/bin/bash");
            bare.current_dir(&sitting.checkout).envs(model.env(wire));
            ask_bare(runtime, &mut bare, home, model, wire)?;
            Ok(bare)
        })?);
    }
    Ok(times.map(|mut times| {
        times[1..].sort_unstable();
        times[1 + runs as usize / 2]
    }))
}

fn time_steps(prepare: impl FnOnce(&ScriptedModel) -> Result<Command>) -> Result<Duration> {
    let script = (1..=STEPS).fold(Script::new(), |it, n| it.bash(format!("echo step-$(({n}))")));
    let model = ScriptedModel::start(script.says("Done.").accepting_any_history());
    let mut run = prepare(&model)?;
    let time = timed(|| run.succeed())?;

    let requests = model.requests_for(Purpose::Agent);
    ensure!(requests.len() == STEPS + 1, "{run:?} made {} requests", requests.len());
    let results = requests[STEPS].tool_results();
    let ran = (1..).zip(&results).filter(|(n, it)| it.text.contains(&format!("step-{n}"))).count();
    ensure!(ran == STEPS, "only {ran} of {STEPS} commands ran under {run:?}: {results:?}");
    Ok(time)
}

fn ask_bare(
    runtime: &str,
    bare: &mut Command,
    home: &Path,
    model: &ScriptedModel,
    wire: Wire,
) -> Result<()> {
    let url = format!("http://{}", model.address());
    let (_, id) = wire.model().split_once('/').context("a model's name has a slash")?;
    let write = |folder: &str, name: &str, text: String| {
        fs::create_dir_all(home.join(folder))?;
        fs::write(home.join(folder).join(name), text)
    };
    match runtime {
        "claude-code" => {
            bare.envs([("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"), ("IS_SANDBOX", "1")]);
            bare.args(["--print", "--dangerously-skip-permissions", "--model", id]);
        }
        "codex" => {
            let config = format!(
                "model = '{id}'\nmodel_provider = 'scripted'\nallow_login_shell = false\n\
                 check_for_update_on_startup = false\nanalytics.enabled = false\n\
                 features = {{ plugins = false, apps = false }}\n\
                 [model_providers.scripted]\nname = 'scripted'\nbase_url = '{url}/v1'\n\
                 env_key = 'OPENAI_API_KEY'\n"
            );
            write(".codex", "config.toml", config)?;
            bare.args(["exec", "--dangerously-bypass-approvals-and-sandbox"]);
        }
        _ => {
            let models = json!({"providers": {"anthropic": {"baseUrl": url}}});
            write(".pi/agent", "models.json", models.to_string())?;
            bare.env("PI_OFFLINE", "1").args(["--print", "--model", wire.model()]);
        }
    }
    bare.arg(PROMPT);
    Ok(())
}
