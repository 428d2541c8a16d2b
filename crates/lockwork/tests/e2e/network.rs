//! What commands can reach. Every server is the test's own, on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use lockwork_testkit::{Repo, Script, World};
use serde_json::{Value, json};

use crate::{doing, world};

/// Serves a folder over HTTP, and remembers the heads of its requests.
struct Site {
    host: String,
    folder: tempfile::TempDir,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// Not on 127.0.0.1, which commands send to no proxy.
    fn start() -> Self {
        Self::start_at("127.0.0.2")
    }

    fn start_at(address: &str) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let site = Self { host, folder: tempfile::tempdir().unwrap(), heads: Arc::default() };
        fs::write(site.path("page"), "a page\n").unwrap();
        let (folder, heads) = (site.path(""), Arc::clone(&site.heads));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (folder, heads) = (folder.clone(), Arc::clone(&heads));
                thread::spawn(move || answer(&client, folder, &heads));
            }
        });
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

/// A whole URL is answered like its path, so a site can stand in for a proxy.
fn answer(mut client: &TcpStream, folder: PathBuf, heads: &Mutex<Vec<String>>) -> io::Result<()> {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    let url = head.split([' ', '?']).nth(1).unwrap_or_default().trim_start_matches("http://");
    let file = fs::File::open(folder.join(url.split_once('/').unwrap_or_default().1));
    heads.lock().unwrap().push(head);
    let Ok(file) = file else { return client.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n") };
    io::copy(&mut b"HTTP/1.0 200 OK\r\n\r\n".chain(file), &mut client).map(drop)
}

fn output(world: &World) -> String {
    world.tool_results().remove(0).text
}

fn denials(world: &World, run: &str) -> Vec<Value> {
    let log = world.runs(["tail", run]).exits(0).stdout;
    let events = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["type"] == "network.denied").collect()
}

#[test]
fn curl_and_git_reach_an_allowed_host() {
    let site = Site::start();
    let library = Repo::init(site.path("library"));
    library.write("file", "a file\n").commit("Start").git(["update-server-info"]);
    let host = &site.host;
    let world = world(doing(&format!(
        "curl -sS {host}/page && curl -sS --proxytunnel {host}/page &&
         git clone -q http://{host}/library/.git /tmp/library && cat /tmp/library/file"
    )));

    let run = world.run(["Fetch", "--allow-host", host]).succeeds();

    assert!(output(&world).contains("a page\na page\na file"), "{}", output(&world));
    assert_eq!(denials(&world, run.id()), [Value::Null; 0]);
}

#[test]
fn each_denial_is_an_event_and_the_result_lists_the_host() {
    let site = Site::start();
    let host = &site.host;
    let world = world(doing(&format!("curl -sS {host}/page; curl -sS https://{host}/page")));

    let run = world.run(["Fetch"]).succeeds();

    let advice = format!("Only the user can allow it, with --allow-host {host}.");
    assert!(output(&world).contains(&advice), "{}", output(&world));
    assert_eq!(run.0["result"]["deniedHosts"], json!([host]));
    assert_eq!(denials(&world, run.id()).len(), 2);
    assert_eq!(site.heads(), [""; 0]);
}

#[test]
fn a_repository_cannot_open_a_private_address_and_none_closes_everything() {
    let site = Site::start();
    let host = &site.host;
    for (network, flags, reason) in [
        (format!("{{allow: ['{host}']}}"), &[][..], "loopback or private address"),
        ("{mode: open}".into(), &[], "loopback or private address"),
        ("{mode: none}".into(), &["--allow-host", host], "the network mode is none"),
    ] {
        let world = world(doing(&format!("curl -sS {host}/page")));
        world.origin().write(".lockwork.yml", format!("network: {network}\n")).commit("Configure");

        world.run(["Fetch"].into_iter().chain(flags.iter().copied())).succeeds();

        assert!(output(&world).contains(reason), "{}", output(&world));
    }
    assert_eq!(site.heads(), [""; 0]);
}

#[test]
fn the_hosts_proxy_gets_its_password_and_the_sandbox_does_not() {
    let (site, proxy) = (Site::start(), Site::start());
    fs::write(proxy.path("page"), "from the proxy\n").unwrap();
    let world = world(doing(&format!("curl -sSi {}/page; env", site.host)))
        .with_env("HTTP_PROXY", format!("http://me:hunter2@{}", proxy.host))
        .with_env("NO_PROXY", "127.0.0.1");

    world.run(["Fetch", "--allow-host", &site.host]).succeeds();

    let output = output(&world);
    assert!(output.contains("from the proxy") && !output.contains(&proxy.host), "{output}");
    let [head] = proxy.heads().try_into().unwrap();
    assert!(head.contains("Proxy-Authorization: Basic bWU6aHVudGVyMg=="), "{head}");
    assert_eq!(site.heads(), [""; 0]);
}

#[test]
fn a_flood_of_connections_waits_its_turn_and_starves_no_tool() {
    let site = Site::start();
    let flood = "mkfifo /tmp/open /tmp/end
        (for _ in {1..400}; do exec {fd}<>/dev/tcp/127.0.0.1/${http_proxy##*:}; done
         echo $fd >/tmp/open; read </tmp/end) &>/dev/null &
        read </tmp/open";
    let script = Script::new()
        .bash(flood)
        .calls("readFile", json!({"path": "README.md"}))
        .bash(format!("echo >/tmp/end; curl -sS {}/page", site.host));
    let world = world(script.says("Done."));

    world.run(["Fetch", "--allow-host", &site.host]).succeeds();

    let [_, read, fetched] = world.tool_results().try_into().unwrap();
    assert!(read.text.contains("hello") && fetched.text.contains("a page"), "{read:?} {fetched:?}");
}

#[test]
fn abandoned_downloads_free_their_connections_and_a_large_one_arrives_whole() {
    let site = Site::start();
    fs::write(site.path("large"), vec![b'a'; 16 << 20]).unwrap();
    let host = &site.host;
    let world = world(doing(&format!(
        "for _ in {{1..150}}; do
           exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}
           printf 'GET http://{host}/large HTTP/1.1\\r\\n\\r\\n' >&3; read -u 3; exec 3>&-
         done
         curl -sS {host}/large | wc -c"
    )));

    world.run(["Fetch", "--allow-host", host]).succeeds();

    assert!(output(&world).contains("16777216"), "{}", output(&world));
}

#[test]
fn an_allowed_port_of_the_hosts_loopback_is_the_same_port_inside() {
    let site = Site::start_at("127.0.0.1");
    let port = site.host.rsplit(':').next().unwrap();
    let world = world(doing(&format!("curl -sS localhost:{port}/page 127.0.0.1:{port}/page")));

    world.run(["Fetch", "--allow-host", &format!("localhost:{port}")]).succeeds();

    assert!(output(&world).contains("a page\na page"), "{}", output(&world));
}
