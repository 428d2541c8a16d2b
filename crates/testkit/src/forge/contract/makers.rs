//! The makers' descriptions, and where each is wrong or silent.

use std::sync::OnceLock;

use super::description::Description;

pub struct Maker {
    /// `<prefix>_API_DESCRIPTION` names the file.
    pub prefix: &'static str,
    pub(super) description: OnceLock<Option<Description>>,
    pub(super) is_needed_in_ci: bool,
    pub(super) gives_a_list_as_its_item: bool,
    /// Patterns for the faults that are the description's own.
    pub(super) exceptions: &'static [&'static str],
}

/// The documents give these for every call, and the descriptions for only some. A 502 is a proxy's.
const STATUS_OF_ANY_CALL: &str = r"status (304|307|401|403|404|429|502) is not described$";

/// `generated/ghes-3.19.json` of npm's `@octokit/openapi`.
pub static GITHUB: Maker = Maker {
    prefix: "GITHUB",
    description: OnceLock::new(),
    is_needed_in_ci: true,
    gives_a_list_as_its_item: false,
    exceptions: &[
        STATUS_OF_ANY_CALL,
        // It requires this field of a pull request's labels, and does not list it.
        r"/labels/archived_at is not described$",
        // It is null once the comment is outdated.
        r"/comments: reply/\d+/line: want integer, but got null$",
    ],
};

/// `doc/api/openapi/openapi_v2.yaml` of GitLab's source. No package carries it.
pub static GITLAB: Maker = Maker {
    prefix: "GITLAB",
    description: OnceLock::new(),
    is_needed_in_ci: false,
    gives_a_list_as_its_item: true,
    exceptions: &[
        STATUS_OF_ANY_CALL,
        // It has no webhooks, and older ones no users, notes or discussions.
        r"^webhook .* is not described$",
        r"^\w+ (/users?(/\d+)?|.*/(notes|discussions)): it is not described$",
        // Swagger 2 cannot say that a field may be null.
        r": reply/\S+: want \w+, but got null$",
        // Its generator makes a string of each field that has no stated type.
        r"/(draft|work_in_progress|labels|user_notes_count|\w+_project_id|access_level): want string",
        r"/(reviewers|approved_by): want object, but got array$",
        // A project's path serves as its id in every call.
        r"path `id`: want integer, but got string$",
        // Beside the type, it says in words that labels are given with commas between them.
        r"body/(add_)?labels: want array, but got string$",
        // A status is answered with a 201, and a job's log is text.
        r"^POST .*/statuses/\w+: status 201 is not described$",
        r"/trace: reply: want object, but got null$",
    ],
};
