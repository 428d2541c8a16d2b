//! A real Docker daemon, and the peer on it: a gated run made of two containers and two clones.

mod container;
mod daemon;
mod image;
pub mod recipe;
mod starts;

pub use container::Container;
pub use daemon::Docker;
pub use image::Image;
pub use starts::expecting_starts;
