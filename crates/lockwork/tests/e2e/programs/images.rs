use std::fs;

use lockwork_testkit::{DockerDaemon, ImageRoot, Script, World, or_skip, which};

use super::{link, with_own_programs, write};
use crate::{configured, world};

const PACKAGE: &str = "/opt/lib/node_modules/@anthropic-ai/claude-code";

/// Imports an image whose Claude Code is `false`, by the name of its version.
fn import(daemon: &DockerDaemon, version: &str) {
    let root = ImageRoot::empty().unwrap();
    let manifest = serde_json::json!({"name": "@anthropic-ai/claude-code", "version": version});
    root.write(format!("{PACKAGE}/package.json").as_ref(), &manifest.to_string()).unwrap();
    root.install(&which("false").unwrap(), format!("{PACKAGE}/bin/claude").as_ref()).unwrap();
    let path = format!("ENV PATH=/workspace/bin:{PACKAGE}/bin");
    daemon.import(&format!("claude:{version}"), &root, &[&path]).unwrap();
}

fn run(world: &World, image: &str) -> lockwork_testkit::Ran {
    world.run(["Go", "--runtime", "claude-code", "--sandbox", "docker", "--image", image])
}

#[test]
fn an_images_own_program_comes_before_the_hosts_and_the_workspaces() {
    let Some(daemon) = or_skip(DockerDaemon::start(&std::env::temp_dir())) else { return };
    import(&daemon, "9.8.7");
    let (world, folder) = with_own_programs(world(Script::new()));
    let world = world.with_env("DOCKER_HOST", daemon.host());
    write(&folder.join("claude"), "\x7fELF");
    write(&world.origin().path().join("bin/claude"), "\x7fELF");
    world.origin().commit("Plant one");

    let failed = run(&world, "claude:9.8.7").fails_with("RUNTIME_FAILED");

    assert!(world.runs(["tail", failed.id()]).stdout.contains(r#""version":"9.8.7""#));
}

#[test]
fn an_image_that_cannot_serve_is_found_out_before_set_up() {
    let Some(daemon) = or_skip(DockerDaemon::start(&std::env::temp_dir())) else { return };
    import(&daemon, "1.0.0");
    daemon.import("empty", &ImageRoot::empty().unwrap(), &[]).unwrap();
    let (world, folder) = with_own_programs(configured("setup: exit 1\n", Script::new()));
    let world = world.with_env("DOCKER_HOST", daemon.host());
    let refusal = |image, end: &str| {
        let refused = run(&world, image).fails_with("RUNTIME_UNAVAILABLE");
        assert!(refused.message().ends_with(end), "{}", refused.message());
    };

    refusal("claude:1.0.0", "is version 1.0.0 in the image");
    refusal("empty", "there is none on PATH; nor has the image one");

    let file = world.path("user/9.0.0");
    fs::copy(which("false").unwrap(), &file).unwrap();
    link(&folder.join("claude"), &file);
    refusal("empty", "(its loader is missing); nor has the image one");
}
