//! Comments, reviews and comments on code, which GitHub lists apart.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::GitHub;
use super::wire::{Comment, Review};
use crate::thread::oldest_first;
use crate::{Failure, Remark, RemarkKind, Thread};

#[derive(Deserialize, Serialize)]
struct OnCode {
    pull_request_review_id: Option<u64>,
    path: String,
    line: Option<u32>,
    original_line: Option<u32>,
    subject_type: Option<String>,
    #[serde(flatten)]
    comment: Comment,
}

impl GitHub {
    pub async fn comments(&self, thread: Thread) -> Result<Vec<Remark>, Failure> {
        let list = self.api.beneath(&["issues", &thread.number().to_string(), "comments"]);
        let comments = list.all::<Vec<Comment>>().await?;
        Ok(comments.into_iter().map(|it| it.read("comment", RemarkKind::Comment)).collect())
    }

    /// Comments on code are found beneath `on_code`.
    pub async fn react(&self, thread: Thread, to: &Remark, on_code: &str) -> Result<(), Failure> {
        let number = thread.number().to_string();
        let path: &[&str] = match to.id.split_once('-') {
            Some(("issue", _)) => &["issues", &number, "reactions"],
            Some(("comment", id)) => &["issues", "comments", id, "reactions"],
            Some(("code", id)) => &[on_code, "comments", id, "reactions"],
            _ => return Ok(()),
        };
        self.post(path, json!({"content": "eyes"})).await
    }

    pub(super) async fn comments_and_reviews(
        &self,
        thread: Thread,
    ) -> Result<Vec<Remark>, Failure> {
        let mut remarks = self.comments(thread).await?;
        if let Thread::Pull(number) = thread {
            remarks.extend(self.reviews(number).await?);
        }
        Ok(oldest_first(remarks))
    }

    async fn reviews(&self, number: u64) -> Result<Vec<Remark>, Failure> {
        let pull = self.api.beneath(&["pulls", &number.to_string()]);
        // In this order, no review is seen without its comments.
        let reviews = pull.beneath(&["reviews"]).all::<Vec<Review>>().await?;
        let on_code = pull.beneath(&["comments"]).all::<Vec<OnCode>>().await?;

        let sent = reviews.iter().filter(|it| it.state != "PENDING");
        let sent: HashMap<_, _> = sent.filter_map(|it| Some((it.id, it.submitted_at?))).collect();
        let on_code = on_code.into_iter().filter_map(|it| {
            let is_on_a_line = it.subject_type.as_deref() != Some("file");
            let line = it.original_line.or(it.line).filter(|_| is_on_a_line);
            // Only GitHub's GraphQL API tells what is resolved.
            let kind = RemarkKind::OnCode { path: it.path, line, is_resolved: false };
            let remark = it.comment.read("code", kind);
            match it.pull_request_review_id {
                Some(review) => Some(Remark { at: *sent.get(&review)?, ..remark }),
                None => Some(remark),
            }
        });
        let verdicts = reviews.into_iter().filter_map(|review| {
            let kind = match review.state.as_str() {
                "APPROVED" => RemarkKind::Approval,
                "CHANGES_REQUESTED" => RemarkKind::ChangesRequested,
                _ => RemarkKind::Comment,
            };
            let at = *sent.get(&review.id)?;
            review.read(at, kind)
        });
        Ok(verdicts.chain(on_code).collect())
    }
}
