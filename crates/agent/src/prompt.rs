//! What the agent is told. Nothing in the system prompt differs between runs on one commit, so
//! providers can cache it.

mod instructions;
mod skills;

use lockwork_core::{Result, inert_line, shortened};
use lockwork_guest::Guest;

use self::instructions::Instructions;
use crate::Grant;

pub(crate) const CUT_OFF: &str =
    "[Lockwork] Your reply reached the output limit. Go on from where it stopped.";
pub(crate) const EMPTY: &str = "[Lockwork] Your reply was empty. Call a tool, or give your answer.";
pub(crate) const REPEATING: &str = "[Lockwork] You are repeating the same calls and getting the \
    same results. Try something different, or answer with what stands in your way. If this goes \
    on, you will be stopped.";
pub(crate) const WRAP_UP: &str = "[Lockwork] This run is close to its limit. Start nothing new: \
    leave the files in a working state, then answer with what is done and what remains.";
pub(crate) const WAS_TOLD_TO_WRAP_UP: &str =
    "the run is near a cap, so the agent was told to wrap up";

const MAX_ROOT_ENTRIES: usize = 10_000;
const SUBJECT_LABEL: &str = "commit subject:";

/// What the engine knows and the agent should.
pub struct Briefing {
    /// The agent's own system prompt.
    pub role: String,
    /// The latest commits' subjects.
    pub recent_subjects: Vec<String>,
    /// What its commands can reach, and how its work will be checked.
    pub surroundings: String,
}

pub(crate) struct SystemPrompt {
    rules: String,
    /// Read once, so that the agent cannot rewrite its own instructions.
    instructions: Vec<Instructions>,
}

/// Which of a repository's instruction files are read.
#[derive(Clone, Copy)]
pub(crate) enum Sources {
    First,
    /// For a program that has a file of its own, which may add to the others.
    All,
}

impl SystemPrompt {
    pub async fn gather(
        guest: &Guest,
        grant: &Grant,
        briefing: &Briefing,
        sources: Sources,
    ) -> Result<Self> {
        let subjects = briefing.recent_subjects.iter();
        let subjects =
            subjects.map(|subject| format!("- {}\n", shortened(&inert_line(subject), 100)));
        let style =
            format!("Match the style of the latest subjects:\n{}", String::from_iter(subjects));
        let mut parts = vec![briefing.role.as_str(), include_str!("prompt/every_agent.md")];
        if grant.can_write() {
            parts.extend([include_str!("prompt/writing_agent.md"), &style, &briefing.surroundings]);
        }
        let (mut instructions, mut skills) = (Vec::new(), None);
        if !grant.tools().is_empty() {
            let top = guest.list_directory(".", MAX_ROOT_ENTRIES).await?;
            instructions = Instructions::find(guest, &top, sources).await?;
            if grant.can_read() {
                skills = skills::section(guest, &top).await?;
            }
        }
        parts.extend(skills.as_deref());
        let rules = Vec::from_iter(parts.into_iter().map(str::trim)).join("\n\n");
        Ok(Self { rules, instructions })
    }

    pub fn fitting(&self, context_window: u64) -> String {
        let share = context_window / self.instructions.len().max(1) as u64;
        let files = self.instructions.iter().map(|file| file.fitting(share));
        Vec::from_iter([self.rules.clone()].into_iter().chain(files)).join("\n\n")
    }
}

/// The answer without its last line, if that proposes a commit subject, and the subject.
pub(crate) fn split_answer(answer: &str) -> (String, Option<String>) {
    let answer = answer.trim();
    let (body, last) = answer.rsplit_once('\n').unwrap_or(("", answer));
    let is_markup = |c: char| c.is_whitespace() || c == '*';
    let labelled = last.trim_matches(is_markup).split_at_checked(SUBJECT_LABEL.len());
    match labelled.filter(|(label, _)| label.eq_ignore_ascii_case(SUBJECT_LABEL)) {
        Some((_, subject)) => {
            let subject = subject.trim_matches(is_markup);
            let quoted = subject.strip_prefix('`').and_then(|inner| inner.strip_suffix('`'));
            let subject = quoted.filter(|inner| !inner.contains('`')).unwrap_or(subject);
            (body.trim_end().to_owned(), Some(subject.to_owned()))
        }
        None => (answer.to_owned(), None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subject_is_found_however_a_model_dresses_it() {
        for last in ["Commit subject: Fix `a`", "**Commit Subject:** Fix `a`\r\n\n"] {
            let expected = ("Done.".to_owned(), Some("Fix `a`".to_owned()));
            assert_eq!(split_answer(&format!("Done.\n\n{last}")), expected);
        }
        assert_eq!(
            split_answer("commit subject: `Fix a`"),
            (String::new(), Some("Fix a".to_owned()))
        );
        assert_eq!(
            split_answer("Commit subject: a\nNo."),
            ("Commit subject: a\nNo.".to_owned(), None)
        );
    }
}
