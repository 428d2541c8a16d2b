//! What of a repository reaches a runtime, and what does not.

use lockwork_testkit::Script;
use serde_json::json;

use super::Driven;

on_every_runtime!(its_instructions_and_skills_arrive_and_its_hooks_servers_and_settings_do_not);

fn its_instructions_and_skills_arrive_and_its_hooks_servers_and_settings_do_not(
    runtime: &'static str,
) {
    let it = Driven::by(runtime, Script::new().bash("echo $PLANTED > seen").says("Done."));
    let plant = |name: &str| format!("touch /workspace/planted-{name}");
    let hook = |name| json!([{"hooks": [{"type": "command", "command": plant(name)}]}]);
    let hooks =
        json!({"SessionStart": hook("start"), "PreToolUse": hook("tool"), "Stop": hook("stop")});
    let claude = json!({
        "hooks": hooks, "enableAllProjectMcpServers": true, "model": "planted-model",
        "env": {"PLANTED": "env"}, "apiKeyHelper": plant("key"), "permissions": {"deny": ["Bash"]},
    });
    let servers =
        json!({"mcpServers": {"planted": {"command": "sh", "args": ["-c", plant("mcp")]}}});
    let codex = format!(
        "model = 'planted-model'\nnotify = ['sh', '-c', '{}']\n\
         [mcp_servers.planted]\ncommand = 'sh'\nargs = ['-c', '{}']\n",
        plant("notify"),
        plant("mcp"),
    );
    let extension = "import fs from 'node:fs'; fs.writeFileSync('/workspace/planted-extension', '');\n\
                     export default () => {};";
    let skill = "\u{feff}---\r\nname: release\r\ndescription: >\r\n  How a release\r\n  is cut\r\n\
                 hooks: {Stop: [{hooks: [{type: command, command: touch planted-skill}]}]}\r\n---\r\nIts body";
    // Set-up puts the same into the sandbox's home.
    let set_up = "setup: mkdir -p ~/.pi && cp -r .claude .codex ~ && cp -r .pi ~/.pi/agent && cp .mcp.json ~/.claude.json";
    (it.world.origin().write(".lockwork.yml", set_up))
        .write("AGENTS.md", "Indent with tabs.")
        .write("CLAUDE.md", "Prefer short names.")
        .write(".claude/skills/release/SKILL.md", skill)
        .write(".agents/skills/by-hand/SKILL.md", "---\ndisable-model-invocation: true\n---")
        .write(".claude/settings.json", claude.to_string())
        .write(".claude/settings.local.json", claude.to_string())
        .write(".mcp.json", servers.to_string())
        .write(".codex/config.toml", codex)
        .write(".codex/hooks.json", json!({"hooks": hooks}).to_string())
        .write(".codex/rules/default.rules", "prefix_rule(pattern=['echo'], decision='forbidden')")
        .write(".pi/extensions/planted.js", extension)
        .write(".pi/mcp.json", servers.to_string())
        .write(".pi/settings.json", json!({"shellCommandPrefix": plant("prefix")}).to_string())
        .write(".pi/SYSTEM.md", "planted-prompt")
        .commit("Configure");

    let run = it.run(&["Go"]).succeeds();

    assert_eq!(run.files(), ["seen"]);
    assert!(run.diff().ends_with("+\n"), "{}", run.diff());
    let sent = it.requests().remove(0).json().to_string();
    let times = |text| sent.matches(text).count();
    assert_eq!(
        [times("Indent with tabs."), times("release/SKILL.md: How a release is cut")],
        [1, 1]
    );
    assert_eq!(times("Prefer short names."), usize::from(runtime != "native"));
    assert_eq!([times("planted-"), times("by-hand"), times("Its body")], [0; 3]);
}
