//! The part of a job's log that tells why it failed.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use lockwork_core::{inert, shortened};
use regex::Regex;

const MAX_LINE_CHARS: usize = 400;
const LAST_LINES: usize = 30;
const LINES_BEFORE: usize = 3;
const LINES_AFTER: usize = 12;
/// GitHub's runner says this where a step fails, and then only cleans up.
const STEP_FAILED: &str = "##[error]";

/// A runner's time stamp, and colours.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\u{feff}?[0-9-]{10}T[0-9:.]+Z ?|\x1b\[[0-9;?]*[A-Za-z]")
        .expect("a constant pattern")
});
/// Whole words, so that neither `error.rs` nor `0 failed` is one.
static SIGN: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i-u:error(?:\[\w+\]| TS\d+)?:|##\[error\]|panicked at|traceback|exception\b|assert(?:ion)? ?(?:error|fail))";
    Regex::new(&format!(r"{words}|(?-u:\b(?:FAIL|FAILED|FAILURE|ERROR|not ok)\b)|[✕✖✗●]"))
        .expect("a constant pattern")
});

/// What surrounds the first sign of failure, then its end, then the other signs from the last.
pub(super) fn excerpt(log: &str, max_chars: usize) -> String {
    // A carriage return draws a line again.
    let drawn = log.lines().map(|line| line.rsplit('\r').find(|it| !it.is_empty()).unwrap_or(line));
    let mut lines = Vec::from_iter(drawn.map(|line| NOISE.replace_all(line, "")));
    if let Some(last) = lines.iter().rposition(|line| line.starts_with(STEP_FAILED)) {
        lines.truncate(last + 1);
    }
    let shown = |at: usize| {
        shortened(&inert(&shortened(&lines[at], MAX_LINE_CHARS)), MAX_LINE_CHARS).into_owned()
    };
    let signs = Vec::from_iter((0..lines.len()).filter(|at| SIGN.is_match(&lines[*at])));
    let around =
        |sign: &usize| sign.saturating_sub(LINES_BEFORE)..lines.len().min(sign + LINES_AFTER + 1);
    let wanted = (signs.first().into_iter().flat_map(around))
        .chain((0..lines.len()).rev().take(LAST_LINES))
        .chain(signs.iter().rev().flat_map(around))
        .chain((0..lines.len()).rev());

    let (mut kept, mut room) = (BTreeSet::new(), max_chars);
    for at in wanted {
        if !kept.contains(&at) {
            let Some(left) = room.checked_sub(shown(at).chars().count() + 1) else { break };
            room = left;
            kept.insert(at);
        }
    }
    let follows = |at: usize| at == 0 || kept.contains(&(at - 1));
    let marked =
        |&at: &usize| if follows(at) { shown(at) } else { format!("[…]\n{}", shown(at)) };
    Vec::from_iter(kept.iter().map(marked)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_kept_however_far_from_the_end_and_the_noise_is_not() {
        let filler =
            |what: &str| String::from_iter((0..5000).map(|it| format!("{what} error.rs {it}\n")));
        let log = format!(
            "{}\x1b[31merror[E0425]\x1b[0m: cannot find `x`\r\n --> src/a.rs:3\n{}\
             10%\r100%\n2031-04-01T10:00:00.1234567Z ##[error]Exit code 1.\n{}",
            filler("Compiling"),
            filler("Waiting"),
            filler("Cleaning"),
        );

        let excerpt = excerpt(&log, 2000);

        assert!(excerpt.starts_with("[…]\nCompiling error.rs 4997\n"), "{excerpt}");
        assert!(excerpt.contains("\nerror[E0425]: cannot find `x`\n --> src/a.rs:3\n"));
        assert!(excerpt.ends_with("Waiting error.rs 4999\n100%\n##[error]Exit code 1."));
        assert!(excerpt.chars().count() < 2020);
    }
}
