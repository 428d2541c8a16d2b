//! What one `bash` step costs: the time from the model's reply to the next request.

use std::ops::RangeInclusive;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lockwork_testkit::{Script, ScriptedModel, Wire};

use super::docker::{Container, Image, expecting_starts};
use super::memory;
use super::report::{Figure, Report, Row, Target};
use super::sitting::Sitting;
use crate::process::{Succeed, command, timed};

const NOTE: &str = "A step runs `true <n>`. It is timed at the model server, from the end of one \
    reply to the end of the next request, and is the mean over steps 1 to 20, or 191 to 210, of \
    five runs. The bare command is spawned and waited for, between those runs.";

const DOCKER_NOTE: &str = "On Docker a step is the mean of all 210 in five runs, in one container \
    for each run. Its peer is the `docker` program, run 20 times after each of them, on a running \
    container of the same image.";

const EXECS: usize = 20;
const STEPS: usize = 210;
const EARLY: RangeInclusive<usize> = 1..=20;
const LATE: RangeInclusive<usize> = 191..=STEPS;
const RUNS: usize = 5;

pub fn time(sitting: &Sitting, report: &mut Report) -> Result<()> {
    let (mut bare, mut early, mut late) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let (_, steps) = long_run(sitting, Succeed::succeed)?;
        early.extend(EARLY.map(|number| steps[number - 1]));
        late.extend(LATE.map(|number| steps[number - 1]));
        bare.extend(bare_commands()?);
    }
    let [bare, early, late] = [bare, early, late].map(|times| Figure::mean(&times));
    report.add(Row {
        what: "A `bash` step, early".into(),
        figure: early,
        peer: Some(("bare `bash -c true`", bare)),
        target: Some(Target::Within(3.0)),
    });
    report.add(Row {
        what: "A `bash` step, at step 200".into(),
        figure: late,
        peer: Some(("an early step", early)),
        target: Some(Target::Within(2.0)),
    });
    report.note(NOTE);
    Ok(())
}

pub fn time_on_docker(sitting: &Sitting, image: &Image, report: &mut Report) -> Result<()> {
    let (sitting, container) = (sitting.on_docker(image), Container::start(image, &[])?);
    let (mut steps, mut execs) = (Vec::new(), Vec::new());
    expecting_starts(image, &sitting.home, RUNS, || {
        for _ in 0..RUNS {
            steps.extend(long_run(&sitting, Succeed::succeed)?.1);
            for _ in 0..EXECS {
                execs.push(timed(|| container.exec(&["bash", "-c", "true"]))?);
            }
        }
        Ok(())
    })?;
    report.add(Row {
        what: "A `bash` step on Docker".into(),
        figure: Figure::mean(&steps),
        peer: Some(("`docker exec` of `bash -c true`", Figure::mean(&execs))),
        target: Some(Target::Within(0.1)),
    });
    report.note(DOCKER_NOTE);
    Ok(())
}

pub fn weigh(sitting: &Sitting, report: &mut Report) -> Result<()> {
    let (peaks, _) = long_run(sitting, memory::watch)?;
    report.add(peaks.row(&format!("a run of {STEPS} steps")));
    report.note(memory::NOTE);
    Ok(())
}

/// Has `execute` make one run, and gives the time of each of its steps too.
fn long_run<T>(
    sitting: &Sitting,
    execute: impl FnOnce(&mut Command) -> Result<T>,
) -> Result<(T, Vec<Duration>)> {
    // Each command differs, because an agent that repeats itself is stopped.
    let script = (1..=STEPS).fold(Script::new(), |script, n| script.bash(format!("true {n}")));
    let model = ScriptedModel::start(script.says("Done.").accepting_any_history());
    let mut run = sitting.run("Run the commands", &model, Wire::Messages);
    let outcome = execute(run.args(["--max-steps", &(2 * STEPS).to_string()]))?;

    let requests = model.requests();
    ensure!(requests.len() == STEPS + 1, "{STEPS} steps made {} requests", requests.len());
    let results = requests[STEPS].tool_results();
    let ran = results.iter().filter(|result| !result.is_error).count();
    ensure!(ran == STEPS, "only {ran} of {STEPS} commands ran; the last gave {:?}", results.last());

    let steps = requests
        .windows(2)
        .map(|pair| Ok(pair[1].arrived - pair[0].finished.context("a reply never ended")?));
    Ok((outcome, steps.collect::<Result<_>>()?))
}

fn bare_commands() -> Result<Vec<Duration>> {
    let mut bash = command(lockwork_testkit::which("bash")?);
    // With no start-up file or locale to load, it is as fast as it can be.
    bash.args(["-c", "true"]).env_clear();
    (0..STEPS)
        .map(|_| {
            let started = Instant::now();
            ensure!(bash.status()?.success(), "`bash -c true` failed");
            Ok(started.elapsed())
        })
        .collect()
}
