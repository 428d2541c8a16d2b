//! What an operator relies on.

mod backup;
mod bounds;
mod draining;
mod logs;
mod metrics;
mod secrets;
mod traces;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use lockwork_testkit::{Client, Server, World};
use serde_json::{Value, json};

/// A server, its administrator, and the id of the world's repository.
fn serving<const N: usize>(world: &World, args: [&str; N]) -> (Server, Client, String) {
    let server = world.serve_with(args);
    let admin = server.admin();
    let repository = admin.register(world, "acme/shop");
    (server, admin, repository)
}

/// With variables that the world's other commands do not get.
fn command_with(world: &World, variables: &[(&str, &str)]) -> Command {
    let mut command = world.serve_command(["--drain", "0"]);
    command.envs(variables.iter().copied());
    command
}

/// The message with which the server refuses to start.
fn refusal_of(world: &World, variables: &[(&str, &str)]) -> String {
    let ran = lockwork_testkit::Ran::from(command_with(world, variables).output().unwrap());
    ran.fails_with("INVALID_CONFIG").message().to_owned()
}

fn one_run_at_a_time(admin: &Client) {
    admin
        .put("admin/platform-settings", json!({"workspace.agentRunMaxConcurrentGlobal": 1}))
        .data();
}

fn engineer(admin: &Client) -> Client {
    admin.post("users", json!({"name": "eve"})).data();
    admin.with_token(admin.post("tokens?userId=eve", json!({})).data().text("/token"))
}

/// For what no event announces.
#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never came to hold");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A connection on which `text` has been sent.
fn sent(server: &Server, text: &str) -> BufReader<TcpStream> {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    BufReader::new(stream)
}

/// A request's head, without the blank line that ends it.
fn head(client: &Client, method: &str, path: &str) -> String {
    let token = client.token.as_ref().unwrap();
    format!(
        "{method} /api/v1/{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    )
}

fn stream_of(server: &Server, client: &Client, run: &str) -> BufReader<TcpStream> {
    sent(server, &(head(client, "GET", &format!("workflow-runs/{run}/events")) + "\r\n"))
}

fn status_of(answer: &mut BufReader<TcpStream>) -> u16 {
    answer.lines().next().unwrap().unwrap().split(' ').nth(1).unwrap().parse().unwrap()
}

fn reaches(answer: &mut BufReader<TcpStream>, text: &str) -> bool {
    answer.lines().any(|line| line.unwrap().contains(text))
}

fn log_lines(text: &str, message: &str) -> Vec<Value> {
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    lines.filter(|line| line["message"] == message).collect()
}

fn log_of(world: &World) -> String {
    fs::read_to_string(world.path("server.log")).unwrap()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let beneath = |entry: fs::DirEntry| match entry.file_type().unwrap().is_dir() {
        true => files_in(&entry.path()),
        false => vec![entry.path()],
    };
    let mut files: Vec<_> = entries.flat_map(beneath).collect();
    files.sort();
    files
}

fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    use bstr::ByteSlice;
    let holds = |file: &PathBuf| fs::read(file).is_ok_and(|bytes| bytes.contains_str(text));
    files_in(folder).into_iter().filter(holds).collect()
}
