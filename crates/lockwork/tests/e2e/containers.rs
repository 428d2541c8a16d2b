//! Whole runs in a container, on a private Docker or Podman daemon.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use lockwork_testkit::{DockerDaemon, ImageRoot, Product, Ran, Script, World, or_skip};

use crate::{BINARY, doing, world};

const IMAGE: &str = "tools";
const LABEL: &str = "lockwork.home";
const IN_DOCKER: [&str; 4] = ["--sandbox", "docker", "--image", IMAGE];
/// Writes a file only where the image's variable is set.
const PROOF: &str = "echo ${FROM_IMAGE:?} > proof";

/// `None` skips the test.
fn daemon(product: Product) -> Option<DockerDaemon> {
    let daemon = or_skip(DockerDaemon::start_product(product, &std::env::temp_dir()))?;
    let root = ImageRoot::with_git_and(["bash", "mkfifo", "sh", "sleep"]).unwrap();
    daemon.import(IMAGE, &root, &["ENV FROM_IMAGE=yes"]).unwrap();
    Some(daemon)
}

fn home(world: &World) -> String {
    world.path("home").canonicalize().unwrap().to_str().unwrap().into()
}

fn containers(daemon: &DockerDaemon, world: &World) -> Vec<String> {
    daemon.containers((LABEL, &home(world))).unwrap()
}

#[test]
fn an_ordinary_user_delivers_from_a_container_as_themselves() {
    let Some(daemon) = daemon(Product::Docker) else { return };
    let world = world(doing(&format!("{PROOF}; git log --format=\"%s as $UID\"")));
    let world = world.with_env("DOCKER_HOST", daemon.host()).as_ordinary_user();
    let report = world.lockwork([&["doctor", "--offline"], &IN_DOCKER[..]].concat()).exits(1);
    assert!(report.stdout.contains("permission denied"), "{}", report.stdout);
    let user = fs::metadata(world.path("home")).unwrap().uid();
    daemon.admit(user).unwrap();
    let report = world.lockwork([&["doctor", "--offline"], &IN_DOCKER[..]].concat()).exits(0);
    assert!(report.stdout.contains("ok    sandbox    a Docker container"), "{}", report.stdout);

    let run = world.run([&["Go", "--deliver", "branch"], &IN_DOCKER[..]].concat()).succeeds();

    assert_eq!(run.files(), ["proof"]);
    assert!(world.tool_results()[0].text.contains(&format!("Start as {user}")));
}

#[test]
fn a_run_in_an_empty_image_delivers_and_sweeps_up_after_a_crash() {
    for (product, name) in [(Product::Docker, "docker"), (Product::Podman, "podman")] {
        let Some(daemon) = daemon(product) else { continue };
        daemon.import("empty", &ImageRoot::empty().unwrap(), &[]).unwrap();
        let script = Script::new().writes("note", "written").says("Done.").approves_review();
        let world = world(script).with_env("DOCKER_HOST", daemon.host());
        fs::create_dir(world.path("home")).unwrap();
        daemon.create(IMAGE, (LABEL, &home(&world))).unwrap();

        let run = world.run(["Go", "--deliver", "branch", "--sandbox", name, "--image", "empty"]);

        assert_eq!(world.origin().file_at(run.succeeds().branch(), "note"), b"written");
        for container in containers(&daemon, &world) {
            daemon.wait_for_removal(&container).unwrap();
        }
    }
}

#[test]
fn a_killed_run_keeps_its_change_and_leaves_no_container() {
    let Some(daemon) = daemon(Product::Docker) else { return };
    let script =
        Script::new().bash(format!("{PROOF}; mkfifo /tmp/meet")).bash(": > /tmp/meet; sleep 600");
    let world = world(script).with_env("DOCKER_HOST", daemon.host());
    let mut child = world.spawn([&["run", "Go"], &IN_DOCKER[..]].concat());
    world.model().wait_for_request(2);
    // Opening a pipe waits for its other end.
    File::open(world.checkouts()[0].with_file_name("tmp").join("meet")).unwrap();
    let [container] = &containers(&daemon, &world)[..] else { panic!("not one container") };

    child.kill().unwrap();
    child.wait().unwrap();

    daemon.wait_for_removal(container).unwrap();
    assert!(containers(&daemon, &world).is_empty());
    let runs = world.runs(["list"]).succeeds();
    assert_eq!(runs[0]["error"]["code"], "RUN_OWNER_LOST");
    let diff = world.lockwork(["runs", "diff", runs[0]["id"].as_str().unwrap()]).exits(0);
    assert!(diff.stdout.contains("+yes\n"), "{}", diff.stdout);
}

#[test]
fn where_namespaces_cannot_start_the_repositorys_image_is_used() {
    let Some(daemon) = daemon(Product::Docker) else { return };
    let world = world(doing(PROOF)).with_env("DOCKER_HOST", daemon.host());
    world.origin().write(".lockwork.yml", format!("image: {IMAGE}\n")).commit("Name an image");

    // With part of /proc covered, the kernel refuses a fresh one.
    let script = "mount -t tmpfs none /proc/fs; $0 run Go --json";
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-c", script, BINARY]).current_dir(world.origin().path());
    let ran = Ran::from(unshare.env_clear().envs(world.environment()).output().unwrap());

    assert_eq!(ran.succeeds().files(), ["proof"]);
}

#[test]
fn a_container_is_confined_and_goes_even_if_its_warden_is_killed_too() {
    const LOOK: &str = "echo $(<made) /run/*.sock /run/*/*
        for link in /sys/class/net/*/; do (($(<$link/flags) & 1)) && echo $link is up; done
        while read -r name value; do [[ $name != CapBnd: ]] || echo $value; done </proc/self/status";
    for (product, name) in [(Product::Docker, "docker"), (Product::Podman, "podman")] {
        let Some(daemon) = daemon(product) else { continue };
        let world = world(Script::new().bash(LOOK).hangs()).with_env("DOCKER_HOST", daemon.host());
        world.origin().write(".lockwork.yml", "setup: echo $FROM_IMAGE >made\n").commit("Set up");
        let mut child = world.spawn(["run", "Go", "--sandbox", name, "--image", IMAGE]);
        world.model().wait_for_request(2);
        let seen = &world.tool_results()[0].text;
        let confined = "yes /run/*.sock /run/*/*\n/sys/class/net/lo/ is up\n0000000000000000\n";
        assert!(seen.starts_with(confined), "{seen}");
        let left = containers(&daemon, &world);

        // Stopped first, so that neither can tidy up after the other.
        let script =
            "pids=\"$0 $(cat /proc/$0/task/*/children)\"; kill -STOP $pids; kill -KILL $pids";
        Command::new("bash").args(["-c", script, &child.id().to_string()]).status().unwrap();
        child.wait().unwrap();

        assert!(!left.is_empty());
        left.iter().for_each(|container| daemon.wait_for_removal(container).unwrap());
        assert_eq!(world.runs(["list"]).succeeds()[0]["error"]["code"], "RUN_OWNER_LOST");
    }
}
