//! The work branch has no say in a round's settings, and never fills the cache.

use std::fs;

use lockwork_testkit::{Purpose, StandIn, Who};

use super::{opening, outcome};
use crate::following::rig::{By, Rig};

#[test]
fn settings_and_set_up_come_from_the_base_and_the_branchs_own_install_is_cached_for_nobody() {
    let forge = StandIn::gitlab();
    let script =
        opening().bash("echo $FROM $(cat made.out) > seen").says("Done.").approves_review();
    let settings = "setup: sh install\nverify: echo $FROM $(cat made.out)\nenv: {FROM: base}";
    let rig = Rig::new(&forge, By::Polling, settings, script);
    rig.push("main", "install", "echo fork > made.out");
    let pull = rig.open();
    let tip = pull.by_hand("main", "echo 'echo tip > made.out' > install");
    let own = "echo '{setup: touch own, verify: echo own, env: {FROM: branch}}' > .lockwork.yml
               echo 'echo branch > made.out' > install";
    let head = pull.by_hand(&pull.branch, own);

    let run = pull.round("fix it");

    assert_eq!((outcome(&run), &*pull.file("seen")), ("passed", "base fork"));
    assert_eq!(run.text("/result/verification/commands/0/output").trim(), "base branch");
    assert_eq!(run["result"]["setup"]["cached"], true);
    let cache = fs::read_dir(pull.rig.world.path("home/setups")).unwrap();
    let made = cache.map(|it| fs::read_to_string(it.unwrap().path().join("files/tree/made.out")));
    assert_eq!(Vec::from_iter(made.flatten()), ["fork\n"]);

    let request = pull.rig.world.model().requests_for(Purpose::Agent).pop().unwrap();
    assert!(request.system_prompt().contains("install them again"));
    let task = pull.rig.last_task();
    assert!(task.contains(&format!("`git diff {tip}...{head}`")), "{task}");
    assert!(task.contains(Who::Reviewer.login()) && !task.contains("The user adds"), "{task}");
}
