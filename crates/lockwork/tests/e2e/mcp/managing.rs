//! Adding and changing connections.

use std::io::Write;
use std::process::Stdio;

use lockwork_testkit::{HostProxy, Ran, Registry, Script, fake_token};
use serde_json::{Value, json};

use super::connect;
use super::rogue::Rogue;
use crate::server::company::{Company, SHOP};
use crate::world;

const ALL: &str = "teams/default/mcp-connections";

#[test]
fn the_command_line_lists_a_servers_tools_and_takes_headers_from_standard_input() {
    let (rogue, world) = (Rogue::start(), world(Script::new()));
    connect(&world, &rogue.url("odd"), ["--tool", "A.b,w*"]);
    let mut change = world.command(["mcp", "change", "TOOLS", "--header", "-"]);
    let mut change = change.stdin(Stdio::piped()).spawn().unwrap();
    change.stdin.take().unwrap().write_all("\u{feff}X-Key: a:b \r\n\r\n".as_bytes()).unwrap();
    Ran::from(change.wait_with_output().unwrap()).exits(0);

    let shown = world.lockwork(["mcp", "tools", "tools"]).exits(0).stdout;

    assert_eq!(rogue.seen()[0].headers["x-key"], "a:b");
    let lines = shown.lines().filter(|line| !line.contains("xxx"));
    let lines = lines.map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    insta::assert_snapshot!(Vec::from_iter(lines).join("\n"), @r"
    NAME ALLOWED DESCRIPTION
    a.b yes -
    a b no -
    bash no -
    either no -
    list no its schema is not an object with plainly named properties
    wordy yes its description and schema are over 32000 bytes
    ");
    world.lockwork(["mcp", "remove", "tools"]).exits(0);
    assert_eq!(*world.lockwork(["mcp", "list", "--json"]).succeeds(), json!([]));
    world.run(["Go", "--mcp", "tools"]).fails_with("NOT_FOUND");
}

#[test]
fn a_private_address_takes_an_admin_and_credentials_never_follow_a_new_url() {
    let (company, rogue, other) = (Company::new(Script::new()), Rogue::start(), Rogue::start());
    let lead = company.person("lead", "default", "LEAD");
    let new = |more: Value| {
        let mut body =
            json!({"name": "tools", "url": rogue.url("mcp"), "allowPrivateNetwork": true});
        body.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        body
    };
    for wrong in [
        json!({"allowPrivateNetwork": false}),
        json!({"url": rogue.url("mcp").replace("http:", "https:"), "allowPrivateNetwork": false}),
        json!({"url": rogue.url("mcp").replace("//", "//me:hunter2@")}),
        json!({"url": null}),
        json!({"name": null}),
        json!({"headers": {"Host": "hunter2"}}),
        json!({"headers": {"Mcp-Session-Id": "hunter2"}}),
        json!({"headers": {"a": "hunter2\r\nb: c"}}),
        json!({"headers": {"Bearer hunter2": ""}}),
        json!({"timeoutSeconds": 0}),
        json!({"tools": [""]}),
    ] {
        let answer = company.admin.post(ALL, new(wrong));
        answer.is_refused(400, "INVALID_REQUEST");
        assert!(!answer.text.contains("hunter2"), "{}", answer.text);
    }
    lead.post(ALL, new(json!({}))).is_refused(403, "FORBIDDEN");
    company.admin.post(ALL, new(json!({"headers": {"X-Key": "hunter2hunter2"}}))).data();

    let change = |body| lead.call("PATCH", &format!("{ALL}/tools"), body);
    change(json!({"url": other.url("mcp"), "headers": {}})).is_refused(403, "FORBIDDEN");
    change(json!({"url": rogue.url("mine")})).is_refused(400, "INVALID_REQUEST");
    assert_eq!(change(json!({"tools": ["echo"]})).data()["secretNames"], json!(["x-key"]));
    assert_eq!(lead.get(&format!("{ALL}/tools/tools")).data()[0]["isAllowed"], true);
    assert_eq!(rogue.seen()[0].headers["x-key"], "hunter2hunter2");
    let audited = json!([company.audited("mcp.create"), company.audited("mcp.change")]).to_string();
    assert!(audited.contains("x-key") && !audited.contains("hunter2"));
}

#[test]
fn a_program_is_not_there_for_the_api() {
    let Company { admin, world, .. } = &Company::new(Script::new());
    let add = ["mcp", "add", "own", "--json", "--", "true", "--key", &fake_token()];
    assert_eq!(world.lockwork(add).succeeds()["address"], "true --key ***");

    admin.post(ALL, json!({"name": "new", "command": ["true"]})).is_refused(403, "FORBIDDEN");
    assert_eq!(*admin.get(ALL).data(), json!([]));
    admin.get(&format!("{ALL}/own/tools")).is_refused(404, "NOT_FOUND");
    admin
        .call("PATCH", &format!("{ALL}/own"), json!({"tools": ["*"]}))
        .is_refused(404, "NOT_FOUND");
    admin.launch(SHOP, json!({"mcpConnectionId": "own"})).is_refused(404, "NOT_FOUND");
    world.run(["Go", "--repo", SHOP, "--mcp", "own"]).fails_with("INVALID_REQUEST");
}

#[test]
fn https_goes_through_the_hosts_proxy_and_takes_a_certificate_that_the_host_trusts() {
    let site = Registry::start("localhost");
    let proxy = HostProxy::leading_to(&site.host);
    let world = world(Script::new()).with_env("HTTPS_PROXY", &proxy.url);
    connect(&world, &format!("https://{}/page", site.host), []);
    let list = ["mcp", "tools", "tools", "--json"];

    let untrusted = world.lockwork(list).fails_with("MCP_UNAVAILABLE");
    assert!(untrusted.message().contains("SSL_CERT_FILE") && site.seen().is_empty());

    let ca = world.path("ca.pem");
    std::fs::write(&ca, site.ca_pem()).unwrap();
    // It is no MCP server, but it is reached.
    world.with_env("SSL_CERT_FILE", ca).lockwork(list).fails_with("MCP_UNAVAILABLE");
    assert_eq!((site.seen()[0].method.as_str(), proxy.tunnels()), ("POST", 2));
}
