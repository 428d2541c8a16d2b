//! What people do on a forge and see there, so that one test can run on every forge.

use crate::{Repo, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    /// Lockwork has their token.
    Owner,
    /// May push.
    Reviewer,
    /// May read and comment.
    Stranger,
    /// May push. Gitea has no such accounts, so there it is one more person.
    Bot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum On {
    Pull(u64),
    Issue(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SeenPull {
    pub number: u64,
    pub url: String,
    /// Without the mark for a draft.
    pub title: String,
    pub body: String,
    pub author: String,
    pub is_draft: bool,
    pub is_open: bool,
    pub branch: String,
    pub base: String,
    pub labels: Vec<String>,
    pub reviewers: Vec<String>,
}

/// A forge with one private repository, `owner/shop`. Every method must succeed.
pub trait Stage: Send + Sync {
    /// `GITHUB`, `GITLAB` or `GITEA`: how its variables start.
    fn prefix(&self) -> &'static str;
    fn site(&self) -> String;
    /// It serves for the API and as git's password.
    fn token(&self, who: Who) -> String;
    /// Of someone who may push, and which itself may only read.
    fn read_only_token(&self) -> String;
    /// Pushes `main`, makes the repository the clone's `origin`, and gives its HTTP URL.
    fn host(&self, clone: &Repo) -> String;
    /// Of every kind, signed as the forge does it.
    fn send_webhooks(&self, url: &str, secret: &str);
    /// Most forges make a label when it is first used.
    fn define_label(&self, _name: &str) {}

    /// In any state, oldest first.
    fn pulls(&self) -> Vec<SeenPull>;
    /// What was written beneath it, outside reviews, oldest first.
    fn comments(&self, on: On) -> Vec<String>;
    /// The texts with the reaction "eyes": an issue's own, then comments, then those on code.
    fn eyed(&self, on: On) -> Vec<String>;
    fn passed_checks(&self, sha: &str) -> Vec<String>;
    fn is_issue_open(&self, number: u64) -> bool;

    fn comment(&self, who: Who, on: On, text: &str);
    /// `on_code` has a path, a line of the new file, and a text.
    fn request_changes(&self, who: Who, pull: u64, text: &str, on_code: &[(&str, u32, &str)]);
    fn approve(&self, who: Who, pull: u64);
    fn pass_check(&self, sha: &str, name: &str);
    /// `log` is kept where the forge's own CI would keep it, or else as the status's description.
    fn fail_check(&self, sha: &str, name: &str, log: &str);
    fn open_issue(&self, who: Who, title: &str, text: &str) -> u64;
    /// The reviewer marks it ready and merges it, which closes the issues that it says it closes.
    fn merge(&self, pull: u64);
    fn set_open(&self, pull: u64, is_open: bool);

    /// With the login, for `git fetch` and `git push`.
    fn git_url(&self, who: Who) -> String {
        let login = format!("//{}:{}@", who.login(), self.token(who));
        format!("{}/owner/shop.git", self.site().replace("//", &login))
    }
}

/// Makes three tests of each `fn name(stage: &dyn Stage)`: `name::gitea`, `name::github` and
/// `name::gitlab`.
#[macro_export]
macro_rules! on_every_forge {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn gitea() {
                let Some(gitea) = $crate::or_skip($crate::Gitea::start()) else { return };
                super::$test(&gitea);
            }

            $crate::on_every_forge!(@stand_ins $test);
        }
    )+};
    (@stand_ins $test:ident) => {
        #[test]
        fn github() {
            super::$test(&$crate::StandIn::github());
        }

        #[test]
        fn gitlab() {
            super::$test(&$crate::StandIn::gitlab());
        }
    };
}

/// Makes two tests of each `fn name(forge: &StandIn)`.
#[macro_export]
macro_rules! on_both_stand_ins {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            $crate::on_every_forge!(@stand_ins $test);
        }
    )+};
}

impl World {
    /// Lockwork knows the forge, and has the owner's token.
    pub fn with_forge(self, stage: &dyn Stage) -> Self {
        self.with_env(&format!("{}_URL", stage.prefix()), stage.site())
            .with_env(&format!("{}_TOKEN", stage.prefix()), stage.token(Who::Owner))
    }
}

impl On {
    pub fn number(self) -> u64 {
        let (Self::Pull(number) | Self::Issue(number)) = self;
        number
    }
}

impl Who {
    pub const ALL: [Self; 4] = [Self::Owner, Self::Reviewer, Self::Stranger, Self::Bot];

    pub fn login(self) -> &'static str {
        match self {
            Self::Owner => "owner",
            Self::Reviewer => "reviewer",
            Self::Stranger => "stranger",
            Self::Bot => "robot",
        }
    }
}
