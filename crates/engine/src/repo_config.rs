//! A repository's own settings. They come from the user's checkout or the base branch, and never
//! from a workspace.

mod pull_request;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;

use lockwork_broker::{HostRule, Mode};
use lockwork_core::{Code, Error, Result, RunSpec, inert_line, shortened};
use lockwork_directory::NetworkBound;
use lockwork_gate::AllowBinary;
use lockwork_workspace::{Files, Mirror, ObjectId};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

pub(crate) use self::pull_request::PullRequestConfig;
use crate::start::own_tree;

pub const FILE_NAME: &str = ".lockwork.yml";
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct RepoConfig {
    /// `None` leaves it to detection.
    pub(crate) setup: Option<Vec<String>>,
    pub(crate) verify: Verify,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) image: Option<String>,
    pub(crate) network_mode: Mode,
    pub(crate) allowed_hosts: Vec<HostRule>,
    pub(crate) allow_binary: AllowBinary,
    pub(crate) pull_request: PullRequestConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Verify {
    pub commands: Vec<String>,
    /// A failure fails the run, rather than only being reported.
    pub required: bool,
}

/// An unknown key is a mistake: a misspelt one would otherwise do nothing, silently.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    setup: Option<List<String>>,
    verify: Option<Verify>,
    env: Option<BTreeMap<Variable, String>>,
    image: Option<String>,
    network: Option<NetworkSection>,
    gate: Option<GateSection>,
    pull_request: Option<PullRequestConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VerifySection {
    run: List<String>,
    #[serde(default)]
    required: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkSection {
    mode: Option<Mode>,
    allow: Option<List<HostRule>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateSection {
    allow_binary: Option<Globs>,
}

#[derive(Deserialize)]
#[serde(try_from = "List<String>")]
struct Globs(AllowBinary);

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct Variable(String);

/// A list, or its only item.
struct List<T>(Vec<T>);

impl RepoConfig {
    /// From a folder of the user's own. `None` if it has no such file.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE_NAME);
        let read = || {
            // A cloned repository could link it to any file of the user's.
            if !path.symlink_metadata()?.is_file() {
                return Err(io::Error::other("it is a link or a folder"));
            }
            let mut bytes = Vec::new();
            fs::File::open(&path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
        };
        match read() {
            Ok(bytes) => Self::parse(&bytes).map(Some),
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                refuse_near_miss(&Files::of_folder(folder.to_owned())).map(|()| None)
            }
            Err(cause) => Err(invalid("", cause, "make it an ordinary file that you can read")),
        }
    }

    /// The settings that hold for a run on `base`.
    pub(crate) fn of(spec: &RunSpec, mirror: &Mirror, base: ObjectId) -> Result<Self> {
        match own_tree(spec) {
            Some(tree) => Ok(Self::read(tree.path())?.unwrap_or_default()),
            None => Self::at(mirror, base),
        }
    }

    /// `commit` is one of a base branch.
    pub(crate) fn at(mirror: &Mirror, commit: ObjectId) -> Result<Self> {
        let files = Files::of_commit(mirror, commit)?;
        match files.read(FILE_NAME)? {
            Some(bytes) => Self::parse(&bytes),
            None => refuse_near_miss(&files).map(|()| Self::default()),
        }
    }

    pub(crate) fn image_for(&self, spec: &RunSpec) -> Option<String> {
        spec.image.clone().or_else(|| self.image.clone())
    }

    /// Returns whether it asked for more than `bound`.
    pub(crate) fn narrow_network(&mut self, bound: NetworkBound) -> bool {
        let narrowed = match (bound, self.network_mode) {
            (NetworkBound::None, _) => Mode::None,
            (NetworkBound::Restricted, Mode::Open) => Mode::Restricted,
            (_, asked) => asked,
        };
        std::mem::replace(&mut self.network_mode, narrowed) != narrowed
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            return Err(invalid("", "it is over 64 KiB", "move long commands into a script"));
        }
        // The parser bounds depth and aliases by default, and follows a byte-order mark.
        let file: Option<File> = serde_saphyr::from_reader(bytes).map_err(|fault| {
            let place = fault.location().map(|at| format!(":{}:{}", at.line(), at.column()));
            let (fault, advice) = explained(fault.without_snippet());
            invalid(&place.unwrap_or_default(), fault, &advice)
        })?;
        let File { setup, verify, env, image, network, gate, pull_request } =
            file.unwrap_or_default();
        let NetworkSection { mode, allow } = network.unwrap_or_default();
        Ok(Self {
            setup: setup.map(|commands| commands.0),
            verify: verify.unwrap_or_default(),
            env: env.into_iter().flatten().map(|(name, value)| (name.0, value)).collect(),
            image,
            network_mode: mode.unwrap_or_default(),
            allowed_hosts: allow.map(|hosts| hosts.0).unwrap_or_default(),
            pull_request: pull_request.unwrap_or_default(),
            allow_binary: gate
                .and_then(|gate| gate.allow_binary)
                .map(|globs| globs.0)
                .unwrap_or_default(),
        })
    }
}

/// Settings that are silently ignored could be a required check, or a closed network.
fn refuse_near_miss(files: &Files) -> Result<()> {
    let is_near = |name: &String| {
        let name = name.to_lowercase();
        [".lockwork.yml", ".lockwork.yaml", ".lockwork.yml.txt"].contains(&name.as_str())
    };
    let Some(name) = files.names("").into_iter().find(is_near) else { return Ok(()) };
    let fault = format!("`{name}` is there instead, and would not be read");
    Err(invalid("", fault, &format!("make it an ordinary file named {FILE_NAME}")))
}

/// The fault without its place, and what to do.
pub fn explained(fault: &serde_saphyr::Error) -> (String, String) {
    let text = fault.to_string();
    let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(text, _)| text);
    if let serde_saphyr::Error::SerdeUnknownField { field, expected, .. } = fault {
        let distance = |key: &&&str| strsim::damerau_levenshtein(&field.to_lowercase(), key);
        if let Some(key) = expected.iter().min_by_key(distance) {
            return (text.to_owned(), format!("the nearest valid key is `{key}`"));
        }
    }
    let (text, advice) = match text.split_once(", set DuplicateKeyPolicy") {
        Some((text, _)) => (text, "remove one of the two"),
        None if text.contains("tab") => (text, "indent with spaces"),
        None => (text, "correct the file; a value that starts with * or holds `: ` needs quotes"),
    };
    (text.to_owned(), advice.to_owned())
}

fn invalid(place: &str, fault: impl Display, hint: &str) -> Error {
    let message =
        format!("{FILE_NAME}{place}: {}", shortened(&inert_line(&fault.to_string()), 300));
    Error::new(Code::InvalidConfig, message, hint)
}

impl TryFrom<List<String>> for Globs {
    type Error = String;

    fn try_from(globs: List<String>) -> Result<Self, String> {
        AllowBinary::new(globs.0).map(Self).map_err(|fault| fault.to_string())
    }
}

impl TryFrom<String> for Variable {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_name {
            Ok(Self(name))
        } else {
            Err(format!("`{name}` is not the name of a variable"))
        }
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: FromStr<Err: Display>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a list of texts")
    }

    fn visit_str<E: de::Error>(self, item: &str) -> Result<List<T>, E> {
        Ok(List(vec![parsed(item)?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<List<T>, A::Error> {
        let items = Vec::<String>::deserialize(SeqAccessDeserializer::new(list))?;
        items.iter().map(|item| parsed(item)).collect::<Result<_, _>>().map(List)
    }
}

fn parsed<T: FromStr<Err: Display>, E: de::Error>(item: &str) -> Result<T, E> {
    item.parse().map_err(|why| E::custom(format!("`{item}`: {why}")))
}

impl<'de> Deserialize<'de> for Verify {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(VerifyVisitor)
    }
}

struct VerifyVisitor;

impl<'de> Visitor<'de> for VerifyVisitor {
    type Value = Verify;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a command, a list of commands, or {run: …, required: true}")
    }

    fn visit_str<E: de::Error>(self, command: &str) -> Result<Verify, E> {
        Ok(Verify { commands: vec![command.to_owned()], required: false })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Verify, A::Error> {
        Ok(Verify {
            commands: Vec::deserialize(SeqAccessDeserializer::new(list))?,
            required: false,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Verify, A::Error> {
        let VerifySection { run, required } =
            Deserialize::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Verify { commands: run.0, required })
    }
}

#[cfg(test)]
mod tests {
    use lockwork_core::RepoPath;

    use super::*;

    fn allows_png(text: &str) -> bool {
        RepoConfig::parse(text.as_bytes()).unwrap().allow_binary.covers(&RepoPath::new("a/b.png"))
    }

    #[test]
    fn a_glob_or_a_list_is_read_and_nothing_is_required() {
        for text in [
            "gate: {allow_binary: '*.png'}",
            "\u{feff}# é\r\ngate:\r\n  allow_binary:\r\n    - fonts/\r\n    - a/*.png # shots\r\n",
        ] {
            assert!(allows_png(text), "{text}");
        }
        for text in ["", "\u{feff}", "# later\n", "---\n", "gate:\n", "gate:\n  allow_binary: []"] {
            assert!(!allows_png(text), "{text}");
        }
    }

    #[test]
    fn verify_has_three_forms_and_a_variable_is_read_as_it_was_typed() {
        for (text, commands, required) in [
            ("verify: make", &["make"][..], false),
            ("verify:\r\n  - make\r\n  - true # é\r\n", &["make", "true"], false),
            ("verify: {run: make, required: true}", &["make"], true),
        ] {
            let verify = RepoConfig::parse(text.as_bytes()).unwrap().verify;
            assert_eq!((verify.commands == commands, verify.required), (true, required), "{text}");
        }
        let env = RepoConfig::parse(b"env: {A: 1.10, B: no}").unwrap().env;
        assert_eq!(Vec::from_iter(env.values()), ["1.10", "no"]);
    }

    #[test]
    fn a_mistake_is_told_with_its_place() {
        for (text, start, cause) in [
            ("gate:\n  allow_binaries: a", ":2:3: ", "allow_binaries"),
            ("gate:\n  allow_binary: *.png", ":2:17: ", "anchor"),
            ("gate:\n  allow_binary: 'a/[.png'", ":2:", "not a glob"),
            ("gate:\n  allow_binary: true", ":2:", "text or a list"),
            ("verify: {run: a, requird: true}", ":1:", "requird"),
            ("env:\n  A B: c", ":2:", "not the name"),
            ("network: {allow: ['a b']}", ":1:", "a b"),
            ("gate: {}\ngate: {}", ":2:1: ", "duplicate"),
            (&"#".repeat(MAX_BYTES + 1), ": ", "over 64 KiB"),
        ] {
            let Error { code, message, .. } = RepoConfig::parse(text.as_bytes()).unwrap_err();
            assert_eq!(code, Code::InvalidConfig);
            assert!(message.starts_with(&format!("{FILE_NAME}{start}")), "{message}");
            assert!(message.contains(cause), "{message}");
            assert!(!message.contains(" at line ") && !message.contains("Policy"), "{message}");
        }
    }
}
