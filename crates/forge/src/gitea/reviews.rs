//! Reviews, each of which has its own list of comments on code.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Gitea;
use crate::api::Api;
use crate::github::wire::{Comment, Present, Review};
use crate::{Failure, Remark, RemarkKind};

#[derive(Deserialize, Serialize)]
struct Listed {
    dismissed: bool,
    comments_count: u32,
    updated_at: Timestamp,
    #[serde(flatten)]
    review: Review,
}

#[derive(Deserialize, Serialize)]
struct OnCode {
    path: String,
    /// The line in the new file, or 0.
    position: u32,
    /// The line in the old file, or 0.
    original_position: u32,
    resolver: Option<Present>,
    #[serde(flatten)]
    comment: Comment,
}

impl Gitea {
    pub(super) async fn reviews(&self, number: u64) -> Result<Vec<Remark>, Failure> {
        let list = self.0.api.beneath(&["pulls", &number.to_string(), "reviews"]);
        let mut remarks = Vec::new();
        for Listed { dismissed, comments_count, updated_at, review } in list.all::<Vec<_>>().await?
        {
            let kind = match (review.state.as_str(), dismissed) {
                ("APPROVED", false) => RemarkKind::Approval,
                ("REQUEST_CHANGES", false) => RemarkKind::ChangesRequested,
                ("APPROVED" | "REQUEST_CHANGES" | "COMMENT", _) => RemarkKind::Comment,
                _ => continue,
            };
            // `submitted_at` is when it was begun. Only sending and dismissing update it.
            let at = review.submitted_at.filter(|_| dismissed).unwrap_or(updated_at);
            let comments = list.beneath(&[&review.id.to_string(), "comments"]);
            remarks.extend(review.read(at, kind));
            if comments_count > 0 {
                remarks.extend(on_code(&comments, at).await?);
            }
        }
        Ok(remarks)
    }
}

async fn on_code(comments: &Api, sent: Timestamp) -> Result<Vec<Remark>, Failure> {
    let comments: Vec<OnCode> = comments.get().await?;
    // Only a conversation's first comment names who resolved it.
    let spot = |it: &OnCode| (it.path.clone(), it.position, it.original_position);
    let resolved: HashSet<_> =
        comments.iter().filter(|it| it.resolver.is_some()).map(spot).collect();
    let read = |it: OnCode| {
        let is_resolved = resolved.contains(&spot(&it));
        let line = [it.position, it.original_position].into_iter().find(|&line| line > 0);
        let remark =
            it.comment.read("code", RemarkKind::OnCode { path: it.path, line, is_resolved });
        // A reply joins the review that it answers.
        Remark { at: remark.at.max(sent), ..remark }
    };
    Ok(comments.into_iter().map(read).collect())
}
