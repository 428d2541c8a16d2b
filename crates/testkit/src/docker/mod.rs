//! A real Docker or Podman daemon that reaches nothing, and images for it that need no registry.

mod daemon;
mod image;
mod launch;
mod offspring;
mod toolchains;

pub use daemon::DockerDaemon;
pub use image::ImageRoot;
pub use launch::Product;
