//! The Gitea program. Its accounts are made once for each test process, and then copied.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::{fs, io, thread};

use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::forge::wait_until;
use crate::{Who, which};

/// It refuses to run as root.
const NOBODY: u32 = 65_534;
const DATABASE: &str = "gitea.db";
/// Off is what is slow to start: a key for OAuth, search indexes, and queues on disk.
const SETTINGS: &str = "\
    [security]\nINSTALL_LOCK=true\nPASSWORD_HASH_ALGO=pbkdf2_v1\n[oauth2]\nENABLED=false\n\
    [indexer]\nISSUE_INDEXER_TYPE=db\n[queue]\nTYPE=channel\n[cron.update_checker]\nENABLED=false\n\
    [webhook]\nALLOWED_HOST_LIST=loopback\n\
    [server]\nHTTP_ADDR=127.0.0.1\nOFFLINE_MODE=true\nDISABLE_SSH=true\n";

pub struct Process {
    pub address: SocketAddr,
    pub accounts: &'static Accounts,
    server: Child,
    _home: Home,
}

pub struct Accounts {
    database: Vec<u8>,
    /// In the order of [`Who::ALL`].
    pub tokens: [String; 4],
    pub read_only_token: String,
}

struct Home(TempDir);

impl Process {
    pub fn start() -> io::Result<Self> {
        static ACCOUNTS: OnceLock<Accounts> = OnceLock::new();
        let home = Home::new()?;
        let accounts = ACCOUNTS.get_or_init(|| Accounts::make(&Home::new().unwrap()));
        home.write(DATABASE, &accounts.database);
        // Bound and not listening: Gitea can take the port, and no other test is given it.
        let reserved = TcpSocket::new_v4()?;
        reserved.set_reuseaddr(true)?;
        reserved.bind(([127, 0, 0, 1], 0).into())?;
        let address = reserved.local_addr()?;
        home.configure(address.port(), "WAL");

        let mut server = home.gitea("web").stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut log, mut line) = (BufReader::new(server.stdout.take().unwrap()), String::new());
        while !line.contains("Starting new Web server") {
            assert_ne!(log.read_line(&mut line)?, 0, "Gitea did not start: {line}");
        }
        thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        let process = Self { address, accounts, server, _home: home };
        // It says so just before it listens.
        wait_until("Gitea listens", || TcpStream::connect(address).is_ok());
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}

impl Accounts {
    fn make(home: &Home) -> Self {
        // With no journal on disk, the one file holds everything.
        home.configure(0, "MEMORY");
        let said = |arguments: &str| {
            let output = home.gitea(arguments).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        let token = |arguments: &str| {
            let is_a_token =
                |word: &&str| word.len() == 40 && word.bytes().all(|it| it.is_ascii_hexdigit());
            said(arguments).split_whitespace().find(is_a_token).expect("a token").to_owned()
        };
        said("migrate");
        let tokens = Who::ALL.map(Who::login).map(|user| {
            token(&format!(
                "admin user create --username {user} --email {user}@example.test \
                 --random-password --must-change-password=false --access-token"
            ))
        });
        let read_only_token = token(
            "admin user generate-access-token -u reviewer -t reading --raw \
             --scopes read:repository,read:issue,read:user",
        );
        Self { database: fs::read(home.path().join(DATABASE)).unwrap(), tokens, read_only_token }
    }
}

impl Home {
    fn new() -> io::Result<Self> {
        let (program, home) =
            (which("gitea")?.canonicalize()?, Self(tempfile::tempdir_in("/tmp")?));
        // Its git hooks call it by its path, which its user must be able to reach.
        let within = home.path().join("gitea");
        fs::hard_link(&program, &within).or_else(|_| fs::copy(&program, &within).map(drop))?;
        hand_over(home.path());
        Ok(home)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path().join(name), content).unwrap();
        hand_over(&self.path().join(name));
    }

    fn configure(&self, port: u16, journal: &str) {
        let settings = format!(
            "{SETTINGS}HTTP_PORT={port}\nROOT_URL=http://127.0.0.1:{port}/\n[database]\n\
             DB_TYPE=sqlite3\nPATH={}\nSQLITE_JOURNAL_MODE={journal}\nSQLITE_TIMEOUT=20000\n",
            self.path().join(DATABASE).display()
        );
        self.write("app.ini", settings);
    }

    fn gitea(&self, arguments: &str) -> Command {
        // A program that was just copied may be busy for a moment, and a linked one never is.
        let script = format!(
            "[ $(stat -c %h gitea) -gt 1 ] || for _ in $(seq 100); do ./gitea -v >/dev/null && break; done
             exec ./gitea -w \"$HOME\" -c \"$HOME/app.ini\" {arguments}"
        );
        let mut command = Command::new("sh");
        command.args(["-c", &script]).current_dir(self.path()).env_clear();
        command.env("HOME", self.path()).env("PATH", "/usr/bin:/bin");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

fn hand_over(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
