//! A look at an issue, where a command starts a run.

use jiff::Timestamp;
use lockwork_forge::{Remark, Thread, command_in};
use lockwork_store::Errand;

use super::asks::{Writers, ids, of_people, unheard};
use super::brief;
use super::errand::{Job, Order};
use super::pace::Interest;
use super::thread::Sight;
use super::trouble::Trouble;
use super::watch::Watch;

impl Watch {
    pub(super) async fn look_at_issue(&self, number: u64) -> Result<Sight, Trouble> {
        // That someone once opened a pull request there gives its maintainers no say over them.
        if self.watched.repo_id.is_none() {
            return Ok(Sight::NOTHING);
        }
        let thread = Thread::Issue(number);
        let (topic, forge) = (self.topic(thread), self.forge().await?);
        let history = self.engine().store.history(&topic).await?;
        let (issue, comments) = tokio::try_join!(forge.issue(number), forge.remarks(thread))?;
        self.give_answers(thread, &comments).await?;
        let waiting = Sight { interest: Interest::Passing, ..Sight::NOTHING };
        if !issue.is_open || history.runs.iter().any(|(run, _)| !run.status.is_final()) {
            return Ok(waiting);
        }

        let (remarks, since) =
            ([vec![issue.opening.clone()], comments].concat(), self.since().await?);
        let is_command = |it: &&Remark| command_in(&it.text).is_some();
        let asking = unheard(&remarks, &history.heard, Timestamp::now());
        let asking = asking.filter(|it| it.at >= since).filter(is_command).collect();
        let mut writers = Writers::on(forge);
        let asking = self.listened_to(topic.clone(), &mut writers, asking).await?;
        if asking.is_empty() {
            return Ok(waiting);
        }
        let others = of_people(&remarks[1..]).filter(|it| !asking.contains(it)).collect();
        let prompt = brief::task(&issue, &asking, &writers.part(others).await?.0);
        let errand = Errand::new(topic, ids(&asking));
        let order = Order::running(errand, Job::Issue { number, prompt }, &asking);
        Ok(Sight { order: Some((order, ids(&Vec::from_iter(&remarks)))), ..waiting })
    }
}
