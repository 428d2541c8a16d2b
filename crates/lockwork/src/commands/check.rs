use lockwork_core::{Result, inert_line};
use lockwork_engine::{REPO_CONFIG_FILE, RepoConfig, SetUpPlan};
use lockwork_workspace::Files;
use serde_json::json;

use crate::host;
use crate::terminal::{self, Format};

pub async fn run(format: Format) -> Result<()> {
    let folder = host::repository_top().await?;
    let (config, path) = (RepoConfig::read(&folder)?, folder.join(REPO_CONFIG_FILE));
    let (exists, path) = (config.is_some(), path.display().to_string());
    let SetUpPlan { commands, detected, .. } =
        SetUpPlan::new(&config.unwrap_or_default(), &Files::of_folder(folder));
    if let Format::Json = format {
        let setup = json!({"commands": commands, "detected": detected});
        return terminal::print_json(&json!({"path": path, "exists": exists, "setup": setup}));
    }
    let verdict = match exists {
        true => format!("{path} is valid."),
        false => format!("There is no {path}, so the defaults hold."),
    };
    let guesses = commands.iter().filter(|_| detected).map(|it| format!("Detected set-up: {it}"));
    let lines = [verdict].into_iter().chain(guesses);
    terminal::print_lines(lines.map(|line| inert_line(&line).into_owned()))
}
