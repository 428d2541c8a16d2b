//! What a follow-up round does to its pull request's branch.

mod pushes;
mod trust;
mod updates;

use lockwork_testkit::{Purpose, Ran, Release, RunView, Script, Who};

use crate::following::rig::Pull;

/// Lockwork's first run adds the file `a`, in three requests to the model.
fn opening() -> Script {
    Script::new().bash("seq 9 > a").says("Added a.").approves_review()
}

impl Pull<'_> {
    /// Gives the id of the run that `/lockwork <command>` starts.
    fn start(&self, command: &str) -> String {
        let before = self.rig.runs().len();
        self.comment(Who::Reviewer, &format!("/lockwork {command}"));
        self.rig.wait_until("a round starts", || self.rig.runs().len() > before);
        self.rig.runs()[before]["id"].as_str().unwrap().to_owned()
    }

    fn round(&self, command: &str) -> RunView {
        self.rig.admin.wait(&self.start(command))
    }

    /// A round in which `meanwhile` happens while the model holds its answer to a request.
    fn round_with(
        &self,
        command: &str,
        held: (usize, &Release),
        meanwhile: impl FnOnce(),
    ) -> RunView {
        let run = self.start(command);
        self.rig.world.model().wait_for_request(held.0);
        meanwhile();
        held.1.release();
        self.rig.admin.wait(&run)
    }

    /// The reviewer commits what `script` does, and the commit is returned.
    fn by_hand(&self, branch: &str, script: &str) -> String {
        let clone = self.rig.clone();
        clone.git(["checkout", "-q", "--detach", &self.rig.tip(branch)]);
        self.set(branch, &clone.bash(script).commit("By hand").git(["rev-parse", "HEAD"]));
        self.rig.tip(branch)
    }

    /// With no commit, it deletes the branch.
    fn set(&self, branch: &str, commit: &str) {
        let url = self.rig.forge.git_url(Who::Reviewer);
        self.rig.clone().git(["push", "-qf", &url, &format!("{commit}:refs/heads/{branch}")]);
    }

    /// Those of the head.
    fn parents(&self) -> Vec<String> {
        let parents = self.rig.clone().git(["rev-parse", &format!("{}^@", self.head())]);
        parents.lines().map(str::to_owned).collect()
    }

    /// At the head, with spaces for line ends.
    fn file(&self, path: &str) -> String {
        let bytes = self.rig.clone().file_at(&self.head(), path);
        String::from_utf8(bytes).unwrap().trim().replace('\n', " ")
    }

    fn publish(&self, run: &RunView, flags: &[&str]) -> Ran {
        let command = ["publish", run.id(), "--deliver", "draft_pr"];
        self.rig.world.runs(command.into_iter().chain(flags.iter().copied()))
    }

    fn go_on(&self) -> Ran {
        let command = ["agent", "rerun", self.first.request(), "--continue", "--wait", "--json"];
        self.rig.world.lockwork(command)
    }

    fn requests(&self) -> usize {
        self.rig.world.model().requests().len()
    }

    fn last_review(&self) -> String {
        self.rig.world.model().requests_for(Purpose::Review).pop().unwrap().user_texts().remove(0)
    }
}

/// Its error's code, or else what the gate said.
fn outcome(run: &RunView) -> &str {
    run["error"]["code"].as_str().unwrap_or_else(|| run.text("/result/gate"))
}
