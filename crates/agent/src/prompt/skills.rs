//! The repository's skills. They are only listed, so nothing that one declares is ever run.

use futures::future;
use lockwork_core::{Result, cleaned, inert_line, shortened};
use lockwork_guest::{Guest, GuestError, LineRange, Listing};
use serde::Deserialize;

/// Each may have a folder `skills`, with a folder for each.
const HOMES: [&str; 4] = [".agents", ".claude", ".codex", ".pi"];
const MAX_SKILLS: usize = 100;
const MAX_DESCRIPTION_CHARS: usize = 400;
const HEAD: LineRange =
    LineRange { first_line: 1, max_lines: 200, max_bytes: 16_000, max_line_bytes: 4000 };

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct FrontMatter {
    description: String,
    disable_model_invocation: bool,
}

impl FrontMatter {
    fn of(text: &str) -> Self {
        let yaml = text.strip_prefix("---").and_then(|rest| rest.split("\n---").next());
        let Some(yaml) = yaml else { return Self::default() };
        // A description such as `Use when: …` is not YAML, and people write it all the same.
        serde_saphyr::from_str(yaml).unwrap_or_else(|_| {
            let value = |key| yaml.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
            Self {
                description: value("description:").unwrap_or_default().into(),
                disable_model_invocation: value("disable-model-invocation:")
                    .is_some_and(|it| it.eq_ignore_ascii_case("true")),
            }
        })
    }
}

/// For the system prompt. `top` is the listing of the repository's top.
pub(super) async fn section(guest: &Guest, top: &Listing) -> Result<Option<String>> {
    let mut skills = Vec::<(String, String)>::new();
    for home in HOMES.iter().filter(|home| top.entries.iter().any(|it| it.name == **home)) {
        let folder = format!("{home}/skills");
        let listing = if_there(guest.list_directory(&folder, MAX_SKILLS).await)?;
        for name in listing.iter().flat_map(|it| &it.entries).map(|it| it.name.to_string()) {
            if skills.len() < MAX_SKILLS && skills.iter().all(|(known, _)| *known != name) {
                skills.push((name.clone(), format!("{folder}/{name}/SKILL.md")));
            }
        }
    }
    let lines = future::try_join_all(skills.iter().map(|(_, path)| line_for(guest, path))).await?;
    let lines = String::from_iter(lines.into_iter().flatten());
    Ok((!lines.is_empty()).then(|| {
        format!(
            "# The repository's skills\n\nEach of these files says how something is done here. Read \
             one when your task calls for it.\n\n{lines}"
        )
    }))
}

async fn line_for(guest: &Guest, path: &str) -> Result<Option<String>> {
    let Some(file) = if_there(guest.read_lines(path, HEAD).await)? else { return Ok(None) };
    let text = cleaned(&String::from_iter(file.lines.iter().map(|it| format!("{}\n", it.text))));
    let FrontMatter { description, disable_model_invocation } = FrontMatter::of(&text);
    let description = Vec::from_iter(description.split_whitespace()).join(" ");
    let line = format!("- {path}: {}", shortened(&description, MAX_DESCRIPTION_CHARS));
    Ok((!disable_model_invocation)
        .then(|| format!("{}\n", inert_line(line.trim_end_matches([':', ' '])))))
}

fn if_there<T>(read: Result<T, GuestError>) -> Result<Option<T>> {
    match read {
        Ok(found) => Ok(Some(found)),
        Err(GuestError::Failed(_)) => Ok(None),
        Err(GuestError::Gone(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::FrontMatter;

    #[test]
    fn front_matter_that_is_not_quite_yaml_still_counts() {
        let text = "---\ndescription: Use when: asked\ndisable-model-invocation: true\n---\nText";
        let FrontMatter { description, disable_model_invocation } = FrontMatter::of(text);
        assert_eq!((&*description, disable_model_invocation), ("Use when: asked", true));
    }
}
