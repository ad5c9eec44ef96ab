//! The Arrow types that columns had in the inputs. The engine has no decimals, zones or dictionaries, so it forgets them.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, SchemaRef, TimeUnit};
use epl::ast::{Action, Body, Defined, Expr, ExprKind, Item, Name, Projection, Select};
use epl::same_name;
use jiff::tz::TimeZone;
use lisep::{Handle, StatementInfo, TimeReader};

use crate::columns::{Natural, schema_of};
use crate::input::Input;

/// These give one of the values that they are given.
const CHOOSERS: [&str; 8] = ["MIN", "MAX", "FIRST", "LAST", "PREV", "LAG", "FIRST_VALUE", "LAST_VALUE"];

/// By name in lower case. `None` where there is no one answer.
type ByName<T> = HashMap<String, Option<T>>;

pub struct Originals {
    shared: Arc<Shared>,
    /// The field that each label stands for.
    labels: ByName<String>,
}

struct Shared {
    types: ByName<DataType>,
    /// Each input that has columns, with its type if it has been given one.
    schemas: Vec<(Option<String>, SchemaRef)>,
    /// Those of the statements that others may read.
    labels: ByName<String>,
    natural: Natural,
    times: TimeReader,
}

fn agree<T: PartialEq>(known: &mut ByName<T>, name: &str, own: Option<T>) {
    let name = name.to_lowercase();
    let is_alike = known.get(&name).is_none_or(|earlier| *earlier == own);
    known.insert(name, own.filter(|_| is_alike));
}

impl Originals {
    pub fn new(engine: &Handle, inputs: &[Input], is_for_a_file: bool) -> io::Result<Self> {
        let times = engine.config().time_reader().map_err(io::Error::other)?;
        let schemas = Vec::from_iter(inputs.iter().filter_map(|own| Some((own.event_type.clone(), schema_of(own)?))));
        let fields = Vec::from_iter(schemas.iter().flat_map(|(_, schema)| schema.fields().to_vec()));
        let zone = Some(times.zone()).filter(|zone| **zone != TimeZone::UTC).map(zone_name);
        let carrier = Carrier { zone, is_for_a_file };
        let mut types = ByName::new();
        fields.iter().for_each(|field| agree(&mut types, field.name(), carrier.carried(field.data_type())));
        let natural = carrier.natural(&fields);
        for declared in engine.declarations().iter().filter_map(|own| engine.declared_type(own.name())) {
            for (name, keyword) in declared.fields() {
                types.entry(name.to_lowercase()).or_insert_with(|| declared_as(keyword, &natural));
            }
        }
        let mut labels = ByName::new();
        engine.statements().iter().filter(|own| own.produces().is_some()).for_each(|own| add_labels(own, &mut labels));
        Ok(Self { shared: Arc::new(Shared { types, schemas, labels, natural, times }), labels: ByName::new() })
    }

    pub fn of(&self, statements: &[&StatementInfo]) -> Self {
        let mut labels = ByName::new();
        statements.iter().for_each(|own| add_labels(own, &mut labels));
        Self { shared: Arc::clone(&self.shared), labels }
    }

    pub fn natural(&self) -> &Natural {
        &self.shared.natural
    }

    pub fn times(&self) -> &TimeReader {
        &self.shared.times
    }

    /// The columns that a statement's `*` is likely to stand for.
    pub fn likely_columns(&self, statement: &StatementInfo) -> Vec<String> {
        let only = statement.reads().next().filter(|_| statement.reads().count() == 1);
        let is_read =
            |own: &Option<String>| only.is_some_and(|read| own.as_ref().is_none_or(|own| same_name(own, read)));
        let fields = self.shared.schemas.iter().filter(|(own, _)| is_read(own)).flat_map(|(_, schema)| schema.fields());
        fields.map(|field| field.name().clone()).filter(|name| !name.starts_with('_')).collect()
    }

    pub fn type_of(&self, column: &str) -> Option<DataType> {
        match column {
            "_type" => return Some(self.natural().text.clone()),
            "_time" => return Some(self.natural().time.clone()),
            _ => {}
        }
        let mut name = column.to_lowercase();
        for labels in [&self.labels, &self.shared.labels] {
            name = labels.get(&name).cloned().unwrap_or(Some(name))?;
        }
        self.shared.types.get(&name)?.clone()
    }
}

/// As Arrow spells it.
pub fn zone_name(zone: &TimeZone) -> Arc<str> {
    let offset = || jiff::Timestamp::UNIX_EPOCH.to_zoned(zone.clone()).strftime("%:z").to_string().into();
    zone.iana_name().map_or_else(offset, Arc::from)
}

fn declared_as(keyword: &str, natural: &Natural) -> Option<DataType> {
    Some(match keyword {
        "BOOL" => DataType::Boolean,
        "INT" => DataType::Int64,
        "FLOAT" => DataType::Float64,
        "TEXT" => natural.text.clone(),
        "TIMESTAMP" => natural.time.clone(),
        _ => return None,
    })
}

struct Carrier {
    zone: Option<Arc<str>>,
    is_for_a_file: bool,
}

impl Carrier {
    /// The nearest type that can be written.
    fn carried(&self, data_type: &DataType) -> Option<DataType> {
        use DataType::*;
        let not_seconds = |unit: &TimeUnit| (*unit).max(TimeUnit::Millisecond);
        let inner = |own: &FieldRef| Some(Arc::new(Field::new(own.name(), self.carried(own.data_type())?, true)));
        Some(match data_type {
            Timestamp(unit, zone) => Timestamp(not_seconds(unit), zone.clone().or(self.zone.clone())),
            Duration(unit) => Duration(not_seconds(unit)),
            Date64 => Date32,
            Time32(_) => Time64(TimeUnit::Microsecond),
            Float16 => Float64,
            Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal256(digits @ ..=38, scale) => {
                Decimal128(*digits, *scale)
            }
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => LargeUtf8,
            // Not every reader of files knows views, and an Arrow file has one dictionary for all batches.
            Utf8View if self.is_for_a_file => LargeUtf8,
            Dictionary(_, values) if values.is_string() && !self.is_for_a_file => Dictionary(Int32.into(), Utf8.into()),
            Dictionary(_, values) => self.carried(values)?,
            RunEndEncoded(_, values) => self.carried(values.data_type())?,
            List(own) | ListView(own) | FixedSizeList(own, _) => List(inner(own)?),
            LargeList(own) | LargeListView(own) => LargeList(inner(own)?),
            Struct(members) if !members.is_empty() => Struct(members.iter().map(inner).collect::<Option<_>>()?),
            Map(entries, _) => {
                let Struct(pair) = entries.data_type() else { return None };
                let pair = vec![Field::new(pair.first()?.name(), Utf8, false).into(), inner(pair.get(1)?)?];
                Map(Field::new(entries.name(), Struct(pair.into()), false).into(), false)
            }
            Struct(_) | Decimal256(..) | Interval(_) | Union(..) => return None,
            other => other.clone(),
        })
    }

    /// As the inputs have theirs, so that the two compare and join.
    fn natural(&self, fields: &[FieldRef]) -> Natural {
        let has_views = fields.iter().any(|field| self.carried(field.data_type()) == Some(DataType::Utf8View));
        let zone_of = |field: &FieldRef| {
            if let DataType::Timestamp(_, zone) = field.data_type() { Some(zone.clone()) } else { None }
        };
        let mut zones = fields.iter().filter_map(zone_of);
        let common = zones.next().filter(|first| zones.all(|other| other == *first));
        let zone = self.zone.clone().map(Some).or(common).unwrap_or(Some("UTC".into()));
        let text = if has_views { DataType::Utf8View } else { DataType::LargeUtf8 };
        Natural { text, time: DataType::Timestamp(TimeUnit::Microsecond, zone) }
    }
}

fn add_labels(statement: &StatementInfo, labels: &mut ByName<String>) {
    for parsed in epl::parse(statement.text()).unwrap_or_default() {
        match &parsed.body {
            Body::Select(select) | Body::Adapter(select) => of_select(select, labels),
            Body::Rule(rule) => {
                if let Some(Action::Select(projection)) = &rule.action {
                    of_projection(projection, labels);
                }
            }
            Body::Definition(definition) => {
                if let Defined::Episode(episode) = &definition.body {
                    episode.with.iter().for_each(|(name, expr)| label(name, expr, labels));
                }
            }
            _ => {}
        }
    }
}

fn of_select(select: &Select, labels: &mut ByName<String>) {
    of_projection(&select.projection, labels);
    for source in &select.sources {
        source.recognition().iter().flat_map(|own| &own.measures).for_each(|(expr, name)| label(name, expr, labels));
        source.recognition().map_or(source, |own| &own.input).subquery().inspect(|inner| of_select(inner, labels));
    }
    select.with.iter().map(|common| &common.select).chain(&select.union).for_each(|inner| of_select(inner, labels));
}

fn of_projection(projection: &Projection, labels: &mut ByName<String>) {
    for item in &projection.items {
        if let Item::Expr(expr, Some(name)) = item {
            label(name, expr, labels);
        }
    }
}

fn label(name: &Name, expr: &Expr, labels: &mut ByName<String>) {
    fn field_of(expr: &Expr) -> Option<String> {
        match &expr.kind {
            ExprKind::Path(path) => path.last().map(|name| name.text.to_lowercase()),
            ExprKind::Call(call) if CHOOSERS.iter().any(|own| call.name.is(own)) => field_of(call.args.first()?),
            _ => None,
        }
    }
    agree(labels, &name.text, field_of(expr));
}
