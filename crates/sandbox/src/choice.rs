//! Which backend a run gets.

use std::fmt;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use lockwork_core::{Code, Error, Result, inert_line};
use serde::{Deserialize, Serialize};

use crate::containers::{Containers, Product};
use crate::trial::empty_spec;
use crate::unavailable::{reason_of, unavailable};
use crate::{Backend, Env, Limits, Namespaces, Sandbox, Spec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendName {
    Namespaces,
    Docker,
    Podman,
}

impl BackendName {
    const ALL: [Self; 3] = [Self::Namespaces, Self::Docker, Self::Podman];

    fn as_str(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }
}

impl fmt::Display for BackendName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl FromStr for BackendName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_meant = |name: &Self| name.as_str().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(is_meant).ok_or_else(|| {
            Error::new(
                Code::InvalidRequest,
                format!("`{}` is not a kind of sandbox", inert_line(text)),
                "choose namespaces, docker or podman",
            )
        })
    }
}

/// Every backend of this machine. None is tried until it is asked to start a sandbox.
#[derive(Clone, Debug)]
pub struct Backends {
    namespaces: Arc<Namespaces>,
    docker: Arc<Containers>,
    podman: Arc<Containers>,
    either: Arc<Containers>,
}

impl Backends {
    pub fn new(namespaces: Namespaces, env: &Env, lockwork_home: &Path) -> Self {
        let on = |products: &[Product]| {
            Arc::new(Containers::new(namespaces.program(), products, env, lockwork_home))
        };
        Self {
            docker: on(&[Product::Docker]),
            podman: on(&[Product::Podman]),
            either: on(&[Product::Docker, Product::Podman]),
            namespaces: Arc::new(namespaces),
        }
    }

    /// `None` is namespaces, or a container where those cannot start.
    pub fn get(&self, name: Option<BackendName>) -> Arc<dyn Backend> {
        match name {
            Some(BackendName::Namespaces) => self.namespaces.clone(),
            Some(BackendName::Docker) => self.docker.clone(),
            Some(BackendName::Podman) => self.podman.clone(),
            None => Arc::new(Automatic(self.clone())),
        }
    }

    /// Whether that backend would show the host's programs, rather than an image's.
    pub async fn is_on_host(&self, name: Option<BackendName>) -> bool {
        match name {
            Some(name) => name == BackendName::Namespaces,
            None => self.try_namespaces().await.is_ok(),
        }
    }

    /// Only starting one tells whether it can start.
    async fn try_namespaces(&self) -> Result<()> {
        let (spec, _scratch) = empty_spec(Limits::default(), None)?;
        self.namespaces.start(spec).await?.stop().await;
        Ok(())
    }
}

struct Automatic(Backends);

#[async_trait::async_trait]
impl Backend for Automatic {
    async fn start(&self, spec: Spec) -> Result<Sandbox> {
        let held = spec.held.as_ref().map(OwnedFd::try_clone).transpose();
        let again = Spec {
            workspace: spec.workspace.clone(),
            home: spec.home.clone(),
            tmp: spec.tmp.clone(),
            objects: spec.objects.clone(),
            programs: spec.programs.clone(),
            limits: spec.limits,
            env: spec.env.clone(),
            image: spec.image.clone(),
            held: held.map_err(Error::internal)?,
        };
        or_else(self.0.namespaces.start(spec), self.0.either.start(again)).await
    }

    async fn toolchains(&self, image: Option<&str>) -> Result<String> {
        let on_host = async {
            self.0.try_namespaces().await?;
            self.0.namespaces.toolchains(image).await
        };
        or_else(on_host, self.0.either.toolchains(image)).await
    }
}

async fn or_else<T>(
    in_namespaces: impl Future<Output = Result<T>>,
    in_container: impl Future<Output = Result<T>>,
) -> Result<T> {
    let first = match in_namespaces.await {
        Err(error) if error.code == Code::SandboxUnavailable => error,
        settled => return settled,
    };
    in_container.await.map_err(|second| match second.code {
        Code::SandboxUnavailable => unavailable(
            format!("{}. Nor can a container: {}", reason_of(&first), reason_of(&second)),
            format!("{}. Or, for a container, {}", first.hint, second.hint),
        ),
        _ => second,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_in_any_case_and_a_wrong_one_gets_the_list() {
        assert_eq!(" Docker ".parse(), Ok(BackendName::Docker));
        assert_eq!("PODMAN".parse(), Ok(BackendName::Podman));
        let error = "lxc".parse::<BackendName>().unwrap_err();
        assert_eq!(error.hint, "choose namespaces, docker or podman");
    }
}
