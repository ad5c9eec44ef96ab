//! Schemas from a Schema Registry, each fetched once.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lisep::Value;
use serde::Deserialize;

use super::{Unread, avro_schema};
use crate::http;
use crate::kafka::trouble::Fatal;
use crate::tls::{self, Tls};

const MOST_KEPT: usize = 1000;
const MOST_REFERENCES: usize = 100;
/// The registry's codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: [&str; 3] = ["40401", "40402", "40403"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
}

pub enum Schema {
    Avro(avro_schema::Schema),
    Json(Value),
    /// With the reason.
    Unusable(String),
}

#[derive(Deserialize)]
struct Registered {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

pub struct Registry {
    /// Tried in turn.
    addresses: Vec<(String, ureq::Agent)>,
    login: Option<String>,
    known: RefCell<HashMap<SchemaId, Rc<Schema>>>,
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Guid(guid) => {
                let hex = format!("{guid:032x}");
                f.write_str(&[&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
            }
        }
    }
}

impl Registry {
    /// Takes its own settings out of `properties`, under the names that Confluent's clients give them.
    pub fn new(url: Option<&str>, properties: &mut BTreeMap<String, String>) -> Result<Option<Self>> {
        let mut take = |name: &str| {
            let plain = name.starts_with("basic.").then(|| properties.remove(name)).flatten();
            properties.remove(&format!("schema.registry.{name}")).or(plain)
        };
        let [in_file, login, _, ca, cert, key] = [
            "url",
            "basic.auth.user.info",
            "basic.auth.credentials.source",
            "ssl.ca.location",
            "ssl.certificate.location",
            "ssl.key.location",
        ]
        .map(&mut take);
        let Some(urls) = url.or(in_file.as_deref()) else { return Ok(None) };
        let tls = Tls { ca: ca.map(Into::into), cert: cert.map(Into::into), key: key.map(Into::into) };
        let address = |url: &str| anyhow::Ok((url.trim_end_matches('/').to_owned(), http::agent(&url.parse()?, &tls)?));
        let addresses =
            urls.split(',').map(|url| address(url.trim())).collect::<Result<_>>().context("--schema-registry")?;
        let login = login.map(|own| format!("Basic {}", STANDARD.encode(own)));
        Ok(Some(Self { addresses, login, known: RefCell::default() }))
    }

    pub fn schema(&self, id: SchemaId) -> Result<Rc<Schema>, Unread> {
        if let Some(schema) = self.known.borrow().get(&id) {
            return Ok(Rc::clone(schema));
        }
        if matches!(id, SchemaId::Number(number) if i32::try_from(number).is_err()) {
            return Err("it starts with a zero byte, and no schema's id follows".into());
        }
        let found =
            self.fetch(&format!("schemas/{}/{id}", if let SchemaId::Number(_) = id { "ids" } else { "guids" }))?;
        let schema = match found.kind.as_deref().unwrap_or("AVRO") {
            "AVRO" => {
                let mut texts = Vec::new();
                self.gather(found, &mut BTreeSet::new(), &mut texts)?;
                avro_schema::Schema::parse(&texts).map(Schema::Avro)
            }
            "JSON" => lisep_io::parse_json(found.schema.as_bytes()).map(Schema::Json),
            "PROTOBUF" => Err("it is Protobuf, and only Avro and JSON are read".to_owned()),
            other => Err(format!("it is {other}, and only Avro and JSON are read")),
        };
        let (schema, mut known) = (Rc::new(schema.unwrap_or_else(Schema::Unusable)), self.known.borrow_mut());
        if known.len() >= MOST_KEPT {
            known.clear();
        }
        known.insert(id, Rc::clone(&schema));
        Ok(schema)
    }

    /// Each text comes after those that it refers to.
    fn gather(&self, found: Registered, seen: &mut BTreeSet<String>, texts: &mut Vec<String>) -> Result<(), Unread> {
        for Reference { subject, version } in found.references.unwrap_or_default() {
            let path = format!("subjects/{}/versions/{version}?deleted=true", http::percent_encoded(&subject));
            if seen.len() >= MOST_REFERENCES {
                return Err(format!("its schema refers to over {MOST_REFERENCES} others").into());
            } else if seen.insert(path.clone()) {
                self.gather(self.fetch(&path)?, seen, texts)?;
            }
        }
        texts.push(found.schema);
        Ok(())
    }

    fn fetch(&self, path: &str) -> Result<Registered, Unread> {
        let mut outcome = Ok(None);
        // A connection that was kept may have been closed since, so each has two tries.
        for (url, agent) in self.addresses.iter().chain(&self.addresses) {
            outcome = self.ask(agent, &format!("{url}/{path}"));
            if outcome.is_ok() {
                break;
            }
        }
        let found = outcome.context("cannot use the Schema Registry").map_err(Unread::Failed)?;
        Ok(found.ok_or_else(|| format!("the Schema Registry has no {path}"))?)
    }

    fn ask(&self, agent: &ureq::Agent, url: &str) -> Result<Option<Registered>> {
        let request = self.login.iter().fold(agent.get(url), |request, login| request.header("Authorization", login));
        let mut response = request.call().map_err(|error| anyhow!(tls::explain(error)))?;
        let (status, is_no_registry) =
            (response.status().as_u16(), Fatal("--schema-registry is not a registry's address"));
        if status == 200 {
            return serde_json::from_slice(&response.body_mut().read_to_vec()?).context(is_no_registry).map(Some);
        }
        let answer = anyhow!("it answered {}", http::quote(&mut response));
        match status {
            404 if NOT_FOUND.iter().any(|code| answer.to_string().contains(code)) => Ok(None),
            // An older registry has no such route, and any stray bytes may look like a GUID.
            400 | 404 | 405 | 422 if url.contains("/schemas/guids/") => Ok(None),
            401 | 403 => {
                Err(answer.context(Fatal("it refuses the login, which is given as basic.auth.user.info=USER:PASSWORD")))
            }
            300..=405 => Err(answer.context(is_no_registry)),
            _ => bail!(answer),
        }
    }
}
