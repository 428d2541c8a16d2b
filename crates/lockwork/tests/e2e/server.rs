//! The team server, through its API.

mod access;
mod company;
mod launching;
mod library;
mod limits;
mod table;
