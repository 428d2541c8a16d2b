//! Two real runs on a sample repository. Only the model is scripted.

mod script;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use lockwork_core::{Code, Context, Deliver, GateOutcome, Result};
use lockwork_engine::Choices;
use lockwork_workspace::Git;

use self::script::{FILES, SCENES, Scripted};
use crate::backend::{Backend, Local, Order, Task};
use crate::host::Host;
use crate::terminal::{self, Format, report};

pub async fn run(format: Format) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("lockwork-demo-").tempdir();
    let folder = folder.context(Code::WorkspaceFailed, "make a folder for the demo")?;
    let repository = folder.path().join("greeter");
    make_repository(&repository).await?;
    let host = Host::with_home(&folder.path().join("home"));

    terminal::tell(
        "The model in this demo is a script, and so is its security review.\nThe \
         sandbox, the tools, the rest of the gate and git are real, in a temporary folder.",
    );
    let mut runs = Vec::new();
    for scene in &SCENES {
        terminal::heading(&format!(
            "{}: lockwork run \"{}\" --deliver branch",
            scene.title, scene.prompt
        ));
        let task = Task {
            agent: "implementer".to_owned(),
            prompt: scene.prompt.to_owned(),
            repo: repository.to_string_lossy().into_owned(),
            base: None,
            dirty: false,
            copy: Vec::new(),
            choices: Choices { deliver: Some(Deliver::Branch), ..Choices::default() },
        };
        let backend = Local::open(&host).await?.with_models(Arc::new(Scripted::new(scene)));
        let run = backend.watch(Order::Launch(task)).await?;
        // Anything but the gate's refusal is a fault of this machine, which the user must see.
        let was_refused =
            run.result.as_ref().is_some_and(|result| result.gate == GateOutcome::Refused);
        if let Some(error) = run.error.clone().filter(|_| !was_refused) {
            return Err(error);
        }
        if format == Format::Text {
            report::answer_and_diff(&run)?;
        }
        report::ending(&run);
        runs.push(run);
    }
    terminal::heading("Your turn");
    terminal::tell(
        "Set ANTHROPIC_API_KEY or OPENAI_API_KEY, go to a git repository, and type:\n\n  \
         lockwork run \"fix the failing test\"",
    );
    if format == Format::Json { terminal::print_json(&runs) } else { Ok(()) }
}

async fn make_repository(path: &Path) -> Result<()> {
    fs::create_dir(path)
        .and_then(|()| FILES.iter().try_for_each(|(name, text)| fs::write(path.join(name), text)))
        .context(Code::WorkspaceFailed, "write the sample repository")?;
    let identity = ["-c", "user.name=Lockwork", "-c", "user.email=lockwork@localhost"];
    for command in [&["init", "-b", "main"][..], &["add", "."], &["commit", "-m", "Add a greeter"]]
    {
        // The user's own settings could ask for a signature, or ignore these files.
        let git = Git::at(path).env("GIT_CONFIG_GLOBAL", "/dev/null").args(identity).args(command);
        git.run().await.map_err(|failure| {
            failure.into_error(
                Code::GitFailed,
                "make the sample repository",
                "check that git works",
            )
        })?;
    }
    Ok(())
}
