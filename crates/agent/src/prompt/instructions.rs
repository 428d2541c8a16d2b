//! The repository's own instructions for agents.

use lockwork_core::Result;
use lockwork_guest::{Guest, GuestError, LineRange, Listing};

use super::Sources;

/// One that says nothing is passed over. Letter case does not matter.
const FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_BYTES: usize = 64_000;

pub(super) struct Instructions {
    name: String,
    text: String,
    is_whole: bool,
}

impl Instructions {
    /// `listing` is of the repository's top.
    pub async fn find(guest: &Guest, listing: &Listing, sources: Sources) -> Result<Vec<Self>> {
        let most = match sources {
            Sources::First => 1,
            Sources::All => FILES.len(),
        };
        let mut found = Vec::<Self>::new();
        let range = LineRange {
            first_line: 1,
            max_lines: MAX_BYTES,
            max_bytes: MAX_BYTES,
            max_line_bytes: MAX_BYTES,
        };
        let entries = FILES.iter().flat_map(|wanted| {
            listing
                .entries
                .iter()
                .filter(|entry| entry.name.eq_ignore_ascii_case(wanted.as_bytes()))
        });
        for name in Vec::from_iter(entries.map(|entry| entry.name.to_string())) {
            let file = match guest.read_lines(&name, range).await {
                Ok(file) => file,
                // A folder of that name, or a link to nothing.
                Err(GuestError::Failed(_)) => continue,
                Err(GuestError::Gone(error)) => return Err(error),
            };
            let text = String::from_iter(file.lines.iter().map(|line| format!("{}\n", line.text)));
            // One is often a link to the other.
            if !text.trim().is_empty() && found.iter().all(|it| it.text != text) {
                found.push(Self { name, text, is_whole: file.next_line.is_none() });
            }
            if found.len() == most {
                break;
            }
        }
        Ok(found)
    }

    /// A section of the system prompt that takes at most about a sixth of the context.
    pub fn fitting(&self, context_window: u64) -> String {
        let max_bytes = MAX_BYTES.min(context_window as usize / 2);
        let shown = &self.text[..self.text.floor_char_boundary(max_bytes)];
        let rest = if self.is_whole && shown.len() == self.text.len() {
            String::new()
        } else {
            format!("\n[cut here; read on from line {}]", shown.matches('\n').count() + 1)
        };
        format!(
            "# The repository's instructions\n\nThese are from its {}. Follow them unless the \
             task or the rules above say otherwise. A folder may have a file of this name too, \
             which holds for the files below it.\n\n<instructions>\n{}{rest}\n</instructions>",
            self.name,
            shown.trim(),
        )
    }
}
