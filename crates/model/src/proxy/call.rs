//! One call of a program: reserve, forward, settle, and try again while it has seen nothing.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::StatusCode;
use lockwork_core::{Code, Error, Grant};
use tokio::sync::{SemaphorePermit, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::answer::{Answer, Piece};
use super::request::Request;
use super::size::Report;
use super::{Halt, Proxy, Setbacks};
use crate::http::{Served, Tap};
use crate::meter::{Ending, PromptSize};
use crate::provider::Progress;
use crate::retry::Retries;
use crate::{Failure, declined};

/// How far the provider may be ahead of a program that reads slowly.
const PIECES_AHEAD: usize = 16;
/// A rejection is free, so no budget would stop a program that sends the same request forever.
const MAX_REJECTIONS_IN_A_ROW: u32 = 20;

pub(super) struct Call<'a> {
    proxy: &'a Proxy,
    request: Request,
    /// Until the program has been sent a byte.
    unanswered: Option<oneshot::Sender<Answer>>,
    stream: Option<mpsc::Sender<Piece>>,
    /// The provider's error as it came, for when it is the program's to deal with.
    rejection: Option<Answer>,
    /// Until the call has counted as a step.
    step: Option<SemaphorePermit<'a>>,
    /// The proxy is settling.
    cut: CancellationToken,
    /// That, or the program has left. What was sent is still read to its end: else hanging up just
    /// before the usage would trade the real charge for an estimate.
    left: CancellationToken,
}

/// `None` for an attempt that was abandoned.
type Outcome = Option<Result<(), Failure>>;

impl<'a> Call<'a> {
    pub fn new(
        proxy: &'a Proxy,
        request: Request,
        answer: oneshot::Sender<Answer>,
        cut: CancellationToken,
        left: CancellationToken,
    ) -> Self {
        let unanswered = Some(answer);
        Self { proxy, request, unanswered, stream: None, rejection: None, step: None, cut, left }
    }

    pub async fn make(mut self) {
        if let Err(halt) = self.attempts().await {
            self.proxy.halt(halt);
        }
        if self.proxy.is_halted() {
            self.answer(Answer::halted());
        } else if self.unanswered.is_some() && !self.cut.is_cancelled() {
            // Nothing else bounds the reservations and retries of calls that are abandoned.
            self.count_step();
        }
        // Only now, so that whoever reads a reply to its end finds it charged.
        if let Some(stream) = &self.stream {
            self.left.run_until_cancelled(stream.send(Piece::End)).await;
        }
    }

    async fn attempts(&mut self) -> Result<(), Halt> {
        let (proxy, model) = (self.proxy, &self.proxy.model);
        let Some(step) = self.unless_stopped(proxy.claim_step()).await else { return Ok(()) };
        self.step = Some(step?);
        self.announce_if_retry();
        let last_report = proxy.state().last_report.clone();
        let size = self.request.outline.size(last_report.as_deref());
        let mut retries = Retries::default();
        loop {
            let Some(Err(failure)) = self.attempt(size).await.map_err(Halt::Failed)? else {
                return Ok(());
            };
            match failure {
                Failure::Passing { trouble, wait, error } if self.unanswered.is_some() => {
                    let Some(wait) = retries.next_wait(trouble, wait) else {
                        return Err(Halt::Failed(error));
                    };
                    model.announce_retry(error, wait);
                    if self.unless_stopped(tokio::time::sleep(wait)).await.is_none() {
                        return Ok(());
                    }
                }
                failure => return self.leave_to_program(failure).map_err(Halt::Failed),
            }
        }
    }

    async fn attempt(&mut self, size: PromptSize) -> Result<Outcome, Error> {
        let (proxy, model) = (self.proxy, &self.proxy.model);
        let reserving =
            model.reserve(size, self.request.wanted_output, self.request.least_output());
        // A reservation that is dropped half made stays open, and a program can leave at will.
        let Some(grant) = self.cut.run_until_cancelled(reserving).await.transpose()? else {
            return Ok(None);
        };
        let (progress, outcome, ending) = if self.left.is_cancelled() || proxy.is_halted() {
            (Progress::default(), None, Ending::Refused)
        } else {
            let (progress, outcome) = self.exchange(grant).await;
            let ending = Ending::of(outcome.as_ref());
            (progress, outcome, ending)
        };
        if outcome.is_none() && ending == Ending::Cut {
            self.count_step();
            self.stream = None;
        }
        if ending == Ending::Whole {
            let report = Report::of(&self.request.outline, progress.usage);
            let mut state = proxy.state();
            (state.setbacks, state.last_report) = (Setbacks::default(), report.map(Arc::new));
        }
        if let Err(error) = model.settle(grant, size, ending, progress).await {
            proxy.state().unsettled = Some(error.clone());
            return Err(error);
        }
        Ok(outcome)
    }

    async fn exchange(&mut self, grant: Grant) -> (Progress, Outcome) {
        self.rejection = None;
        let sending = self.proxy.provider.forward(self.request.within(grant.output_tokens));
        let failure = match self.cut.run_until_cancelled(sending).await {
            None => None,
            Some(Ok(Served::Stream(mut tap))) => {
                self.cut.clone().run_until_cancelled(self.relay(&mut tap)).await;
                return tap.finish();
            }
            Some(Ok(Served::Document { body, progress })) => {
                self.count_step();
                self.answer(Answer::Json(StatusCode::OK, body));
                return (progress, Some(Ok(())));
            }
            Some(Ok(Served::Rejected { status, body, failure })) => {
                let blames_request = matches!(status.as_u16(), 400 | 413 | 422)
                    || matches!(failure, Failure::Overflow { .. });
                self.rejection = blames_request.then_some(Answer::Json(status, body));
                Some(failure)
            }
            Some(Err(failure)) => Some(failure),
        };
        (Progress::default(), failure.map(Err))
    }

    async fn relay(&mut self, tap: &mut Tap<'_>) {
        while let Some(lines) = tap.next().await {
            // Else one program would ask for another model, and one take it for an answer.
            if tap.is_declined() {
                self.proxy.halt(Halt::Failed(declined()));
            }
            match tap.failure() {
                Some(failure) if self.unanswered.is_some() && !is_about_request(failure) => return,
                Some(_) => {}
                None => self.count_step(),
            }
            self.pass_on(lines).await;
        }
    }

    async fn pass_on(&mut self, lines: Bytes) {
        if self.unanswered.is_some() {
            let (stream, pieces) = mpsc::channel(PIECES_AHEAD);
            self.stream = Some(stream);
            self.answer(Answer::Stream(pieces));
        }
        if let Some(stream) = &self.stream {
            // It fails if the program has left.
            let _ = stream.send(Piece::Lines(lines)).await;
        }
    }

    /// A program can shorten its prompt, change its request, or ask again for a broken stream.
    /// The error is for what it cannot cure, or has tried to often enough.
    fn leave_to_program(&mut self, failure: Failure) -> Result<(), Error> {
        let is_shown = self.rejection.is_some() || self.stream.is_some();
        let is_curable = is_about_request(&failure) && is_shown;
        let mut state = self.proxy.state();
        let setbacks = &mut state.setbacks;
        let error = match failure {
            Failure::Passing { trouble, error, .. } => {
                setbacks.retries.next_wait(trouble, None).ok_or_else(|| error.clone())?;
                (setbacks.last, setbacks.awaits_retry) = (Some(error), true);
                return Ok(());
            }
            Failure::Overflow { window, .. } => {
                if let Some(window) = window {
                    self.proxy.model.narrow_window(window);
                }
                Error::new(
                    Code::PromptTooLong,
                    format!("the prompt is too long for {}", self.proxy.model.name()),
                    "split the task, or choose a model with a larger context window",
                )
            }
            Failure::Fatal(error) => error,
        };
        setbacks.rejections += 1;
        if !is_curable || setbacks.rejections >= MAX_REJECTIONS_IN_A_ROW {
            return Err(error);
        }
        setbacks.last = Some(error);
        if let Some(rejection) = self.rejection.take() {
            self.answer(rejection);
        }
        Ok(())
    }

    fn announce_if_retry(&self) {
        let setbacks = &mut self.proxy.state().setbacks;
        if std::mem::take(&mut setbacks.awaits_retry)
            && let Some(error) = setbacks.last.clone()
        {
            self.proxy.model.announce_retry(error, Duration::ZERO);
        }
    }

    /// `None` if the program leaves first, or the proxy halts.
    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.left.cancelled() => None,
            _ = self.proxy.halted() => None,
            done = work => Some(done),
        }
    }

    fn count_step(&mut self) {
        if let Some(step) = self.step.take() {
            self.proxy.count_step(step);
        }
    }

    /// The first answer stands.
    fn answer(&mut self, answer: Answer) {
        if let Some(program) = self.unanswered.take() {
            let _ = program.send(answer);
        }
    }
}

fn is_about_request(failure: &Failure) -> bool {
    match failure {
        Failure::Overflow { .. } => true,
        Failure::Fatal(error) => error.code == Code::ModelRequestRejected,
        Failure::Passing { .. } => false,
    }
}
