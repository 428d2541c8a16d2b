//! Shell scripts that only start another program, as pnpm, Homebrew and Nix write them.

use std::path::{Path, PathBuf};

const ALL_ARGUMENTS: &str = "\"$@\"";

/// The file that is named just before the script's last `"$@"`.
pub fn target(script: &Path, text: &str) -> Option<PathBuf> {
    let before = text.strip_prefix("#!")?.rsplit_once(ALL_ARGUMENTS)?.0.trim_end();
    let word = match before.chars().next_back()? {
        quote @ ('"' | '\'') => before.rsplit(quote).nth(1)?,
        _ => before.split_whitespace().next_back()?,
    };
    let path = match word.strip_prefix("$basedir/") {
        Some(rest) => script.with_file_name(rest),
        None => word.into(),
    };
    path.is_absolute().then(|| path.canonicalize())?.ok()
}
