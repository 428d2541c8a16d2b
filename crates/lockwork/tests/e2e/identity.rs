//! Who a commit is by, and its signature as `git verify-commit` judges it.

use std::io::Read;
use std::process::{Child, Command, Stdio};

use lockwork_testkit::{Client, Purpose, RunView, Script, World};
use serde_json::json;

use crate::server::company::{Company, SHOP};
use crate::{configured, doing, world};

const LOCKWORK: &str = "Lockwork <lockwork@localhost>";
const USER: &str = "The User <user@example.test>";

pub fn delivering(runs: usize) -> Script {
    (0..runs).fold(Script::new(), |script, run| {
        script.writes("a.txt", run.to_string()).says("Done.").approves_review()
    })
}

/// Runs a script in the clone as the world's user, with their home and their git settings.
fn as_user(world: &World, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-ec", script]).current_dir(world.origin().path());
    let output = shell.env_clear().envs(world.environment()).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn introduce_user(world: &World) {
    as_user(
        world,
        "git config --global user.name 'The User'; git config --global user.email user@example.test",
    );
}

/// The only key that `git verify-commit` then accepts.
fn trusted_ssh_key(world: &World, name: &str, passphrase: &str) {
    as_user(
        world,
        &format!(
            "ssh-keygen -q -t ed25519 -a 1 -N '{passphrase}' -f ~/{name}
             echo \"* $(cat ~/{name}.pub)\" > ~/signers
             git config --global gpg.ssh.allowedSignersFile ~/signers"
        ),
    );
}

fn sign_with_ssh(world: &World, passphrase: &str) {
    trusted_ssh_key(world, "own", passphrase);
    as_user(
        world,
        "git config commit.gpgsign yes; git config gpg.format ssh; git config user.signingkey '~/own'",
    );
}

/// The author, the committer, and the trailers that name people.
fn byline(world: &World, run: &RunView) -> Vec<String> {
    let format = "--format=%an <%ae>%n%cn <%ce>%n%(trailers:key=Co-authored-by,key=Signed-off-by)";
    world.origin().git(["log", "-1", format, run.branch()]).lines().map(str::to_owned).collect()
}

fn verify(world: &World, run: &RunView) {
    assert_eq!(world.origin().git(["rev-parse", run.branch()]), run.text("/result/headSha"));
    as_user(world, &format!("git verify-commit {}; git fsck --strict", run.branch()));
}

#[test]
fn without_a_server_credit_and_sign_off_are_the_users_own() {
    let world = world(delivering(4));
    introduce_user(&world);
    let set = |key, value| world.lockwork(["config", "set", key, value]).exits(0);
    let delivered = || byline(&world, &world.deliver().succeeds());
    assert_eq!(delivered(), [LOCKWORK, LOCKWORK]);

    set("git.authorName", " Acme Bot ");
    set("GIT.authoremail", "Bot@acme.test");
    set("git.launcherAttribution", "Co-Author-Trailer");
    let bot = "Acme Bot <Bot@acme.test>";
    assert_eq!(delivered(), [bot, bot, &format!("Co-authored-by: {USER}")]);

    set("git.launcherAttribution", "author");
    assert_eq!(delivered(), [USER, bot]);

    set("git.launcherAttribution", "none");
    world.origin().write(".lockwork.yml", "pull_request: {sign_off: true}").commit("Sign off");
    assert_eq!(delivered(), [USER, bot, &format!("Signed-off-by: {USER}")]);
}

#[test]
fn a_name_or_an_address_that_could_forge_a_line_is_refused() {
    let world = world(Script::new());
    let refuses = |key, value| {
        world.lockwork(["config", "set", key, value, "--json"]).fails_with("INVALID_REQUEST");
    };
    for name in [" ", "...", "a\nb", "a <b>", "a\u{200b}b", "a\u{3164}"] {
        refuses("git.authorName", name);
    }
    for address in ["bot", "@a.test", "a b@a.test", "a@b@c", "<a@a.test>", "a\u{2060}@a.test"] {
        refuses("git.authorEmail", address);
    }
    refuses("git.launcherAttribution", "committer");
    world.lockwork(["users", "add", "x", "--email", "x", "--json"]).fails_with("INVALID_REQUEST");
}

#[test]
fn the_users_ssh_key_signs_with_them_as_the_committer() {
    let world = world(doing("echo a > a.txt"));
    introduce_user(&world);
    sign_with_ssh(&world, "");

    let run = world.deliver().succeeds();

    verify(&world, &run);
    assert_eq!(byline(&world, &run), [LOCKWORK, USER]);
}

#[test]
fn a_key_in_the_ssh_agent_signs_however_git_names_it_and_in_a_sha256_repository() {
    struct Agent(Child);
    impl Drop for Agent {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).ok();
        }
    }
    let world = world(delivering(2));
    let socket = world.path("agent.sock");
    let mut agent = Command::new("ssh-agent");
    let mut agent = Agent(agent.arg("-Da").arg(&socket).stdout(Stdio::piped()).spawn().unwrap());
    // It says where it listens once it does.
    agent.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let world = world.with_env("SSH_AUTH_SOCK", socket);
    world.origin().bash("rm -rf .git; git init -qb main --object-format=sha256").commit("Start");
    sign_with_ssh(&world, "");
    as_user(&world, "ssh-add -q ~/own; rm ~/own");

    for naming in [
        r#"git config user.signingkey "key::$(cat ~/own.pub)""#,
        "git config --unset user.signingkey; git config gpg.ssh.defaultKeyCommand 'ssh-add -L'",
    ] {
        as_user(&world, naming);
        verify(&world, &world.deliver().succeeds());
    }
}

#[test]
fn the_users_openpgp_key_signs_through_their_program() {
    struct Agent<'a>(&'a World);
    impl Drop for Agent<'_> {
        fn drop(&mut self) {
            as_user(self.0, "gpgconf --kill all");
        }
    }
    let world = world(doing("echo a > a.txt"));
    let _stopped_on_drop = Agent(&world);
    introduce_user(&world);
    as_user(
        &world,
        &format!(
            "gpg --batch --passphrase '' --quick-generate-key '{USER}' ed25519 sign
             printf '#!/bin/sh\\ntouch ~/called; exec gpg \"$@\"' > ~/own-gpg; chmod +x ~/own-gpg
             git config --global commit.gpgsign true; git config --global gpg.program ~/own-gpg"
        ),
    );

    let run = world.deliver().succeeds();

    assert!(world.path("user/called").exists());
    verify(&world, &run);
}

#[test]
fn a_locked_key_fails_before_any_model_call_and_only_where_a_commit_is_made() {
    let world = world(Script::new().says("Nothing to do."));
    sign_with_ssh(&world, "a passphrase");

    let run = world.deliver().fails_with("SIGNING_FAILED");

    assert!(run.message().contains("passphrase"), "{}", run.message());
    assert!(world.model().requests_for(Purpose::Agent).is_empty());
    world.run(["Look"]).succeeds();
}

#[test]
fn a_key_that_stops_working_keeps_the_change_for_publishing() {
    let world = world(doing("echo a > a.txt"));
    sign_with_ssh(&world, "");
    as_user(
        &world,
        "printf '#!/bin/sh\\nmkdir ~/once && exec ssh-keygen \"$@\"' > ~/sign; chmod +x ~/sign
         git config gpg.ssh.program ~/sign",
    );

    let run = world.deliver().fails_with("SIGNING_FAILED");
    assert_eq!(run["result"]["gate"], "not_applicable");
    assert!(world.model().requests_for(Purpose::Review).is_empty());

    as_user(&world, "git config --unset gpg.ssh.program");
    verify(&world, &world.runs(["publish", run.id(), "--deliver", "branch"]).succeeds());
}

fn delivered_by(company: &Company, who: &Client) -> RunView {
    company.admin.wait(&who.launch(SHOP, json!({"deliver": "branch"})).run_id())
}

#[test]
fn a_server_signs_only_with_the_key_that_its_operator_names() {
    for names_a_key in [false, true] {
        let world = world(delivering(1));
        introduce_user(&world);
        sign_with_ssh(&world, "");
        if names_a_key {
            trusted_ssh_key(&world, "servers", "");
            let key = world.path("user/servers");
            world.lockwork(["config", "set", "signing.key", key.to_str().unwrap()]).exits(0);
        }
        let company = Company::within(world);

        let (run, world) = (delivered_by(&company, &company.admin), &company.world);

        assert_eq!(byline(world, &run), [LOCKWORK, LOCKWORK]);
        match names_a_key {
            true => verify(world, &run),
            false => assert!(!world.origin().holds("gpgsig")),
        }
    }
}

#[test]
fn a_server_credits_only_the_verified_address_of_a_member_of_the_owning_team() {
    let company = Company::within(configured("pull_request: {sign_off: true}", delivering(3)));
    let set =
        |scope: &str, body| company.admin.put(&format!("admin/platform-settings?{scope}"), body);
    set("", json!({"git.authorName": "All", "git.launcherAttribution": "author"})).data();
    set("organizationId=default", json!({"git.authorEmail": "bot@acme.test"})).data();
    set("teamId=default", json!({"git.authorName": "Team Bot"})).data();
    company.team("support", "default");
    company.share("support", json!({"canLaunch": true, "canDeliver": true}));
    let member = company.person("member", "default", "ENGINEER");
    let guest = company.person("guest", "support", "ENGINEER");
    company.grant("users/member");
    company.grant("users/guest");
    let bot = "Team Bot <bot@acme.test>";
    let is_by = |who, author: &str| {
        let found = byline(&company.world, &delivered_by(&company, who));
        assert_eq!(found, [author, bot, &format!("Signed-off-by: {author}")]);
    };

    is_by(&member, bot);
    let own_word = member.call("PATCH", "users/member", json!({"verifiedEmail": "a@acme.test"}));
    own_word.is_refused(403, "FORBIDDEN");
    for name in ["member", "guest"] {
        company
            .patch(&format!("users/{name}"), json!({"verifiedEmail": format!("{name}@acme.test")}));
    }
    is_by(&member, "member <member@acme.test>");
    is_by(&guest, bot);
}
