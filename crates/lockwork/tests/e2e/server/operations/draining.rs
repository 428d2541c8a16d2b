use lockwork_testkit::{Release, Script, Step};
use rustix::process::Signal;

use super::*;
use crate::world;

/// The first run writes a file and then waits for its model. The next finishes.
fn stuck_after_writing() -> Script {
    Script::new().writes("a", "kept").hangs().says("Done.")
}

fn begin_to_drain(server: &Server) {
    server.signal(Signal::TERM);
    eventually(|| server.client(None).get("/healthz").status == 503);
}

#[test]
fn running_runs_finish_and_queued_ones_wait_for_the_next_server() {
    let release = Release::new();
    let world =
        world(Script::new().step(Step::says("First.").held_until(&release)).says("Second."));
    let (mut server, admin, repository) = serving(&world, []);
    one_run_at_a_time(&admin);
    let [running, queued, unwanted] =
        [(); 3].map(|()| admin.launch(&repository, json!({"queue": true})).run_id());
    world.model().wait_for_request(1);

    begin_to_drain(&server);

    admin.launch(&repository, json!({"queue": true})).is_refused(503, "SERVER_UNAVAILABLE");
    let status = |run: &str| admin.get(&format!("workflow-runs/{run}")).data()["status"].clone();
    assert_eq!([status(&running), status(&queued)], ["running", "queued"]);
    assert_eq!(admin.get("/metrics").status, 200);
    admin.post(&format!("workflow-runs/{unwanted}/cancel"), json!({})).data();
    eventually(|| status(&unwanted) == "canceled");
    let mut streams = [&running, &queued].map(|run| stream_of(&server, &admin, run));
    assert_eq!(streams.each_mut().map(status_of), [200, 200]);
    release.release();
    assert!(reaches(&mut streams[0], r#""status":"succeeded""#));
    assert!(server.wait().success());
    assert_eq!(world.model().requests().len(), 1);

    let next = world.serve();
    assert_eq!(next.client(admin.token.as_deref()).wait(&queued).text("/result/text"), "Second.");
}

/// Whatever `stop` does, the running run keeps its change, and the queued one gets the only slot.
fn stopping(drain: &str, code: &str, stop: impl FnOnce(&Server)) {
    let world = world(stuck_after_writing());
    let (mut server, admin, repository) = serving(&world, ["--drain", drain]);
    one_run_at_a_time(&admin);
    let [running, queued] =
        [(); 2].map(|()| admin.launch(&repository, json!({"queue": true})).run_id());
    world.model().wait_for_request(2);

    stop(&server);
    server.wait();

    let next = world.serve();
    let admin = next.client(admin.token.as_deref());
    let stopped = admin.wait(&running);
    assert_eq!((stopped.text("/error/code"), stopped.files()), (code, vec!["a"]));
    assert_eq!(admin.wait(&queued)["status"], "succeeded");
}

#[test]
fn a_second_signal_cancels_the_running_runs() {
    stopping("600", "RUN_CANCELED", |server| {
        begin_to_drain(server);
        server.signal(Signal::INT);
    });
}

#[test]
fn so_does_the_time_limit() {
    for seconds in ["0", "1"] {
        stopping(seconds, "RUN_CANCELED", |server| server.signal(Signal::TERM));
    }
}

#[test]
fn the_next_server_closes_the_runs_of_one_that_was_killed() {
    stopping("600", "RUN_OWNER_LOST", |server| server.signal(Signal::KILL));
}
