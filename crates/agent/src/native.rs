//! Lockwork's own agent loop: check the caps, ask, act, repeat.

mod compaction;
mod repetition;

use lockwork_core::{Code, Error, Events, Result, RunEvent};
use lockwork_guest::Guest;
use lockwork_model::{AskError, Conversation, Message, Model, Reply, Stop, declined};
use tokio_util::sync::CancellationToken;

use self::repetition::{Repetition, Verdict};
use crate::caps::Watch;
use crate::prompt::{self, Sources, SystemPrompt};
use crate::runtime::{Ending, Setting, Turn};
use crate::tools::Tools;
use crate::{Extras, Steering};

pub struct Native {
    model: Model,
    tools: Tools,
    events: Events,
    steering: Steering,
    system: SystemPrompt,
    conversation: Conversation,
    /// All that the user asked for, which compaction keeps word for word.
    task: String,
    watch: Watch,
    repetition: Repetition,
    last_text: String,
}

impl Native {
    pub(crate) async fn start(setting: Setting) -> Result<Self> {
        let Setting { model, guest, grant, briefing, caps, events, extras, .. } = setting;
        let Extras { steering, mcp } = extras;
        let system = SystemPrompt::gather(&guest, &grant, &briefing, Sources::First).await?;
        let specs =
            grant.tools().iter().map(|tool| tool.spec()).chain(mcp.specs().to_vec()).collect();
        Ok(Self {
            tools: Tools { guest, grant, events: events.clone(), mcp },
            conversation: Conversation::new(system.fitting(model.info().context_window), specs),
            system,
            model,
            events,
            steering,
            task: String::new(),
            watch: Watch::new(caps),
            repetition: Repetition::default(),
            last_text: String::new(),
        })
    }

    pub(crate) async fn turn(
        &mut self,
        guest: Guest,
        prompt: &str,
        interrupt: &CancellationToken,
    ) -> Turn {
        self.tools.guest = guest;
        self.add_to_task(prompt);
        let ending = match self.steps(interrupt).await {
            Ok(ending) => Ok(ending),
            Err(AskError::Interrupted) => Ok(Ending::Interrupted),
            Err(AskError::ContextOverflow) => Err(self.context_too_small()),
            Err(AskError::Failed(error)) => Err(error),
        };
        Turn::new(&std::mem::take(&mut self.last_text), ending)
    }

    fn add_to_task(&mut self, text: &str) {
        self.task = [self.task.as_str(), text].join("\n\n").trim().to_owned();
        self.conversation.push_user(text);
    }

    async fn steps(&mut self, interrupt: &CancellationToken) -> Result<Ending, AskError> {
        // The text of the replies just before, where the output limit cut them.
        let mut cut_text = String::new();
        while let Some(number) = self.watch.next_step() {
            let steers = self.steering.waiting().await;
            self.heed(steers);
            self.events.emit(RunEvent::Step { number });
            let reply = self.ask(interrupt).await?;
            let text = std::mem::take(&mut cut_text) + &reply.text;
            if !text.trim().is_empty() {
                self.last_text.clone_from(&text);
            }
            match reply.stop {
                Stop::Refusal => return Err(declined().into()),
                _ if !reply.tool_calls.is_empty() => {}
                Stop::EndTurn | Stop::ToolUse if !text.trim().is_empty() => {
                    self.conversation.push_reply(reply);
                    if !self.watch.has_a_step_left() || !self.steering.is_waiting().await {
                        return Ok(Ending::Answered);
                    }
                    self.events.emit(RunEvent::Message { text });
                    continue;
                }
                Stop::EndTurn | Stop::ToolUse | Stop::OutputLimit => cut_text = text,
            }
            self.act(reply, interrupt).await?;
        }
        Ok(Ending::OutOfSteps)
    }

    fn heed(&mut self, steers: Vec<String>) {
        if !steers.is_empty() {
            self.add_to_task(&steers.join("\n\n"));
            self.repetition = Repetition::default();
        }
    }

    /// Shortens the history before it overflows, and again if the provider says that it did.
    async fn ask(&mut self, interrupt: &CancellationToken) -> Result<Reply, AskError> {
        if compaction::is_due(&self.conversation, &self.model) {
            self.compact(interrupt).await?;
        }
        loop {
            match self.model.ask(&self.conversation, interrupt).await {
                Err(AskError::ContextOverflow) if self.compact(interrupt).await? => {}
                reply => return reply,
            }
        }
    }

    /// Returns whether the next request got shorter.
    async fn compact(&mut self, interrupt: &CancellationToken) -> Result<bool, AskError> {
        let condensed =
            compaction::condensed(&self.conversation, &self.task, &self.model, interrupt).await?;
        // An overflow may have shown that the window is smaller than was assumed.
        let system = self.system.fitting(self.model.info().context_window);
        let messages = match condensed {
            Some(mut text) => {
                self.notice("the history was summarised to fit the model's context");
                if self.watch.has_warned() {
                    text.extend(["\n\n", prompt::WRAP_UP]);
                }
                vec![Message::User(text)]
            }
            None if system == self.conversation.system() => return Ok(false),
            None => self.conversation.messages().to_vec(),
        };
        self.conversation = Conversation::new(system, self.conversation.tools().to_vec());
        messages.into_iter().for_each(|message| self.conversation.push(message));
        Ok(true)
    }

    /// Answers a reply that does not end the turn.
    async fn act(&mut self, reply: Reply, interrupt: &CancellationToken) -> Result<(), AskError> {
        if !reply.text.trim().is_empty() {
            self.events.emit(RunEvent::Message { text: reply.text.clone() });
        }
        let running = self.tools.run(&reply.tool_calls, self.model.info().context_window);
        let results =
            interrupt.run_until_cancelled(running).await.ok_or(AskError::Interrupted)??;

        let mut notes = Vec::new();
        if results.is_empty() {
            notes.push(if reply.stop == Stop::OutputLimit {
                prompt::CUT_OFF
            } else {
                prompt::EMPTY
            });
        }
        match self.repetition.observe(&reply, &results) {
            Verdict::Fine => {}
            Verdict::Nudge => {
                self.notice("the agent is repeating itself, and was told so");
                notes.push(prompt::REPEATING);
            }
            Verdict::Stop => return Err(stuck().into()),
        }
        if self.watch.is_time_to_wrap_up() {
            self.notice(prompt::WAS_TOLD_TO_WRAP_UP);
            notes.push(prompt::WRAP_UP);
        }

        self.conversation.push_reply(reply);
        if !results.is_empty() {
            self.conversation.push_tool_results(results);
        }
        if !notes.is_empty() {
            self.conversation.push_user(notes.join("\n\n"));
        }
        Ok(())
    }

    fn notice(&self, text: &str) {
        self.events.emit(RunEvent::Notice { text: text.to_owned() });
    }

    fn context_too_small(&self) -> Error {
        Error::new(
            Code::PromptTooLong,
            format!("the task does not fit the context of {}, even shortened", self.model.name()),
            "use a model with a larger context, or a shorter prompt",
        )
    }
}

fn stuck() -> Error {
    let message = "the agent kept repeating the same steps with the same results";
    Error::new(
        Code::AgentStuck,
        message,
        "give it more to go on in the prompt, or use a stronger model",
    )
}
