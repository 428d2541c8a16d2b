//! The team server, through its API.

mod launching;
