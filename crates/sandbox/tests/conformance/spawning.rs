use std::time::Duration;

use lockwork_guest::{Exceeded, Exit, FailureKind, Process, Spawn};
use lockwork_sandbox::{Spec, shown_program};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::world::{Inside, Stubborn, World, bash, failure};

crate::cases! {
    a_program_converses_and_ends_with_its_input,
    one_that_cannot_start_is_a_failure_to_tell,
    megabytes_pass_both_ways_unchanged,
    output_that_nobody_reads_holds_up_only_its_program,
    only_the_end_of_its_errors_is_kept,
    its_exit_ends_its_output_and_its_family,
    dropping_it_kills_its_family_and_only_that,
    one_that_will_not_end_is_killed,
    it_is_held_to_the_memory_limit,
    a_program_of_the_hosts_shows_read_only_and_alone,
}

async fn spawn(inside: &Inside, script: &str) -> Process {
    let env = [("ADDED".into(), "yes".into())].into();
    inside.spawn(Spawn { argv: bash(script).argv, env }).await.unwrap()
}

async fn line(process: &mut Process) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, process).read_line(&mut line).await.unwrap();
    line
}

async fn a_program_converses_and_ends_with_its_input(world: World) {
    let inside = world.start().await;
    let script =
        "echo $PWD $ADDED $USER; while read it; do echo \"<$it>\"; done; echo 2 >&2; exit 3";
    let mut process = spawn(&inside, script).await;
    assert_eq!(line(&mut process).await, "/workspace yes agent\n");
    process.write_all(b"one\n").await.unwrap();
    assert_eq!(line(&mut process).await, "<one>\n");
    assert_eq!(inside.say("echo ${ADDED-no}").await, "no");

    process.shutdown().await.unwrap();

    assert_eq!(line(&mut process).await, "");
    let ending = process.ending().await.unwrap();
    assert_eq!((ending.exit, ending.head), (Exit::Code(3), "2\n".into()));
}

async fn one_that_cannot_start_is_a_failure_to_tell(world: World) {
    let inside = world.start().await;
    // More than can be open at once, so that none may keep its place.
    for _ in 0..40 {
        let spawn = Spawn { argv: vec!["nonesuch".into()], env: [].into() };
        assert_eq!(failure(inside.spawn(spawn).await).kind, FailureKind::NotFound);
    }
    for _ in 0..150 {
        assert_eq!(spawn(&inside, "cat").await.ending().await.unwrap().exit, Exit::Code(0));
    }
}

async fn megabytes_pass_both_ways_unchanged(world: World) {
    let inside = world.start().await;
    let sent = Vec::from_iter((0..4 << 20).map(|n: u32| (n % 251) as u8));
    let (mut output, mut input) = tokio::io::split(spawn(&inside, "cat").await);
    let mut received = Vec::new();
    let send = async {
        input.write_all(&sent).await?;
        input.shutdown().await
    };
    tokio::try_join!(send, output.read_to_end(&mut received)).unwrap();
    assert!(received == sent);
}

async fn output_that_nobody_reads_holds_up_only_its_program(world: World) {
    let inside = world.start().await;
    let mut process = spawn(&inside, "head -c 20M /dev/zero; touch done").await;
    let mut written = spawn(&inside, "exec sleep 200").await;
    let flood = vec![0; 20 << 20];
    tokio::time::timeout(Duration::from_millis(300), written.write_all(&flood)).await.unwrap_err();
    assert_eq!(inside.say("ls").await, "");

    assert_eq!(tokio::io::copy(&mut process, &mut tokio::io::sink()).await.unwrap(), 20 << 20);
    assert_eq!(inside.say("ls").await, "done");
}

async fn only_the_end_of_its_errors_is_kept(world: World) {
    let inside = world.start().await;
    let ending = spawn(&inside, "seq 100000; seq 100000 >&2").await.ending().await.unwrap();
    assert_eq!((ending.exit, ending.total_bytes), (Exit::Code(0), 588_895));
    assert_eq!(ending.head.len(), 16 << 10);
    assert!(ending.head.ends_with(b"\n99999\n100000\n"));
}

async fn its_exit_ends_its_output_and_its_family(world: World) {
    let inside = world.start().await;
    let doomed = Stubborn::new();
    // It leaves the family, with the output still open.
    let runaway = "exec 3>&1; read < <(ulimit -x 7; setsid bash -c 'echo; exec sleep 200')";
    let script = format!("{}; {runaway}; echo last", doomed.script());
    let (mut process, mut output) = (spawn(&inside, &script).await, String::new());
    process.read_to_string(&mut output).await.unwrap();
    assert_eq!((output.as_str(), doomed.alive()), ("last\n", 0));
    assert_eq!(process.ending().await.unwrap().exit, Exit::Code(0));

    let mut gone = spawn(&inside, "exit 4").await;
    gone.write_all(&vec![0; 1 << 20]).await.unwrap();
    assert_eq!(gone.ending().await.unwrap().exit, Exit::Code(4));
}

async fn dropping_it_kills_its_family_and_only_that(world: World) {
    let inside = world.start().await;
    let (earlier, doomed) = (Stubborn::new(), Stubborn::new());
    inside.say(&format!("touch lock; {}", earlier.script())).await;
    let mut process =
        spawn(&inside, &format!("exec 9<lock; flock 9; {}; yes", doomed.script())).await;
    process.shutdown().await.unwrap();
    assert_eq!((line(&mut process).await.as_str(), doomed.alive()), ("y\n", 3));

    drop(process);

    // Each of them holds the lock for as long as it lives.
    inside.say("flock lock true").await;
    assert_eq!((earlier.alive(), doomed.alive()), (3, 0));
}

async fn one_that_will_not_end_is_killed(world: World) {
    let inside = world.start().await;
    let mut process = spawn(&inside, "exec >&-; sleep 200").await;
    assert_eq!(line(&mut process).await, "");
    assert_eq!(process.ending().await.unwrap().exit, Exit::TimedOut);
}

async fn it_is_held_to_the_memory_limit(mut world: World) {
    world.set("LOCKWORK_SANDBOX_MEMORY", "128M");
    let inside = world.start().await;
    let mut process = spawn(&inside, "printf -v hog %400000000s; sleep 20").await;
    assert_eq!(line(&mut process).await, "");
    let ending = process.ending().await.unwrap();
    let exceeded = Exceeded::Memory { limit_bytes: 128 << 20 };
    assert_eq!((ending.exit, ending.exceeded), (Exit::Signal(9), Some(exceeded)));
}

async fn a_program_of_the_hosts_shows_read_only_and_alone(world: World) {
    world.write(".tool/bin/tool", "#!/bin/sh\ncat ${0%/*}/../package/data\n");
    world.write(".tool/package/data", "its data");
    world.write(".tool/login", "a secret");
    let top = world.path(".tool").canonicalize().unwrap();
    let programs = vec![top.join("bin/tool"), top.join("package")];
    let inside = world.try_start(Spec { programs, ..world.spec() }).await.unwrap();

    let top = shown_program(top.to_str().unwrap());
    assert_eq!(inside.say(&format!("{top}/bin/tool")).await, "its data");
    assert_eq!(inside.say(&format!("ls -A {top}")).await, "bin\npackage");
    for change in ["touch package/new", "touch bin/new", "echo >>bin/tool", "mv bin old"] {
        inside.refuses(&format!("cd {top} && {change}")).await;
    }
}
