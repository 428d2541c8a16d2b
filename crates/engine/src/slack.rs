//! Notes for a team's Slack: something needs a person, has failed, or was merged.

use lockwork_core::{Error, GateOutcome, Result, Run, RunId, RunStatus, TeamId};
use lockwork_forge::public_line;
use lockwork_store::PullRequest;
use sha2::{Digest, Sha256};

use crate::Engine;

const NEEDS_A_PERSON: &str = "note.needs_person";
const FAILED: &str = "note.failed";
const MERGED: &str = "note.merged";

struct Note {
    event: &'static str,
    /// There is one note for each.
    occasion: String,
    text: String,
}

impl Engine {
    /// Someone who ran it from their terminal has seen how it ended.
    pub(crate) async fn note_end(&self, run: &Run, link: Option<String>) -> Result<()> {
        let spec = &run.spec;
        let is_unattended = spec.tenancy.repo_id.is_some() || spec.follows.is_some();
        let Some(result) = run.result.as_ref().filter(|_| is_unattended) else { return Ok(()) };
        let (event, what) = match (run.status, &run.error) {
            (RunStatus::Canceled, _) => return Ok(()),
            (_, Some(_)) if result.gate == GateOutcome::Refused => {
                (NEEDS_A_PERSON, "Needs a person, since the gate refused it".to_owned())
            }
            (_, Some(error)) => (FAILED, format!("Failed with {}", error.code)),
            _ if result.stopped_reason.is_some() => {
                (NEEDS_A_PERSON, "Needs a person, since it is unfinished".to_owned())
            }
            _ if spec.follows.is_some() => return Ok(()),
            _ if result.pr_url.is_some() => (NEEDS_A_PERSON, "Needs a review".to_owned()),
            _ if run.needs_user => (NEEDS_A_PERSON, "Needs a person to take its change".to_owned()),
            _ => return Ok(()),
        };
        let pull = result.pr_url.as_ref().or(spec.follows.as_ref().map(|it| &it.url));
        // The whole first line, since a token that is cut short is not recognised as one.
        let title = linked(spec.prompt.lines().next().unwrap_or_default(), pull);
        let place = spec.repo_name.iter().map(|name| format!(" in {}", linked(name, None)));
        let own = linked(&format!("run {}", run.id.short()), link.as_ref());
        let text = format!("{what}: {title}{} ({own})", String::from_iter(place));
        let note = Note { event, occasion: run.id.to_string(), text };
        self.note(spec.tenancy.team_id, run.id, note).await
    }

    pub(crate) async fn note_merge(&self, pull: &PullRequest) -> Result<()> {
        self.note_on(pull, MERGED, "Merged", "").await
    }

    pub(crate) async fn note_limit(&self, pull: &PullRequest) -> Result<()> {
        let what = "Needs a person, since no more rounds start";
        self.note_on(pull, NEEDS_A_PERSON, what, &pull.head_sha).await
    }

    async fn note_on(
        &self,
        pull: &PullRequest,
        event: &'static str,
        what: &str,
        at: &str,
    ) -> Result<()> {
        let text = format!("{what}: {} (#{})", linked(&pull.title, Some(&pull.url)), pull.number);
        let note = Note { event, occasion: format!("{} {event} {at}", pull.url), text };
        self.note(pull.tenancy.team_id, pull.run_id, note).await
    }

    async fn note(
        &self,
        team: TeamId,
        run: RunId,
        Note { event, occasion, text }: Note,
    ) -> Result<()> {
        for webhook in self.directory().await?.slack_webhooks(team) {
            let digest = Sha256::digest(format!("{} {occasion}", webhook.id));
            let id = hex::encode(&digest[..16]).parse().map_err(Error::internal)?;
            let body = serde_json::json!({"text": text, "unfurl_links": false}).to_string();
            self.store.add_note((id, event), run, webhook.id, body).await?;
        }
        Ok(())
    }
}

/// Only `<` opens a mention or a link there.
fn linked(text: &str, url: Option<&String>) -> String {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let text = escaped(&public_line(text));
    url.map_or_else(|| text.clone(), |url| format!("<{}|{text}>", escaped(url).replace('|', "%7C")))
}
