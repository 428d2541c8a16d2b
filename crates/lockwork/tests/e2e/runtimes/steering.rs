//! A person's word to a live agent.

use lockwork_testkit::{Ran, Release, Script, Step};

use super::Driven;

on_every_runtime!(a_steer_reaches_the_next_step_and_one_during_the_answer_gets_another);

fn a_steer_reaches_the_next_step_and_one_during_the_answer_gets_another(runtime: &'static str) {
    let (first, second) = (Release::new(), Release::new());
    let script = Script::new()
        .step(Step::bash("touch a").held_until(&first))
        .step(Step::says("Too soon.").held_until(&second))
        .says("Done.");
    let it = Driven::by(runtime, script);
    let (id, waiting) = it.start(&["Go"]);

    it.world.runs(["steer", &id, "/first @README.md"]).exits(0);
    first.release();
    it.world.model().wait_for_request(2);
    it.world.runs(["steer", &id, "The second word"]).exits(0);
    second.release();

    let run = Ran::from(waiting.wait_with_output().unwrap()).succeeds();
    let times = |text| {
        Vec::from_iter(it.requests().iter().map(|it| it.json().to_string().matches(text).count()))
    };
    assert_eq!([times("/first @README.md"), times("The second word")], [[0, 1, 1], [0, 0, 1]]);
    assert_eq!(run.text("/result/text"), "Done.");
    let steers = it.events(&run, "agent.steered");
    assert_eq!(
        (steers.len(), &steers[1]["author"], &steers[1]["text"]),
        (2, &"admin".into(), &"The second word".into())
    );
}
