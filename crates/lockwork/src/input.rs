//! Text from a file or from standard input, however an editor saved it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use lockwork_core::{Code, Error, Result};

/// Far more than any text may be, so that the engine is the one to state its limit.
const MAX_BYTES: u64 = 512 << 10;

/// `typed` itself, or standard input for `-`.
pub fn typed_or_piped(typed: String, what: &str) -> Result<String> {
    if typed == "-" {
        read(Ok(io::stdin()), &format!("{what} on standard input"))
    } else {
        Ok(typed)
    }
}

/// `-` is standard input.
pub fn file(path: &Path) -> Result<String> {
    match path == "-" {
        true => read(Ok(io::stdin()), "standard input"),
        false => read(File::open(path), &path.to_string_lossy()),
    }
}

fn read(source: io::Result<impl Read>, name: &str) -> Result<String> {
    let unreadable = |why: &dyn Display, hint| {
        Error::new(Code::InvalidRequest, format!("{name} cannot be read: {why}"), hint)
    };
    let mut bytes = Vec::new();
    let size = source.and_then(|source| source.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if size.map_err(|why| unreadable(&why, "name a file that you can read"))? as u64 > MAX_BYTES {
        let message = format!("{name} is over {} KiB", MAX_BYTES >> 10);
        return Err(Error::new(Code::PromptTooLong, message, "shorten it"));
    }
    // Decodes UTF-16 too, where a byte-order mark says so.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(unreadable(&"it is not UTF-8", "save it as UTF-8 text")),
    }
}
