//! A Gitea of a test's own, on loopback, with the users `owner` and `reviewer`.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::{fs, io, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Client, Repo, which};

/// It refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Gitea {
    pub url: String,
    /// The owner's.
    pub token: String,
    server: Child,
    _folder: TempDir,
}

impl Gitea {
    pub fn start() -> io::Result<Self> {
        let (program, folder) = (which("gitea")?, tempfile::tempdir_in("/tmp")?);
        let (home, as_root) = (folder.path(), rustix::process::geteuid().is_root());
        // Its git hooks call it by its path, which its user must be able to reach.
        fs::copy(program, home.join("gitea"))?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let settings = format!(
            "[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={}\nROOT_URL=http://{address}/\n\
             OFFLINE_MODE=true\nDISABLE_SSH=true\n[database]\nDB_TYPE=sqlite3\n\
             [security]\nINSTALL_LOCK=true\n[cron.update_checker]\nENABLED=false\n",
            address.port()
        );
        fs::write(home.join("app.ini"), settings)?;
        for path in [home, &home.join("app.ini")].into_iter().filter(|_| as_root) {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY))?;
        }
        let gitea = |arguments: &str| {
            // Through a shell: a program that was just written may be busy for a moment.
            let mut command = Command::new("sh");
            let script = format!(
                "for _ in $(seq 100); do ./gitea -v >/dev/null && break; done
                 exec ./gitea -w \"$HOME\" -c \"$HOME/app.ini\" {arguments}"
            );
            command.args(["-c", &script]).current_dir(home).env_clear();
            command.env("HOME", home).env("PATH", "/usr/bin:/bin");
            if as_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        let said = |arguments: &str| {
            let output = gitea(arguments).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        said("migrate");
        for user in ["owner", "reviewer"] {
            said(&format!(
                "admin user create --username {user} --email {user}@example.test \
                 --random-password --must-change-password=false"
            ));
        }
        let token = said("admin user generate-access-token -u owner --scopes all --raw");

        let mut server = gitea("web").stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut log, mut line) = (BufReader::new(server.stdout.take().unwrap()), String::new());
        while !line.contains("Starting new Web server") {
            assert_ne!(log.read_line(&mut line)?, 0, "Gitea did not start: {line}");
        }
        thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        // It says so just before it listens.
        while TcpStream::connect(address).is_err() {
            assert!(server.try_wait()?.is_none(), "Gitea could not listen");
            thread::yield_now();
        }
        let (url, token) = (format!("http://{address}"), token.trim().to_owned());
        Ok(Self { url, token, server, _folder: folder })
    }

    /// Makes `clone` one of a new private repository, `owner/shop`, and gives that one's URL.
    pub fn host(&self, clone: &Repo) -> String {
        self.call("POST", "user/repos", json!({"name": "shop", "private": true}));
        self.call("PUT", "repos/owner/shop/collaborators/reviewer", json!({}));
        let url = format!("{}/owner/shop.git", self.url);
        clone.git(["remote", "add", "origin", &url]);
        self.push(clone, "main");
        url
    }

    pub fn push(&self, clone: &Repo, refspec: &str) {
        let site = self.url.replace("//", &format!("//owner:{}@", self.token));
        clone.git(["push", "-q", &format!("{site}/owner/shop.git"), refspec]);
    }

    /// It must succeed. `path` is beneath `/api/v1`.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let client = Client::at(&self.url, Some(&self.token));
        let answer =
            client.with_header("Content-Type", "application/json").call(method, path, body);
        assert!(answer.status < 300, "{answer:?}");
        serde_json::from_str(&answer.text).unwrap_or_default()
    }

    /// `path` is beneath the repository.
    pub fn read(&self, path: &str) -> Value {
        self.call("GET", &format!("repos/owner/shop/{path}"), Value::Null)
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}
