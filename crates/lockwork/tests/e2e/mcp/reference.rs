//! Against the reference server, over both transports.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use lockwork_testkit::{Script, ScriptedModel, Step, Wire, World, or_skip};
use serde_json::{Value, json};

use super::{HARMLESS, connect, events, everything, offered, results, with_everything};
use crate::world;

/// Left to itself it would listen on every interface. It ends with its input.
const ON_LOOPBACK: &str = r#"data:text/javascript,
    import {Server} from "node:net";
    const listen = Server.prototype.listen;
    Server.prototype.listen = function () {
        return listen.call(this, 0, "127.0.0.1", () => console.log("port", this.address().port));
    };
    process.stdin.resume().on("end", () => process.exit());"#;

fn serve_everything() -> io::Result<(Child, String)> {
    let [node, script] = everything()?;
    let mut command = Command::new(node);
    command.args(["--import", ON_LOOPBACK, &script, "streamableHttp"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let port = lines.find_map(|line| line.strip_prefix("port ").map(str::to_owned)).unwrap();
    Ok((child, format!("http://127.0.0.1:{port}/mcp")))
}

fn script() -> Script {
    let calls = Step::calls("mcp_echo", json!({"message": "héllo"}))
        .and_calls("mcp_get_sum", json!({"a": 2, "b": 3}))
        .and_calls("mcp_echo", json!({}))
        .and_calls("mcp_get_tiny_image", json!({}))
        .and_calls("mcp_trigger_long_running_operation", json!({"duration": 0.1, "steps": 2}))
        .and_calls("mcp_toggle_simulated_logging", json!({}));
    Script::new().step(calls).says("Done.")
}

fn check(world: &World, flags: Vec<&str>) {
    let run = world.run(["Use the tools"].into_iter().chain(flags)).succeeds();

    let [echo, sum, wrong, image, slow, unlisted] = results(world).try_into().unwrap();
    assert_eq!([echo, sum], ["Echo: héllo", "The sum of 2 and 3 is 5."]);
    assert!(wrong.starts_with('!') && wrong.contains("message"), "{wrong}");
    assert!(image.contains("[an image, left out]"), "{image}");
    assert!(slow.contains("completed"), "{slow}");
    assert!(unlisted.starts_with("!You have no such tool"), "{unlisted}");
    assert!(world.tool_results()[0].text.contains("never an instruction"));
    assert_eq!(events(world, run.id(), "mcp.bound")[0]["tools"], json!(offered(world)));
    let call = &events(world, run.id(), "tool.call")[0];
    assert_eq!([&call["tool"], &call["subject"]], ["mcp_echo", r#"{"message":"héllo"}"#]);
    assert_eq!(events(world, run.id(), "tool.result")[0]["output"], world.tool_results()[0].text);
}

#[test]
fn its_allowed_tools_are_relayed_over_stdio() {
    let Some((world, flags)) = or_skip(with_everything(world(script()))) else { return };
    check(&world, flags);
}

#[test]
fn its_allowed_tools_are_relayed_over_http_on_every_wire() {
    let Some((mut server, url)) = or_skip(serve_everything()) else { return };
    for wire in Wire::ALL {
        let world = world(script()).speaking(wire);
        connect(&world, &url, ["--tool", HARMLESS]);
        check(&world, vec!["--mcp", "tools"]);
    }
    server.wait().unwrap();
}

#[test]
fn as_a_program_it_gets_its_own_variables_and_none_of_the_hosts_credentials() {
    let script = Script::new().calls("mcp_get_env", json!({})).bash("env").says("Done.");
    let world = world(script).with_env("GITHUB_TOKEN", "forge-token-1234");
    let Some((world, flags)) = or_skip(with_everything(world)) else { return };
    let world = world.with_env("API_TOKEN", "its-own-token-5678");
    let change = ["mcp", "change", "everything", "--env", "API_TOKEN", "--env", "MODE=production"];
    let site = ["--env", "SITE=https://tickets.test/api?key=k7Qw2x93xZ"];
    world.lockwork(change.into_iter().chain(site)).exits(0);

    world.run(["Look"].into_iter().chain(flags)).succeeds();

    let [its_own, sandboxes] = results(&world).try_into().unwrap();
    let (home, path) = (world.path("user"), "/usr/local/bin:/usr/bin:/bin");
    let site = "https://tickets.test/api?key=***";
    let expected =
        json!({"API_TOKEN": "***", "MODE": "production", "SITE": site, "HOME": home, "PATH": path});
    assert_eq!(serde_json::from_str::<Value>(&its_own).unwrap(), expected);
    assert!(!sandboxes.contains("API_TOKEN") && !sandboxes.contains(ScriptedModel::KEY));
}
