use std::fs::File;
use std::io::{ErrorKind, Write};

use lockwork_core::{Code, Error, Result, inert_line};
use lockwork_engine::{REPO_CONFIG_FILE, starter_config};
use lockwork_workspace::Files;
use serde_json::json;

use crate::host;
use crate::terminal::{self, Format};

pub async fn run(format: Format) -> Result<()> {
    let folder = host::repository_top().await?;
    let (path, text) = (folder.join(REPO_CONFIG_FILE), starter_config(&Files::of_folder(folder)));
    let shown = path.display().to_string();
    File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |cause| {
            let (message, hint) = match cause.kind() {
                ErrorKind::AlreadyExists => {
                    (format!("{shown} exists already"), "edit it, or remove it to start again")
                }
                _ => {
                    (format!("could not write {shown}: {cause}"), "run it in a folder of your own")
                }
            };
            Error::new(Code::InvalidRequest, inert_line(&message), hint)
        },
    )?;
    if let Format::Json = format {
        return terminal::print_json(&json!({"path": shown, "text": text}));
    }
    terminal::print_lines(text.lines().map(|line| inert_line(line).into_owned()))?;
    terminal::tell(format_args!("\nWrote {}. Runs from here use it at once.", inert_line(&shown)));
    Ok(())
}
