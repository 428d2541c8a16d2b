//! Finding a command in what someone wrote.

use lockwork_core::cleaned;

const WORD: &str = "/lockwork";

/// All that follows the first `/lockwork` that starts a line, outside code and quotations.
pub fn command_in(text: &str) -> Option<String> {
    let text = visible(text);
    let (mut fence, mut start) = (None::<&str>, 0);
    for line in text.split_inclusive('\n') {
        let words = line.trim_start_matches(' ');
        let mark = words.chars().next().filter(|it| matches!(it, '`' | '~'));
        let run =
            mark.map_or("", |mark| &words[..words.len() - words.trim_start_matches(mark).len()]);
        let indent = line.len() - words.len();
        match fence {
            Some(open) if run.starts_with(open) && words.trim() == run => fence = None,
            Some(_) => {}
            None if run.len() >= 3 && !words[run.len()..].contains('`') => fence = Some(run),
            None if indent < 4 && is_command(words) => {
                let rest = &text[start + indent + WORD.len()..];
                return Some(rest.trim_start_matches([':', ',']).trim().to_owned());
            }
            None => {}
        }
        start += line.len();
    }
    None
}

/// Without its HTML comments, which no reader of the page has seen.
pub fn visible(text: &str) -> String {
    let (text, mut shown) = (cleaned(text), String::new());
    let mut rest = text.as_str();
    while let Some((before, hidden)) = rest.split_once("<!--") {
        let starts_a_block = before.rsplit('\n').next().is_some_and(|it| it.trim().is_empty());
        shown.push_str(before);
        rest = match hidden.split_once("-->") {
            Some((_, after)) => after,
            None if starts_a_block => "",
            None => return format!("{shown}<!--{hidden}"),
        };
    }
    shown + rest
}

fn is_command(line: &str) -> bool {
    line.split_at_checked(WORD.len()).is_some_and(|(word, rest)| {
        let ends_it = |it: char| it.is_whitespace() || matches!(it, ':' | ',');
        word.eq_ignore_ascii_case(WORD) && rest.chars().next().is_none_or(ends_it)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_starts_a_line_that_a_reader_sees_as_the_writers_own() {
        for (text, command) in [
            ("/lockwork fix it", "fix it"),
            ("\u{feff}\r\n/LockWork:\u{a0}fix\r\nboth\r\n", "fix\nboth"),
            ("> /lockwork no\n\n  /lockwork yes <!-- unseen -->", "yes"),
            ("````\n```\n/lockwork no\n````\n/lockwork yes", "yes"),
            ("```a``` and <!-- as text\n/lockwork", ""),
        ] {
            assert_eq!(command_in(text).as_deref(), Some(command), "{text}");
        }
        for text in [
            "Say /lockwork fix",
            "`/lockwork fix`",
            "/lockworks fix",
            "/lockwork/src/main.rs",
            "So:\n\n    /lockwork fix",
            "~~~sh\n/lockwork fix\n~~~",
            "<!--\n/lockwork fix\n-->",
            "<!--\n/lockwork fix",
            "/lockworé",
        ] {
            assert_eq!(command_in(text), None, "{text}");
        }
    }
}
