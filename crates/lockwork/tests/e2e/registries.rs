//! The real package managers, against a private registry on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use lockwork_testkit::{
    DockerDaemon, HostProxy, ImageRoot, Purpose, Registry, RunView, Script, World, or_skip,
    rust_toolchain, which,
};
use serde_json::json;

use crate::{doing, world};

/// Commands send this address to the proxy, as they would a name. `localhost` they do not.
const ELSEWHERE: &str = "127.0.0.2";

/// A repository that depends on `alpha`.
struct Project {
    programs: &'static [&'static str],
    files: &'static [(&'static str, &'static str)],
    /// Runs its tests, installs `beta`, and prints `PROOF`.
    work: &'static str,
}

const PROOF: &str = "tested alpha\ninstalled beta\n";

const PIP: Project = Project {
    programs: &["python3"],
    files: &[
        ("requirements.txt", "alpha"),
        ("check.py", "import alpha; print('tested', alpha.NAME)"),
    ],
    work: ".venv/bin/python check.py && .venv/bin/pip install -q beta &&
           .venv/bin/python -c 'import beta; print(\"installed\", beta.NAME)'",
};

const UV: Project = Project {
    programs: &["python3", "uv"],
    files: &[
        (".lockwork.yml", "setup: uv sync"),
        ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['alpha']"),
    ],
    work: "uv run -q python -c 'import alpha; print(\"tested\", alpha.NAME)' && uv add -q beta &&
           uv run -q python -c 'import beta; print(\"installed\", beta.NAME)'",
};

const NODE_FILES: [(&str, &str); 2] = [
    (
        "package.json",
        r#"{"name": "app", "version": "1.0.0", "dependencies": {"alpha": "1"},
            "scripts": {"test": "node check.js"}}"#,
    ),
    ("check.js", "console.log('tested', require('alpha').NAME)"),
];

const NPM: Project = Project {
    programs: &["node", "npm"],
    files: &NODE_FILES,
    work: "npm test -s && npm install beta >/dev/null && node -p '`installed ${require(\"beta\").NAME}`'",
};

const PNPM: Project = Project {
    programs: &["node", "pnpm"],
    files: &[NODE_FILES[0], NODE_FILES[1], (".lockwork.yml", "setup: pnpm install")],
    work: "pnpm -s test && pnpm -s add beta && node -p '`installed ${require(\"beta\").NAME}`'",
};

const CARGO: Project = Project {
    programs: &["cargo"],
    files: &[
        ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nalpha = '1'\n"),
        ("src/main.rs", "fn main() {}\n#[test]\nfn named() { assert_eq!(alpha::NAME, \"alpha\") }"),
    ],
    work:
        "cargo test -q >/dev/null && echo tested alpha && cargo add -q beta &&
           echo 'fn main() { println!(\"installed {}\", beta::NAME) }' >src/main.rs && cargo run -q",
};

/// A user of `registry`, whose sandboxes show `programs`. `None` skips the test.
fn user_of(registry: &Registry, programs: &[&str], script: Script) -> Option<World> {
    let folders =
        or_skip(programs.iter().map(|it| folders_of(it)).collect::<io::Result<Vec<_>>>())?;
    let own = Vec::from_iter(folders.concat().into_iter().filter(|it| !it.starts_with("/usr")));
    let path = own.iter().cloned().chain(["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from));
    let world = world(script)
        .with_env("PATH", env::join_paths(path).unwrap())
        .with_env("LOCKWORK_SANDBOX_SHOW", env::join_paths(own).unwrap());
    registry.configure(&world.path("user"));
    Some(world)
}

/// Where a program is called, and where its parts are.
fn folders_of(program: &str) -> io::Result<Vec<PathBuf>> {
    let above = |path: &Path, steps| path.ancestors().nth(steps).unwrap().to_owned();
    Ok(match program {
        "cargo" => vec![rust_toolchain()?],
        "python3" => {
            let has_venv =
                Command::new("/usr/bin/python3").args(["-c", "import ensurepip"]).output();
            let missing = || io::Error::other("the system's python3 or its venv is not installed");
            has_venv.is_ok_and(|it| it.status.success()).then(Vec::new).ok_or_else(missing)?
        }
        "npm" | "pnpm" => {
            vec![above(&which(program)?, 1), above(&which(program)?.canonicalize()?, 2)]
        }
        _ => vec![above(&which(program)?, 1)],
    })
}

fn output(world: &World) -> String {
    world.tool_results().remove(0).text
}

impl Project {
    /// Besides its work, the agent copies its environment to where the test can search it.
    fn world(&self, registry: &Registry) -> Option<World> {
        let world =
            user_of(registry, self.programs, doing(&format!("{}; env >env.txt", self.work)))?;
        for (path, text) in self.files {
            world.origin().write(path, text);
        }
        world.origin().write(".gitignore", ".venv\nnode_modules\ntarget\n").commit("Add a project");
        Some(world)
    }

    fn works_with(&self, registry: &Registry) {
        if let Some(world) = self.world(registry) {
            assert_worked(&world, &world.run(["Test it"]).succeeds());
        }
    }
}

#[track_caller]
fn assert_worked(world: &World, run: &RunView) {
    let log = world.runs(["tail", run.id()]).exits(0).stdout;
    assert!(output(world).contains(PROOF), "{}\n{log}", output(world));
    assert!(!log.contains("network.denied"), "{log}");
    // Lockwork's home holds the sandbox's home, workspace and /tmp, and all that set-up left.
    let mut search = Command::new("grep");
    search.args(["-rlF", "-e", Registry::TOKEN, "-e", HostProxy::PASSWORD]).arg(world.path("home"));
    assert_eq!(String::from_utf8_lossy(&search.output().unwrap().stdout), "");
    assert!(run.diff().contains("HTTPS_PROXY") && !run.diff().contains("***"), "{}", run.diff());
}

#[test]
fn pip_installs_in_set_up_and_for_the_agent() {
    PIP.works_with(&Registry::start(ELSEWHERE));
}

#[test]
fn uv_installs_in_set_up_and_for_the_agent() {
    UV.works_with(&Registry::start(ELSEWHERE));
}

#[test]
fn npm_installs_in_set_up_and_for_the_agent() {
    NPM.works_with(&Registry::start(ELSEWHERE));
}

#[test]
fn pnpm_installs_in_set_up_and_for_the_agent() {
    PNPM.works_with(&Registry::start(ELSEWHERE));
}

#[test]
fn cargo_installs_in_set_up_and_for_the_agent() {
    CARGO.works_with(&Registry::start(ELSEWHERE));
}

#[test]
fn a_mirror_on_localhost_works_too() {
    NPM.works_with(&Registry::start("localhost"));
}

#[test]
fn a_registry_is_reached_through_the_hosts_proxy() {
    let registry = Registry::start(ELSEWHERE);
    let proxy = HostProxy::leading_to(&registry.host);
    let Some(world) = NPM.world(&registry) else { return };
    let world = world.with_env("HTTPS_PROXY", &proxy.url).with_env("NO_PROXY", "127.0.0.1");

    assert_worked(&world, &world.run(["Test it"]).succeeds());

    assert!(proxy.tunnels() >= 2);
}

#[test]
fn python_node_and_rust_projects_are_set_up_and_tested_in_a_container() {
    let Some(daemon) = or_skip(DockerDaemon::start(&env::temp_dir())) else { return };
    let root = ImageRoot::with_git_and(["bash", "sh"]).unwrap();
    let toolchains = root.add_python().and(root.add_node()).and(root.add_rust());
    let Some(()) = or_skip(toolchains) else { return };
    daemon.import("toolchains", &root, &[]).unwrap();
    let registry = Registry::start(ELSEWHERE);

    for project in [PIP, NPM, CARGO] {
        let Some(world) = project.world(&registry) else { return };
        let world = world.with_env("DOCKER_HOST", daemon.host());
        let run = world.run(["Test it", "--sandbox", "docker", "--image", "toolchains"]).succeeds();
        assert_worked(&world, &run);
    }
}

#[test]
fn a_learned_host_serves_git_and_curl_and_takes_no_upload() {
    let registry = Registry::start(ELSEWHERE);
    let host = &registry.host;
    let Some(world) = user_of(&registry, &["node", "npm"], doing("bash work.sh")) else { return };
    let work = format!(
        "cd /tmp; curl -sS https://{host}/page; git clone -q https://{host}/library.git; cat library/file
         cd library; git push origin HEAD:new; curl -sS -T file https://{host}/npm/file
         cd /workspace; npm publish --//{host}/npm/:_authToken=the-agents-own"
    );
    world.origin().write("work.sh", work).write(NODE_FILES[0].0, NODE_FILES[0].1).commit("Add");

    let run = world.run(["Publish it"]).succeeds();

    assert!(output(&world).contains("a page\na file\n"), "{}", output(&world));
    let log = world.runs(["tail", run.id()]).exits(0).stdout;
    let denials = Vec::from_iter(log.lines().filter(|event| event.contains("network.denied")));
    assert!(denials.iter().all(|it| it.contains("this request is an upload")), "{denials:#?}");
    assert_eq!(denials.len(), 3, "{}", output(&world));
    assert_eq!(run["result"]["deniedHosts"], json!([host]));
    for seen in registry.seen() {
        assert!(seen.method == "GET" || seen.path == "/library.git/git-upload-pack", "{seen:?}");
        assert_eq!(seen.has_token, seen.path.starts_with("/npm/"), "{seen:?}");
    }
    let prompt = world.model().requests_for(Purpose::Agent)[0].system_prompt();
    assert!(prompt.contains(&format!("{host} (read-only)")), "{prompt}");
}

#[test]
fn a_registry_that_set_up_did_not_reach_is_denied_until_it_is_allowed() {
    for name in [ELSEWHERE, "localhost"] {
        let registry = Registry::start(name);
        let script = || doing(&format!("curl -sS https://{}/npm/alpha", registry.host));
        let mut world = user_of(&registry, &[], script()).unwrap();
        world.origin().write(".lockwork.yml", "network: {allow: [a.test]}").commit("Configure");

        let run = world.run(["Fetch"]).succeeds();
        assert_eq!(run["result"]["deniedHosts"], json!([registry.host]));

        world.script(script()).run(["Fetch", "--allow-host", &registry.host]).succeeds();
        assert!(output(&world).contains("dist-tags"), "{}", output(&world));
    }
}

#[test]
fn an_allowed_host_is_tunnelled_and_its_private_ca_is_trusted_inside() {
    let registry = Registry::start("localhost");
    let host = &registry.host;
    let world = world(doing(&format!(
        "curl -sSv https://{host}/page 2>&1 | grep -e issuer -e 'a page'
         git clone -q https://{host}/library.git /tmp/library && cat /tmp/library/file"
    )));
    let ca_file = world.path("ca.pem");
    fs::write(&ca_file, registry.ca_pem()).unwrap();
    let world = world.with_env("SSL_CERT_FILE", ca_file);

    world.run(["Fetch", "--allow-host", host]).succeeds();

    assert!(output(&world).contains("Test CA\na page\na file"), "{}", output(&world));
}

#[test]
fn a_sandbox_with_no_network_is_given_nothing_and_broken_settings_do_not_matter() {
    let registry = Registry::start(ELSEWHERE);
    let survey = "echo \"[$(ls -A ~; ls /tmp/.lockwork/ca.pem 2>/dev/null)$SSL_CERT_FILE]\"";
    let world = user_of(&registry, &[], doing(survey)).unwrap();
    fs::write(world.path("user/.cargo/config.toml"), "[broken").unwrap();

    let run = world.run(["Look"]).succeeds();

    assert!(output(&world).starts_with("[]"), "{}", output(&world));
    assert!(!world.runs(["tail", run.id()]).exits(0).stdout.contains("config.toml"));
}
