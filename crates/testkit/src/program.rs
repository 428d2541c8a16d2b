//! Finding installed programs.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

pub fn which(program: &str) -> io::Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|folder| folder.join(program)).find(|it| it.is_file());
    found.ok_or_else(|| io::Error::other(format!("{program} is not installed")))
}

/// The folder of the real `cargo` and `rustc`, which need no rustup.
pub fn rust_toolchain() -> io::Result<PathBuf> {
    Ok(path_from(&which("rustc")?, &["--print", "sysroot"])?.join("bin"))
}

pub(crate) fn path_from(program: &Path, arguments: &[&str]) -> io::Result<PathBuf> {
    let output = Command::new(program).args(arguments).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// `None` skips the test, and says so past the harness, which would hide it. In CI it fails instead.
pub fn or_skip<T>(needed: io::Result<T>) -> Option<T> {
    let why = match needed {
        Ok(needed) => return Some(needed),
        Err(why) => why,
    };
    assert!(env::var_os("CI").is_none(), "{why}");
    say_skipped(why);
    None
}

pub(crate) fn say_skipped(why: impl Display) {
    let test = std::thread::current();
    let _ = writeln!(io::stderr(), "skipped {}: {why}", test.name().unwrap_or("a test"));
}
