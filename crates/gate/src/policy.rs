//! What no model can argue with about one file: its path, kind, size and secrets.

use lockwork_core::{Finding, FindingSource, RepoPath, Severity};
use lockwork_scan::path;
use lockwork_workspace::{Diff, FileDiff, Kind, Version};
use rayon::prelude::*;

use crate::AllowBinary;
use crate::secrets::Secrets;

const MAX_FILE_BYTES: usize = 1_000_000;
/// For a lock file, and for a binary that a person admits.
const MAX_LARGE_FILE_BYTES: usize = 20_000_000;

/// What may pass although the reviewer cannot read it.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub allow_binary: AllowBinary,
    /// Binaries and symbolic links that a person has named.
    pub admitted: Vec<RepoPath>,
    /// An administrator lets CI configuration be changed.
    pub allow_ci: bool,
}

/// What the policy makes of one file.
pub(crate) enum Ruling {
    /// The reviewer reads its diff.
    Text,
    /// The reviewer reads this instead.
    LockFile {
        summary: String,
    },
    /// An image or a font under `gate.allow_binary`.
    Allowed {
        format: &'static str,
    },
    Admitted {
        what: &'static str,
    },
    /// Refused, unless a person admits it.
    Admissible(Finding),
    Refused(Vec<Finding>),
}

impl Ruling {
    pub fn objections(&self) -> &[Finding] {
        match self {
            Self::Admissible(finding) => std::slice::from_ref(finding),
            Self::Refused(findings) => findings,
            Self::Text | Self::LockFile { .. } | Self::Allowed { .. } | Self::Admitted { .. } => {
                &[]
            }
        }
    }
}

impl Policy {
    /// Why single files would be refused. The bounds on a whole change do not apply.
    ///
    /// A path may hold a secret; a finding's `file` never does.
    pub fn objections(&self, diff: &Diff) -> Vec<(RepoPath, Finding)> {
        let rulings = diff.files().zip(self.rulings(diff));
        let objections = rulings.flat_map(|(file, ruling)| {
            let findings = ruling.objections().to_vec().into_iter();
            findings.map(move |finding| (file.edit.path.clone(), finding))
        });
        objections.collect()
    }

    /// One for each file, in order.
    pub(crate) fn rulings(&self, diff: &Diff) -> Vec<Ruling> {
        let secrets = Secrets::new(&diff.change().withheld);
        let files: Vec<_> = diff.files().collect();
        // Too few to be worth a thread stay on this one.
        files.into_par_iter().with_min_len(16).map(|file| self.ruling(file, &secrets)).collect()
    }

    fn ruling(&self, file: FileDiff<'_>, secrets: &Secrets) -> Ruling {
        if let Some(finding) = secrets.in_name(file.edit) {
            return Ruling::Refused(vec![finding]);
        }
        // Deleting a link, a binary or a large file hides nothing from the review.
        let Some(after) = &file.edit.after else {
            return match forbidden_place(file, self.allow_ci) {
                Some(reason) => refused(file, reason),
                None => as_text(file),
            };
        };
        let by_form = || match forbidden_place(file, self.allow_ci) {
            Some(reason) => refused(file, reason),
            None => self.by_form(file, after),
        };
        // Whatever else is wrong: `runs apply` must not offer a secret as a mere large file.
        let (ruling, found) = if after.bytes.len() > MAX_FILE_BYTES {
            rayon::join(by_form, || secrets.added_to(file))
        } else {
            (by_form(), secrets.added_to(file))
        };
        if found.is_empty() {
            ruling
        } else {
            Ruling::Refused([ruling.objections(), &found].concat())
        }
    }

    fn by_form(&self, file: FileDiff<'_>, after: &Version) -> Ruling {
        if after.kind == Kind::Symlink {
            self.if_admitted(file, "a symbolic link", "")
        } else if file.is_opaque() {
            self.as_binary(file, after)
        } else {
            as_text(file)
        }
    }

    fn as_binary(&self, file: FileDiff<'_>, after: &Version) -> Ruling {
        const WHAT: &str = "a binary file";
        if after.bytes.len() > MAX_LARGE_FILE_BYTES {
            return refused(file, "a binary file over 20 MB");
        }
        if !self.allow_binary.covers(&file.edit.path) {
            return self.if_admitted(file, WHAT, "");
        }
        if after.bytes.len() > MAX_FILE_BYTES {
            return self.if_admitted(file, WHAT, " over 1 MB");
        }
        match crate::media::format_of(&file.edit.path, &after.bytes) {
            Some(format) => Ruling::Allowed { format },
            None => self.if_admitted(file, WHAT, " that does not decode as an image or a font"),
        }
    }

    fn if_admitted(&self, file: FileDiff<'_>, what: &'static str, detail: &str) -> Ruling {
        if self.admitted.contains(&file.edit.path) {
            Ruling::Admitted { what }
        } else {
            Ruling::Admissible(objection(file, &format!("{what}{detail}")))
        }
    }
}

fn forbidden_place(file: FileDiff<'_>, allow_ci: bool) -> Option<&'static str> {
    let edit = file.edit;
    let rules = [path::unclassifiable, path::sensitive, path::protected];
    if let Some(rule) =
        rules.iter().filter_map(|rule| rule(&edit.path)).find(|rule| !allow_ci || *rule != path::CI)
    {
        return Some(rule.description);
    }
    if edit.within_submodule {
        return Some("a path inside a submodule");
    }
    let mut versions = edit.before.iter().chain(&edit.after);
    versions.any(|version| version.kind == Kind::Submodule).then_some("a submodule")
}

fn as_text(file: FileDiff<'_>) -> Ruling {
    let size = file.edit.after.as_ref().map_or(0, |after| after.bytes.len());
    if size <= MAX_LARGE_FILE_BYTES
        && let Some(summary) = crate::lock_file::summary(file.edit)
    {
        Ruling::LockFile { summary }
    } else if size > MAX_FILE_BYTES {
        refused(file, "a file over 1 MB")
    } else {
        Ruling::Text
    }
}

fn refused(file: FileDiff<'_>, reason: &str) -> Ruling {
    Ruling::Refused(vec![objection(file, reason)])
}

fn objection(file: FileDiff<'_>, reason: &str) -> Finding {
    Finding {
        source: FindingSource::PushPolicy,
        severity: Severity::Critical,
        file: file.edit.path.to_string(),
        line: None,
        description: reason.to_owned(),
    }
}
