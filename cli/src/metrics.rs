//! Prometheus's text format.

use std::fmt::{Display, Write};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
pub struct Metrics(pub String);

impl Metrics {
    pub fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.heading(name, help);
        let _ = writeln!(self.0, "lisep_{name} {value}");
    }

    pub fn by<K: Display, V: Display>(
        &mut self,
        label: &str,
        name: &str,
        help: &str,
        values: impl IntoIterator<Item = (K, V)>,
    ) {
        self.heading(name, help);
        for (key, value) in values {
            let key = key.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let _ = writeln!(self.0, "lisep_{name}{{{label}=\"{key}\"}} {value}");
        }
    }

    fn heading(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP lisep_{name} {help}\n# TYPE lisep_{name} {kind}");
    }
}
