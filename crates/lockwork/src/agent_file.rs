//! An agent as a Markdown file: YAML front matter, then its system prompt.

use std::path::Path;

use lockwork_core::{Code, Error, ModelName, Result, RuntimeName, shortened};
use lockwork_directory::NewAgent;
use serde::Deserialize;

use crate::input;

const FENCE: &str = "---";
/// The API's fields, with the shorter keys that a file may have for them.
const SHORT_KEYS: [(&str, &str); 4] = [
    ("modelSpec", "model"),
    ("toolKeys", "tools"),
    ("skillRefs", "skills"),
    ("mcpConnectionId", "mcp"),
];

pub struct AgentFile {
    pub agent: NewAgent,
    name: String,
    /// From the file's first line, so that its lines have the file's numbers.
    front_matter: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct FrontMatter {
    key: Option<String>,
    name: Option<String>,
    description: Option<String>,
    #[serde(alias = "modelSpec")]
    model: Option<ModelName>,
    #[serde(alias = "toolKeys")]
    tools: Option<Names>,
    #[serde(alias = "skillRefs")]
    skills: Option<Names>,
    runtime: Option<RuntimeName>,
    #[serde(alias = "mcpConnectionId")]
    mcp: Option<String>,
    launchable: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of names, or names with commas between them")]
enum Names {
    List(Vec<String>),
    Line(String),
}

impl AgentFile {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy().into_owned();
        let invalid = |line: Option<u64>, fault: &str, hint: &str| {
            let place = line.map(|line| format!(":{line}")).unwrap_or_default();
            Error::new(
                Code::InvalidConfig,
                format!("{name}{place}: {}", shortened(fault, 300)),
                hint,
            )
        };
        let text = input::file(path)?.replace("\r\n", "\n").replace('\r', "\n");
        let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines());
        let first = lines.iter().position(|line| !line.trim().is_empty());
        let (front_matter, body) = match first.filter(|&first| lines[first].trim() == FENCE) {
            None => (String::new(), &lines[..]),
            Some(first) => {
                let inner = &lines[first + 1..];
                let end =
                    inner.iter().position(|line| line.trim_end() == FENCE).ok_or_else(|| {
                        invalid(
                            Some(first as u64 + 1),
                            "the front matter never ends",
                            "close it with a line of ---",
                        )
                    })?;
                ("\n".repeat(first + 1) + &inner[..end].join("\n"), &inner[end + 1..])
            }
        };
        let front: Option<FrontMatter> =
            serde_saphyr::from_str(&front_matter).map_err(|fault| {
                let (message, hint) = lockwork_engine::explain_yaml(fault.without_snippet());
                invalid(fault.location().map(|at| at.line()), &message, &hint)
            })?;
        let (front, system_prompt) = (front.unwrap_or_default(), body.join("\n"));
        if system_prompt.trim().is_empty() {
            return Err(invalid(
                None,
                "there is no system prompt",
                "write it below the front matter",
            ));
        }
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let agent = NewAgent {
            key: front.key.unwrap_or_else(stem),
            name: front.name,
            description: front.description,
            system_prompt,
            model_spec: front.model,
            tool_keys: front.tools.map(Vec::from),
            skill_refs: front.skills.map(Vec::from),
            runtime: front.runtime,
            mcp_connection_id: front.mcp,
            launchable: front.launchable,
            ..NewAgent::default()
        };
        Ok(Self { agent, name, front_matter })
    }

    /// Adds the file and the line to the library's complaint about a field.
    pub fn placed(&self, error: Error) -> Error {
        let field = error.message.strip_prefix('`').and_then(|rest| rest.split('`').next());
        let Some(field) = field else { return error };
        let sets_it = |line: &str| {
            let key = line.split(':').next().unwrap_or_default().trim_end();
            key == field || SHORT_KEYS.contains(&(field, key))
        };
        let line = self.front_matter.lines().position(sets_it);
        let place = line.map(|index| format!(":{}", index + 1)).unwrap_or_default();
        let hint = match (field, line) {
            ("key", None) => "rename the file, or give `key` in its front matter".to_owned(),
            _ => error.hint,
        };
        Error::new(error.code, format!("{}{place}: {}", self.name, error.message), hint)
    }
}

impl From<Names> for Vec<String> {
    fn from(names: Names) -> Self {
        match names {
            Names::List(names) => names,
            Names::Line(line) => {
                line.split([',', ' ']).filter(|it| !it.is_empty()).map(str::to_owned).collect()
            }
        }
    }
}
