//! Tells the reviewer what changed in a lock file, in place of its diff.
//!
//! Only a known field whose value has its usual shape is left out; all else that changed is quoted.
//! A file that does not parse gets no summary, and is ordinary text.

mod fields;
mod formats;
mod outline;
mod records;
mod report;
mod source;
#[cfg(test)]
mod tests;
mod tree;

use bstr::ByteSlice;
use lockwork_workspace::{FileEdit, Kind, as_on_base};

use self::formats::Format;

pub(crate) fn summary(edit: &FileEdit) -> Option<String> {
    if edit.before.iter().chain(&edit.after).any(|version| version.kind != Kind::File) {
        return None;
    }
    let [old, new] = [&edit.before, &edit.after]
        .map(|side| side.as_ref().map_or(&[][..], |version| version.bytes.as_slice()));
    // In a merge, the old one may hold conflict markers.
    summarise(edit.path.file_name(), &as_on_base(old), new)
}

/// A side that does not exist is empty.
fn summarise(name: &[u8], old: &[u8], new: &[u8]) -> Option<String> {
    let [old, new] = [old, new].map(|side| side.strip_prefix(b"\xef\xbb\xbf").unwrap_or(side));
    // Yarn has two formats under one name, so the sides may differ.
    let formats = [Format::named(name, old)?, Format::named(name, new)?];
    let read = |[old, new]: [&[u8]; 2]| {
        let read = |format: &Format, side: &[u8]| format.read(side.to_str().ok()?);
        let (before, after) = rayon::join(|| read(formats[0], old), || read(formats[1], new));
        Some((before?, after?))
    };
    let narrowed = records::narrowed(formats, [old, new]).and_then(|narrowed| {
        let (before, after) = read([&narrowed.old, &narrowed.new])?;
        // A name that the records' heads did not show may have a twin among those left out.
        let is_complete = after.changed_from(&before).all(|entry| narrowed.has_all(&entry.name));
        is_complete.then_some((before, after))
    });
    let (before, after) = narrowed.or_else(|| read([old, new]))?;
    if new.is_empty() {
        return Some("A lock file, now deleted or empty.".to_owned());
    }
    Some(report::write(&before, &after, old))
}
