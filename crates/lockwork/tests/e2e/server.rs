//! The team server, through its API.

mod access;
mod callbacks;
mod company;
mod launching;
mod library;
mod limits;
mod table;
