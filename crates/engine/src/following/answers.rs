//! Saying on the forge what came of an errand, once.

use jiff::Timestamp;
use lockwork_forge::{Answer, Remark, Thread, is_answer_to, marked};

use super::trouble::Trouble;
use super::watch::Watch;

impl Watch {
    /// `said` shows those that were given though the forge's reply, or the server, was lost.
    pub(super) async fn give_answers(
        &self,
        thread: Thread,
        said: &[Remark],
    ) -> Result<(), Trouble> {
        let store = &self.engine().store;
        for owed in store.take_answers(&self.topic(thread), Timestamp::now()).await? {
            if !said.iter().any(|it| is_answer_to(owed.id, &it.text)) {
                let text = match &owed.notice {
                    Some(notice) => notice.clone(),
                    None => {
                        let (run, link) =
                            (store.run(owed.id).await?, self.common.means().link_to(owed.id));
                        Answer { run: &run, link: link.as_deref() }.to_string()
                    }
                };
                match self.forge().await?.say(thread, &marked(owed.id, &text)).await {
                    Err(failure) if failure.is_final() => {
                        let (repository, cause) = (&self.watched.place, failure.to_string());
                        tracing::warn!(repository, cause, "the forge refused an answer");
                    }
                    given => given?,
                }
            }
            store.mark_answered(owed).await?;
        }
        Ok(())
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
