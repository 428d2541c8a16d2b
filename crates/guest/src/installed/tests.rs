use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

const BINARY: &str = "\x7fELF";
const SCRIPT: &str = "#!/usr/bin/env node\n";
const MANIFEST: &str =
    r#"{"name": "@maker/tool", "version": "1.2.3", "engines": {"node": ">=22.19.0"}}"#;
const BUILT: &str =
    if cfg!(target_arch = "aarch64") { "@maker/tool-linux-arm64" } else { "@maker/tool-linux-x64" };

/// A home folder. `~` stands for it, in files and in what is found.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap())
    }

    fn root(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn place(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn file(&self, name: &str, text: &str) -> &Self {
        fs::write(self.place(name), text.replace('~', self.root())).unwrap();
        fs::set_permissions(self.place(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn link(&self, name: &str, target: &str) -> &Self {
        symlink(self.0.path().join(target), self.place(name)).unwrap();
        self
    }

    fn package(&self, modules: &str) -> &Self {
        self.file(&format!("{modules}/@maker/tool/package.json"), MANIFEST)
            .file(&format!("{modules}/@maker/tool/dist/cli.js"), SCRIPT)
    }

    fn finds(&self, command: &str, search_path: &str) -> Vec<String> {
        let sought = Sought {
            command: command.into(),
            package: (command == "tool").then(|| "@maker/tool".into()),
            search_path: search_path.replace('~', self.root()),
            not_under: vec![self.0.path().join("repo")],
        };
        let told = |finding: Finding| {
            let Some(it) = finding.installed else { return "a launcher".into() };
            let node = it.oldest_node.map(|node| format!(" on {node}")).unwrap_or_default();
            let version = it.version.unwrap_or("?".into());
            let parts = Vec::from_iter(it.parts.iter().map(|it| it.to_str().unwrap())).join(" ");
            let parts = parts.replace(&it.file, "itself");
            format!("{} {version}{node}: {parts}", it.file).replace(self.root(), "~")
        };
        sought.find().into_iter().map(told).collect()
    }
}

#[test]
fn a_script_takes_its_dependencies_from_wherever_its_installer_put_them() {
    let shim = |modules: &str| {
        format!(
            "#!/bin/sh\nif x; then\n  exec node  \"{modules}/@maker/tool/dist/cli.js\" \"$@\"\nfi\n"
        )
    };
    for (modules, named_as, tree) in [
        ("nvm/v22/lib/node_modules", None, "nvm/v22/lib/node_modules/@maker/tool"),
        (".bun/install/global/node_modules", None, ".bun/install/global/node_modules"),
        (
            "bin/global/5/.pnpm/a/node_modules",
            Some("$basedir/global/5/.pnpm/a/node_modules"),
            "bin/global/5/.pnpm",
        ),
        (
            "my brew/libexec/lib/node_modules",
            Some("~/my brew/libexec/lib/node_modules"),
            "my brew/libexec/lib/node_modules/@maker/tool",
        ),
        ("store/links/a/node_modules", None, "store/links"),
    ] {
        let (home, script) = (Home::new(), format!("{modules}/@maker/tool/dist/cli.js"));
        home.package(modules).file("store/files/a", "");
        match named_as {
            Some(modules) => home.file("bin/tool", &shim(modules)),
            None => home.link("bin/tool", &script),
        };
        assert_eq!(home.finds("tool", "~/bin"), [format!("~/{script} 1.2.3 on 22.19.0: ~/{tree}")]);
    }
}

#[test]
fn a_package_that_has_a_binary_needs_nothing_else() {
    for modules in ["node_modules", "node_modules/@maker/tool/node_modules"] {
        let (home, binary) = (Home::new(), format!("{modules}/{BUILT}/tool"));
        home.package("node_modules").link("bin/tool", "node_modules/@maker/tool/dist/cli.js");
        home.file(&binary, BINARY);
        assert_eq!(home.finds("tool", "~/bin"), [format!("~/{binary} 1.2.3: itself")]);

        let manifest = MANIFEST.replace("@maker/tool", BUILT);
        home.link("bun/tool", &binary).file(&format!("{modules}/{BUILT}/package.json"), &manifest);
        assert_eq!(home.finds("tool", "~/bun"), home.finds("tool", "~/bin"));
    }
}

#[test]
fn a_bundle_shows_only_its_own_parts_of_a_prefix() {
    let home = Home::new();
    home.file("bin/tool", BINARY).file("bin/tool-host", BINARY).file("tool-path/rg", BINARY);
    home.file("tool-package.json", r#"{"version": "0.9.0"}"#).file("auth.json", "");
    home.file("bin/tool-login", "#!/bin/sh\n").file("bin/other", BINARY).link("tool-resources", "");
    let parts = "itself itself-host ~/tool-package.json ~/tool-path";
    assert_eq!(home.finds("tool", "~/bin"), [format!("~/bin/tool 0.9.0: {parts}")]);
}

#[test]
fn binaries_are_found_in_the_order_of_the_path() {
    let home = Home::new();
    home.file("plain/tool", BINARY).file("versions/2.1.0", BINARY).link("a/tool", "versions/2.1.0");
    home.file("tool/tool", BINARY).file("tool/package.json", MANIFEST);
    home.file("mixed/tool", BINARY).file("mixed/package.json", MANIFEST);
    let expected = [
        "~/versions/2.1.0 2.1.0: itself",
        "~/plain/tool ?: itself",
        "~/tool/tool 1.2.3: ~/tool",
        "~/mixed/tool 1.2.3: itself",
    ];
    assert_eq!(home.finds("tool", "~/a:~/absent::~/plain:~/tool:~/mixed/"), expected);
}

#[test]
fn node_is_dated_by_its_header() {
    let home = Home::new();
    let header = [("MAJOR", 22), ("MINOR", 19), ("PATCH", 1)]
        .map(|(part, number)| format!("#define NODE_{part}_VERSION {number}\n"));
    home.file("bin/node", BINARY).file("lib/a", "");
    home.file("include/node/node_version.h", &header.concat());
    assert_eq!(home.finds("node", "~/bin"), ["~/bin/node 22.19.1: itself"]);
    home.file("conda-meta/history", "");
    assert_eq!(home.finds("node", "~/bin"), ["~/bin/node 22.19.1: itself ~/lib"]);
}

#[test]
fn what_cannot_be_seen_through_is_not_shown() {
    let home = Home::new();
    home.file("mise", BINARY).link("a/tool", "mise");
    home.file("b/tool", "#!/bin/sh\nexec asdf exec tool \"$@\"\n");
    home.file("c/tool", "#!/bin/sh\nexec ~/c/tool \"$@\"\n");
    home.package("source").link("d/tool", "source/@maker/tool/dist/cli.js");
    assert_eq!(home.finds("tool", "~/a:~/b:~/c:~/d"), ["a launcher"; 4]);
}

#[test]
fn no_project_supplies_it() {
    let home = Home::new();
    home.file("repo/bin/tool", BINARY).link("a/tool", "repo/bin/tool").link("b", "repo/bin");
    home.file("other/node_modules/.bin/tool", BINARY);
    let found = home.finds("tool", "~/repo/bin:~/a:~/b:~/other/node_modules/.bin");
    assert_eq!(found, [""; 0]);
}
