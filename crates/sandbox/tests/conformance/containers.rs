//! What only a container backend must do.

use lockwork_core::Code;
use lockwork_guest::FailureKind;
use lockwork_sandbox::{BackendName, Spec, trial};

use crate::daemon::EMPTY_IMAGE;
use crate::world::{World, bash, failure};

crate::cases! {
    an_image_needs_no_file_of_its_own,
    the_image_gives_variables_but_no_writable_folder,
    there_is_no_interface_but_loopback_and_no_socket,
    the_kernel_caps_processes_but_counts_none_outside,
    a_guest_that_cannot_start_is_heard,
    a_missing_image_is_named_with_the_fix,
    a_daemon_that_is_not_there_is_named_with_the_fix,
}

async fn an_image_needs_no_file_of_its_own(world: World) {
    let spec = Spec { image: Some(EMPTY_IMAGE.into()), ..world.spec() };
    let inside = world.try_start(spec).await.unwrap();
    inside.write_file("note", "written").await.unwrap();
    assert_eq!(std::fs::read(world.path(".lockwork/workspace/note")).unwrap(), b"written");
    assert_eq!(failure(inside.exec(bash("true")).await).kind, FailureKind::NotFound);
}

async fn the_image_gives_variables_but_no_writable_folder(world: World) {
    let inside = world.start().await;
    assert_eq!(inside.say("echo $FROM_IMAGE $HOME $CARGO_HOME").await, "yes /lockwork/home");
    for mount in ["/", "/data", "/lockwork/guest"] {
        inside.say(&format!(r"grep -E '^\S+ {mount} \S+ ro' /proc/mounts")).await;
    }
    // An engine may add mounts of its own, where no limit would count what is written.
    let writable =
        "while read -r _ mount _; do [ -d $mount -o -f $mount ] && [ -w $mount ] && echo $mount
        done </proc/mounts | grep -v ^/dev | sort";
    let own = "/lockwork/home\n/tmp\n/var/tmp\n/workspace";
    assert_eq!(inside.say(writable).await, own);
}

async fn there_is_no_interface_but_loopback_and_no_socket(world: World) {
    let inside = world.start().await;
    assert_eq!(
        inside.say("grep -l 0x.*[13579bdf]$ /sys/class/net/*/flags").await,
        "/sys/class/net/lo/flags"
    );
    inside.refuses("grep '[.]sock' /proc/self/mountinfo").await;
}

async fn the_kernel_caps_processes_but_counts_none_outside(mut world: World) {
    world.set("LOCKWORK_SANDBOX_PROCESSES", "40");
    let inside = world.start().await;
    let cap = inside.say("cat /sys/fs/cgroup/{,pids/}pids.max 2>/dev/null; true").await;
    // A rootless daemon may have no cgroup to give, and then none must be promised.
    let spec = world.spec();
    let trial = trial(&*world.backend().unwrap(), spec.limits, spec.image).await.unwrap();
    assert_eq!(cap == "104", trial.has_cgroup, "{cap}");
    assert!(trial.has_cgroup || inside.say("id -u").await == "0");
    assert_ne!(inside.say("ulimit -Hu").await, "104");
}

async fn a_guest_that_cannot_start_is_heard(world: World) {
    let set_mode = |mode| {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
        std::fs::set_permissions(world.path(".lockwork/workspace"), mode).unwrap();
    };
    set_mode(0o600);
    let error = world.try_start(world.spec()).await.err().unwrap();
    set_mode(0o700);
    assert!(error.message.contains("saying: Permission denied"), "{error}");
}

async fn a_missing_image_is_named_with_the_fix(world: World) {
    let command = world.backend.unwrap();
    for (image, fix) in [
        (Some("absent:1"), format!("{command} pull absent:1")),
        (None, format!("{command} pull buildpack-deps:stable")),
        (Some("../containers"), "such as node:22".into()),
    ] {
        let spec = Spec { image: image.map(Into::into), ..world.spec() };
        let error = world.try_start(spec).await.err().unwrap();
        assert_eq!(error.code, Code::SandboxUnavailable);
        assert!(error.hint.contains(&fix), "{error:?}");
    }
}

async fn a_daemon_that_is_not_there_is_named_with_the_fix(mut world: World) {
    world.set("DOCKER_HOST", "unix://~/absent.sock");
    let error = world.try_start(world.spec()).await.err().unwrap();
    assert_eq!(error.code, Code::SandboxUnavailable);
    let is_podman = world.backend == Some(BackendName::Podman);
    let fix = if is_podman { "start podman.socket" } else { "start Docker" };
    assert!(error.message.contains("absent.sock") && error.hint.contains(fix), "{error:?}");
}

/// Cases that look at the daemon itself, and so run only in the process that started it.
pub mod as_root {
    use std::sync::Arc;

    use lockwork_sandbox::BackendName;
    use lockwork_testkit::DockerDaemon;

    use crate::daemon::{self, IMAGE};
    use crate::engine::Engine;
    use crate::world::World;

    crate::cases! {
        a_stopped_container_is_removed,
        a_crash_is_swept_and_the_living_are_left_alone,
        container_host_outranks_docker_host_for_podman,
        it_is_the_automatic_choice_only_where_namespaces_fail: "unshare",
    }

    const LABEL: &str = "lockwork.home";

    fn daemon_of(world: &World) -> Arc<DockerDaemon> {
        daemon::shared(world.backend.and_then(daemon::product_of).unwrap()).unwrap()
    }

    fn home(world: &World) -> String {
        world.path(".lockwork").canonicalize().unwrap().to_str().unwrap().into()
    }

    async fn a_stopped_container_is_removed(world: World) {
        let daemon = daemon_of(&world);
        let inside = world.start().await;
        let [id] = &daemon.containers((LABEL, &home(&world))).unwrap()[..] else { panic!() };
        inside.sandbox.stop().await;
        daemon.wait_for_removal(id).unwrap();
    }

    async fn a_crash_is_swept_and_the_living_are_left_alone(world: World) {
        let (daemon, home) = (daemon_of(&world), home(&world));
        let another_home = format!("{home}-2");
        daemon.create(IMAGE, (LABEL, &another_home)).unwrap();
        daemon.create(IMAGE, (LABEL, &home)).unwrap();
        let [left] = &daemon.containers((LABEL, &home)).unwrap()[..] else { panic!() };
        world.write(".lockwork/containers/lockwork-left/passwd", "");
        let living = world.start().await;
        daemon.wait_for_removal(left).unwrap();
        assert!(!world.path(".lockwork/containers/lockwork-left").exists());

        let before = daemon.containers((LABEL, &home)).unwrap();
        let second = world.start().await;
        let mut added = daemon.containers((LABEL, &home)).unwrap();
        added.retain(|id| !before.contains(id));
        second.sandbox.stop().await;
        daemon.wait_for_removal(&added[0]).unwrap();
        assert_eq!(living.say("echo alive").await, "alive");
        assert_eq!(daemon.containers((LABEL, &another_home)).unwrap().len(), 1);
    }

    async fn container_host_outranks_docker_host_for_podman(mut world: World) {
        world.set("CONTAINER_HOST", &daemon_of(&world).host());
        world.set("DOCKER_HOST", "unix://~/absent.sock");
        world.backend = Some(BackendName::Podman);
        assert_eq!(world.start().await.sandbox.backend(), BackendName::Podman);
    }

    async fn it_is_the_automatic_choice_only_where_namespaces_fail(mut world: World) {
        world.backend = None;
        assert_eq!(world.start().await.sandbox.backend(), BackendName::Namespaces);
        let mut engine =
            Engine::launch_contained(&world, "echo 0 >/proc/sys/user/max_user_namespaces");
        assert_eq!(engine.answer(), "started");
        assert_eq!(engine.run("touch file && echo $FROM_IMAGE"), "yes");
    }
}
