//! OpenAPI 3 and Swagger 2 operations.

use heck::ToSnakeCase;
use reach_schemas::Object;
use serde_json::{Value, json};

use super::{ImportCandidate, ImportOptions, SkipReason, text_at};
use crate::connector::BodyFormat;
use crate::references::{ReferenceError, detach, target};
use crate::tools::risk_of_method;
use crate::tools::schema::Shape;
use crate::{Returns, ToolSpec};

const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];

pub(super) fn candidates<'a>(
    document: &'a Value,
    options: &'a ImportOptions,
) -> Option<Vec<ImportCandidate<'a>>> {
    let mut candidates = Vec::new();
    for (path, item) in document.get("paths")?.as_object()? {
        let item = follow(item, document).unwrap_or(item);
        for (method, body) in
            METHODS.iter().filter_map(|method| Some((method.to_uppercase(), item.get(method)?)))
        {
            let route = format!("{method} {path}");
            let name = text_at(body, "operationId").unwrap_or_else(|| route.clone()).to_snake_case();
            let spec = ToolSpec {
                name: name.clone(),
                namespace: options.namespace.clone(),
                risk: Some(risk_of_method(Some(&method))),
                method: Some(method),
                ..ToolSpec::default()
            };
            let names = vec![spec.full_name(), name, route];
            let operation =
                Operation { document, item, body, spec, properties: Object::new(), required: Vec::new() };
            candidates
                .push(ImportCandidate { names, convert: Box::new(move || operation.convert(path, options)) });
        }
    }
    Some(candidates)
}

/// A value, or what it refers to.
fn follow<'a>(mut value: &'a Value, document: &'a Value) -> Result<&'a Value, ReferenceError> {
    const MAX_HOPS: usize = 8;
    for _ in 0..MAX_HOPS {
        let Some(reference) = value.get("$ref").and_then(Value::as_str) else { return Ok(value) };
        value = target(reference, document)?;
    }
    Err(ReferenceError::Circular)
}

/// An operation on its way to being a tool.
struct Operation<'a> {
    document: &'a Value,
    /// The path's own entry, which its operations share.
    item: &'a Value,
    body: &'a Value,
    spec: ToolSpec,
    properties: Object,
    required: Vec<String>,
}

impl<'a> Operation<'a> {
    fn convert(mut self, path: &str, options: &ImportOptions) -> Result<ToolSpec, SkipReason> {
        let base = options.base_url.clone().or_else(|| self.server());
        let base = base.filter(|url| url.contains("://")).ok_or(SkipReason::NoAddress)?;
        self.spec.endpoint = Some(format!("{}{path}", base.trim_end_matches('/')));
        let prose: Vec<String> =
            ["summary", "description"].iter().filter_map(|key| text_at(self.body, key)).collect();
        self.spec.description = prose.join("\n");
        self.spec.returns =
            self.example().map(|example| Returns { schema: None, example: Some(example.clone()) });
        if let Some(request) = self.body.get("requestBody") {
            self.add_request(follow(request, self.document)?)?;
        }
        // The body keeps its names, so the arguments that can be renamed come last.
        let mut parameters = self.parameters()?;
        parameters.sort_by_key(|parameter| parameter["in"] == "path" || parameter["in"] == "header");
        parameters.into_iter().try_for_each(|parameter| self.add_parameter(parameter))?;
        let Self { properties, required, spec, .. } = self;
        let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        Ok(ToolSpec { schema: Some(schema), ..spec })
    }

    fn server(&self) -> Option<String> {
        if let Some(host) = text_at(self.document, "host") {
            let schemes = self.document["schemes"].as_array();
            let scheme =
                if schemes.is_some_and(|all| all.iter().all(|one| one == "http")) { "http" } else { "https" };
            return Some(format!(
                "{scheme}://{host}{}",
                text_at(self.document, "basePath").unwrap_or_default()
            ));
        }
        let server = [self.body, self.item, self.document]
            .into_iter()
            .find_map(|level| level.pointer("/servers/0"))?;
        let variables = server["variables"].as_object().into_iter().flatten();
        Some(variables.fold(text_at(server, "url")?, |url, (name, variable)| {
            let default = &variable["default"];
            url.replace(
                &format!("{{{name}}}"),
                &default.as_str().map_or_else(|| default.to_string(), String::from),
            )
        }))
    }

    fn example(&self) -> Option<&'a Value> {
        let (_, response) =
            self.body["responses"].as_object()?.iter().find(|(code, _)| code.starts_with('2'))?;
        follow(response, self.document).ok()?.pointer("/content/application~1json/example")
    }

    /// The operation's own parameters, and those of its path that it does not replace.
    fn parameters(&self) -> Result<Vec<&'a Value>, SkipReason> {
        let mut all: Vec<&Value> = Vec::new();
        for parameter in
            [self.body, self.item].into_iter().filter_map(|level| level["parameters"].as_array()).flatten()
        {
            let parameter = follow(parameter, self.document)?;
            if !all.iter().any(|known| known["name"] == parameter["name"] && known["in"] == parameter["in"]) {
                all.push(parameter);
            }
        }
        Ok(all)
    }

    fn add_parameter(&mut self, parameter: &'a Value) -> Result<(), SkipReason> {
        let theirs = text_at(parameter, "name").ok_or(SkipReason::UnnamedParameter)?;
        let location = parameter["in"].as_str().unwrap_or_default();
        let is_required = parameter["required"] == true || location == "path";
        let mut schema = detach(parameter.get("schema").unwrap_or(parameter), self.document)?;
        let is_ours_to_send =
            ["authorization", "accept", "content-type"].contains(&theirs.to_lowercase().as_str());
        let mut ours =
            if matches!(location, "path" | "header") { theirs.to_snake_case() } else { theirs.clone() };
        if matches!(location, "path" | "header")
            && self.properties.keys().any(|name| crate::same_name(name, &ours))
        {
            ours = format!("{location}_{ours}");
        }
        match location {
            "body" => return self.add_fields(&schema),
            "path" => {
                let renamed = |url: &String| url.replace(&format!("{{{theirs}}}"), &format!("{{{ours}}}"));
                self.spec.endpoint = self.spec.endpoint.as_ref().map(renamed);
            }
            "header" if is_ours_to_send => return Ok(()),
            "header" => _ = self.spec.headers.insert(theirs, format!("{{{ours}}}")),
            "query" if self.has_body() => self.spec.query.push(theirs),
            "query" => {}
            "formData" if parameter["type"] != "file" => self.spec.body = BodyFormat::Form,
            _ if is_required => {
                return Err(SkipReason::UnsendableParameter { location: location.into(), name: theirs });
            }
            _ => return Ok(()),
        }
        if let Some(keywords) = schema.as_object_mut() {
            if parameter.get("schema").is_none() {
                keywords.retain(|key, _| {
                    !["name", "in", "required", "collectionFormat", "content"].contains(&key.as_str())
                });
            }
            keywords
                .extend(text_at(parameter, "description").map(|text| ("description".into(), text.into())));
        }
        self.add_argument(ours, schema, is_required)
    }

    fn add_request(&mut self, request: &'a Value) -> Result<(), SkipReason> {
        let is_required = request["required"] == true;
        let content = request["content"].as_object();
        let formats = [
            ("json", BodyFormat::Json),
            ("x-www-form-urlencoded", BodyFormat::Form),
            ("xml", BodyFormat::Xml),
            ("text/plain", BodyFormat::Text),
        ];
        let offered = formats.iter().find_map(|(media, format)| {
            content?
                .iter()
                .find(|(name, _)| name.contains(media))
                .map(|(_, offer)| (*format, &offer["schema"]))
        });
        let Some((format, schema)) = offered.filter(|_| self.has_body()) else {
            return if is_required || self.has_body() { Err(SkipReason::UnsupportedBody) } else { Ok(()) };
        };
        self.spec.body = format;
        match format {
            BodyFormat::Text => self.add_argument("text".into(), json!({"type": "string"}), true),
            _ => self.add_fields(&detach(schema, self.document)?),
        }
    }

    fn add_fields(&mut self, schema: &Value) -> Result<(), SkipReason> {
        let shape = Shape::of(schema);
        if shape.fields().next().is_none() {
            return Err(SkipReason::BodyWithoutFields);
        }
        for (name, field) in shape.fields().filter(|(_, field)| field.schema()["readOnly"] != true) {
            if !self.properties.contains_key(name) {
                self.add_argument(name.into(), field.schema().clone(), required_of(schema, name))?;
            }
        }
        Ok(())
    }

    fn add_argument(&mut self, name: String, schema: Value, is_required: bool) -> Result<(), SkipReason> {
        self.required.extend(is_required.then(|| name.clone()));
        match self.properties.insert(name.clone(), schema) {
            Some(_) => Err(SkipReason::InQueryAndBody(name)),
            None => Ok(()),
        }
    }

    fn has_body(&self) -> bool {
        !matches!(self.spec.method.as_deref(), Some("GET" | "DELETE"))
    }
}

fn required_of(schema: &Value, field: &str) -> bool {
    let parts = schema["allOf"].as_array().into_iter().flatten();
    Shape::of(schema).requires(field) || parts.into_iter().any(|part| required_of(part, field))
}
