//! Telling a run's agent something while it works.

use async_trait::async_trait;
use lockwork_agent::{Mailbox, Steering};
use lockwork_core::{Code, Error, Events, Result, Run, RunId, cleaned};
use lockwork_directory::{Caller, Control, Permitted};
use lockwork_store::{Steer, Store};

use crate::Engine;

const MAX_STEER_CHARS: usize = 4000;

impl Engine {
    /// Once this returns, the agent's next step has the message, in whichever process it runs.
    pub async fn steer(
        &self,
        caller: &Caller,
        run: Permitted<Control>,
        message: &str,
    ) -> Result<Run> {
        self.check_may_direct(caller, &run).await?;
        if run.spec.publishes.is_some() {
            let message = format!("run {} only publishes, and has no agent", run.id.short());
            let hint = "for more work on it, use: lockwork agent rerun --continue --instructions";
            return Err(Error::new(Code::RunConflict, message, hint));
        }
        let (author, text) = (caller.person()?.name.clone(), checked_message(message)?);
        let number = self.store.steer(run.id, Steer { by: caller.actor(), author, text }).await?;
        self.live.steered(run.id, number);
        Ok(run.into_inner())
    }

    /// A steer is a prompt, so it takes what launching this very run would.
    async fn check_may_direct(&self, caller: &Caller, run: &Run) -> Result<()> {
        let spec = &run.spec;
        let Some(id) = spec.tenancy.repo_id else {
            return caller.may_launch_unregistered().map(drop);
        };
        let (repository, _) = caller.may_launch(&id.to_string(), spec.deliver)?;
        if !spec.allow_hosts.is_empty() && !caller.is_admin() {
            let message = "that run may reach hosts on an ADMIN's word, so only one may steer it";
            return Err(Error::new(Code::Forbidden, message, "ask one to do it"));
        }
        self.check_permission(caller, repository, spec.deliver).await
    }

    pub(crate) fn steering(&self, run: RunId, events: Events) -> Steering {
        let mailbox = Steers { store: self.store.clone(), run };
        let sent = self.live.watch_steers(run);
        sent.map(|sent| Steering::new(mailbox, sent, events)).unwrap_or_default()
    }
}

struct Steers {
    store: Store,
    run: RunId,
}

#[async_trait]
impl Mailbox for Steers {
    async fn after(&self, taken: u64) -> Result<Vec<lockwork_agent::Steer>> {
        let for_agent = |Steer { by, author, text }| lockwork_agent::Steer { by, author, text };
        Ok(self.store.steers(self.run, taken).await?.into_iter().map(for_agent).collect())
    }
}

fn checked_message(typed: &str) -> Result<String> {
    let text = cleaned(typed);
    if text.is_empty() {
        let hint = "say what the agent should do differently";
        return Err(Error::new(Code::InvalidRequest, "the message is empty", hint));
    }
    if text.chars().count() > MAX_STEER_CHARS {
        let message = format!("the message passes {MAX_STEER_CHARS} characters");
        return Err(Error::new(Code::PromptTooLong, message, "shorten it"));
    }
    Ok(text)
}
