//! Saying on the forge what came of an errand, once.

use jiff::Timestamp;
use lockwork_forge::{Answer, Failure, Remark, Thread, command_in, is_answer_to, marked};
use lockwork_store::{ANSWER_LEASE, Owed};
use tokio::time::{Instant, timeout_at};

use super::trouble::Trouble;
use super::watch::Watch;

const MAX_ACKNOWLEDGED: usize = 10;

impl Watch {
    /// `said` shows those that were given though the forge's reply, or the server, was lost.
    pub(super) async fn give_answers(
        &self,
        thread: Thread,
        said: &[Remark],
    ) -> Result<(), Trouble> {
        let store = &self.engine().store;
        // A rate limit may outlast the lease, after which another server gives them.
        let end = Instant::now() + ANSWER_LEASE.unsigned_abs() * 3 / 4;
        for owed in store.take_answers(&self.topic(thread), Timestamp::now()).await? {
            if !said.iter().any(|it| is_answer_to(owed.id, &it.text)) {
                let late = |_| Failure::Passing("the forge took no answer in time".to_owned());
                timeout_at(end, self.give_answer(thread, &owed)).await.map_err(late)??;
            }
            store.mark_answered(owed).await?;
        }
        Ok(())
    }

    async fn give_answer(&self, thread: Thread, owed: &Owed) -> Result<(), Trouble> {
        let text = match &owed.notice {
            Some(notice) => notice.clone(),
            None => {
                let run = self.engine().store.run(owed.id).await?;
                let link = self.common.means().link_to(owed.id);
                Answer { run: &run, link: link.as_deref() }.to_string()
            }
        };
        match self.forge().await?.say(thread, &marked(owed.id, &text)).await {
            Err(failure) if failure.is_final() => {
                let (repository, cause) = (&self.watched.place, failure.to_string());
                tracing::warn!(repository, cause, "the forge refused an answer");
                Ok(())
            }
            given => Ok(given?),
        }
    }

    /// Shows that a run has started for `asking`. The run does not depend on it.
    pub(super) async fn acknowledge(&self, thread: Thread, asking: &[Remark]) {
        let Ok(forge) = self.forge().await else { return };
        let commands = asking.iter().filter(|it| command_in(&it.text).is_some());
        for command in commands.take(MAX_ACKNOWLEDGED) {
            forge.acknowledge(thread, command).await.ok();
        }
    }

    /// For a topic that is gone.
    pub(super) async fn drop_answers(&self, thread: Thread) -> Result<(), Trouble> {
        let store = &self.engine().store;
        for owed in store.take_answers(&self.topic(thread), Timestamp::now()).await? {
            store.mark_answered(owed).await?;
        }
        Ok(())
    }
}
