//! Talking to models: conversations, the providers' clients, prices, the meter and the proxy.
//!
//! [`Model::ask`] and the [`Proxy`] are the only ways to call a [`Provider`], and both reserve
//! before and settle after with one meter. This crate knows no sandbox and no SQL: budgets are
//! behind [`Ledger`].

mod catalog;
mod conversation;
mod http;
mod info;
mod key;
mod meter;
mod price;
mod provider;
mod providers;
mod proxy;
mod reply;
mod retry;
mod secrets;
mod settings;
mod wire;

pub use conversation::{Conversation, Message, ToolResult, ToolSpec};
pub use http::KeyTrial;
pub use info::{ModelInfo, how_to_price, require_price};
pub use meter::{AskError, Ledger, Model};
pub use price::{Price, Rates};
pub use provider::{Call, Failure, Provider, Trouble};
pub use providers::Providers;
pub use proxy::{Halt, Proxy, ProxyRules};
pub use reply::{Arguments, Reasoning, Reply, Stop, ToolCall, declined};
pub use settings::{Auth, HttpUrl, ModelSettings, ProviderSettings, Settings};
pub use wire::Wire;
