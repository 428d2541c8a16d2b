//! Signs a commit's bytes with the programs that git would call, and in the way it calls them.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io};

use bstr::ByteSlice;
use lockwork_core::{Code, Error, Result, shortened};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::git::{Git, Group};
use crate::{GitFailure, Person};

/// Enough to touch a hardware key, or to answer a window that asks for a passphrase.
const PATIENCE: Duration = Duration::from_secs(60);
const OWN_HINT: &str = "check that `git commit -S` works without asking for a passphrase: \
     unlock the key in ssh-agent or gpg-agent first";
const OPERATORS_HINT: &str = "ask the operator to check `signing.key`: the server's user must \
     be able to sign with it without a passphrase";

#[derive(Clone, Debug)]
pub struct Signer {
    key: Key,
    program: PathBuf,
    /// Where git would run the program.
    folder: PathBuf,
    hint: &'static str,
}

#[derive(Clone, Debug)]
enum Key {
    /// A name that `gpg` or `gpgsm` knows. Without one, the committer's.
    Gpg(Option<String>),
    SshFile(PathBuf),
    /// A public key, whose private half is in the agent.
    SshAgent(String),
}

impl Signer {
    /// The path of an SSH key, or else the name of an OpenPGP one. No git setting is read.
    pub fn named(key: &str) -> Self {
        let (key, program) = match key.starts_with('/') {
            true => (Key::SshFile(key.into()), "ssh-keygen"),
            false => (Key::Gpg(Some(key.to_owned())), "gpg"),
        };
        Self { key, program: program.into(), folder: "/".into(), hint: OPERATORS_HINT }
    }

    /// This machine's user's, if their git is set to sign commits in `folder`.
    pub async fn of_user(folder: &Path) -> Result<Option<Self>> {
        let get = async |kind, key| setting(folder, &[kind, "--get", key]).await;
        if get("--bool", "commit.gpgsign").await?.as_deref() != Some("true") {
            return Ok(None);
        }
        let format = get("--no-type", "gpg.format").await?.unwrap_or("openpgp".to_owned());
        let named = get("--path", "user.signingkey").await?;
        let (key, usual) = match (format.as_str(), named) {
            ("openpgp", named) => (Key::Gpg(named), "gpg"),
            ("x509", named) => (Key::Gpg(named), "gpgsm"),
            ("ssh", Some(named)) => (Key::ssh(&named), "ssh-keygen"),
            ("ssh", None) => (Key::ssh(&default_ssh_key(folder).await?), "ssh-keygen"),
            _ => return Err(failed(format!("git's gpg.format is `{format}`"), OWN_HINT)),
        };
        let mut program = setting(folder, &["--path", &format!("gpg.{format}.program")]).await?;
        if program.is_none() && format == "openpgp" {
            program = get("--path", "gpg.program").await?;
        }
        let program = program.as_deref().unwrap_or(usual).into();
        Ok(Some(Self { key, program, folder: folder.to_owned(), hint: OWN_HINT }))
    }

    /// Fails as signing a commit would, while that costs nothing yet.
    pub async fn try_out(&self, committer: &Person) -> Result<()> {
        self.sign(b"Lockwork checks that this key can sign.\n", committer).await.map(drop)
    }

    pub(crate) async fn sign(&self, payload: &[u8], committer: &Person) -> Result<Vec<u8>> {
        let why = match tokio::time::timeout(PATIENCE, self.signature(payload, committer)).await {
            Ok(Ok(armored)) if armored.starts_with(b"-----BEGIN ") => {
                return Ok(armored.replace("\r", ""));
            }
            Ok(Ok(_)) => "it gave no signature".to_owned(),
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => format!("no answer in {} seconds", PATIENCE.as_secs()),
        };
        Err(failed(format!("{}: {why}", self.program.display()), self.hint))
    }

    async fn signature(&self, payload: &[u8], committer: &Person) -> io::Result<Vec<u8>> {
        let (mut command, scratch) = (Command::new(&self.program), tempfile::tempdir()?);
        command.current_dir(&self.folder);
        let key_file = match &self.key {
            Key::Gpg(name) => {
                let name = name.clone().unwrap_or_else(|| committer.to_string());
                return unattended(command.args(["--status-fd=2", "-bsau", &name]), payload).await;
            }
            Key::SshFile(path) => path.clone(),
            Key::SshAgent(public) => {
                let path = scratch.path().join("key.pub");
                fs::write(&path, public).map(|()| path)?
            }
        };
        // Programs that stand in for `ssh-keygen` know only git's way, which is with a file.
        let commit = scratch.path().join("commit");
        fs::write(&commit, payload)?;
        command.args(["-Y", "sign", "-n", "git", "-f"]).arg(key_file);
        command.args(matches!(self.key, Key::SshAgent(_)).then_some("-U"));
        unattended(command.arg(&commit), &[]).await?;
        fs::read(commit.with_extension("sig"))
    }
}

impl Key {
    fn ssh(named: &str) -> Self {
        match named.strip_prefix("key::").or(named.starts_with("ssh-").then_some(named)) {
            Some(public) => Self::SshAgent(public.to_owned()),
            None => Self::SshFile(named.into()),
        }
    }
}

async fn setting(folder: &Path, arguments: &[&str]) -> Result<Option<String>> {
    match Git::at(folder).args(["config"]).args(arguments).run().await {
        Ok(said) => Ok(Some(said.trim().to_str_lossy().into_owned()).filter(|it| !it.is_empty())),
        Err(GitFailure::Failed(said)) if said.is_empty() => Ok(None),
        Err(failure) => {
            Err(failure.into_error(Code::SigningFailed, "read how git signs", OWN_HINT))
        }
    }
}

async fn default_ssh_key(folder: &Path) -> Result<String> {
    let missing = || failed("git is set to sign with ssh, and has no user.signingkey", OWN_HINT);
    let line = setting(folder, &["gpg.ssh.defaultKeyCommand"]).await?.ok_or_else(missing)?;
    let mut command = Command::new("sh");
    let asked = unattended(command.current_dir(folder).args(["-c", &line]), &[]);
    let said = tokio::time::timeout(PATIENCE, asked).await.ok().and_then(io::Result::ok);
    said.and_then(|it| Some(it.lines().next()?.to_str_lossy().into_owned())).ok_or_else(missing)
}

/// Its output. It has no terminal to ask on, and dropping the future kills it with its children.
#[allow(unsafe_code)]
async fn unattended(command: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.env_remove("GPG_TTY").kill_on_drop(true);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (group, stdin) = (Group::led_by(child.id()), child.stdin.take());
    let feed = async move {
        if let Some(mut stdin) = stdin {
            // One that stops reading says why in its exit status.
            stdin.write_all(input).await.ok();
        }
    };
    let ((), output) = tokio::join!(feed, child.wait_with_output());
    group.spare();
    let output = output?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = output.stderr.to_str_lossy();
    let said =
        said.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("[GNUPG:]"));
    let said = Vec::from_iter(said).join("; ");
    Err(io::Error::other(if said.is_empty() { output.status.to_string() } else { said }))
}

fn failed(why: impl AsRef<str>, hint: &str) -> Error {
    let message = format!("could not sign the commit: {}", shortened(why.as_ref(), 1000));
    Error::new(Code::SigningFailed, message, hint)
}
