//! Keeping text from users, agents and repositories as text.

use std::borrow::Cow;

/// `text` with all that could drive a terminal or reorder a line spelled out. Tabs and line feeds
/// stay.
pub fn inert(text: &str) -> Cow<'_, str> {
    escaping(text, |c| is_active(c) && c != '\n' && c != '\t')
}

/// As [`inert`], and on one line.
pub fn inert_line(text: &str) -> Cow<'_, str> {
    escaping(text, is_active)
}

/// Whether a terminal would act on `c` rather than show it.
pub fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaping(text: &str, escaped: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&escaped) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if escaped(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// The same text, however an editor saved it.
pub fn cleaned(text: &str) -> String {
    text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n")
}

/// At most `max_chars` characters of `text`, the last being `…` if some were dropped.
pub fn shortened(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return text.into();
    }
    text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// The first `max` of `items`, and how many more there are.
pub fn listed(items: impl ExactSizeIterator<Item = impl ToString>, max: usize) -> String {
    let more = items.len().checked_sub(max).filter(|&more| more > 0);
    let shown = items.take(max).map(|item| item.to_string());
    Vec::from_iter(shown.chain(more.map(|more| format!("and {more} more")))).join(", ")
}

/// `text` as one shell word, for a command that the user is told to paste.
pub fn shell_quoted(text: &str) -> String {
    // A NUL, the only thing that cannot be quoted, has been spelled out by now.
    shlex::try_quote(&inert_line(text)).map(Cow::into_owned).unwrap_or_default()
}

/// `--flag path`, to paste. With `=` where the path would otherwise be taken for a flag.
pub fn path_flag(flag: &str, path: &str) -> String {
    format!("--{flag}{}{}", if path.starts_with('-') { '=' } else { ' ' }, shell_quoted(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(inert("a\x1b[2J\r\n\t\u{9b}\u{202e}é"), "a\\u{1b}[2J\\r\n\t\\u{9b}\\u{202e}é");
        assert_eq!(inert_line("a\nb\0"), "a\\nb\\u{0}");
        assert_eq!(shell_quoted("a b;$(c)"), "'a b;$(c)'");
    }

    #[test]
    fn shortening_counts_characters() {
        assert_eq!(shortened("ééé", 3), "ééé");
        assert_eq!(shortened("éééé", 3), "éé…");
    }
}
