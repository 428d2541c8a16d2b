//! The files of an npm, a Python and a cargo registry. Git makes the archives.

use std::collections::HashMap;
use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Repo;

pub const NAMES: [&str; 2] = ["alpha", "beta"];

/// The type and content of each path.
pub type Files = HashMap<String, (&'static str, Vec<u8>)>;

const JSON: &str = "application/json";
const ARCHIVE: &str = "application/octet-stream";

/// Each package has version 1.0.0, and a constant `NAME` that holds its name.
pub fn files(url: &str, scratch: &Path) -> Files {
    let repo = Repo::init(scratch);
    NAMES.iter().for_each(|name| write_sources(&repo, name));
    repo.commit("Add the packages");
    let archive = |format: &str, prefix: &str, folder: String| {
        let (prefix, tree) = (format!("--prefix={prefix}"), format!("HEAD:{folder}"));
        repo.git_with(["archive", "--format", format, &prefix, &tree], &[])
    };
    let config = json!({"dl": format!("{url}/cargo/files/{{crate}}"), "auth-required": true});
    let mut files = Files::from([
        ("/page".into(), ("text/plain", "a page\n".into())),
        ("/cargo/index/config.json".into(), (JSON, config.to_string().into())),
    ]);
    for name in NAMES {
        let tarball = format!("/npm/{name}/-/{name}-1.0.0.tgz");
        let version = json!({"name": name, "version": "1.0.0", "dist": {"tarball": format!("{url}{tarball}")}});
        let versions =
            json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
        let wheel = format!("{name}-1.0.0-py3-none-any.whl");
        let link = format!("<!DOCTYPE html><a href=\"../../files/{wheel}\">{wheel}</a>");
        let packed = archive("tgz", &format!("{name}-1.0.0/"), format!("cargo/{name}"));
        let sum = String::from_iter(Sha256::digest(&packed).iter().map(|it| format!("{it:02x}")));
        let entry =
            json!({"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum});
        files.extend([
            (format!("/npm/{name}"), (JSON, versions.to_string().into())),
            (tarball, (ARCHIVE, archive("tgz", "package/", format!("npm/{name}")))),
            (format!("/python/simple/{name}/"), ("text/html", link.into())),
            (
                format!("/python/files/{wheel}"),
                (ARCHIVE, archive("zip", "", format!("python/{name}"))),
            ),
            (
                format!("/cargo/index/{}/{}/{name}", &name[..2], &name[2..4]),
                (JSON, entry.to_string().into()),
            ),
            (format!("/cargo/files/{name}"), (ARCHIVE, packed)),
        ]);
    }
    files
}

fn write_sources(repo: &Repo, name: &str) {
    let info = format!("python/{name}/{name}-1.0.0.dist-info");
    let manifest = json!({"name": name, "version": "1.0.0"});
    repo.write(format!("npm/{name}/package.json"), manifest.to_string())
        .write(format!("npm/{name}/index.js"), format!("exports.NAME = '{name}';\n"))
        .write(format!("python/{name}/{name}.py"), format!("NAME = '{name}'\n"))
        .write(
            format!("{info}/METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n"),
        )
        .write(
            format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        )
        .write(format!("{info}/RECORD"), format!("{name}.py,,\n"))
        .write(
            format!("cargo/{name}/Cargo.toml"),
            format!("[package]\nname = '{name}'\nversion = '1.0.0'\n"),
        )
        .write(format!("cargo/{name}/src/lib.rs"), format!("pub const NAME: &str = \"{name}\";\n"));
}
