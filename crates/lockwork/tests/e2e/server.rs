//! The team server, through its API.

mod access;
pub mod callbacks;
mod cli;
mod cli_admin;
mod cli_runs;
pub mod company;
mod contract;
mod forge_access;
mod launching;
mod library;
mod limits;
mod operations;
mod steering;
mod table;
mod tenants;
