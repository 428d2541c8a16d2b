use std::fs;

use super::*;
use crate::target::Site;

/// `~` in a variable is the home, which holds `files`. It stands in for the system's folders too.
fn read(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Settings {
    let home = tempfile::tempdir().unwrap();
    let isolating = [("xdg/uv/uv.toml", "")];
    for (path, text) in isolating.iter().chain(files) {
        let path = home.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let base =
        [("HOME", "~"), ("XDG_CONFIG_DIRS", "~/xdg"), ("npm_config_globalconfig", "~/global")];
    let home = home.path().to_str().unwrap();
    let env = base.iter().chain(variables).map(|&(name, it)| (name.into(), it.replace('~', home)));
    Settings::read(&env.collect())
}

fn sent(settings: &Settings, url: &str) -> Option<String> {
    let url = url.parse().unwrap();
    let credential = settings.registries.credential_for(&Site::of(&url)?, url.path())?;
    Some(credential.authorization().to_str().unwrap().to_owned())
}

/// `me:p@ss`
const LOGIN: Option<&str> = Some("Basic bWU6cEBzcw==");

#[test]
fn npm_keeps_its_registries_and_loses_every_kind_of_login() {
    let npmrc = r#"
        ; a comment
        registry = https://overruled.test/
        @one:registry = "https://one.test/npm/"
        @two:registry = http://${TWO}:4873 # on the office network
        //one.test/npm/:_authToken = ${ONE_TOKEN}
        //two.test:4873/:_auth = "bWU6cEBzcw=="
        //three.test/:username = me
        //three.test/:_password = cEBzcw==
        //four.test/:_authToken = ${UNSET}
        ca[] = "text"
        otp = unknown-secret
    "#;
    let global = "@one:registry=https://overruled.test/\n@all:registry=https://all.test/";
    let variables = [
        ("NPM_CONFIG_REGISTRY", "https://me:p%40ss@main.test/?key=1"),
        ("TWO", "two.test"),
        ("ONE_TOKEN", "one"),
    ];

    let settings = read(&[(".npmrc", npmrc), ("global", global)], &variables);

    assert_eq!(
        settings.home_files[".npmrc"],
        "@all:registry=https://all.test/\n@one:registry=https://one.test/npm/\n\
         @two:registry=http://two.test:4873/\nregistry=https://main.test/\n"
    );
    for (url, expected) in [
        ("https://main.test/a", LOGIN),
        ("https://one.test/npm/a", Some("Bearer one")),
        ("http://two.test:4873/a", LOGIN),
        ("https://three.test/a", LOGIN),
        ("http://three.test/a", None),
        ("https://four.test/a", None),
    ] {
        assert_eq!(sent(&settings, url).as_deref(), expected, "{url}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let files = [
        (".npmrc", "registry=https://a.test/\n//a.test/:_authToken=token\n"),
        (".config/pip/pip.conf", "[global]\nindex-url = https://b.test/simple\n"),
        (".netrc", "machine b.test\nlogin me\npassword p@ss\n"),
        (".config/uv/uv.toml", "index-url = 'https://c.test/simple'\n"),
        (".cargo/config.toml", "[registries.d]\nindex = 'sparse+https://d.test/'\n"),
    ];
    let marked = files.map(|(_, text)| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let marked = Vec::from_iter(files.iter().zip(&marked).map(|(it, text)| (it.0, text.as_str())));

    let (clean, marked) = (read(&files, &[]), read(&marked, &[]));

    assert_eq!(clean.home_files.len(), 5);
    assert_eq!(clean.home_files, marked.home_files);
    assert!(clean.registries.secrets().eq(marked.registries.secrets()));
}

#[test]
fn pip_takes_a_login_from_its_url_or_from_netrc_for_its_own_hosts() {
    let conf = "[global]\nindex_url: https://overruled.test/simple\ntrusted-host = plain.test\n\
                proxy = http://me:unknown-secret@proxy.test\n\
                [install]\nextra-index-url =\n  http://plain.test/simple\n  https://open.test/simple\n";
    let netrc = "machine plain.test login me password p@ss\nmachine other.test login me password no\n\
                 default login me password no\n";
    let index = [("PIP_INDEX_URL", "https://me:p%40ss@main.test/team/simple/")];

    let settings = read(&[(".pip/pip.conf", conf), (".netrc", netrc)], &index);

    assert_eq!(
        settings.home_files[".config/pip/pip.conf"],
        "[global]\nindex-url = https://main.test/team/simple/\n\
         extra-index-url = http://plain.test/simple https://open.test/simple\ntrusted-host = plain.test\n"
    );
    for (url, expected) in [
        ("https://main.test/team/files/a.whl", LOGIN),
        ("http://plain.test/simple/a/", LOGIN),
        ("https://open.test/simple/a/", None),
        ("https://other.test/", None),
    ] {
        assert_eq!(sent(&settings, url).as_deref(), expected, "{url}");
    }
}

#[test]
fn uv_has_one_default_index_and_variables_come_first() {
    let file = "index-url = 'https://overruled.test/simple'\n\
                [[index]]\nname = 'our-team'\nurl = 'https://team.test/simple'\nexplicit = true\n\
                authenticate = 'always'\n";
    let variables = [
        ("UV_DEFAULT_INDEX", "main=https://me:p%40ss@main.test/simple"),
        ("UV_INDEX_OUR_TEAM_USERNAME", "me"),
        ("UV_INDEX_OUR_TEAM_PASSWORD", "p@ss"),
    ];

    let settings = read(&[(".config/uv/uv.toml", file)], &variables);

    let expected = toml::toml! {
        index = [
            { name = "main", url = "https://main.test/simple", default = true, explicit = false },
            { name = "our-team", url = "https://team.test/simple", default = false, explicit = true },
        ]
    };
    assert_eq!(settings.home_files[".config/uv/uv.toml"].parse(), Ok(expected));
    assert_eq!(sent(&settings, "https://main.test/a").as_deref(), LOGIN);
    assert_eq!(sent(&settings, "https://team.test/a").as_deref(), LOGIN);
}

#[test]
fn cargo_gets_a_placeholder_for_each_token() {
    let config = "source.crates-io.replace-with = 'our-mirror'\n\
                  source.other = { registry = 'https://other.test/index', replace-with = 'vendored' }\n\
                  source.vendored.directory = 'vendor'\n\
                  registries.our-mirror.index = 'sparse+https://overruled.test/'\n\
                  registries.in-git = { index = 'https://forge.test/index', token = 'not-for-the-forge' }\n";
    let credentials =
        "registry.token = 'for-publishing'\nregistries.our-mirror.token = 'Bearer saved'\n";
    let variables = [
        ("CARGO_REGISTRIES_OUR_MIRROR_INDEX", "sparse+https://mirror.test/rust/index/"),
        ("CARGO_REGISTRIES_OUR_TEAM_INDEX", "sparse+https://team.test/"),
        ("CARGO_REGISTRIES_OUR_TEAM_TOKEN", "team"),
    ];
    let files = [(".cargo/config.toml", config), (".cargo/credentials.toml", credentials)];

    let settings = read(&files, &variables);

    let expected = toml::toml! {
        [source.crates-io]
        replace-with = "our-mirror"
        [registries.in-git]
        index = "https://forge.test/index"
        [registries.our-mirror]
        index = "sparse+https://mirror.test/rust/index/"
        token = "added-by-lockwork"
        credential-provider = "cargo:token"
    };
    assert_eq!(settings.home_files[".cargo/config.toml"].parse(), Ok(expected));
    assert_eq!(settings.variables["CARGO_REGISTRIES_OUR_TEAM_TOKEN"], "added-by-lockwork");
    assert_eq!(sent(&settings, "https://mirror.test/rust/a").as_deref(), Some("Bearer saved"));
    assert_eq!(Vec::from_iter(settings.registries.secrets()), ["saved", "team"]);
}

#[test]
fn what_cannot_be_used_is_named_but_not_quoted_and_spoils_nothing_else() {
    let npmrc =
        "registry=https://a.test/\n@b:registry=https://b.test/${B_TOKEN}/\n@c:registry=hunter2";
    let files = [(".npmrc", npmrc), (".cargo/config.toml", "token = hunter2")];

    let settings = read(&files, &[("B_TOKEN", "hunter2-hunter2")]);

    assert_eq!(settings.home_files[".npmrc"], "registry=https://a.test/\n");
    let [in_path, no_url, broken] = &settings.problems[..] else {
        panic!("{:?}", settings.problems)
    };
    assert_eq!(in_path, "npm's @b:registry has a credential in its path, and was left out");
    assert_eq!(no_url, "npm's @c:registry is not an HTTP URL, and was left out");
    assert!(broken.ends_with(".cargo/config.toml is not valid, and was left out"), "{broken}");
}

#[test]
fn every_programs_ca_file_is_found() {
    let files = [
        (".npmrc", "cafile=/ca/npm"),
        (".config/pip/pip.conf", "[global]\ncert = /ca/pip"),
        (".cargo/config.toml", "http.cainfo = '/ca/cargo'"),
        (".gitconfig", "[http \"https://a.test\"]\n\tsslCAInfo = \"/ca/git\""),
    ];
    let settings = read(&files, &[("REQUESTS_CA_BUNDLE", "/ca/requests")]);
    let names = settings.ca_files.iter().filter_map(|it| it.path.to_str()?.strip_prefix("/ca/"));
    assert_eq!(Vec::from_iter(names), ["requests", "git", "npm", "pip", "cargo"]);
}
