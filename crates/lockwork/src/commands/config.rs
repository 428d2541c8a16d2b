mod platform;

use std::io::{self, Read};

use clap::Subcommand;
use lockwork_core::{Code, Error, Result, inert_line};
use serde::Serialize;

use self::platform::Scope;
use crate::config::{Config, DECLARATIONS, Declaration, Document, Key, Kind};
use crate::host::Host;
use crate::terminal::style::{BOLD, DIM, PLAIN, paint};
use crate::terminal::{self, Format, note};

const MAX_VALUE_BYTES: u64 = 64 << 10;
/// A longer value pushes its own remark aside, and not everyone's.
const VALUE_COLUMN: usize = 12;

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Print the value that a key has; a secret prints as ***
    Get {
        key: String,
        #[command(flatten)]
        scope: Scope,
    },
    /// Write a key to the config file; workspace.* and github.* go to the platform
    Set {
        key: String,
        /// - reads it from standard input, which keeps a secret out of the shell's history
        #[arg(allow_hyphen_values = true)]
        value: String,
        #[command(flatten)]
        scope: Scope,
    },
    /// Give a key its default again
    Unset {
        key: String,
        #[command(flatten)]
        scope: Scope,
    },
    /// Print every key with its value or default
    List {
        #[command(flatten)]
        scope: Scope,
    },
}

/// A key, and the value that is in force.
#[derive(Serialize)]
struct Setting {
    key: String,
    value: serde_json::Value,
    source: Source,
    /// The variable that outranks the file.
    variable: Option<&'static str>,
    description: &'static str,
    #[serde(skip)]
    text: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    Environment,
    File,
    Platform,
    Default,
}

pub async fn run(command: ConfigCommand, format: Format) -> Result<()> {
    let host = Host::new()?;
    let file = host.config_file();
    let checked = || file.read().and_then(|document| Config::read(&document).map(|_| document));
    match command {
        ConfigCommand::Get { key, scope } => {
            let setting = match scope.platform_key(&key)? {
                Some(key) => key.get(&host).await?,
                None => Setting::of(&Key::parse(&key)?, &checked()?, &host),
            };
            match format {
                Format::Json => terminal::print_json(&setting),
                Format::Text => {
                    terminal::print_lines(setting.text.map(|it| inert_line(&it).into()))
                }
            }
        }
        ConfigCommand::Set { key, value, scope } => {
            let text = || if value == "-" { read_value() } else { Ok(value) };
            if let Some(key) = scope.platform_key(&key)? {
                return key.put(&host, Some(&text()?), format).await;
            }
            let (key, text) = (Key::parse(&key)?, text()?);
            let value = key.declaration.kind.value_of(&text);
            key.apply(&mut Config::default(), &value)?;
            let document = file.edit(|document| document.set(&key, value))?;
            report_edit(Some(&key), &document, &host, format)
        }
        ConfigCommand::Unset { key, scope } => {
            if let Some(key) = scope.platform_key(&key)? {
                return key.put(&host, None, format).await;
            }
            let document = file.edit(|document| document.unset(&key))?;
            report_edit(Key::parse(&key).ok().as_ref(), &document, &host, format)
        }
        ConfigCommand::List { scope } => {
            let mut settings =
                if scope.is_given() { Vec::new() } else { every_setting(&checked()?, &host) };
            match scope.settings(&host).await {
                Ok(platform) => settings.extend(platform),
                Err(error) if scope.is_given() => return Err(error),
                Err(error) => {
                    note(&format!("the platform's settings are left out: {}", error.message))
                }
            }
            match format {
                Format::Json => terminal::print_json(&settings),
                Format::Text => {
                    if !scope.is_given() {
                        terminal::tell(paint(DIM, &inert_line(&file.path().to_string_lossy())));
                    }
                    print_table(&settings)
                }
            }
        }
    }
}

impl Setting {
    fn of(key: &Key, document: &Document, host: &Host) -> Self {
        let entry = document.entries().iter().find(|entry| key.is(&entry.key()));
        let written = entry.map(|entry| key.declaration.kind.shown(&entry.value));
        Self::new(key.to_string(), key.declaration, written, host)
    }

    fn new(key: String, declaration: &Declaration, written: Option<String>, host: &Host) -> Self {
        let Declaration { kind, about, default, variable, .. } = *declaration;
        let (source, text) = match (variable.and_then(|name| host.variable(name)), written) {
            (Some(text), _) => (Source::Environment, Some(text.to_owned())),
            (None, Some(text)) => (Source::File, Some(text)),
            (None, None) => (Source::Default, default.map(|default| default())),
        };
        let json = |text: &str| match (kind, text.parse::<serde_json::Number>()) {
            (Kind::Number, Ok(number)) => number.into(),
            (Kind::List(separator), _) => {
                text.split(separator).filter(|it| !it.is_empty()).collect()
            }
            _ => text.into(),
        };
        let value = text.as_deref().map_or(serde_json::Value::Null, json);
        Self { key, value, source, variable, description: about, text }
    }
}

/// The fixed keys, then the providers and models in the file, then the patterns for more of them.
fn every_setting(document: &Document, host: &Host) -> Vec<Setting> {
    let (mut fixed, mut patterns) = (Vec::new(), Vec::new());
    for declaration @ Declaration { pattern, .. } in DECLARATIONS {
        match Key::parse(pattern) {
            Ok(key) => fixed.push(Setting::of(&key, document, host)),
            Err(_) => patterns.push(Setting::new((*pattern).to_owned(), declaration, None, host)),
        }
    }
    let written = document.entries().iter().filter_map(|entry| Key::parse(&entry.key()).ok());
    let named = written.filter(|key| key.to_string() != key.declaration.pattern);
    fixed.extend(named.map(|key| Setting::of(&key, document, host)));
    fixed.append(&mut patterns);
    fixed
}

fn print_table(settings: &[Setting]) -> Result<()> {
    let width = settings.iter().map(|setting| setting.key.chars().count()).max().unwrap_or(0);
    terminal::print_lines(settings.iter().map(|setting| {
        let (style, remark) = match setting.source {
            Source::Environment => (BOLD, format!("from {}", setting.variable.unwrap_or_default())),
            Source::File => (BOLD, "from the file".to_owned()),
            Source::Platform => (BOLD, "set on the platform".to_owned()),
            Source::Default => (PLAIN, setting.description.to_owned()),
        };
        let (key, value) = (inert_line(&setting.key), setting.text.as_deref().unwrap_or("-"));
        let row = format!("{key:width$}  {:VALUE_COLUMN$}", inert_line(value));
        format!("{}  {}", paint(style, &row), paint(DIM, &remark))
    }))
}

/// An edit succeeds beside other mistakes, or they could not be mended one at a time.
fn report_edit(key: Option<&Key>, document: &Document, host: &Host, format: Format) -> Result<()> {
    let setting = key.map(|key| Setting::of(key, document, host));
    if let Some(Setting { source: Source::Environment, variable: Some(name), .. }) = &setting {
        note(&format!("{name} is set, and outranks the file"));
    }
    if let Err(mistake) = Config::read(document) {
        note(&format!("{} ({})", mistake.message, mistake.hint));
    }
    if format == Format::Json { terminal::print_json(&setting) } else { Ok(()) }
}

fn read_value() -> Result<String> {
    let refused = |why: String| {
        let message = format!("the value on standard input cannot be read: {why}");
        Error::new(Code::InvalidConfig, message, "send one line of UTF-8 text")
    };
    let text = io::read_to_string(io::stdin().take(MAX_VALUE_BYTES + 1));
    let text = text.map_err(|cause| refused(cause.to_string()))?;
    if text.len() as u64 > MAX_VALUE_BYTES {
        return Err(refused(format!("it is over {} KiB", MAX_VALUE_BYTES >> 10)));
    }
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
