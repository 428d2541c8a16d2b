//! The file's text: its entries, and edits that leave all else as it was written.

use std::ops::Range;
use std::path::{Path, PathBuf};

use lockwork_core::{Error, Result};
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::key::folded;
use super::{Key, invalid};

/// Valid TOML, whatever its keys are.
pub struct Document {
    file: PathBuf,
    /// Its lines end in `\n`.
    text: String,
    entries: Vec<Entry>,
}

pub struct Entry {
    path: Vec<String>,
    pub line: usize,
    pub value: Value,
    value_span: Range<usize>,
    /// It stands between braces, not on a line of its own.
    is_inline: bool,
}

impl Entry {
    /// As it is spelled in the file.
    pub fn key(&self) -> String {
        self.path.join(".")
    }
}

impl Document {
    pub(super) fn parse(file: &Path, text: String) -> Result<Self> {
        let mut document = Self { file: file.to_owned(), text, entries: Vec::new() };
        // Not the parser's own report, which quotes a line that may hold a secret.
        let parsed = toml_edit::Document::parse(document.text.as_str()).map_err(|error| {
            let hint = "write each setting as key = \"value\", under its [section], and quote a \
                        section's part that holds a slash: [models.\"openai/gpt-5.5\"]";
            let line = document.line_of(error.span().unwrap_or_default().start);
            document.mistake_at(line, invalid(error.message().trim(), hint))
        })?;
        let mut entries = Vec::new();
        document.gather(parsed.as_table(), &[], false, &mut entries)?;
        entries.sort_by_key(|entry| entry.value_span.start);
        document.entries = entries;
        Ok(document)
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn mistake_at(&self, line: usize, error: Error) -> Error {
        Error {
            message: format!("{}, line {line}: {}", self.file.display(), error.message),
            ..error
        }
    }

    /// Where the key is spelled several ways, the first is changed and the others go.
    pub fn set(mut self, key: &Key, value: Value) -> Result<Self> {
        loop {
            let found: Vec<&Entry> = self.entries.iter().filter(|it| key.is(&it.key())).collect();
            self = match found[..] {
                [] => return self.adding(key, value),
                [entry] => return self.replacing(entry.value_span.clone(), &value.to_string()),
                [.., last] => self.removing(last)?,
            };
        }
    }

    /// Removes a key that does not exist too, so that a misspelt one can be taken out.
    pub fn unset(mut self, typed: &str) -> Result<Self> {
        let key = Key::parse(typed);
        let is_meant = |entry: &&Entry| match &key {
            Ok(key) => key.is(&entry.key()),
            Err(_) => folded(&entry.key()) == folded(typed),
        };
        if let (Err(unknown), None) = (&key, self.entries.iter().find(is_meant)) {
            return Err(unknown.clone());
        }
        while let Some(entry) = self.entries.iter().find(is_meant) {
            self = self.removing(entry)?;
        }
        Ok(self)
    }

    /// With the names of what is left out. It is made anew, since a comment may hold a secret too.
    pub fn without_secrets(&self) -> Result<(Self, Vec<String>)> {
        let (mut rest, mut left_out) = (Self::parse(&self.file, String::new())?, Vec::new());
        for entry in &self.entries {
            match Key::parse(&entry.key()) {
                Ok(key) if !key.declaration.kind.hides(&entry.value) => {
                    rest = rest.set(&key, entry.value.clone().decorated(" ", ""))?;
                }
                _ => left_out.push(entry.key()),
            }
        }
        Ok((rest, left_out))
    }

    fn adding(&self, key: &Key, value: Value) -> Result<Self> {
        // The editor takes a file of comments alone for its footer, and would write above it.
        let (header, body) = match self.editable()? {
            body if body.is_empty() && !self.text.trim().is_empty() => {
                (format!("{}\n\n", self.text.trim_end()), DocumentMut::new())
            }
            body => (String::new(), body),
        };
        let (mut body, mut path) = (body, key.path());
        let last = path.pop().unwrap_or_default();
        let mut table: &mut dyn TableLike = body.as_table_mut();
        for part in path {
            let mut names = table.iter().map(|(name, _)| name);
            let name =
                names.find(|name| name.eq_ignore_ascii_case(part)).unwrap_or(part).to_owned();
            drop(names);
            if !table.contains_key(&name) {
                let mut section = Table::new();
                section.set_implicit(true);
                table.insert(&name, Item::Table(section));
            }
            table = table.get_mut(&name).and_then(Item::as_table_like_mut).ok_or_else(|| {
                let message = format!("{key} cannot be set, because `{name}` is not a section");
                invalid(message, format!("remove that line from {}", self.file.display()))
            })?;
        }
        table.insert(last, Item::Value(value));
        Self::parse(&self.file, format!("{header}{body}"))
    }

    fn removing(&self, entry: &Entry) -> Result<Self> {
        if entry.is_inline {
            let mut body = self.editable()?;
            let (last, parents) = entry.path.split_last().expect("an entry has a key");
            let parent = parents.iter().fold(body.as_item_mut(), |item, name| &mut item[name]);
            parent.as_table_like_mut().map(|table| table.remove(last));
            return Self::parse(&self.file, body.to_string());
        }
        // As text, because the editor would take the comments around the entry along with it.
        let Range { start, end } = entry.value_span;
        let line_start = self.text[..start].rfind('\n').map_or(0, |at| at + 1);
        let rest = self.text[end..].trim_start_matches([' ', '\t']);
        let kept = rest.strip_prefix('\n').unwrap_or(rest);
        self.replacing(line_start..self.text.len() - kept.len(), "")
    }

    fn replacing(&self, span: Range<usize>, new: &str) -> Result<Self> {
        Self::parse(&self.file, [&self.text[..span.start], new, &self.text[span.end..]].concat())
    }

    fn editable(&self) -> Result<DocumentMut> {
        self.text.parse().map_err(Error::internal)
    }

    fn gather(
        &self,
        table: &dyn TableLike,
        above: &[String],
        is_inline: bool,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        for (name, item) in table.iter() {
            let path = [above, &[name.to_owned()]].concat();
            if let Some(inner) = item.as_table_like() {
                self.gather(inner, &path, is_inline || item.is_inline_table(), entries)?;
                continue;
            }
            let value_span = item.span().unwrap_or_default();
            let line = self.line_of(value_span.start);
            let value = item.as_value().cloned().ok_or_else(|| {
                let message = format!("`{}` is a list of sections", path.join("."));
                self.mistake_at(line, invalid(message, "write its heading in single brackets"))
            })?;
            entries.push(Entry { path, line, value, value_span, is_inline });
        }
        Ok(())
    }

    fn line_of(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }
}
