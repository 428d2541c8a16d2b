//! The proxy, between a client in memory and servers on loopback.

mod bounds;
mod plain;
mod reading;
mod rig;
mod tunnels;
mod upstream;
