use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use lockwork_testkit::{GitHost, Ran, Script};

use super::*;
use crate::world;

fn back_up<const N: usize>(world: &World, name: &str, flags: [&str; N]) -> Ran {
    world
        .lockwork(["backup", world.path(name).to_str().unwrap(), "--json"].into_iter().chain(flags))
}

#[test]
fn a_backup_taken_under_load_restores_to_a_working_server() {
    let script = Script::new().writes("a", "kept").says("Done.").approves_review();
    let mut world = world(
        (0..150).fold(script, |it, step| it.bash(format!("sleep 0.05; echo {step}"))).hangs(),
    );
    let (git, server) = (GitHost::serve(world.origin()), world.serve());
    let admin = server.admin();
    admin.put("admin/platform-settings", json!({"workspace.agentRunMaxSteps": 200})).data();
    let repository = admin.post("repositories", json!({"name": "a/b", "url": git.url})).data();
    let done = admin.wait(&admin.launch(repository.id(), json!({})).run_id());
    let in_flight = admin.launch(repository.id(), json!({})).run_id();
    world.model().wait_for_request(5);

    let (created, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let (before, backup) = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                admin.post("users", json!({"name": format!("u{}", created.load(SeqCst))})).data();
                created.fetch_add(1, SeqCst);
            }
        });
        eventually(|| created.load(SeqCst) >= 10);
        let taken = (created.load(SeqCst), back_up(&world, "backup", []));
        is_over.store(true, SeqCst);
        taken
    });
    drop(server);

    assert_eq!(backup.succeeds()["leftOut"], json!(["secret.key"]));
    let (folder, home) = (world.path("backup"), world.path("home"));
    assert_eq!(files_in(&folder), ["config.toml", "store/lockwork.db"].map(|it| folder.join(it)));
    for (name, mode) in
        [("", 0o700), ("store", 0o700), ("store/lockwork.db", 0o600), ("config.toml", 0o600)]
    {
        assert_eq!(folder.join(name).metadata().unwrap().permissions().mode() & 0o777, mode);
    }
    let key = fs::read_to_string(home.join("secret.key")).unwrap();
    assert!([&key, GitHost::PASSWORD].iter().all(|it| files_holding(&folder, it).is_empty()));

    fs::rename(&home, world.path("lost")).unwrap();
    fs::rename(&folder, &home).unwrap();
    assert_eq!(refusal_of(&world, &[]), "a stored secret was sealed with another key");
    fs::write(home.join("secret.key"), key).unwrap();
    let restored = world.script(Script::new().approves_review()).serve();
    let admin = restored.client(admin.token.as_deref());
    let total = |path| admin.get(path).json()["meta"]["total"].as_u64().unwrap() as usize;
    let users = total("users") - 1;
    assert!(users >= before);
    assert_eq!(total("admin/audit-log?action=user.create"), users);
    assert_eq!(admin.wait(&in_flight).text("/error/code"), "RUN_OWNER_LOST");
    let publish = admin.post(&format!("workflow-runs/{}/publish", done.id()), json!({}));
    assert_eq!(world.origin().changed_files(admin.wait(&publish.run_id()).branch()), ["a"]);
}

#[test]
fn secrets_are_included_only_when_asked_for() {
    let key = "1a".repeat(32);
    let world = world(Script::new()).with_env("LOCKWORK_SECRET_KEY", &key);
    drop(world.serve());
    let config = "# key = 'private-old'\n[providers.own]\nkey = 'private-key'\nauth = 'bearer' # private-note\n";
    fs::write(world.path("home/config.toml"), config).unwrap();

    let plain = back_up(&world, "plain", []).succeeds();
    let whole = back_up(&world, "whole", ["--with-secrets"]).succeeds();

    let read = |name| fs::read_to_string(world.path(name)).unwrap();
    assert_eq!(plain["leftOut"], json!(["LOCKWORK_SECRET_KEY", "providers.own.key"]));
    assert_eq!(read("plain/config.toml"), "[providers.own]\nauth = \"bearer\"\n");
    assert_eq!(whole["leftOut"], json!([]));
    assert_eq!([read("whole/config.toml"), read("whole/secret.key")], [config, &key]);
}

#[test]
fn it_replaces_nothing_and_never_copies_the_wrong_home() {
    let world = world(Script::new());
    back_up(&world, "backup", []).fails_with("NOT_FOUND");
    assert!(!world.path("home").exists());
    let server = world.serve();
    fs::create_dir(world.path("folder")).unwrap();
    fs::write(world.path("file"), "mine").unwrap();
    std::os::unix::fs::symlink("nowhere", world.path("link")).unwrap();

    for taken in ["folder", "file", "link"] {
        back_up(&world, taken, []).fails_with("ALREADY_EXISTS");
    }
    back_up(&world, "missing/backup", []).fails_with("INVALID_REQUEST");
    let remote =
        world.command(["backup", "../backup", "--json"]).env("LOCKWORK_URL", &server.url).output();

    assert!(
        Ran::from(remote.unwrap()).fails_with("INVALID_REQUEST").message().contains("LOCKWORK_URL")
    );
    assert!(!world.path("backup").exists());
    assert_eq!(fs::read_to_string(world.path("file")).unwrap(), "mine");
}
