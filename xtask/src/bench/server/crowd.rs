//! 200 runs at once, and how the API answers meanwhile.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lockwork_testkit::{Client, Request, Step};

use super::{Serving, calls_made, check_notes, launch, note_taking, pace};
use crate::bench::report::{Figure, Report, Row, Target};
use crate::bench::sitting::Sitting;
use crate::process::flush_disks;

const NOTE: &str = "In a crowd, 200 runs are launched at 50 a second, and 40 more at 5 a second. \
    Each takes eight `bash` steps and an answer, with a model that takes a second for each, and \
    every fourth has its event stream open. For 16 seconds the API also gets 100 reads a second: \
    runs, requests, one live run, usage and agents. Each call is timed from when it was due. A cold \
    pool is an empty home; the warm one is what that crowd left. The load and the model run on \
    the same cores as the server.";

const CROWD: u32 = 200;
const CROWD_GAP: Duration = Duration::from_millis(20);
const LATECOMERS: u32 = 40;
const LATECOMER_GAP: Duration = Duration::from_millis(200);
const READS: u32 = 1600;
const READ_GAP: Duration = Duration::from_millis(10);
const CALLS: usize = 8;
const THINKING: Duration = Duration::from_secs(1);
const STREAMED_ONE_IN: usize = 4;

pub fn measure(sitting: &Sitting, report: &mut Report) -> Result<()> {
    let serving = Serving::start(sitting, |call| {
        let step = if call < CALLS { note_taking(call) } else { Step::says("Done.") };
        step.when_requested(|_| thread::sleep(THINKING))
    })?;
    for pool in ["cold", "warm"] {
        flush_disks();
        crowd(&serving, pool, report)?;
    }
    report.add(serving.memory_at_rest("both crowds")?);
    report.note(NOTE);
    Ok(())
}

fn crowd(serving: &Serving, pool: &str, report: &mut Report) -> Result<()> {
    let (began, runs) = (Instant::now(), Mutex::new(Vec::new()));
    let connect = || serving.server.admin();
    let late = (0..LATECOMERS).map(|number| CROWD_GAP * CROWD + LATECOMER_GAP * number);
    let launch_times = Vec::from_iter((0..CROWD).map(|number| CROWD_GAP * number).chain(late));
    let read_times = Vec::from_iter((0..READS).map(|number| READ_GAP * number));

    let (launches, reads) = thread::scope(|scope| {
        let reads = scope.spawn(|| {
            pace::keep(&read_times, connect, |client, number| read(client, number, &runs))
        });
        let launches = pace::keep(&launch_times, connect, |client, number| {
            let run = launch(client);
            runs.lock().unwrap().push(run.clone());
            if number % STREAMED_ONE_IN == 0 {
                scope.spawn(move || follow(&connect(), &run));
            }
        });
        (launches, reads.join().expect("a read failed"))
    });
    let admin = connect();
    runs.lock().unwrap().iter().try_for_each(|run| check_notes(&admin, run, CALLS))?;

    let mut requests = serving.model.requests();
    requests.retain(|request| request.arrived > began);
    ensure!(requests.len() == launches.len() * (CALLS + 1), "the model was asked too often");
    report.add(Row {
        what: format!("Runs at once, none failed, {pool} pool"),
        figure: Figure::Count(most_at_once(&requests)?),
        peer: None,
        target: Some(Target::AtLeast(Figure::Count(CROWD as usize))),
    });
    for (what, times) in [("reads", reads), ("launches", launches)] {
        let what = format!("API meanwhile, p99 of {} {what}, {pool} pool", times.len());
        report.add(Row::under(what, Figure::p99(&times), Figure::millis(50)));
    }
    Ok(())
}

fn read(client: &Client, number: usize, runs: &Mutex<Vec<String>>) {
    let newest = runs.lock().unwrap().last().map(|run| format!("workflow-runs/{run}"));
    let lists = ["workflow-runs", "work-requests", "usage", "agent-runs/agents"];
    let answer =
        client.get(newest.as_deref().filter(|_| number % 5 == 4).unwrap_or(lists[number % 4]));
    assert_eq!(answer.status, 200, "{}", answer.text);
}

fn follow(client: &Client, run: &str) {
    let events = client.events(run);
    let is_whole = events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq);
    assert!(is_whole && events.len() > 2 * CALLS, "a stream lost events: {events:?}");
}

/// As the model saw it: a run is live from its first request to its last.
fn most_at_once(requests: &[Request]) -> Result<usize> {
    let live = requests.iter().scan(0, |live, request| {
        match calls_made(request) {
            0 => *live += 1,
            CALLS => *live -= 1,
            _ => {}
        }
        Some(*live)
    });
    live.max().context("the model was never asked")
}
