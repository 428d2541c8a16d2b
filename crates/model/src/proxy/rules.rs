//! What each field and each kind of thing in a request asks of a provider.
//!
//! A field that is not listed passes, and what it holds is judged in turn. A kind that is not listed
//! is refused. The wires share these tables, since a gateway may accept one's words in another.

/// What it takes for something to pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Nothing,
    /// The provider would search, fetch or run something.
    Network,
    /// It names something that the key's account has stored. Never.
    Stored,
    /// It costs what the meter cannot hold or price. Never.
    Unmetered,
}

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// Walked like any other field, but read by the judge, so it must be unambiguous.
    Read,
    /// A schema or a tool's arguments, which a provider does not act on.
    Data,
    Needs(Need),
    /// Set to this, whatever was asked.
    Pinned(&'static str),
    /// Any other value has this need.
    Only(&'static str, Need),
    /// An address, or an object with one. Only `data:` needs no network.
    Address,
    /// Each object here has a `type`, which must be listed.
    Kinds(Kinds),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kinds {
    Item,
    Content,
    Source,
    Tool,
    ToolChange,
    Environment,
    Edit,
}

use Need::{Network, Nothing, Stored, Unmetered};
use Rule::{Address, Data, Needs, Only, Pinned, Read};

/// The fields of the request itself. They outrank [`ANYWHERE`].
pub(super) const AT_THE_TOP: &[(&str, Rule)] = &[
    ("model", Read),
    ("stream", Read),
    ("stream_options", Read),
    ("max_tokens", Read),
    ("max_output_tokens", Read),
    ("max_completion_tokens", Read),
    ("thinking", Read),
    ("reasoning", Read),
    ("service_tier", Read),
    ("context_management", Read),
    ("input", Rule::Kinds(Kinds::Item)),
    ("system", Rule::Kinds(Kinds::Content)),
    ("instructions", Rule::Kinds(Kinds::Item)),
    ("prompt_cache_options", Read),
    ("fallbacks", Data),
    ("metadata", Data),
    ("client_metadata", Data),
    ("store", Pinned("false")),
    ("speed", Pinned("\"standard\"")),
    ("background", Only("false", Unmetered)),
    ("n", Only("1", Unmetered)),
    ("inference_geo", Only("\"global\"", Unmetered)),
    ("background_options", Needs(Unmetered)),
    ("compaction", Needs(Unmetered)),
    ("prediction", Needs(Unmetered)),
    ("audio", Needs(Unmetered)),
    ("moderation", Needs(Unmetered)),
    ("multi_agent", Needs(Unmetered)),
    ("billing_policy", Needs(Unmetered)),
    ("resumption", Needs(Stored)),
    ("fallback_credit_token", Needs(Stored)),
    ("storage_routing", Needs(Stored)),
    ("previous_response_id", Needs(Stored)),
    ("conversation", Needs(Stored)),
    ("thread", Needs(Stored)),
    ("prompt", Needs(Stored)),
    ("container", Needs(Stored)),
    ("mcp_servers", Needs(Network)),
    ("web_search_options", Needs(Network)),
    // What gateways and local servers add: more replies, other models, other addresses.
    ("best_of", Only("1", Unmetered)),
    ("n_cmpl", Only("1", Unmetered)),
    ("n_predict", Needs(Unmetered)),
    ("models", Needs(Unmetered)),
    ("extra_body", Needs(Unmetered)),
    ("extra_headers", Needs(Unmetered)),
    ("api_base", Needs(Unmetered)),
    ("base_url", Needs(Unmetered)),
    ("plugins", Needs(Network)),
    ("search_parameters", Needs(Network)),
    ("data_sources", Needs(Stored)),
];

pub(super) const ANYWHERE: &[(&str, Rule)] = &[
    ("type", Read),
    ("content", Rule::Kinds(Kinds::Content)),
    ("role", Read),
    ("id", Read),
    ("input", Data),
    ("output", Rule::Kinds(Kinds::Content)),
    ("arguments", Data),
    ("env", Data),
    ("cache_control", Read),
    ("ttl", Read),
    ("encrypted_content", Read),
    ("budget_tokens", Read),
    ("include_usage", Read),
    ("mode", Read),
    ("source", Rule::Kinds(Kinds::Source)),
    ("tools", Rule::Kinds(Kinds::Tool)),
    ("tool", Rule::Kinds(Kinds::ToolChange)),
    ("definition", Rule::Kinds(Kinds::Tool)),
    ("environment", Rule::Kinds(Kinds::Environment)),
    ("edits", Rule::Kinds(Kinds::Edit)),
    ("input_schema", Data),
    ("input_examples", Data),
    ("output_schema", Data),
    ("parameters", Data),
    ("schema", Data),
    ("url", Read),
    ("image_url", Address),
    ("file_url", Address),
    ("file_data", Read),
    ("server_url", Needs(Network)),
    ("container", Read),
    ("audio", Needs(Stored)),
    ("file_id", Needs(Stored)),
    ("file_ids", Needs(Stored)),
    ("vector_store_ids", Needs(Stored)),
    ("container_id", Needs(Stored)),
    ("connector_id", Needs(Stored)),
    ("tunnel_id", Needs(Stored)),
    ("skill_id", Needs(Stored)),
    ("previous_message_id", Needs(Stored)),
    ("comparison_response_id", Needs(Stored)),
];

impl Kinds {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Item => "input item",
            Self::Content => "content",
            Self::Source => "source",
            Self::Tool | Self::ToolChange => "tool",
            Self::Environment => "environment",
            Self::Edit => "context edit",
        }
    }

    /// `None` for a kind that is new to us.
    pub fn need(self, kind: &str) -> Option<Need> {
        match self {
            Self::Item => item(kind),
            Self::Content => content(kind),
            Self::Tool => tool(unversioned(kind)),
            Self::ToolChange => match kind {
                "tool_reference" | "tool_definition" => Some(Nothing),
                "mcp_tool_reference" | "mcp_toolset_reference" => Some(Network),
                _ => None,
            },
            Self::Source => match kind {
                "base64" | "text" | "content" => Some(Nothing),
                "url" => Some(Network),
                "file" => Some(Stored),
                _ => None,
            },
            Self::Environment => match kind {
                "local" => Some(Nothing),
                "container_auto" => Some(Network),
                "container_reference" => Some(Stored),
                _ => None,
            },
            Self::Edit => match unversioned(kind) {
                "clear_thinking" | "clear_tool_uses" => Some(Nothing),
                // A second pass over the prompt, which the reported totals leave out.
                "compact" | "compaction" => Some(Unmetered),
                _ => None,
            },
        }
    }
}

fn item(kind: &str) -> Option<Need> {
    Some(match kind {
        "message" | "reasoning" | "additional_tools" | "configuration_update" => Nothing,
        "compaction" | "compaction_trigger" => Nothing,
        "function_call" | "function_call_output" => Nothing,
        "custom_tool_call" | "custom_tool_call_output" => Nothing,
        "local_shell_call" | "local_shell_call_output" => Nothing,
        "apply_patch_call" | "apply_patch_call_output" => Nothing,
        "tool_search_call" | "tool_search_output" => Nothing,
        "web_search_call" | "code_interpreter_call" | "shell_call" => Network,
        "mcp_call" | "mcp_list_tools" | "mcp_approval_request" | "mcp_approval_response" => Network,
        "item_reference" | "file_search_call" | "image_generation_call" => Stored,
        _ => return None,
    })
}

fn content(kind: &str) -> Option<Need> {
    Some(match kind {
        "text" | "input_text" | "output_text" | "refusal" => Nothing,
        "thinking" | "redacted_thinking" | "reasoning_text" | "encrypted_content" => Nothing,
        "image" | "input_image" | "image_url" | "document" | "input_file" | "file" => Nothing,
        "tool_use" | "tool_result" | "search_result" | "tool_reference" => Nothing,
        "tool_addition" | "tool_removal" => Nothing,
        "server_tool_use" | "mcp_tool_use" | "mcp_tool_result" | "mcp_tool_listing" => Network,
        "container_upload" => Stored,
        "input_audio" => Unmetered,
        // The results of a provider's own tools, in their many shapes.
        _ if ["web_search_", "web_fetch_"].iter().any(|tool| kind.starts_with(tool)) => Network,
        _ if kind.contains("code_execution_") => Network,
        _ => return None,
    })
}

fn tool(kind: &str) -> Option<Need> {
    Some(match kind {
        "function" | "custom" | "namespace" | "tool_search" => Nothing,
        // The provider defines these, and the program runs them.
        "bash" | "text_editor" | "memory" | "local_shell" | "apply_patch" => Nothing,
        "web_search" | "web_search_preview" | "web_fetch" | "mcp" | "mcp_toolset" => Network,
        "code_execution" | "code_interpreter" | "shell" => Network,
        "file_search" => Stored,
        "image_generation" | "advisor" => Unmetered,
        _ => return None,
    })
}

/// `web_search_20250305` and `web-search-2025-03-05` without their dates.
pub(super) fn unversioned(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '-')
}
