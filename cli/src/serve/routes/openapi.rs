//! Routes that describe themselves as they are added. Schemas come from the types that the handlers use.

use std::sync::{Arc, OnceLock};

use axum::handler::Handler;
use axum::http::Method;
use axum::middleware::from_fn_with_state;
use axum::routing::on;
use axum::{Extension, Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::Problem;
use super::guard::needs_token;
use super::parameters::{Known, warn_of_unknown};
use super::rows::{EVENT_STREAM, JSON_LINES, Wanted};
use crate::serve::Server;
use crate::serve::ingest::Receipt;

pub type Object = serde_json::Map<String, Value>;

pub struct Api {
    router: Router<Arc<Server>>,
    paths: Value,
    schemas: SchemaGenerator,
}

/// One route's description.
pub struct Operation<'a>(&'a mut Value, &'a mut SchemaGenerator);

impl Default for Api {
    fn default() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|own| own.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), schemas: settings.for_serialize().into() }
    }
}

impl Api {
    pub fn add<T: 'static>(
        &mut self,
        method: Method,
        path: &str,
        summary: &str,
        handler: impl Handler<T, Arc<Server>>,
    ) -> Operation<'_> {
        let own = &mut self.paths[path][method.as_str().to_lowercase()];
        self.router =
            std::mem::take(&mut self.router).route(path, on(method.try_into().expect("a usual method"), handler));
        let name = json!({"name": "name", "in": "path", "required": true, "schema": {"type": "string"}, "description": "Letter case is ignored."});
        *own = json!({"summary": summary, "parameters": Vec::from_iter(path.contains("{name}").then_some(name))});
        own["security"] = if needs_token(path) { json!([{}, {"token": []}]) } else { json!([]) };
        Operation(own, &mut self.schemas)
            .json::<Problem>("default", "What went wrong. 429 and 503 come with Retry-After.")
    }

    /// The routes, and `/openapi.json`.
    pub fn finish(mut self, server: &Arc<Server>) -> Router<Arc<Server>> {
        let whole = Arc::<OnceLock<Value>>::default();
        let served = Arc::clone(&whole);
        self.add(Method::GET, "/openapi.json", "This description", async move || Json(served.get().cloned()))
            .json::<Object>(200, "OpenAPI 3.1.");
        let token = json!({"token": {"type": "http", "scheme": "bearer"}});
        let components = json!({"securitySchemes": token, "schemas": self.schemas.take_definitions(true)});
        let info = json!({"title": "LiSEP event server", "version": "1"});
        let known = Arc::new(self.parameters());
        whole.get_or_init(|| json!({"openapi": "3.1.0", "info": info, "paths": self.paths, "components": components}));
        self.router.route_layer(from_fn_with_state(Arc::clone(server), warn_of_unknown)).route_layer(Extension(known))
    }

    fn parameters(&self) -> Known {
        let mut known = Known::new();
        for (path, methods) in self.paths.as_object().into_iter().flatten() {
            for (method, own) in methods.as_object().into_iter().flatten() {
                let in_query = own["parameters"].as_array().into_iter().flatten().filter(|own| own["in"] == "query");
                let names = in_query.filter_map(|own| own["name"].as_str().map(str::to_owned)).collect();
                known.insert((method.to_uppercase().parse().expect("`add` has written it"), path.clone()), names);
            }
        }
        known
    }
}

fn as_strings(types: &[&str]) -> Value {
    types.iter().map(|name| (*name, json!({"schema": {"type": "string"}}))).collect()
}

impl Operation<'_> {
    fn answers(self, status: impl ToString, description: &str, content: Value) -> Self {
        self.0["responses"][status.to_string()] = json!({"description": description, "content": content});
        self
    }

    fn with(self, parameters: impl IntoIterator<Item = Value>) -> Self {
        self.0["parameters"].as_array_mut().expect("`add` has made the list").extend(parameters);
        self
    }

    pub fn json<T: JsonSchema>(self, status: impl ToString, description: &str) -> Self {
        let content = json!({"application/json": {"schema": self.1.subschema_for::<T>()}});
        self.answers(status, description, content)
    }

    pub fn text(self, types: &[&str], description: &str) -> Self {
        self.answers(200, description, as_strings(types))
    }

    pub fn done(self) -> Self {
        self.answers(204, "Done.", json!({}))
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        let all = T::json_schema(self.1).to_value();
        let fields = all["properties"].as_object().into_iter().flatten();
        let parameter = |(name, own): (&String, &Value)| json!({"name": name, "in": "query", "description": own["description"], "schema": own});
        self.with(fields.map(parameter))
    }

    pub fn takes_plain_text(self) -> Self {
        self.0["requestBody"] = json!({"required": true, "content": as_strings(&["text/plain"])});
        self
    }

    /// A statement's text, which gives a `T`.
    pub fn takes_text<T: JsonSchema>(self, if_known: &str) -> Self {
        self.takes_plain_text().json::<T>(200, if_known).json::<T>(201, "Created.")
    }

    pub fn takes_events(self) -> Self {
        let mut content = as_strings(&[JSON_LINES, "text/csv", "application/xml"]);
        content["application/json"]["schema"] = json!({"type": ["object", "array"], "items": {"type": "object"}});
        self.0["requestBody"] = json!({"required": true, "description": "One object, an array of them, JSON Lines, CSV or XML; plain, or with Content-Encoding: gzip.", "content": content});
        let either = json!({"anyOf": [self.1.subschema_for::<Receipt>(), self.1.subschema_for::<Problem>()]});
        let processed = self.json::<Receipt>(200, "Processed, and on disk if there is a data directory.");
        processed.answers(400, "Nothing was accepted.", json!({"application/json": {"schema": either}}))
    }

    pub fn gives_rows(self) -> Self {
        let resumed = json!({"name": "Last-Event-ID", "in": "header", "schema": {"type": "integer"}, "description": "As after, which it overrules."});
        let rows = "Rows with _type, _seq and _time. As server-sent events, the id is _seq and the stream stays open.";
        let own = self.query::<Wanted>().with([resumed]).text(&[JSON_LINES, EVENT_STREAM], rows);
        own.json::<Problem>(410, "Retention has removed rows after that number.")
    }
}
