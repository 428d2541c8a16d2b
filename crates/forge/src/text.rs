//! Keeps outside text from acting on a forge: it mentions nobody, closes nothing, loads no image.

use std::sync::LazyLock;

use lockwork_core::{RepoPath, inert, inert_line, shortened};
use lockwork_scan::secret;
use regex::Regex;

/// It does not show, in prose or in code, and no forge reads a mark across it.
pub(crate) const JOINER: char = '\u{2060}';
const WITHHELD: &str = "(Left out, because it seems to hold a secret.)";
/// In an address, before the number of what it refers to.
const PAGES: &str = "/(?:issues(?:/incident)?|pulls?|work_items|merge_requests)/";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern")
}

/// Of a mention, an HTML tag, an entity, an image, or a reference to an issue.
static OPENINGS: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i)@|<[a-z/!?]|&[a-z#]|![\[\d]|#\d|\bgh-\d|{PAGES}\d")));
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    let verb = r"\b(?:clos|fix|resolv|implement|reopen)(?:e|es|ed|s|ing)?";
    pattern(&format!(r"(?i)({verb})[\s:]+((?:issues?\s+)?\S*(?:[#!]|gh-|{PAGES})\d+)"))
});
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[^\w`])(@\w[\w/-]*)"));

/// For a commit's subject, where nothing invisible may stand.
pub fn harmless_subject(subject: &str) -> String {
    let subject = CLOSING.replace_all(subject, "$1 ($2)");
    MENTION.replace_all(&subject, "$1`$2`").into_owned()
}

/// As a quotation, whose end also ends any code block that the text left open.
pub(crate) fn quoted(text: &str, max_chars: usize) -> String {
    let text = defused(&inert(&shortened(without_secret(text).trim(), max_chars)));
    Vec::from_iter(text.lines().map(|line| format!("> {line}").trim_end().to_owned())).join("\n")
}

pub(crate) fn line(text: &str, max_chars: usize) -> String {
    defused(&inert_line(&shortened(without_secret(text).trim(), max_chars)))
}

/// For a place with other marks than a forge's.
pub fn public_line(text: &str) -> String {
    inert_line(&shortened(without_secret(text).trim(), 100)).into_owned()
}

/// It is scanned before it is shortened: the start of a token is not recognised as one.
fn without_secret(text: &str) -> &str {
    let is_clean = secret::scan(&RepoPath::new("PULL_REQUEST"), text.as_bytes()).is_empty();
    if is_clean { text } else { WITHHELD }
}

fn defused(text: &str) -> String {
    let (mut out, mut done) = (String::new(), 0);
    // The character after one opening may begin the next, as in `<![`.
    while let Some(found) = OPENINGS.find_at(text, done) {
        let last = found.as_str().char_indices().last().map_or(0, |(at, _)| at);
        let end = found.start() + last.max(1);
        out.push_str(&text[done..end]);
        out.push(JOINER);
        done = end;
    }
    out + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mark_is_left_whole_and_nothing_else_changes() {
        let text = "@@ann fixes #1, GH-2, !3 and https://x.test/a/b/issues/4 <![x](u) <img> &#64;b a < b & c <K";

        let defused = defused(text);

        assert_eq!(defused.replace(JOINER, ""), text);
        assert_eq!(
            defused.replace(JOINER, "|"),
            "@|@|ann fixes #|1, GH-|2, !|3 and https://x.test/a/b/issues/|4 <|!|[x](u) <|img> &|#|64;b a < b & c <|K"
        );
    }

    #[test]
    fn a_subject_stays_readable() {
        for (subject, harmless) in [
            ("Fix #12", "Fix (#12)"),
            ("fix: closes: acme/shop#3 now", "fix: closes (acme/shop#3) now"),
            ("Close https://x.test/a/-/work_items/5", "Close (https://x.test/a/-/work_items/5)"),
            ("Resolve issue #4", "Resolve (issue #4)"),
            ("Bump @types/node for a@b.test", "Bump `@types/node` for a@b.test"),
            ("Fix the parser (#12)", "Fix the parser (#12)"),
        ] {
            assert_eq!(harmless_subject(subject), harmless);
        }
    }
}
