//! Holding every part of a request to the rules.

use std::ops::Range;

use lockwork_core::{inert_line, shortened};

use super::json::{Field, Json, span};
use super::rules::{ANYWHERE, AT_THE_TOP, Kinds, Need, Rule};
use super::size::{Attachment, Weight};

const MAX_QUOTED_CHARS: usize = 80;

/// Bytes of a request, and what is sent in their place.
pub(super) type Edit = (Range<usize>, String);
/// The error is the reason for a refusal.
pub(super) type Verdict<T = ()> = Result<T, String>;

pub(super) struct Judge<'a> {
    text: &'a str,
    may_reach_network: bool,
    pub edits: Vec<Edit>,
    pub attachments: Vec<Attachment>,
    /// The provider may add to the prompt by itself.
    pub is_open_ended: bool,
}

impl<'a> Judge<'a> {
    pub fn new(text: &'a str, may_reach_network: bool) -> Self {
        let (edits, attachments) = (Vec::new(), Vec::new());
        Self { text, may_reach_network, edits, attachments, is_open_ended: false }
    }

    pub fn request(&mut self, request: &Json<'a>) -> Verdict {
        self.fields(request.fields(), AT_THE_TOP)?;
        // Pi always names another model for the provider to try, which the run may not call.
        let fields = request.fields();
        if let Some(index) = fields.iter().position(|field| field.key == "fallbacks") {
            self.remove(fields, index, self.end());
        }
        if let Some(edits @ Json::Array(_)) = request.get("context_management") {
            self.walk(edits, Some(Kinds::Edit))?;
        }
        match request.get("reasoning").and_then(|reasoning| reasoning.get("mode")) {
            Some(mode) if !mode.is_nothing() && mode.text() != Some("standard") => {
                self.require(Need::Unmetered, || "`reasoning.mode`".to_owned())
            }
            _ => Ok(()),
        }
    }

    /// Where the request's closing brace stands.
    pub fn end(&self) -> usize {
        self.text.trim_end().len() - 1
    }

    /// Where a value stands that is to be replaced.
    pub fn place(&self, key: &str, value: &Json<'a>) -> Verdict<Range<usize>> {
        let plain = value.plain().ok_or_else(|| format!("`{key}` is a list or an object"))?;
        Ok(span(self.text, plain))
    }

    pub fn pin(&mut self, key: &str, value: &Json<'a>, pinned: &str) -> Verdict {
        if value.plain() != Some(pinned) {
            self.edits.push((self.place(key, value)?, pinned.to_owned()));
        }
        Ok(())
    }

    fn walk(&mut self, json: &Json<'a>, kinds: Option<Kinds>) -> Verdict {
        match json {
            Json::Array(elements) => elements.iter().try_for_each(|json| self.walk(json, kinds)),
            Json::Object(fields) => {
                if let Some(kinds) = kinds {
                    self.kind(json, kinds)?;
                }
                self.fields(fields, &[])
            }
            Json::Plain(_) | Json::Element => Ok(()),
        }
    }

    fn fields(&mut self, fields: &[Field<'a>], own_rules: &[(&str, Rule)]) -> Verdict {
        for (index, Field { key, value }) in fields.iter().enumerate() {
            let Some(rule) = rule_for(key, own_rules)? else {
                self.walk(value, None)?;
                continue;
            };
            // Parsers disagree on which of the two counts.
            if fields[..index].iter().any(|earlier| earlier.key == *key) {
                return Err(format!("`{key}` is given twice"));
            }
            if !value.is_nothing() {
                self.field(key, value, rule)?;
            }
        }
        Ok(())
    }

    fn field(&mut self, key: &str, value: &Json<'a>, rule: Rule) -> Verdict {
        let name = || format!("`{key}`");
        match rule {
            Rule::Data => return Ok(()),
            Rule::Kinds(kinds) => return self.walk(value, Some(kinds)),
            Rule::Pinned(pinned) => self.pin(key, value, pinned)?,
            Rule::Only(allowed, _) if value.plain() == Some(allowed) => {}
            Rule::Needs(need) | Rule::Only(_, need) => self.require(need, name)?,
            Rule::Address => {
                let address = value.get("url").unwrap_or(value).text().unwrap_or_default();
                if !address.starts_with("data:") {
                    self.require(Need::Network, || format!("`{key}` with an address"))?;
                }
                self.attach(address, if key == "image_url" { Weight::Image } else { Weight::Any });
            }
            Rule::Read => match (key, value.get("ttl"), value.text()) {
                // The catalog's price for a cache write is that of the shortest life.
                ("cache_control", Some(ttl), _) => self.pin("ttl", ttl, "\"5m\"")?,
                ("prompt_cache_options", Some(ttl), _) => self.pin("ttl", ttl, "\"30m\"")?,
                ("container", _, Some(_)) => self.require(Need::Stored, name)?,
                ("file_data", _, Some(data)) => {
                    // Some gateways fetch what is neither base64 nor a `data:` address.
                    if !data.starts_with("data:") && data.contains([':', '\\']) {
                        self.require(Need::Network, || format!("`{key}` with an address"))?;
                    }
                    self.attach(data, Weight::Any);
                }
                _ => {}
            },
        }
        self.walk(value, None)
    }

    fn kind(&mut self, object: &Json<'a>, kinds: Kinds) -> Verdict {
        let kind = match (object.get("type").filter(|kind| !kind.is_nothing()), kinds) {
            (Some(kind), _) => kind.text().unwrap_or_default(),
            (None, Kinds::Tool) if object.get("name").is_some() => "custom",
            (None, Kinds::Item) if object.get("role").is_some() => "message",
            (None, Kinds::Item) => "item_reference",
            (None, _) => "",
        };
        let name = || format!("the {} type {}", kinds.noun(), quoted(kind));
        let need = kinds.need(kind).ok_or_else(|| format!("{} is unknown to Lockwork", name()))?;
        self.require(need, name)?;
        let source = |key| object.get("source")?.get(key)?.text();
        let has = |key| object.get(key).is_some_and(|it| !it.is_nothing() && it.text() != Some(""));
        match (kinds, kind) {
            (Kinds::Content, "image" | "document") if source("type") == Some("base64") => {
                let weight = if kind == "image" { Weight::Image } else { Weight::Any };
                source("data").into_iter().for_each(|data| self.attach(data, weight));
            }
            // With its id alone, the provider would look it up among the account's responses.
            (Kinds::Item, "reasoning" | "compaction") if !has("encrypted_content") => {
                self.remove_id(object.fields())?;
            }
            (Kinds::Item, "message") if object.get("content").is_none_or(Json::is_nothing) => {
                self.remove_id(object.fields())?;
            }
            _ => {}
        }
        Ok(())
    }

    fn remove_id(&mut self, fields: &[Field<'a>]) -> Verdict {
        if let Some(index) = fields.iter().position(|field| field.key == "id") {
            self.remove(fields, index, self.place("id", &fields[index].value)?.end);
        }
        Ok(())
    }

    /// Takes a field out with its comma. `end` is where it ends, if it is the last.
    fn remove(&mut self, fields: &[Field<'a>], index: usize, end: usize) {
        let start = |field: &Field<'_>| span(self.text, field.key).start - 1;
        let own = start(&fields[index]);
        let bytes = match fields.get(index + 1) {
            Some(next) => own..start(next),
            None => self.text[..own].rfind(',').unwrap_or(own)..end,
        };
        self.edits.push((bytes, String::new()));
    }

    fn attach(&mut self, data: &'a str, weight: Weight) {
        if !data.is_empty() {
            self.attachments.push(Attachment { bytes: span(self.text, data), weight });
        }
    }

    fn require(&mut self, need: Need, name: impl FnOnce() -> String) -> Verdict {
        let fault = match need {
            Need::Nothing => return Ok(()),
            Need::Network if self.may_reach_network => {
                self.is_open_ended = true;
                return Ok(());
            }
            Need::Network => "lets the provider reach the network, and this run's is not open",
            Need::Stored => "refers to something that is stored at the provider",
            Need::Unmetered => "has a cost that Lockwork cannot meter",
        };
        Err(format!("{} {fault}", name()))
    }
}

/// Refuses a key that a provider might read as another than we do.
fn rule_for(key: &str, own_rules: &[(&str, Rule)]) -> Verdict<Option<Rule>> {
    let mut rules = own_rules.iter().chain(ANYWHERE);
    if let Some((_, rule)) = rules.clone().find(|(known, _)| *known == key) {
        return Ok(Some(*rule));
    }
    if key.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        return Ok(None);
    }
    if !key.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\') {
        return Err(format!("the key {} is not plain ASCII without escapes", quoted(key)));
    }
    // Go's parser ignores letter case, and others accept `camelCase` for `snake_case`.
    fn letters(key: &str) -> impl Iterator<Item = u8> {
        key.bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    let folded: Vec<u8> = letters(key).collect();
    match rules.find(|(known, _)| letters(known).eq(folded.iter().copied())) {
        Some((known, _)) => Err(format!("the key {} must be written `{known}`", quoted(key))),
        None => Ok(None),
    }
}

/// A sandbox's words, made fit for a message.
pub(super) fn quoted(words: &str) -> String {
    format!("`{}`", inert_line(&shortened(words, MAX_QUOTED_CHARS)))
}
