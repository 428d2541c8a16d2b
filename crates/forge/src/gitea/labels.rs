//! Labels. Gitea silently passes over a name that is not spelled exactly as one that exists.

use serde::{Deserialize, Serialize};

use super::Gitea;
use crate::failure::Optional;
use crate::{Failure, Forge};

#[derive(Deserialize, Serialize)]
struct Label {
    name: String,
}

impl Gitea {
    pub(super) async fn add_labels(&self, number: u64, asked: &[String]) -> Result<(), Failure> {
        let mut known = self.0.api.beneath(&["labels"]).all::<Vec<Label>>().await?;
        let shared = self.0.root.beneath(&["orgs", &self.0.owner, "labels"]);
        known.extend(shared.all::<Vec<Label>>().await.unless(&[403, 404])?.unwrap_or_default());

        let (mut names, mut unknown) = (Vec::new(), Vec::new());
        for name in asked {
            let alike = known.iter().filter(|it| it.name.to_lowercase() == name.to_lowercase());
            let found = alike.min_by_key(|it| it.name != *name).map(|it| &it.name);
            unknown.extend(found.is_none().then_some(name.as_str()));
            // It may be one of an organization whose list is hidden.
            names.push(found.unwrap_or(name).clone());
        }
        self.0.label(number, &names).await?;
        match unknown.join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(Failure::Unsupported(format!("Gitea shows no label called {names}"))),
        }
    }
}
