//! A server's tools and their results, in the forms that a model's provider takes.

use std::sync::Arc;

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Map, Value};

const MAX_NAME_BYTES: usize = 200;
const MAX_TOOL_BYTES: usize = 32_000;
const MAX_PARAMETER_NAME_BYTES: usize = 64;
/// Providers want a plain object at the top of a schema. The server still checks each call.
const NOT_AT_THE_TOP: [&str; 6] = ["$schema", "oneOf", "anyOf", "allOf", "enum", "not"];

pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema of type `object`, or why the tool cannot be offered.
    pub parameters: Result<Value, String>,
}

impl Tool {
    /// `None` if nobody could name it.
    pub(crate) fn new(listed: rmcp::model::Tool) -> Option<Self> {
        let name = Some(listed.name.into_owned())
            .filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()))?;
        let description = listed.description.unwrap_or_default().into_owned();
        let parameters = plain_object(Arc::unwrap_or_clone(listed.input_schema));
        let bytes = description.len() + parameters.as_ref().map_or(0, |it| it.to_string().len());
        Some(match bytes > MAX_TOOL_BYTES {
            true => {
                let why = format!("its description and schema are over {MAX_TOOL_BYTES} bytes");
                Self { name, description: String::new(), parameters: Err(why) }
            }
            false => Self { name, description, parameters },
        })
    }
}

fn plain_object(mut schema: Map<String, Value>) -> Result<Value, String> {
    schema.retain(|key, _| !NOT_AT_THE_TOP.contains(&key.as_str()));
    let is_plain = |(name, schema): (&String, &Value)| {
        (1..=MAX_PARAMETER_NAME_BYTES).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
            && (schema.is_object() || schema.is_boolean())
    };
    let is_object = schema.entry("type").or_insert("object".into()) == "object";
    let properties = schema.entry("properties").or_insert(Map::new().into()).as_object();
    match is_object && properties.is_some_and(|all| all.iter().all(is_plain)) {
        true => Ok(schema.into()),
        false => Err("its schema is not an object with plainly named properties".to_owned()),
    }
}

/// As text, which is all that every runtime can pass on.
pub(crate) fn outcome(result: CallToolResult) -> Result<String, String> {
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    // Where there is text, it says the same.
    let structured = result.structured_content.filter(|_| !has_text).map(|json| json.to_string());
    let text = Vec::from_iter(result.content.into_iter().map(as_text).chain(structured)).join("\n");
    if result.is_error == Some(true) { Err(text) } else { Ok(text) }
}

fn as_text(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(content) => content.text,
        ContentBlock::Image(_) => "[an image, left out]".to_owned(),
        ContentBlock::ResourceLink(link) => format!("[a link to {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            _ => "[a binary resource, left out]".to_owned(),
        },
        _ => "[content that is not text, left out]".to_owned(),
    }
}
