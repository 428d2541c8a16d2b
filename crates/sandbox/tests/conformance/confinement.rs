use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

use lockwork_sandbox::{Spec, sandbox_user};
use tokio::io::AsyncWriteExt;

use crate::engine::Engine;
use crate::world::World;

crate::cases! {
    only_its_own_folders_are_writable,
    the_hosts_private_files_do_not_show,
    nothing_of_the_engine_is_inherited,
    commands_get_the_variables_of_the_spec,
    commands_have_no_privileges,
    dangerous_calls_are_refused: "/usr/bin/python3",
    loopback_is_up_and_is_its_own: "/usr/bin/python3",
    a_port_inside_leads_to_the_host,
    programs_find_what_they_expect: "/usr/bin/python3",
}

async fn only_its_own_folders_are_writable(world: World) {
    let inside = world.start().await;
    assert_eq!(inside.say("ls -A /workspace ~ /tmp | grep -v :").await, "");
    inside.say("touch /workspace/a ~/b /tmp/c /dev/shm/d").await;
    let owner = sandbox_user().map_or(rustix::process::geteuid().as_raw(), |(uid, _)| uid);
    for file in ["workspace/a", "home/b", "tmp/c"] {
        assert_eq!(world.path(".lockwork").join(file).metadata().unwrap().uid(), owner);
    }
    assert_eq!(inside.say("cat /lockwork/objects/pack/one").await, "an object");
    for path in ["/x", "/etc/passwd", "/lockwork/objects/pack/one"] {
        inside.refuses(&format!("touch {path}")).await;
    }
}

async fn the_hosts_private_files_do_not_show(world: World) {
    let inside = world.start().await;
    let own = world.expand("~ ~/.lockwork /workspace/../objects /proc/1/root/etc");
    let system =
        "/etc/shadow /etc/ssh /etc/ssl/private /etc/npmrc /etc/pip.conf /run/*/* /var/lib /root";
    let script = format!("for path in {own} {system}; do [ ! -e $path ] || echo $path; done");
    assert_eq!(inside.say(&script).await, "");
    assert_eq!(inside.say("set /proc/[0-9]*; echo $#").await, "2", "the guest and this shell");
}

async fn nothing_of_the_engine_is_inherited(mut world: World) {
    world.set("MODEL_KEY", "hush-hush");
    world.write("open", "hush-hush");
    let mut engine = Engine::launch(&world, r#"trap '' HUP; exec "$0" hush-hush 7<open"#);
    assert_eq!(engine.answer(), "started");
    assert_eq!(engine.run("cat /proc/*/{environ,cmdline} 2>&1 | grep -ac 'hush-hus[h]'"), "0");
    assert_eq!(engine.run("ls /proc/$$/fd; true"), "0 1 2");
    assert_eq!(engine.run("trap"), "");
}

async fn commands_get_the_variables_of_the_spec(world: World) {
    let env = [("ADDED", "a b"), ("TERM", "replaced")].map(|(name, it)| (name.into(), it.into()));
    let inside = world.try_start(Spec { env: env.into(), ..world.spec() }).await.unwrap();
    assert_eq!(inside.say("echo $ADDED $TERM $USER").await, "a b replaced agent");
}

async fn commands_have_no_privileges(world: World) {
    let inside = world.start().await;
    let status = inside.say(r"grep -E '^(Cap...|NoNewPrivs|Seccomp):' /proc/self/status").await;
    let values: Vec<_> = status.lines().map(|line| line.split_once('\t').unwrap().1).collect();
    let none = "0000000000000000";
    assert_eq!(values, [none, none, none, none, none, "1", "2"]);
    // A rootless daemon's root is its user on the host.
    let is_root_on_host = "grep -Eq '^ *0 +0 ' /proc/self/uid_map && id -u && id -G; true";
    assert!(!inside.say(is_root_on_host).await.split_whitespace().any(|id| id == "0"));
    assert_eq!(inside.say("ulimit -Hc").await, "0");
}

async fn dangerous_calls_are_refused(world: World) {
    let inside = world.start().await;
    // Were any let through, its arguments would make it fail in another way, or do nothing.
    let calls = [
        (libc::SYS_unshare, "0".to_owned()),
        (libc::SYS_clone, (libc::CLONE_NEWUSER | libc::CLONE_FS).to_string()),
        (libc::SYS_clone3, "0, 0".into()),
        (libc::SYS_keyctl, "-1".into()),
        (libc::SYS_io_uring_setup, "0, 0".into()),
        (libc::SYS_socket, format!("{}, -1", libc::AF_VSOCK)),
        (libc::SYS_prlimit64, "1, -1, 1, 0".into()),
        (libc::SYS_fallocate, "-1, 0, 0, 1 << 30".into()),
    ];
    for (number, arguments) in calls {
        let script = format!(
            "python3 -c 'from ctypes import *
CDLL(None, use_errno=True).syscall(*map(c_long, [{number}, {arguments}])); print(get_errno())'"
        );
        assert_eq!(inside.say(&script).await, libc::ENOSYS.to_string(), "call {number}");
    }
}

async fn loopback_is_up_and_is_its_own(world: World) {
    let on_host = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = on_host.local_addr().unwrap().port();
    let inside = world.start().await;
    inside.refuses(&format!("echo >/dev/tcp/127.0.0.1/{port}")).await;
    let script = format!(
        r#"python3 -c 'import socket
server = socket.create_server(("127.0.0.1", {port}))
for name in "localhost", socket.gethostname(): socket.create_connection((name, {port}))'"#
    );
    inside.say(&script).await;
}

async fn a_port_inside_leads_to_the_host(world: World) {
    let inside = world.start().await;
    let mut port = inside.listen(3128).await.unwrap();
    let answer = async {
        let mut connection = port.accept().await.unwrap();
        connection.write_all(&vec![b'x'; 8 << 20]).await.unwrap();
        connection.shutdown().await.unwrap();
    };
    let (heard, ()) = tokio::join!(inside.say("wc -c </dev/tcp/127.0.0.1/3128"), answer);
    assert_eq!(heard, (8 << 20).to_string());
}

async fn programs_find_what_they_expect(world: World) {
    let inside = world.start().await;
    let script = "python3 -c 'import multiprocessing, os, pwd
multiprocessing.Lock(); os.openpty(); print(pwd.getpwuid(os.getuid()).pw_dir)'
        whoami; cat <(echo é) | wc -m; echo a | awk '{print $1}'; touch /var/tmp/x";
    assert_eq!(inside.say(script).await, "/lockwork/home\nagent\n2\na");
}
