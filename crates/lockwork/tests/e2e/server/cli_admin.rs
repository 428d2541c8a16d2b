//! The commands for what administrators set up.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use lockwork_testkit::{Ran, Script};
use serde_json::json;

use super::cli::Shell;
use crate::world;

const SETTING_UP: &[&str] = &[
    "orgs add acme --monthly-cap 1500",
    "orgs change ACME --monthly-cap none",
    "orgs list",
    "teams add web --org acme",
    "teams add ops --org acme",
    "teams change web --monthly-cap 19.99",
    "users add ana@example.com --role lead",
    "orgs add-member acme ana@example.com --role org_admin",
    "teams add-member web ana@example.com --role lead",
    "teams members web",
    "users change ana@example.com --active no",
    "teams remove-member web ana@example.com",
    "orgs remove-member acme ana@example.com",
    "users show ana@example.com",
    "tokens add laptop --user ana@example.com --days never",
    "tokens revoke laptop --user ana@example.com",
    "repos add acme/shop . --team web",
    "repos share acme/shop ops --deliver",
    "repos change acme/shop --image rust:1",
    "repos list",
    "repos unshare acme/shop ops",
    "principals add ci --team web --scope runs:agent,runs:read --repo acme/shop",
    "repos grant acme/shop --principal ci",
    "repos grants acme/shop",
    "repos revoke acme/shop --principal ci",
    "accounts link github.com --login octocat",
    "accounts list",
    "accounts unlink GitHub.com",
    "credentials list",
    "principals tokens ci add --team web --days 7",
    "principals change ci --team web --disabled yes",
    "principals list --team web",
    "callbacks add ci https://ci.test --team web --path-prefix /hooks --event run.completed",
    "callbacks change ci --team web --origin http://ci.test --allow-private-network yes",
    "callbacks rotate-secret ci --team web",
    "callbacks list --team web",
    "callbacks show ci --team web",
    "callbacks remove ci --team web",
    "skills load README.md --name house",
    "skills show house",
    "agent load README.md",
    "agent deactivate readme@1",
    "agent activate readme",
    "agent versions readme",
    "agent show readme",
    "config set workspace.agentRunMaxSteps 30 --org acme",
    "config set workspace.allowedModels anthropic/*,openai/*",
    "config list --team web",
    "config unset workspace.agentRunMaxSteps --org acme",
    "config get workspace.agentrunmaxsteps --team web",
    "usage --by person",
    "usage --caps --json",
    "audit --action repository.share --actor admin",
    "requests list",
    "whoami",
];

#[test]
fn setting_up_prints_the_same_with_a_server_and_without() {
    let (near, far) = (world(Script::new()), world(Script::new()));
    let server = far.serve();

    let local = Shell { world: &near, client: None }.transcript(SETTING_UP);
    let remote = Shell { world: &far, client: Some(server.admin()) }.transcript(SETTING_UP);

    assert_eq!(local, remote);
    assert_eq!(local.matches("exit Some(0)").count(), SETTING_UP.len(), "{local}");
    for expected in [
        "monthly cap $19.99",
        "ci    http://ci.test  /hooks  run.completed  no     yes      no",
        "teams web (LEAD)",
        "acme/shop  web   yes     ops (canDeliver, canLaunch)  /repo",
        "repositories acme/shop",
        "workspace.agentRunMaxSteps              30 ",
        "agentrunmaxsteps --team web\n50\n",
    ] {
        assert!(local.contains(expected), "no `{expected}` in {local}");
    }
    assert!(!far.path("laptop").exists());
}

#[test]
fn lists_are_whole_and_a_piped_credential_is_never_shown() {
    let world = world(Script::new());
    let server = world.serve();
    let shell = Shell { world: &world, client: Some(server.admin()) };
    for number in 0..120 {
        server.admin().post("users", json!({"name": format!("user{number}")})).data();
    }

    assert_eq!(shell.types("users list --json").succeeds().as_array().unwrap().len(), 121);
    assert_eq!(shell.types("audit --limit 110 --json").succeeds().as_array().unwrap().len(), 110);
    let added = shell
        .pipes(b"https://me:hunter2@git.invalid/a/b.git\r\n", "repos add a/b - --json")
        .succeeds();
    assert_eq!(
        (added.text("/url"), &added["hasCredential"]),
        ("https://git.invalid/a/b.git", &json!(true))
    );
    shell.types("teams show .. --json").fails_with("INVALID_REQUEST");
    shell.types("teams change default --monthly-cap 1,50").exits(2);
}

#[test]
fn an_agent_file_is_the_same_however_it_was_saved_and_its_mistakes_have_a_line() {
    let world = world(Script::new());
    let shell = Shell { world: &world, client: None };
    let load = |bytes: &[u8]| {
        world.origin().write("tester.md", bytes);
        shell.types("agent load tester.md --json")
    };
    let text = "---\nname: Tëster\ntools: readFile, bash\n---\nWrite tests.\n\nOnly tests.\n";
    let first = load(text.as_bytes()).succeeds();
    assert_eq!(json!([first["key"], first["toolKeys"]]), json!(["tester", ["readFile", "bash"]]));

    let windows = format!("\u{feff}\n\n{text}\n").replace('\n', "\r\n");
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [windows.as_bytes(), &wide] {
        assert_eq!(*load(bytes).succeeds(), *first);
    }
    assert_eq!(load(b"---\n---\nPlain.").succeeds()["version"], 2);

    let typo = load(b"\n---\nname: a\ntols: []\n---\nGo.").fails_with("INVALID_CONFIG");
    assert!(typo.message().starts_with("tester.md:4:"), "{}", typo.message());
    assert_eq!(typo.text("/error/hint"), "the nearest valid key is `tools`");
    let unknown = load(b"---\nname: a\ntools: [saw]\n---\nGo.").fails_with("INVALID_REQUEST");
    assert!(unknown.message().starts_with("tester.md:3:"), "{}", unknown.message());
    load(b"---\nname: a\nGo.").fails_with("INVALID_CONFIG");
}

#[test]
fn the_token_follows_no_redirect_and_is_in_no_error() {
    const TOKEN: &str = "lwk_only-for-this-test";
    let world = world(Script::new());
    let [front, elsewhere] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", front.local_addr().unwrap());
    let whoami = |url: &str| {
        let mut command = world.command(["whoami", "--json"]);
        command.env("LOCKWORK_URL", url).env("LOCKWORK_TOKEN", TOKEN).spawn().unwrap()
    };
    let echo =
        json!({"error": {"code": "FORBIDDEN", "message": TOKEN, "hint": "none"}}).to_string();
    let moved = format!("307 Moved\r\nlocation: http://{}", elsewhere.local_addr().unwrap());

    for (head, body, code) in [(&*moved, TOKEN, "INVALID_CONFIG"), ("403 No", &echo, "FORBIDDEN")] {
        let child = whoami(&url);
        let (mut stream, _) = front.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert!(!format!("{}{}", ran.stdout, ran.stderr).contains(TOKEN));
        ran.fails_with(code);
    }
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
    let swapped = Ran::from(whoami(TOKEN).wait_with_output().unwrap());
    assert!(!swapped.fails_with("INVALID_CONFIG").message().contains(TOKEN));
}
