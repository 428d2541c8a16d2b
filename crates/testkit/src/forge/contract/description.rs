//! Finding one's way in an OpenAPI 3.0 or Swagger 2 document.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::Request;
use super::schema::Compiled;

pub struct Description {
    document: Value,
    pub(super) compiled: Compiled,
}

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    template: &'a str,
    described: &'a Value,
}

impl Description {
    /// JSON or YAML.
    pub fn read(path: &Path) -> Self {
        let text =
            fs::read_to_string(path).unwrap_or_else(|why| panic!("{}: {why}", path.display()));
        let document = match text.starts_with('{') {
            true => serde_json::from_str(&text).unwrap(),
            false => {
                serde_saphyr::from_str_with_options(&text, serde_saphyr::options! { budget: None })
                    .unwrap()
            }
        };
        Self { document, compiled: Compiled::default() }
    }

    pub fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        match node["$ref"].as_str() {
            Some(reference) => {
                self.resolve(self.document.pointer(&reference[1..]).expect(reference))
            }
            None => node,
        }
    }

    /// Of the paths that fit, the one with the fewest parameters.
    pub fn operation(&self, request: &Request) -> Option<Operation<'_>> {
        let (method, segments) =
            (request.method.to_lowercase(), Vec::from_iter(request.path.split('/')));
        let described =
            self.document["paths"].as_object()?.iter().filter_map(|(template, methods)| {
                Some(Operation {
                    template: template.trim_start_matches("/api/v4"),
                    described: methods.get(&method)?,
                })
            });
        let fits = |it: &Operation| {
            let parts = || it.template.split('/');
            parts().zip(&segments).all(|(part, segment)| part == *segment || part.starts_with('{'))
                && parts().count() == segments.len()
        };
        described.filter(fits).min_by_key(|it| it.template.matches('{').count())
    }

    pub fn reply<'a>(&'a self, operation: Operation<'a>, status: u16) -> Option<&'a Value> {
        schema_of(self.resolve(&operation.described["responses"][status.to_string()]))
    }

    pub fn webhook(&self, name: &str) -> Option<&Value> {
        schema_of(&self.document["x-webhooks"][name]["post"]["requestBody"])
    }

    pub fn faults_in_request(&self, operation: Operation, request: &Request) -> Vec<String> {
        let parameters = operation.described["parameters"].as_array().into_iter().flatten();
        let parameters = Vec::from_iter(parameters.map(|it| self.resolve(it)));
        let parameter = |place: &str, name: &str| {
            parameters.iter().find(|it| it["in"] == place && it["name"] == name)
        };
        let in_path = operation.template.split('/').zip(request.path.split('/'));
        let in_path = in_path.filter_map(|(part, it)| {
            Some(("path", part.strip_prefix('{')?.strip_suffix('}')?, it))
        });
        let in_query = request
            .query
            .iter()
            .map(|(name, it)| ("query", name.trim_end_matches("[]"), it.as_str()));

        let mut faults = Vec::new();
        for (place, name, text) in in_path.chain(in_query) {
            let Some(parameter) = parameter(place, name) else {
                faults.push(format!("{place} `{name}` is not described"));
                continue;
            };
            let schema = self.resolve(parameter.get("schema").unwrap_or(parameter));
            let schema = schema.get("items").unwrap_or(schema);
            let typed = serde_json::from_str(text).ok().filter(|_| schema["type"] != "string");
            faults.extend(self.faults(
                &format!("{place} `{name}`"),
                schema,
                &typed.unwrap_or(json!(text)),
            ));
        }
        let required = parameters.iter().filter(|it| it["in"] == "query" && it["required"] == true);
        let missing =
            required.filter(|it| request.query.iter().all(|(name, _)| it["name"] != *name));
        faults.extend(missing.map(|it| format!("query {} is missing", it["name"])));

        let body = parameters.iter().copied().find(|it| it["in"] == "body");
        let body = body.unwrap_or(self.resolve(&operation.described["requestBody"]));
        match (schema_of(body), &request.body) {
            (_, Value::Null) if body["required"] != true => {}
            (Some(schema), Value::Null) => {
                faults.extend(self.faults("body", schema, &Map::new().into()))
            }
            (Some(schema), body) => faults.extend(self.faults("body", schema, body)),
            (None, _) => faults.push("a body is not described".to_owned()),
        }
        faults
    }
}

impl Operation<'_> {
    pub fn has_no(self, status: u16) -> bool {
        self.described["responses"].get(status.to_string()).is_none()
    }
}

/// Of a request's body, or a reply's.
fn schema_of(message: &Value) -> Option<&Value> {
    message.get("schema").or(message["content"]["application/json"].get("schema"))
}
