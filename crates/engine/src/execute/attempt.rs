//! An agent's rounds: turn, capture, verify, gate, and then another turn or the end.

use lockwork_core::{
    Code, Deliver, Error, Finding, GateOutcome, Result, RunResult, Verified, listed,
};
use lockwork_workspace::{Checkout, Copied, Diff, Start};

use super::equipment::Equipment;
use super::round::telling;
use super::turn::{Worked, Worker, surroundings};
use super::{Execution, Ground, verify};
use crate::blocking;
use crate::keep::Earlier;
use crate::start::{left_out, may_be_left_out};

const MAX_CONFLICT_ROUNDS: u32 = 2;
const MAX_VERIFY_ROUNDS: u32 = 3;
const MAX_POLICY_ROUNDS: u32 = 2;
const MAX_LISTED: usize = 30;

/// How often each kind of trouble may still go back to the agent.
#[derive(Clone, Copy, Default)]
struct Rounds {
    conflicts: u32,
    verify: u32,
    policy: u32,
}

/// What a run's rounds share.
struct Attempt {
    ground: Ground,
    copies: Vec<Copied>,
    rounds: Rounds,
    /// The change of the round before.
    judged: Option<Diff>,
}

impl Execution<'_> {
    pub(super) async fn attempt(&self, start: Start, result: &mut RunResult) -> Result<()> {
        let mut worker = self.worker()?;
        let first = self.first_turn(start, &mut worker, result);
        let Some((mut attempt, mut checkout, mut worked)) =
            self.saying_what_is_left_out(first).await?
        else {
            return Ok(());
        };
        loop {
            if !worked.text.is_empty() {
                result.text = worked.text;
            }
            result.commit_subject = worked.commit_subject.or(result.commit_subject.take());
            let kept_before = attempt.judged.as_ref().map(|diff| diff.change().side_work.clone());
            let side_work = worked.side_work.or(kept_before).unwrap_or_default();
            let was_cut_short = worked.ending != Ok(None);
            let earlier = attempt.judged.as_ref().map(|diff| Earlier { diff, was_cut_short });
            let (diff, emptied) =
                self.engine.keep(&self.owner, checkout, side_work, earlier).await?;

            let feedback = match self.judge(diff, worked.ending, &mut attempt, result).await {
                Ok(Some(feedback)) => feedback,
                concluded => return concluded.and(emptied.release().await),
            };
            checkout = emptied.reopen();
            worked = self.work(&mut worker, &feedback, &checkout, &attempt.ground).await;
        }
    }

    /// `None` if the run needed no agent.
    async fn first_turn(
        &self,
        start: Start,
        worker: &mut Worker,
        result: &mut RunResult,
    ) -> Result<Option<(Attempt, Checkout, Worked)>> {
        let (ground, copies) = (self.ground().await?, start.copies.clone());
        let change = self.first_change(start.change, &ground).await?;
        let situation = telling::situation(&ground, change.as_ref())?;
        let mut task = self.engine.task_of(&self.run, situation, worker.context_window).await?;
        let mut attempt = Attempt { ground, copies, rounds: rounds_for(worker), judged: None };
        if let Some(change) = &change
            && self.is_clean_update(change, &attempt.ground)?
        {
            let diff = self.keep_as_it_is(change.clone()).await?;
            match self.judge(diff, Ok(None), &mut attempt, result).await? {
                Some(feedback) => task = format!("{task}\n\n{feedback}"),
                None => return Ok(None),
            }
        }

        let (ground, id) = (&attempt.ground, self.run.id);
        let (pool, mirror, base) =
            (self.engine.pool(), ground.mirror.clone(), ground.under(change.as_ref()));
        let equipment = self.equipment_of(worker, ground).await?;
        worker.surroundings = surroundings(ground, equipment, change.as_ref())?;
        let start = Start { change, set_up: equipment.and_then(Equipment::set_up), ..start };
        let checkout = blocking(move || pool.acquire(&mirror, &base, &start, id)).await?;
        let worked = self.work(worker, &task, &checkout, ground).await;
        Ok(Some((attempt, checkout, worked)))
    }

    /// Concludes the run, or gives what the agent is to be told for another turn.
    async fn judge(
        &self,
        diff: Diff,
        ending: super::turn::Ending,
        attempt: &mut Attempt,
        result: &mut RunResult,
    ) -> Result<Option<String>> {
        let Attempt { ground, copies, rounds, judged } = attempt;
        let is_unchanged = judged.as_ref().is_some_and(|old| {
            (&old.change().files, &old.change().omitted)
                == (&diff.change().files, &diff.change().omitted)
        });
        let diff = &*judged.insert(diff);
        self.describe(diff, result);
        let conflicts = ground.mirror.unresolved(diff.change())?;
        if is_unchanged {
            // The agent had finished, so what it left stands, however its extra turn ended.
            match ending {
                Err(error) if error.code == Code::RunCanceled => return Err(error),
                Err(error) => {
                    self.notice(format!("the extra turn changed nothing: {}", error.message))
                }
                Ok(_) => {}
            }
        } else {
            // Undoing all of a change that failed does not make it pass.
            let failed =
                result.verification.take().filter(|it| !it.passed && diff.change().is_empty());
            result.gate = GateOutcome::NotApplicable;
            (result.findings, result.refused_paths) = Default::default();
            result.stopped_reason = ending?;
            if conflicts.is_empty() {
                result.verification = self.verify(diff.change(), copies, ground).await?.or(failed);
            }
        }
        if result.stopped_reason.is_some() || diff.change().is_empty() {
            *rounds = Rounds::default();
        }

        if !conflicts.is_empty() && !is_unchanged && spend(&mut rounds.conflicts) {
            self.notice("the conflicts that are left go back to the agent");
            return Ok(Some(format!("{} {ANSWER_AGAIN}", telling::conflicts_left(&conflicts))));
        }
        ground.mirror.check_resolved(diff.change())?;
        if let Some(failure) = result.verification.as_ref().and_then(|verified| verified.failure())
            && !is_unchanged
            && spend(&mut rounds.verify)
        {
            self.notice("the failure goes back to the agent");
            return Ok(Some(verification_feedback(failure)));
        }
        verify::require(&ground.config.verify, result)?;
        if self.run.spec.deliver == Deliver::None {
            return diff.change().check_complete().map(|()| None);
        }
        let was_refused = result.gate == GateOutcome::Refused;
        let published = match &ground.round {
            Some(round) => self.add_to_branch(diff, copies, (ground, round), result).await,
            None => self.publish(diff, ground, result).await,
        };
        match published {
            Err(Error { code: Code::AgentRunPushPolicy, .. })
                if !was_refused && spend(&mut rounds.policy) =>
            {
                self.notice("the refusal goes back to the agent");
                Ok(Some(policy_feedback(&result.findings)))
            }
            published => published.map(|()| None),
        }
    }

    /// Reading a large working tree takes a moment, for which the agent should not wait. A model's
    /// first reply takes far longer.
    async fn saying_what_is_left_out<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            biased;
            sentences = left_out(&self.run.spec) => {
                sentences.into_iter().for_each(|text| self.notice(text));
                work.await
            }
            done = &mut work => done.inspect(|_| self.notice(may_be_left_out(&self.run.spec))),
        }
    }
}

fn rounds_for(worker: &Worker) -> Rounds {
    let all = Rounds {
        conflicts: MAX_CONFLICT_ROUNDS,
        verify: MAX_VERIFY_ROUNDS,
        policy: MAX_POLICY_ROUNDS,
    };
    if worker.grant.can_write() { all } else { Rounds::default() }
}

fn spend(rounds: &mut u32) -> bool {
    rounds.checked_sub(1).map(|left| *rounds = left).is_some()
}

const ANSWER_AGAIN: &str = "Then give your whole answer again, since it replaces the last.";

fn verification_feedback(Verified { command, output, .. }: &Verified) -> String {
    format!(
        "[Lockwork] The repository's verification failed on your change, in a fresh checkout \
         without your ignored files. If your change is the cause, mend it without weakening the \
         check. If it is not, change nothing and say so. {ANSWER_AGAIN}\n\n\
         <command>\n{command}\n</command>\n<output>\n{output}\n</output>"
    )
}

fn policy_feedback(findings: &[Finding]) -> String {
    format!(
        "[Lockwork] The gate refused your change, for: {}.\n\nRemove what is there by accident, \
         such as a build product or a scratch file, and read a secret from the environment \
         instead. Keep whatever the task needs, and say so: a person can let it through or take it \
         by hand. Never disguise anything to get it past. {ANSWER_AGAIN}",
        listed(findings.iter(), MAX_LISTED)
    )
}
