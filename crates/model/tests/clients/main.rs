//! The real clients, the proxy and the meter against the scripted model, in every wire format.

mod failures;
mod history;
mod metering;
mod network;
mod proxy;
mod replies;
mod rig;
mod settings;
