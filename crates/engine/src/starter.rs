//! A first `.lockwork.yml`, from what a repository's files say.

use lockwork_workspace::Files;

use crate::detect;

pub fn starter_config(files: &Files) -> String {
    let projects = detect::projects(files);
    let setup =
        key("setup", projects.iter().filter_map(|it| it.set_up.as_ref()), "./scripts/install.sh");
    let verify = key("verify", projects.iter().filter_map(|it| it.test.as_ref()), "make test");
    let image = projects.first().map_or("buildpack-deps:stable", |project| project.image);
    format!(
        "\
# Lockwork's settings for this repository. Every key is optional; `lockwork check` validates them.

# Installs dependencies before any agent starts. Its result is cached until a lock file changes.
{setup}

# Runs on the agent's change, and a failure goes back to the agent.
# To hold back a change that still fails, write {{run: …, required: true}}.
{verify}

# The agent may download from the hosts that set-up reached. These get uploads too:
# network: {{allow: [docs.example.com]}}

# Plain values for every command; no secrets.
# env: {{TZ: UTC}}

# For --sandbox docker or podman.
# image: {image}
"
    )
}

fn key<'a>(name: &str, commands: impl Iterator<Item = &'a String>, example: &str) -> String {
    match &Vec::from_iter(commands.map(|command| scalar(command)))[..] {
        [] => format!("# {name}: {example}"),
        [only] => format!("{name}: {only}"),
        several => format!("{name}:\n  - {}", several.join("\n  - ")),
    }
}

/// Quoted only where YAML would read it otherwise. Any JSON string is one of YAML's.
fn scalar(text: &str) -> String {
    let is_plain = serde_saphyr::from_str::<String>(text).is_ok_and(|read| read == text);
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
