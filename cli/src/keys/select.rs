//! `SELECT`: its windows, its joins, and what acts on a whole frame.

use epl::ast::{AGGREGATES, Expr, ExprKind, Item, JoinKind, Select, Source, Window, WindowKind};

use super::{KeyFields, Member, Proof, Prover, key_columns, path, untied};

fn finding<'a>(select: &'a Select, functions: &[&str]) -> Option<&'a Expr> {
    let items = select
        .projection
        .items
        .iter()
        .filter_map(|item| if let Item::Expr(expr, _) = item { Some(expr) } else { None });
    let others = select.condition.iter().chain(&select.having).chain(select.order_by.iter().map(|sort| &sort.key));
    let is_call =
        |expr: &Expr| matches!(&expr.kind, ExprKind::Call(call) if functions.iter().any(|name| call.name.is(name)));
    items.chain(others).chain(select.once.iter().flat_map(|once| &once.per)).find(|expr| expr.contains(&is_call))
}

/// What a column's name or number stands for.
fn resolved<'a>(select: &'a Select, expr: &'a Expr) -> &'a Expr {
    let is_meant = |(index, item): (usize, &'a Item)| match (item, &expr.kind, path(expr)) {
        (Item::Expr(own, _), ExprKind::Int(number), _) if *number == index as i64 + 1 => Some(own),
        (Item::Expr(own, Some(label)), _, [name]) if label.is(&name.text) => Some(own),
        _ => None,
    };
    select.projection.items.iter().enumerate().find_map(is_meant).unwrap_or(expr)
}

impl<'a> Prover<'a> {
    pub(super) fn select(&self, select: &'a Select) -> Proof<KeyFields> {
        // Every partition has all of a table that comes from outside.
        let is_everywhere = |source: &&Source| {
            self.table(&source.event_type.text).is_some()
                && !self.derived.contains_key(&source.event_type.text.to_lowercase())
        };
        let sources: Vec<&Source> = select.sources.iter().filter(|source| !is_everywhere(source)).collect();
        let member_of = |source: &'a Source| self.member(&source.event_type, source.alias.as_ref());
        let mut members: Vec<Member> = sources.iter().map(|source| member_of(source)).collect();
        for side in select.joins.iter().flat_map(|join| [&join.left, &join.right]) {
            let Some((at, renamed)) =
                members.iter().position(|own| own.name.is(&side.source.text)).zip(side.renamed.as_ref())
            else {
                continue;
            };
            members.push(Member { name: renamed, key_fields: members[at].key_fields.clone() });
        }
        let sides = || select.joins.iter().flat_map(|join| [&join.left, &join.right]);
        let is_only_renamed = |own: &Member| {
            sides().any(|side| own.name.is(&side.source.text))
                && sides().all(|side| !own.name.is(&side.source.text) || side.renamed.is_some())
        };
        members.retain(|own| !is_only_renamed(own));

        let written_on = select.sources.iter().filter_map(|source| source.join.as_ref()?.1.as_ref());
        let mut conditions: Vec<&Expr> = written_on.chain(select.joins.iter().flat_map(|join| &join.on)).collect();
        let has_left_join = select
            .sources
            .iter()
            .flat_map(|source| &source.join)
            .map(|join| join.0)
            .chain(select.joins.iter().map(|join| join.kind))
            .any(|kind| kind == JoinKind::Left);
        conditions.extend(select.condition.as_ref().filter(|_| !has_left_join));
        // A left join keeps the rows that fail its ON, so that cannot tie the sources before it.
        let untied_in_its_turn = |count: usize| {
            let written_so_far = sources[..count].iter().filter_map(|source| source.join.as_ref()?.1.as_ref());
            untied(&members[..count], &written_so_far.collect::<Vec<_>>())
        };
        let stray = match (has_left_join, select.joins.len()) {
            (true, 0) => (1..=members.len()).find_map(untied_in_its_turn),
            (true, 2..) => members.get(1),
            _ => untied(&members, &conditions),
        };
        if let Some(member) = stray {
            return self.refuse(member.name.span, "this join", "join the sources on equal values of KEY_FIELD");
        }

        // The right side of a left join may be NULL.
        let sure = if has_left_join { &members[..members.len().min(1)] } else { &members[..] };
        let is_key = |expr: &Expr| {
            sure.iter().any(|own| own.is_key(expr)) || sure.first().is_some_and(|first| first.is_bare_key(expr))
        };
        let is_key_column = |expr: &Expr| is_key(resolved(select, expr));
        let columns = key_columns(&select.projection, is_key, |named| {
            let is_whole_row = select.sources.len() == 1 || (named.is_some() && select.projection.items.len() == 1);
            sure.iter()
                .filter(|own| is_whole_row && named.is_none_or(|name| own.name.is(&name.text)))
                .flat_map(|own| own.key_fields.clone())
                .collect()
        });
        for source in sources {
            let own = member_of(source);
            let is_per_key = |window: &&Window| window.per.iter().any(|expr| own.is_key(expr) || own.is_bare_key(expr));
            if let Some(window) = source.window.as_ref().filter(|window| !is_per_key(window)) {
                self.shared_window(
                    select,
                    window,
                    members.len() > 1,
                    select.group_by.iter().any(is_key_column),
                    !columns.is_empty(),
                )?;
            } else if source.window.as_ref().is_some_and(|window| {
                is_periodic(window) || matches!(window.kind, WindowKind::Session(_)) || window.idle.is_some()
            }) && members.len() > 1
            {
                self.whole_frame(select, select.group_by.iter().any(is_key_column), !columns.is_empty())?;
            }
        }
        self.once(select.once.as_ref(), is_key_column).map(|()| columns)
    }

    /// A window that holds the events of all keys.
    fn shared_window(
        &self,
        select: &Select,
        window: &Window,
        is_joined: bool,
        is_grouped: bool,
        is_selected: bool,
    ) -> Proof {
        let per_key = "add PER KEY_FIELD to it";
        let is_single = matches!(window.kind, WindowKind::Batch(1) | WindowKind::When { size: 1, .. }) && !is_joined;
        if is_single {
            return Ok(());
        } else if !(is_periodic(window) || matches!(window.kind, WindowKind::LastTime(_))) || window.idle.is_some() {
            return self.refuse(window.span, "this window", per_key);
        } else if let Some(call) = finding(select, &["PREV"]) {
            return self.refuse(call.span, "this PREV", "add PER KEY_FIELD to its window");
        }
        match finding(select, &AGGREGATES).or(select.group_by.first()) {
            Some(call) if !is_grouped => {
                self.refuse(call.span, "this aggregation", "add KEY_FIELD to GROUP BY, or PER KEY_FIELD to its window")
            }
            _ if is_periodic(window) => self.whole_frame(select, is_grouped, is_selected),
            _ => Ok(()),
        }
    }

    /// For frames that have the rows of several keys.
    fn whole_frame(&self, select: &Select, is_grouped: bool, is_selected: bool) -> Proof {
        let (per_key, source) = ("add PER KEY_FIELD to its window", select.sources[0].event_type.span);
        match (select.order_by.first(), finding(select, &AGGREGATES)) {
            (_, Some(call)) if !is_grouped => self.refuse(call.span, "this aggregation", "add KEY_FIELD to GROUP BY"),
            (Some(sort), _) => self.refuse(sort.key.span, "this ORDER BY", per_key),
            _ if select.limit.is_some() => self.refuse(source, "the LIMIT on this source", per_key),
            _ if select.projection.distinct && !is_selected => {
                self.refuse(source, "the DISTINCT on this source", "select KEY_FIELD too")
            }
            _ => Ok(()),
        }
    }
}

fn is_periodic(window: &Window) -> bool {
    matches!(window.kind, WindowKind::Tumble(_) | WindowKind::Hop { .. })
}
