//! An OpenAPI 3.1 document, built from the types that the routes really take and return.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::Object;
use crate::api::ErrorReply;

/// The routes described so far.
pub struct OpenApi {
    generator: SchemaGenerator,
    paths: Object,
}

/// One route that is being described. [`add`](Self::add) ends it.
#[must_use]
pub struct Route<'a> {
    document: &'a mut OpenApi,
    method: &'static str,
    path: &'static str,
    operation: Object,
    parameters: Vec<Value>,
    responses: Object,
}

impl Default for OpenApi {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { generator: settings.into_generator(), paths: Object::new() }
    }
}

impl OpenApi {
    /// Begins a route. Each `{name}` in the path is a parameter.
    pub fn route(&mut self, method: &'static str, path: &'static str, summary: &str) -> Route<'_> {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters = names
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let operation = Object::from_iter([("summary".into(), summary.into())]);
        Route { document: self, method, path, operation, parameters, responses: Object::new() }
    }

    /// The document.
    pub fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Agent-Reach", "version": env!("CARGO_PKG_VERSION")},
            "paths": self.paths,
            "components": {
                "schemas": self.generator.take_definitions(true),
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
        })
    }

    fn content<T: JsonSchema>(&mut self) -> Value {
        json!({"application/json": {"schema": self.generator.subschema_for::<T>()}})
    }
}

impl Route<'_> {
    /// The route needs a key with this permission, such as `read` or `approve or admin`.
    pub fn needs(mut self, permission: impl std::fmt::Display) -> Self {
        self.operation.insert("description".into(), format!("Needs a key that can {permission}.").into());
        self.operation.insert("security".into(), json!([{"key": []}]));
        self
    }

    /// Each field of `T` is a query parameter.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        let schema = T::json_schema(&mut self.document.generator);
        let required = schema.get("required").and_then(Value::as_array);
        for (name, schema) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let is_required = required.is_some_and(|names| names.iter().any(|required| required == name));
            self.parameters
                .push(json!({"name": name, "in": "query", "required": is_required, "schema": schema}));
        }
        self
    }

    /// An optional request header.
    pub fn header(mut self, name: &str, description: &str) -> Self {
        let schema = json!({"type": "string"});
        self.parameters
            .push(json!({"name": name, "in": "header", "description": description, "schema": schema}));
        self
    }

    /// The request's body is a `T`, as JSON.
    pub fn body<T: JsonSchema>(mut self) -> Self {
        let content = self.document.content::<T>();
        self.operation.insert("requestBody".into(), json!({"required": true, "content": content}));
        self
    }

    /// With this status, the reply is a `T`, as JSON.
    pub fn reply<T: JsonSchema>(mut self, status: u16, description: &str) -> Self {
        let content = self.document.content::<T>();
        self.responses.insert(status.to_string(), json!({"description": description, "content": content}));
        self
    }

    /// With status 200, the reply is of this media type, which is not JSON.
    pub fn reply_as(mut self, media_type: &str, description: &str) -> Self {
        self.responses.insert("200".into(), json!({"description": description, "content": {media_type: {}}}));
        self
    }

    /// Puts the route in the document.
    pub fn add(mut self) {
        let error = json!({"description": "An error.", "content": self.document.content::<ErrorReply>()});
        self.responses.insert("default".into(), error);
        self.operation.insert("parameters".into(), self.parameters.into());
        self.operation.insert("responses".into(), self.responses.into());
        if let Value::Object(methods) = self.document.paths.entry(self.path).or_insert_with(|| json!({})) {
            methods.insert(self.method.to_ascii_lowercase(), self.operation.into());
        }
    }
}
