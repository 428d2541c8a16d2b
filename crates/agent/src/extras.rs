use crate::{Mcp, Steering};

/// What reaches an agent from outside its sandbox, on every runtime.
#[derive(Clone, Default)]
pub struct Extras {
    pub steering: Steering,
    pub mcp: Mcp,
}
