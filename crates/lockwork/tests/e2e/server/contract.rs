//! Schemathesis holds the API to its own document.

use std::process::Command;
use std::{fs, io};

use lockwork_testkit::{Script, or_skip, which};
use serde_json::json;

use super::company::{Company, SHOP};

/// Both run in a network of their own, since a made-up URL could name any host.
const SERVE_AND_FUZZ: &str = r#"
    /sbin/ip link set lo up
    mkfifo said
    "$0" serve --port 8080 --drain 0 >said &
    trap 'kill $!; wait' EXIT
    exec 3<said
    read -r _ <&3
    "$1" run http://127.0.0.1:8080/api/v1/openapi.json --no-color --seed 1 --max-examples 20 \
        --header "Authorization: Bearer $2" --continue-on-failure --checks "$3"
"#;
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
                      response_headers_conformance,response_schema_conformance";

fn private_network() -> io::Result<Command> {
    let unshare = || {
        let mut command = Command::new("unshare");
        command.arg("--net");
        // Root needs no user namespace, and in one it could not read what its sandboxes left.
        command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        command
    };
    match unshare().args(["/sbin/ip", "link"]).output()?.status.success() {
        true => Ok(unshare()),
        false => Err(io::Error::other("ip is not installed, or a network cannot be made")),
    }
}

#[test]
fn no_generated_request_draws_a_5xx_or_a_reply_outside_the_document() {
    let Some(fuzzer) = or_skip(which("schemathesis")) else { return };
    let Some(mut command) = or_skip(private_network()) else { return };
    let company = Company::new(Script::new().bash("echo a > a").says("Done."));
    let run = company.admin.wait(&company.admin.launch(SHOP, json!({})).run_id());
    company.team("other", "default");
    company.repository("spare", "default");
    company.person("ann", "other", "ENGINEER");
    company.principal("robot", "other", json!({}));
    company.admin.post("admin/skills", json!({"name": "style", "text": "Be brief."})).data();
    let endpoint = json!({"name": "ci", "origin": "https://ci.test"});
    company.admin.post("teams/other/callback-endpoints", endpoint).data();
    // Left to itself it would hardly ever name something that exists.
    let mut settings = String::new();
    for (route, name, value) in [
        ("workflow-runs/", "path.id", run.id()),
        ("work-requests/|rerun", "path.id", run.request()),
        ("agent-runs$", "body.agent", "implementer"),
        ("agent-runs$", "body.repoId", SHOP),
        ("agent-runs$", "body.prompt", "Go"),
        ("repositories/", "path.id", "spare"),
        ("organizations/", "path.id", "default"),
        ("users/", "path.id", "ann"),
        ("service-principals/", "path.id", "robot"),
        ("callback-endpoints/", "path.id", "ci"),
        ("callback-endpoints$", "body.origin", "https://ci.test"),
        ("teamId", "path.teamId", "other"),
        ("userId", "path.userId", "ann"),
        ("admin/agents/", "path.key", "contentWriter"),
        ("admin/skills/", "path.name", "style"),
    ] {
        let list = format!("list{}", settings.len());
        settings += &format!(
            "[dictionaries.{list}]\nvalues = ['{value}']\n[[operations]]\n\
             include-path-regex = '{route}'\n\
             parameters = {{ '{name}' = {{ dictionary = '{list}', probability = 0.8 }} }}\n"
        );
    }
    let Company { admin, server, world, .. } = company;
    drop(server);
    fs::write(world.path("schemathesis.toml"), settings).unwrap();

    command.args(["sh", "-ec", SERVE_AND_FUZZ, env!("CARGO_BIN_EXE_lockwork")]);
    command.arg(fuzzer).args([&admin.token.unwrap(), CHECKS]);
    let output = command.current_dir(world.path("")).env_clear().envs(world.environment()).output();

    let output = output.unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{said}{}", String::from_utf8_lossy(&output.stderr));
    // Had it revoked its own token, it would have tested nothing from then on.
    assert!(!said.contains("401 Unauthorized"), "{said}");
}
