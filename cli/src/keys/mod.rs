//! Proving that rules keep to one key: that no result depends on events with two values of it.
//!
//! Only then do partitions that are run apart give the rows of one engine. The proof follows the key through derived
//! types, where it may change its name. It is cautious: what it cannot prove, it refuses.

mod pattern;
mod select;

use std::collections::BTreeMap;

use anyhow::Result;
use epl::ast::{Body, Context, Expr, ExprKind, Item, Name, Once, Operator, Projection, Statement, TypeDeclaration};
use epl::{Diagnostic, Span};

use crate::rules::{Loaded, Mistake};

type Proof<T = ()> = Result<T, Diagnostic>;

/// The fields of a type that hold the key.
type KeyFields = Vec<String>;

struct Prover<'a> {
    key: &'a str,
    statements: &'a [Statement],
    /// For derived types, by their names in lower case.
    derived: BTreeMap<String, KeyFields>,
}

/// A source or an operand, as expressions name it.
struct Member<'a> {
    name: &'a Name,
    key_fields: KeyFields,
}

pub fn check(rules: &Loaded, key: &str) -> Result<()> {
    let statements = epl::parse(&rules.text)?;
    let runnable =
        statements.iter().filter(|own| matches!(own.body, Body::Select(_) | Body::Rule(_) | Body::Definition(_)));
    let mut waiting: Vec<_> = runnable.zip(&rules.statements).collect();
    let (mut prover, mut refusals) = (Prover { key, statements: &statements, derived: BTreeMap::new() }, Vec::new());
    // Writers before their readers. The engine has refused cycles.
    while let Some(next) = waiting
        .iter()
        .position(|(_, own)| own.reads().all(|read| waiting.iter().all(|(_, other)| other.produces() != Some(read))))
    {
        let (statement, info) = waiting.remove(next);
        let proof = match &statement.body {
            Body::Select(select) => prover.select(select),
            Body::Rule(rule) => prover.rule(rule),
            Body::Definition(definition) => prover.definition(definition),
            _ => continue,
        };
        let proof = proof.and_then(|fields| match info.produces().and_then(|made| prover.table(made)) {
            Some(table) if !table.key.iter().any(|part| fields.iter().any(|own| part.is(own))) => {
                prover.refuse(table.name.span, "this table's KEY", "add KEY_FIELD to it")
            }
            _ => Ok(fields),
        });
        let fields = proof.unwrap_or_else(|refusal| {
            refusals.push(refusal);
            vec![key.to_owned()]
        });
        if let Some(made) = info.produces() {
            prover
                .derived
                .entry(made.to_lowercase())
                .and_modify(|known| known.retain(|own| fields.contains(own)))
                .or_insert(fields);
        }
    }
    refusals.sort_by_key(|refusal| refusal.span.start);
    let rendered: Vec<_> = refusals.iter().map(|refusal| refusal.render(&rules.text, &rules.origin)).collect();
    if rendered.is_empty() { Ok(()) } else { Err(Mistake(rendered.join("\n\n")).into()) }
}

impl<'a> Prover<'a> {
    fn refuse<T>(&self, span: Span, clause: &str, mend: &str) -> Proof<T> {
        let (key, mend) = (self.key, mend.replace("KEY_FIELD", self.key));
        Err(Diagnostic::error(span, format!("{clause} can bring together events with different values of `{key}`")).help(format!(
            "{mend}\nor split it into two jobs: the first, keyed by `{key}`, writes what this statement reads to a topic that is \
             partitioned by the field that it needs (or has one partition), and the second runs it with that as its --key"
        )))
    }

    fn member(&self, event_type: &'a Name, alias: Option<&'a Name>) -> Member<'a> {
        let declaration = self.statements.iter().find_map(|own| match &own.body {
            Body::Type(declaration) if declaration.name.is(&event_type.text) => Some(declaration),
            _ => None,
        });
        let has_key =
            declaration.is_none_or(|own| own.key.is_empty() && own.fields.iter().any(|(name, _)| name.is(self.key)));
        let key_fields = self.derived.get(&event_type.text.to_lowercase()).cloned();
        Member {
            name: alias.unwrap_or(event_type),
            key_fields: key_fields.unwrap_or_else(|| Vec::from_iter(has_key.then(|| self.key.to_owned()))),
        }
    }

    fn table(&self, name: &str) -> Option<&'a TypeDeclaration> {
        self.statements.iter().find_map(|own| match &own.body {
            Body::Type(table) if table.name.is(name) && !table.key.is_empty() => Some(&**table),
            _ => None,
        })
    }

    fn context(&self, name: &Name) -> Option<&'a Context> {
        self.statements.iter().find_map(|own| match &own.body {
            Body::Context(context) if context.name.is(&name.text) => Some(&**context),
            _ => None,
        })
    }

    fn once(&self, once: Option<&Once>, is_key: impl Fn(&Expr) -> bool) -> Proof {
        match once {
            Some(once) if !once.per.iter().any(is_key) => {
                self.refuse(once.within.span, "this ONCE", "write ONCE PER KEY_FIELD")
            }
            _ => Ok(()),
        }
    }
}

impl Member<'_> {
    fn has_key_in(&self, field: &Name) -> bool {
        self.key_fields.iter().any(|own| field.is(own))
    }

    /// Whether the expression is this member's key, named with the member.
    fn is_key(&self, expr: &Expr) -> bool {
        matches!(path(expr), [member, field] if member.is(self.name.text.rsplit('.').next().unwrap_or_default()) && self.has_key_in(field))
    }

    fn is_bare_key(&self, expr: &Expr) -> bool {
        matches!(path(expr), [field] if self.has_key_in(field))
    }
}

fn path(expr: &Expr) -> &[Name] {
    if let ExprKind::Path(path) = &expr.kind { path } else { &[] }
}

/// The first member that the conditions' equalities of keys do not tie to the first one.
fn untied<'m, 'a>(members: &'m [Member<'a>], conditions: &[&Expr]) -> Option<&'m Member<'a>> {
    let equalities =
        conditions.iter().flat_map(|condition| condition.conjuncts()).filter_map(|test| match &test.kind {
            ExprKind::Binary(left, Operator::Equal, right) => Some([[left, right], [right, left]]),
            _ => None,
        });
    let equalities: Vec<_> = equalities.flatten().collect();
    let (mut tied, mut rest) = (Vec::from_iter(members.first()), Vec::from_iter(members.iter().skip(1)));
    while let Some(next) = rest
        .iter()
        .position(|own| equalities.iter().any(|[a, b]| own.is_key(a) && tied.iter().any(|known| known.is_key(b))))
    {
        tied.push(rest.remove(next));
    }
    rest.first().copied()
}

fn label(item: &Item) -> Option<&Name> {
    if let Item::Expr(expr, name) = item { name.as_ref().or(path(expr).last()) } else { None }
}

/// The columns that hold the key. `of_all` gives those of `*` or `member.*`.
fn key_columns(
    projection: &Projection,
    is_key: impl Fn(&Expr) -> bool,
    of_all: impl Fn(Option<&Name>) -> KeyFields,
) -> KeyFields {
    let named = |item: &Item| match item {
        Item::All(member, _) => of_all(member.as_ref()),
        Item::Expr(expr, _) => label(item).iter().filter(|_| is_key(expr)).map(|name| name.text.clone()).collect(),
    };
    let others = projection.items.iter().filter(|item| named(item).is_empty()).filter_map(label);
    // Of two columns with one name, either may be the one that is read.
    projection.items.iter().flat_map(named).filter(|own| !others.clone().any(|other| other.is(own))).collect()
}
