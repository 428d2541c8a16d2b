//! The team server, through its API.

mod access;
mod callbacks;
mod company;
mod contract;
mod launching;
mod library;
mod limits;
mod table;
