//! A description's schemas: checking a value against one, and completing a value from one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use boon::{Compiler, SchemaIndex, Schemas, ValidationError};
use serde_json::{Map, Value, json};

use super::description::Description;

const TYPES: [&str; 6] = ["string", "integer", "number", "boolean", "array", "object"];

/// By the text of the schema.
pub type Compiled = Mutex<HashMap<String, Arc<(Schemas, SchemaIndex)>>>;

impl Description {
    /// A field that the schema does not name is one too. Each starts with `what`.
    pub fn faults(&self, what: &str, schema: &Value, value: &Value) -> Vec<String> {
        let (compiled, mut faults) = (self.compile(schema), Vec::new());
        if let Err(error) = compiled.0.validate(value, compiled.1) {
            add_causes(what, &error, &mut faults);
        }
        self.add_unknown_fields(what, &[schema], value, &mut faults);
        faults
    }

    /// Gives each required field that is missing the emptiest value that is allowed.
    pub fn fill(&self, schema: &Value, value: &mut Value) {
        let schema = self.resolve(schema);
        let fits = |it: &&Value| (self.resolve(it)["type"] == "object") == value.is_object();
        let choice = choices(schema).find(fits);
        for part in each(&schema["allOf"]).chain(choice) {
            self.fill(part, value);
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| self.fill(&schema["items"], it)),
            Value::Object(fields) => {
                for name in each(&schema["required"]).filter_map(Value::as_str) {
                    fields
                        .entry(name)
                        .or_insert_with(|| self.emptiest(&schema["properties"][name]));
                }
                for (name, field) in fields {
                    self.fill(&schema["properties"][name], field);
                }
            }
            _ => {}
        }
    }

    fn emptiest(&self, schema: &Value) -> Value {
        let schema = self.resolve(schema);
        if schema["nullable"] == true {
            return Value::Null;
        }
        match (schema["type"].as_str(), schema["format"].as_str()) {
            _ if schema["enum"].is_array() => schema["enum"][0].clone(),
            (Some("string"), Some("date-time")) => json!("2020-01-01T00:00:00Z"),
            (Some("string"), Some("uri")) => json!("https://forge.example.test/"),
            (Some("string"), _) => json!(""),
            (Some("integer" | "number"), _) => json!(0),
            (Some("boolean"), _) => json!(false),
            (Some("array"), _) => json!([]),
            _ => choices(schema).next().map_or(json!({}), |it| self.emptiest(it)),
        }
    }

    fn add_unknown_fields(
        &self,
        at: &str,
        schemas: &[&Value],
        value: &Value,
        faults: &mut Vec<String>,
    ) {
        let schemas = Vec::from_iter(schemas.iter().flat_map(|it| self.with_parts(it)));
        if let Value::Array(items) = value {
            let schemas = Vec::from_iter(schemas.iter().filter_map(|it| it.get("items")));
            items.iter().for_each(|it| self.add_unknown_fields(at, &schemas, it, faults));
        }
        let is_closed = schemas.iter().any(|it| it.get("properties").is_some())
            && schemas.iter().all(|it| it.get("additionalProperties").is_none_or(|it| it == false));
        for (name, field) in value.as_object().into_iter().flatten() {
            let named = Vec::from_iter(schemas.iter().filter_map(|it| it["properties"].get(name)));
            if named.is_empty() && is_closed {
                faults.push(format!("{at}/{name} is not described"));
            }
            self.add_unknown_fields(&format!("{at}/{name}"), &named, field, faults);
        }
    }

    fn with_parts<'a>(&'a self, schema: &'a Value) -> Vec<&'a Value> {
        let schema = self.resolve(schema);
        let parts = each(&schema["allOf"]).chain(choices(schema));
        parts.flat_map(|it| self.with_parts(it)).chain([schema]).collect()
    }

    fn compile(&self, schema: &Value) -> Arc<(Schemas, SchemaIndex)> {
        let compile = || {
            let (mut definitions, mut compiler, mut schemas) =
                (Map::new(), Compiler::new(), Schemas::new());
            let root = self.translate(schema, &mut definitions);
            compiler.enable_format_assertions();
            compiler
                .add_resource("urn:schema", json!({"allOf": [root], "$defs": definitions}))
                .unwrap();
            let index = compiler.compile("urn:schema", &mut schemas).unwrap();
            Arc::new((schemas, index))
        };
        self.compiled.lock().unwrap().entry(schema.to_string()).or_insert_with(compile).clone()
    }

    /// Into JSON Schema, from OpenAPI's dialect of it. What it refers to goes into `definitions`.
    fn translate(&self, schema: &Value, definitions: &mut Map<String, Value>) -> Value {
        if let Some((_, name)) = schema["$ref"].as_str().and_then(|it| it.rsplit_once('/')) {
            if !definitions.contains_key(name) {
                // At once, since it may refer to itself.
                definitions.insert(name.to_owned(), Value::Null);
                definitions[name] = self.translate(self.resolve(schema), definitions);
            }
            return json!({"$ref": format!("#/$defs/{name}")});
        }
        let mut translated = Map::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let mut inner = |it| self.translate(it, definitions);
            let value = match (keyword.as_str(), value) {
                ("properties", Value::Object(fields)) => {
                    fields.iter().map(|(name, it)| (name, inner(it))).collect()
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => {
                    parts.iter().map(inner).collect()
                }
                ("items" | "additionalProperties", Value::Object(_)) => inner(value),
                ("required", Value::Array(_)) => value.clone(),
                ("format", _) if value == "date-time" || value == "uri" => value.clone(),
                // GitLab's has a few of Ruby's types too.
                ("type", Value::String(name)) if TYPES.contains(&name.as_str()) => value.clone(),
                ("enum" | "additionalProperties" | "pattern", _) => value.clone(),
                (
                    "minimum" | "maximum" | "minLength" | "maxLength" | "minItems" | "maxItems",
                    _,
                ) => value.clone(),
                _ => continue,
            };
            // GitHub's choices overlap, as for a private and a public user.
            translated.insert(keyword.replace("oneOf", "anyOf"), value);
        }
        match schema["nullable"] == true {
            true => json!({"if": {"type": "null"}, "else": translated}),
            false => translated.into(),
        }
    }
}

fn add_causes(what: &str, error: &ValidationError, faults: &mut Vec<String>) {
    if error.causes.is_empty() {
        faults.push(format!("{what}{}: {}", error.instance_location, error.kind));
    }
    error.causes.iter().for_each(|it| add_causes(what, it, faults));
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    each(&schema["oneOf"]).chain(each(&schema["anyOf"]))
}
