//! What a key is, and finding the one that someone typed.

use std::borrow::Cow;
use std::fmt::{self, Display};

use lockwork_core::{Error, ModelName, Result};
use toml_edit::Value;

use super::{Config, DECLARATIONS, invalid};

/// The one placeholder that may hold dots.
const MODEL: &str = "<provider/id>";
const PROVIDER: &str = "<name>";
const HIDDEN: &str = "***";

/// Completes "must be …". It never repeats the value, which may be a misplaced secret.
pub(super) type Expected = Cow<'static, str>;
type Apply = fn(&mut Config, &Given) -> Result<(), Expected>;

pub struct Declaration {
    /// Dotted, with placeholders in `<>`.
    pub pattern: &'static str,
    pub kind: Kind,
    pub about: &'static str,
    pub default: Option<fn() -> String>,
    /// An environment variable that outranks the file.
    pub variable: Option<&'static str>,
    apply: Apply,
}

/// How a value is written and shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Number,
    /// A list in the file, and joined by this elsewhere.
    List(char),
    Url,
    Secret,
}

/// A declared key, with a name for each of its placeholders.
pub struct Key {
    pub declaration: &'static Declaration,
    names: Vec<String>,
}

/// A value on its way into a [`Config`].
pub(super) struct Given<'a> {
    pub names: &'a [String],
    /// Trimmed, and not empty.
    pub text: &'a str,
}

impl Declaration {
    pub(super) const fn new(
        pattern: &'static str,
        kind: Kind,
        about: &'static str,
        apply: Apply,
    ) -> Self {
        Self { pattern, kind, about, default: None, variable: None, apply }
    }

    pub(super) const fn defaults_to(self, default: fn() -> String) -> Self {
        Self { default: Some(default), ..self }
    }

    pub(super) const fn outranked_by(self, variable: &'static str) -> Self {
        Self { variable: Some(variable), ..self }
    }

    /// Each part of the pattern beside what was typed in its place, if the parts line up.
    fn aligned(&self, typed: &str) -> Option<Vec<(&'static str, String)>> {
        let mut rest: Vec<&str> = typed.trim().split('.').collect();
        let spare = rest.len().checked_sub(self.pattern.split('.').count())?;
        let take = |part| {
            let taken: Vec<&str> = rest.drain(..=if part == MODEL { spare } else { 0 }).collect();
            (part, taken.join(".").trim_matches(['"', '\'', ' ']).to_owned())
        };
        let pairs = self.pattern.split('.').map(take).collect();
        rest.is_empty().then_some(pairs)
    }

    /// The key of this pattern that is most like `typed`, and how far from it that is.
    fn likeness(&self, typed: &str) -> (usize, String) {
        let filled = self.aligned(typed).map(|pairs| {
            let parts =
                pairs.iter().map(|(part, typed)| if is_open(part) { typed.as_str() } else { part });
            parts.collect::<Vec<_>>().join(".")
        });
        let key = filled.unwrap_or_else(|| self.pattern.to_owned());
        let (ours, theirs) = (folded(self.pattern), folded(typed));
        let (our_start, our_end) = ours.rsplit_once('.').unwrap_or_default();
        let their_end = theirs.rsplit('.').next().unwrap_or_default();
        // The right word in the wrong section, or half of the word, is a near miss too.
        let same_section = our_start.split('.').next() == theirs.split('.').next();
        let by_word = match our_end.contains(their_end) && their_end.len() > 2 {
            true => 1 + usize::from(our_end != their_end) + 2 * usize::from(!same_section),
            false => usize::MAX,
        };
        (strsim::damerau_levenshtein(&folded(&key), &theirs).min(by_word), key)
    }
}

impl Key {
    pub fn parse(typed: &str) -> Result<Self> {
        let matching = |declaration: &'static Declaration| {
            let pairs = declaration.aligned(typed)?;
            let (open, fixed): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|it| is_open(it.0));
            let is_match = fixed.iter().all(|(part, typed)| folded(part) == folded(typed));
            is_match.then_some((declaration, open))
        };
        // Every launch parses every key in the file, and this spares it most of the comparing.
        let section = folded(typed.trim().split('.').next().unwrap_or_default());
        let mut candidates = DECLARATIONS.iter().filter(|it| it.pattern.starts_with(&section));
        let (declaration, open) = candidates.find_map(matching).ok_or_else(|| unknown(typed))?;
        for (placeholder, name) in &open {
            check_name(placeholder, name)?;
        }
        Ok(Self { declaration, names: open.into_iter().map(|(_, name)| name).collect() })
    }

    /// The parts of its path in the file.
    pub fn path(&self) -> Vec<&str> {
        let mut names = self.names.iter().map(String::as_str);
        let parts = self.declaration.pattern.split('.');
        parts.map(|part| if is_open(part) { names.next().unwrap_or(part) } else { part }).collect()
    }

    /// Whether `typed` is a spelling of this key.
    pub fn is(&self, typed: &str) -> bool {
        Self::parse(typed).is_ok_and(|other| other == *self)
    }

    pub fn apply(&self, config: &mut Config, value: &Value) -> Result<()> {
        let kind = self.declaration.kind;
        let is_list = matches!(kind, Kind::List(_));
        let applied = match kind.text_of(value).as_deref().map(str::trim) {
            None => Err(if is_list { "a list of texts" } else { "one value" }.into()),
            Some("") if !is_list => Err("given a value, or unset".into()),
            Some(text) => (self.declaration.apply)(config, &Given { names: &self.names, text }),
        };
        applied.map_err(|expected| {
            let key = lockwork_core::shell_quoted(&self.to_string());
            invalid(
                format!("{self} must be {expected}"),
                format!("lockwork config set {key} <value>, or lockwork config unset {key}"),
            )
        })
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.declaration.pattern == other.declaration.pattern
            && self
                .names
                .iter()
                .zip(&other.names)
                .all(|(a, b)| a.to_lowercase() == b.to_lowercase())
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path().join("."))
    }
}

impl Kind {
    /// What the file holds for `text`.
    pub fn value_of(self, text: &str) -> Value {
        let text = text.trim();
        match (self, text.parse::<i64>(), text.parse::<f64>()) {
            (Self::Number, Ok(whole), _) => whole.into(),
            (Self::Number, _, Ok(fraction)) => fraction.into(),
            (Self::List(separator), ..) => {
                text.split(separator).map(str::trim).filter(|it| !it.is_empty()).collect()
            }
            _ => text.into(),
        }
    }

    /// `value` as it may be printed.
    pub fn shown(self, value: &Value) -> String {
        let text = self.text_of(value).unwrap_or_default();
        match self {
            Self::Secret => HIDDEN.to_owned(),
            Self::Url => match text.trim().parse::<lockwork_model::HttpUrl>() {
                Ok(url) => url.redacted(),
                Err(_) => HIDDEN.to_owned(),
            },
            Self::Text | Self::Number | Self::List(_) => text.trim().to_owned(),
        }
    }

    pub(super) fn hides(self, value: &Value) -> bool {
        self.shown(value).contains(HIDDEN)
    }

    fn text_of(self, value: &Value) -> Option<String> {
        match value {
            Value::String(text) => Some(text.value().clone()),
            Value::Integer(number) => Some(number.value().to_string()),
            Value::Float(number) => Some(number.value().to_string()),
            Value::Boolean(flag) => Some(flag.value().to_string()),
            Value::Datetime(date) => Some(date.value().to_string()),
            Value::Array(items) if let Self::List(separator) = self => {
                let items = items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?;
                Some(items.join(&separator.to_string()))
            }
            Value::Array(_) | Value::InlineTable(_) => None,
        }
    }
}

fn is_open(part: &str) -> bool {
    part.starts_with('<')
}

/// `maxSteps`, `max_steps` and `MAX-STEPS` are one word.
pub(super) fn folded(word: &str) -> String {
    word.to_lowercase().replace(['_', '-'], "")
}

fn check_name(placeholder: &str, name: &str) -> Result<()> {
    let is_word = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let (is_valid, what, hint) = match placeholder {
        MODEL => (
            name.parse::<ModelName>().is_ok_and(|name| is_word(&name.provider)),
            "a model",
            "write it as provider/id, as in models.openai/gpt-5.5.inputPrice",
        ),
        PROVIDER => (is_word(name), "a provider", "use letters, digits, `-` and `_`"),
        _ => (is_word(name), "a header", "use letters, digits, `-` and `_`"),
    };
    if is_valid { Ok(()) } else { Err(invalid(format!("`{name}` cannot name {what}"), hint)) }
}

fn unknown(typed: &str) -> Error {
    let likenesses = DECLARATIONS.iter().map(|declaration| declaration.likeness(typed));
    let (_, nearest) = likenesses.min_by_key(|(distance, _)| *distance).unwrap_or_default();
    invalid(
        format!("there is no key `{typed}`"),
        format!("the nearest is {nearest}; `lockwork config list` shows them all"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_is_answered_with_the_key_that_was_meant() {
        for (typed, meant) in [
            ("run.modle", "run.model"),
            ("model", "run.model"),
            ("reviewer.model", "review.model"),
            ("max-steps", "run.maxSteps"),
            ("run.maxRunning", "machine.maxRunning"),
            ("provider.corp.wire", "providers.corp.wire"),
            ("providers.corp.url", "providers.corp.baseUrl"),
            ("providers.corp.apiKey", "providers.corp.key"),
            ("providers.corp.header.X-Team", "providers.corp.headers.X-Team"),
            ("models.corp/a/b-1.5.input", "models.corp/a/b-1.5.inputPrice"),
        ] {
            let hint = Key::parse(typed).err().unwrap().hint;
            assert!(hint.starts_with(&format!("the nearest is {meant};")), "{typed}: {hint}");
        }
    }

    #[test]
    fn every_key_is_documented_and_accepts_its_default() {
        let manual = include_str!("../../../../docs/configuration.md");
        for declaration in DECLARATIONS {
            let Declaration { pattern, kind, default, .. } = declaration;
            assert!(manual.contains(&format!("`{pattern}`")), "{pattern}");
            if let Some(default) = default {
                let key = Key::parse(&pattern.replace(PROVIDER, "corp")).unwrap();
                assert_eq!(key.apply(&mut Config::default(), &kind.value_of(&default())), Ok(()));
            }
        }
    }
}
