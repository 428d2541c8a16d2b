//! All output. Data goes to standard output and progress to standard error, coloured only for a
//! terminal. Text from an agent or a repository is made inert before it gets a colour.

pub mod figures;
mod list;
pub mod next;
mod progress;
pub mod report;
pub mod style;
pub mod table;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anstream::AutoStream;
use lockwork_core::{Code, Error, Result, inert, inert_line};
use serde::Serialize;

pub use self::list::print_runs;
pub use self::progress::Progress;
use self::style::{BAD, BOLD, DIM, GOOD, MARK, PLAIN, WARN, paint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

/// Writes a line of progress. A closed terminal must not stop a run.
pub fn tell(line: impl Display) {
    anstream::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

pub fn note(text: &str) {
    tell(format_args!("{} {}", paint(WARN, "note:"), inert_line(text)));
}

/// How many characters fit on a line of `stream`, if it is a terminal.
fn columns(stream: impl std::os::fd::AsFd) -> usize {
    let size = rustix::termios::tcgetwinsize(stream).ok().filter(|size| size.ws_col > 0);
    size.map_or(usize::MAX, |size| size.ws_col.into())
}

pub fn heading(text: &str) {
    tell(format_args!("\n{}\n", paint(BOLD, text)));
}

pub fn fail(error: &Error, format: Format) -> ExitCode {
    if format == Format::Json {
        print_json(&serde_json::json!({"error": error})).ok();
    }
    tell(error_text(error));
    ExitCode::FAILURE
}

fn error_text(error: &Error) -> String {
    format!(
        "{} {}\n{} {}",
        paint(BAD.bold(), &format!("error[{}]:", error.code)),
        inert_line(&error.message),
        paint(MARK.bold(), "hint:"),
        inert_line(&error.hint),
    )
}

pub fn print_json(data: &impl Serialize) -> Result<()> {
    print_escaped(&serde_json::to_string_pretty(data).map_err(Error::internal)?)
}

pub fn print_json_line(data: &impl Serialize) -> Result<()> {
    print_escaped(&serde_json::to_string(data).map_err(Error::internal)?)
}

fn print_escaped(json: &str) -> Result<()> {
    // JSON lets some controls stand unescaped that a terminal would obey.
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c > '~' && lockwork_core::is_active(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe.push('\n');
    print_bytes(safe.as_bytes())
}

pub fn print_diff(patch: &str) -> Result<()> {
    let mut in_header = false;
    print_lines(patch.lines().map(|line| {
        in_header = line.starts_with("diff --git ") || (in_header && !line.starts_with("@@"));
        let style = match line.as_bytes().first() {
            Some(b'd') if line.starts_with("diff ") => BOLD,
            _ if in_header => DIM,
            Some(b'@') => MARK,
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            _ => PLAIN,
        };
        paint(style, &inert(line))
    }))
}

pub fn print_lines(lines: impl IntoIterator<Item = String>) -> Result<()> {
    let choice = AutoStream::choice(&io::stdout());
    let buffered: Box<dyn Write> = Box::new(BufWriter::new(io::stdout()));
    let mut out = AutoStream::new(buffered, choice);
    written(
        lines.into_iter().try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush()),
    )
}

pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    written(out.write_all(bytes).and_then(|()| out.flush()))
}

/// A reader that has seen enough, such as `head`, is no failure.
fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Error::new(
            Code::InvalidRequest,
            format!("could not write to standard output: {cause}"),
            "send it somewhere with room; `lockwork runs list` still has every run",
        )),
        _ => Ok(()),
    }
}
