//! What a server costs when little is going on.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lockwork_testkit::{Release, Step};

use super::{Serving, check_notes, launch, note_taking};
use crate::bench::memory;
use crate::bench::report::{Figure, Report, Row};
use crate::bench::sitting::Sitting;

const NOTE: &str = "A launch is timed from sending it to the end of the model's first request, one \
    run at a time. A live run's memory is what 20 add to the PSS of the server and all its \
    descendants, each having run a command and waiting for the model.";

const LIVE_RUNS: usize = 20;

pub fn measure(sitting: &Sitting, runs: u32, report: &mut Report) -> Result<()> {
    time_launches(sitting, runs, report)?;
    weigh_live_runs(sitting, report)?;
    report.note(NOTE);
    Ok(())
}

fn one_note(done: Step) -> impl Fn(usize) -> Step {
    move |call| if call == 0 { note_taking(call) } else { done.clone() }
}

fn time_launches(sitting: &Sitting, runs: u32, report: &mut Report) -> Result<()> {
    let serving = Serving::start(sitting, one_note(Step::says("Done.")))?;
    report.add(serving.idle_memory("at its start")?);
    let admin = serving.server.admin();
    let time = |earlier_runs: usize| {
        let sent = Instant::now();
        check_notes(&admin, &launch(&admin), 1)?;
        let first = serving.model.wait_for_request(2 * earlier_runs + 1);
        ensure!(
            first.arrived > sent && first.tool_results().is_empty(),
            "that was no first request"
        );
        Ok(first.arrived - sent)
    };
    let times: Vec<Duration> = (0..=runs as usize).map(time).collect::<Result<_>>()?;
    let what = format!("Launch to first model request, warm, mean of {runs}");
    report.add(Row::under(what, Figure::mean(&times[1..]), Figure::millis(100)));
    report.add(serving.memory_at_rest("those runs")?);
    Ok(())
}

fn weigh_live_runs(sitting: &Sitting, report: &mut Report) -> Result<()> {
    let release = Release::new();
    let serving = Serving::start(sitting, one_note(Step::says("Done.").held_until(&release)))?;
    let admin = serving.server.admin();
    let weigh = |family: &[u32]| -> Result<u64> {
        family.iter().map(|&pid| memory::held_now(pid, "Pss")).sum()
    };
    let idle = weigh(&[serving.pid()])?;
    let runs = [(); LIVE_RUNS].map(|()| launch(&admin));
    serving.model.wait_for_request(2 * LIVE_RUNS);
    let family = memory::family(serving.pid());
    ensure!(family.len() > 2 * LIVE_RUNS, "not every run has a launcher and a guest: {family:?}");
    let each = weigh(&family)?.saturating_sub(idle) / LIVE_RUNS as u64;
    release.release();
    runs.iter().try_for_each(|run| check_notes(&admin, run, 1))?;
    let what = "PSS for each live run, with its launcher and guest";
    report.add(Row::under(what, Figure::Bytes(each), Figure::Bytes(5_000_000)));
    Ok(())
}
