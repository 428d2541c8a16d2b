//! Words for a turn under way. Codex takes them in its own time, and may end the turn first.

use serde_json::{Value, json};

use crate::harness::talk::Talk;

#[derive(Default)]
pub(super) struct Steers {
    sent: u64,
    /// Those that no reply of the model's has followed yet.
    unread: Vec<Steer>,
    /// Answers that would end a step before a steer is in line for the next.
    held: Vec<Value>,
}

struct Steer {
    id: String,
    text: String,
    is_acknowledged: bool,
    is_in_history: bool,
}

impl Steers {
    pub fn send(&mut self, text: &str, thread: &str, turn: &str, talk: &mut Talk) {
        self.sent += 1;
        let id = format!("steer-{}", self.sent);
        let params = json!({
            "threadId": thread,
            "expectedTurnId": turn,
            "clientUserMessageId": id,
            "input": [{"type": "text", "text": text}],
        });
        talk.send(json!({"id": id, "method": "turn/steer", "params": params}));
        self.unread.push(Steer {
            id,
            text: text.to_owned(),
            is_acknowledged: false,
            is_in_history: false,
        });
    }

    pub fn then_answer(&mut self, answer: Value, talk: &mut Talk) {
        self.held.push(answer);
        self.release(talk);
    }

    /// A refusal counts too: that steer stays unread.
    pub fn acknowledged(&mut self, id: &str, talk: &mut Talk) {
        self.named(id).for_each(|it| it.is_acknowledged = true);
        self.release(talk);
    }

    pub fn entered_history(&mut self, id: &str) {
        self.named(id).for_each(|it| it.is_in_history = true);
    }

    pub fn model_replied(&mut self, talk: &mut Talk) {
        self.unread.retain(|it| !it.is_in_history);
        self.release(talk);
    }

    pub fn take_unread(&mut self) -> Vec<String> {
        self.held.clear();
        self.unread.drain(..).map(|it| it.text).collect()
    }

    fn named(&mut self, id: &str) -> impl Iterator<Item = &mut Steer> {
        self.unread.iter_mut().filter(move |it| it.id == id)
    }

    fn release(&mut self, talk: &mut Talk) {
        if self.unread.iter().all(|it| it.is_acknowledged) {
            self.held.drain(..).for_each(|answer| talk.send(answer));
        }
    }
}
