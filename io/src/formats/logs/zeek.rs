//! Zeek's logs, whose headers name the separators, the fields and their types. They may recur, as in joined files.

use lisep::{Text, Timestamp, Value};

use super::escapes::unescape;
use super::{Fields, Layout, parser_of};
use crate::formats::ahead::LineParser;
use crate::types::Types;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Time,
    Whole,
    Fraction,
    Flag,
}

#[derive(Clone)]
pub struct Zeek {
    separator: String,
    set_separator: String,
    empty: String,
    unset: String,
    names: Vec<Text>,
    /// Each with whether it is a set or a vector of those.
    kinds: Vec<(Kind, bool)>,
    /// The type field and the log's `#path`, if that is one of several types that the rules read.
    event_type: Option<(Text, Value)>,
}

impl Default for Zeek {
    fn default() -> Self {
        let [separator, set_separator, empty, unset] = ["\t", ",", "(empty)", "-"].map(str::to_owned);
        Self { separator, set_separator, empty, unset, names: Vec::new(), kinds: Vec::new(), event_type: None }
    }
}

impl Zeek {
    pub fn starts(text: &str) -> bool {
        text.starts_with("#separator ") || text.starts_with("#fields\t")
    }

    fn value(&self, cell: &str, kind: Kind) -> Option<Value> {
        Some(match kind {
            _ if cell == self.unset => Value::Null,
            Kind::Text if cell == self.empty => "".into(),
            Kind::Text => (&*unescape(cell)).into(),
            // `zeek-cut -d` writes them as dates.
            Kind::Time if cell.contains(':') => cell.into(),
            Kind::Time => {
                Timestamp::from_micros((cell.parse::<f64>().ok().filter(|own| own.is_finite())? * 1e6).round() as i64)?
                    .into()
            }
            Kind::Whole => {
                cell.parse::<i64>().map(Value::from).or_else(|_| cell.parse::<u64>().map(|_| cell.into())).ok()?
            }
            Kind::Fraction => cell.parse::<f64>().ok()?.into(),
            Kind::Flag => (["F", "T"].iter().position(|own| *own == cell)? == 1).into(),
        })
    }
}

fn kind_of(name: &str) -> (Kind, bool) {
    let inner = name.strip_suffix(']').and_then(|own| own.split_once('[')).map(|(_, inner)| inner);
    let kind = match inner.unwrap_or(name) {
        "time" => Kind::Time,
        "count" | "counter" | "int" | "port" => Kind::Whole,
        "double" | "interval" => Kind::Fraction,
        "bool" => Kind::Flag,
        _ => Kind::Text,
    };
    (kind, inner.is_some())
}

impl Layout for Zeek {
    /// A record that starts with `#` has it escaped.
    fn take_header(&mut self, text: &str, types: &Types) -> bool {
        let mark = |written: &str| Some(unescape(written).into_owned()).filter(|own| !own.is_empty());
        let (name, rest) = text.split_once(&self.separator).unwrap_or((text, ""));
        let words = || rest.trim_end().split(&self.separator);
        match name {
            "#set_separator" => self.set_separator = mark(rest).unwrap_or(",".to_owned()),
            "#empty_field" => self.empty = unescape(rest).into_owned(),
            "#unset_field" => self.unset = unescape(rest).into_owned(),
            "#path" => {
                let field = types.session.options.type_field.as_str();
                self.event_type = types.is_one_of_several_read(rest).then(|| (field.into(), rest.into()));
            }
            "#fields" => (self.names, self.kinds) = (words().map(Text::from).collect(), Vec::new()),
            "#types" => self.kinds = words().map(kind_of).collect(),
            _ => text
                .strip_prefix("#separator ")
                .and_then(|own| mark(own.trim_end_matches(' ')))
                .into_iter()
                .for_each(|own| self.separator = own),
        }
        text.starts_with('#')
    }

    fn parse(&mut self, text: &str, fields: &mut Fields) -> Result<(), String> {
        if self.names.is_empty() || text.starts_with('#') {
            return Err("it comes before any #fields".to_owned());
        }
        let mut count = 0;
        let mut take = |cell: &str| {
            count += 1;
            let Some(name) = self.names.get(count - 1) else { return Ok(()) };
            let value = match self.kinds.get(count - 1).copied().unwrap_or((Kind::Text, false)) {
                (_, true) if cell == self.empty => Some(std::iter::empty::<Value>().collect()),
                (kind, true) if cell != self.unset => {
                    cell.split(&self.set_separator).map(|own| self.value(own, kind)).collect()
                }
                (kind, _) => self.value(cell, kind),
            };
            value
                .map(|value| fields.push((name.clone(), value)))
                .ok_or_else(|| format!("its `{name}` is not what #types says"))
        };
        // Splitting by one character is several times quicker.
        match self.separator.as_bytes() {
            [only] => text.split(char::from(*only)).try_for_each(&mut take),
            _ => text.split(&self.separator).try_for_each(&mut take),
        }?;
        if count != self.names.len() {
            return Err(format!(
                "it has {}, and #fields has {}",
                crate::observer::count(count as u64, "cell"),
                self.names.len()
            ));
        }
        fields.extend(self.event_type.clone());
        Ok(())
    }

    fn parser(&self) -> Option<LineParser> {
        parser_of(self.clone())
    }
}
