//! What only the namespace backend must do, or only it can be made to show.

use lockwork_core::Code;

use crate::engine::Engine;
use crate::world::World;

crate::cases! {
    nothing_else_is_mounted_writable,
    the_kernel_caps_processes,
    the_operator_can_show_more,
    a_folder_that_cannot_show_is_refused_by_name,
    forbidden_namespaces_are_named_with_the_fix: "unshare",
    a_forbidden_proc_is_named_with_the_fix: "unshare" "mount",
    it_stops_before_the_disk_is_full: "unshare" "mount",
    with_no_container_either_both_causes_are_named: "unshare",
}

async fn nothing_else_is_mounted_writable(world: World) {
    let script = r"grep -E '^\S+ \S+ \S+ rw' /proc/mounts | cut -d' ' -f2 | sort";
    let writable = world.start().await.say(script).await;
    assert_eq!(writable, "/dev/pts\n/dev/shm\n/lockwork/home\n/proc\n/tmp\n/workspace");
}

async fn the_kernel_caps_processes(mut world: World) {
    world.set("LOCKWORK_SANDBOX_PROCESSES", "40");
    assert_eq!(world.start().await.say("ulimit -Hu").await, "104");
}

async fn the_operator_can_show_more(mut world: World) {
    for file in [
        "data/set",
        ".ssh/id",
        ".codex/auth.json",
        ".npmrc",
        ".cargo/credentials.toml",
        ".lockwork/store",
    ] {
        world.write(file, if file == "data/set" { "shown" } else { "secret" });
    }
    std::os::unix::fs::symlink(world.path(""), world.path("alias")).unwrap();
    let all = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(world.path(""), all).unwrap();
    world.set("LOCKWORK_SANDBOX_SHOW", "~/alias: ~/data:");
    let inside = world.start().await;
    assert_eq!(inside.say(&world.expand("grep -rh . ~")).await, "shown");
    inside.refuses(&world.expand("touch ~/data/set")).await;
    inside.refuses(&world.expand("touch ~/.ssh/new")).await;
}

async fn a_folder_that_cannot_show_is_refused_by_name(mut world: World) {
    for (folder, why) in [
        ("data", "is not a full path"),
        ("/no/such", "does not exist, or cannot be reached"),
        ("/", "overlaps a folder of the sandbox's own"),
        ("/etc", "overlaps a folder of the sandbox's own"),
        ("/proc/sys", "overlaps a folder of the sandbox's own"),
    ] {
        world.set("LOCKWORK_SANDBOX_SHOW", folder);
        let error = world.try_start(world.spec()).await.err().unwrap();
        assert_eq!(error.code, Code::InvalidRequest);
        assert_eq!(error.message, format!("LOCKWORK_SANDBOX_SHOW names `{folder}`, which {why}"));
    }
}

async fn forbidden_namespaces_are_named_with_the_fix(world: World) {
    let setup = "echo 0 >/proc/sys/user/max_user_namespaces";
    let error = Engine::launch_contained(&world, setup).answer();
    assert!(error.starts_with("SANDBOX_UNAVAILABLE"), "{error}");
    assert!(error.contains("are turned off") && error.contains("sysctl"), "{error}");
}

async fn a_forbidden_proc_is_named_with_the_fix(world: World) {
    // Containers cover parts of /proc, and the kernel then refuses a fresh one.
    let error = Engine::launch_contained(&world, "mount --bind /dev/null /proc/uptime").answer();
    assert!(error.starts_with("SANDBOX_UNAVAILABLE"), "{error}");
    assert!(error.contains("a fresh /proc") && error.contains("systempaths"), "{error}");
}

async fn it_stops_before_the_disk_is_full(mut world: World) {
    world.set("LOCKWORK_SANDBOX_DISK", "1G");
    let mut engine = Engine::launch_contained(&world, "mount -t tmpfs -o size=40m tmpfs disk");
    assert_eq!(engine.answer(), "started");
    let error = engine.run("head -c 39M /dev/zero >file && sleep 60");
    assert!(error.starts_with("DISK_FULL"), "{error}");
}

async fn with_no_container_either_both_causes_are_named(mut world: World) {
    world.backend = None;
    let setup = "echo 0 >/proc/sys/user/max_user_namespaces";
    let error = Engine::launch_contained(&world, setup).answer();
    for part in ["SANDBOX_UNAVAILABLE", "are turned off", "absent.sock", "sysctl", "start Docker"] {
        assert!(error.contains(part), "{error}");
    }
}
