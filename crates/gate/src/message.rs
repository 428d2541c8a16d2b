use lockwork_core::{RepoPath, RunId, StoppedReason, inert_line, shortened};
use lockwork_scan::secret;
use lockwork_workspace::Person;

const MAX_SUBJECT_CHARS: usize = 100;
const PLAIN_SUBJECT: &str = "Apply an agent's change";

/// A commit message whose only outside text is one scanned line, scanned paths, and names.
pub struct CommitMessage {
    text: String,
    reword: fn(&str) -> String,
}

impl CommitMessage {
    /// Takes the first of `subjects` that is not blank and holds no secret.
    pub fn new<'a>(
        subjects: impl IntoIterator<Item = &'a str>,
        run: RunId,
        stopped: Option<StoppedReason>,
    ) -> Self {
        // Scanned before it is shortened: the start of a token is not recognised as one.
        let is_clean = |text: &&str| {
            secret::scan(&RepoPath::new("COMMIT_EDITMSG"), text.as_bytes()).is_empty()
        };
        let subject =
            subjects.into_iter().filter(is_clean).find_map(|text| text.trim().lines().next());
        let subject = inert_line(subject.unwrap_or(PLAIN_SUBJECT).trim());
        let unfinished = match stopped {
            Some(StoppedReason::MaxSteps) => "Unfinished: the agent reached its step cap.\n\n",
            Some(StoppedReason::WallClock) => "Unfinished: the agent reached its time cap.\n\n",
            None => "",
        };
        let subject = shortened(&subject, MAX_SUBJECT_CHARS);
        let text = format!("{subject}\n\n{unfinished}Lockwork-Run: {run}\n");
        Self { text, reword: str::to_owned }
    }

    pub fn subject(&self) -> &str {
        self.text.lines().next().unwrap_or_default()
    }

    /// `reword` gets the subject and each path after its scan, and must give one line that says
    /// the same.
    pub fn reworded(self, reword: fn(&str) -> String) -> Self {
        Self { text: reword(self.subject()) + &self.text[self.subject().len()..], reword }
    }

    /// With a trailer such as `Signed-off-by`.
    pub fn naming(self, trailer: &str, person: &Person) -> Self {
        let text = format!("{}{trailer}: {}\n", self.text, inert_line(&person.to_string()));
        Self { text, ..self }
    }

    /// The text, with a trailer for each path that a person admitted.
    pub(crate) fn admitting(&self, paths: &[RepoPath]) -> String {
        let trailer = |path: &RepoPath| {
            format!("Lockwork-Admitted: {}\n", (self.reword)(&inert_line(&path.to_string())))
        };
        std::iter::once(self.text.clone()).chain(paths.iter().map(trailer)).collect()
    }
}
