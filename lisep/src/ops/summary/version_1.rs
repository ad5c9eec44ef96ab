//! Version 1 of the stored format has a window's events in From, and the groups of one that moves along in Select. Here
//! the two are read, and the events are put into today's windows.

use std::sync::Arc;

use ahash::AHashMap;

use super::folded::Folded;
use super::hopping::Hopping;
use super::{Reading, SlidingWindow, hops, summary_of};
use crate::codec::{Decoded, Decoder, Malformed, Stored, stored};
use crate::expr::{Accumulator, Aggregate, Aspect, Column, Eval, Expr, Row, key_of};
use crate::keyed::{Key, NONE};
use crate::model::Config;
use crate::ops::Operator;
use crate::ops::query::Query;
use crate::ops::window::{Bucket, Gathered, PerKey, Periods, Setting, Sliding, Window};
use crate::plan::{Plan, QueryPlan, Source, SourcePlan, Summary};
use crate::value::{NULL, Value};

/// Select's part.
#[derive(Default)]
pub struct OldGroups {
    groups: Vec<Option<(Vec<Value>, OldGroup)>>,
    free: Vec<u32>,
    /// By bucket: its events' numbers and groups, and for each the arguments of the aggregates that evict by value.
    queues: Vec<Queue>,
    candidates: Vec<Vec<u32>>,
}

type Queue = (Vec<(u64, u32)>, Vec<Value>);

struct OldGroup {
    added: u64,
    evicted: u64,
    accumulators: Vec<Accumulator>,
    /// Of a hopping window: the bucket, a row of the group, and its events' numbers.
    hopping: Option<(u32, Vec<Value>, Vec<u64>)>,
}

stored!(OldGroups { groups, free, queues, candidates });
stored!(OldGroup { added, evicted, accumulators, hopping });

/// By number, an event's group and arguments.
type Aggregated<'a> = AHashMap<u64, (&'a (Vec<Value>, OldGroup), Vec<Value>)>;

impl OldGroups {
    /// A value that can no longer be a result was not kept, and comes back as `NULL`, which changes none.
    fn events_of(&self, bucket: u32, aggregates: &[Aggregate]) -> Decoded<Aggregated<'_>> {
        let Some((events, arguments)) = self.queues.get(bucket as usize) else { return Ok(AHashMap::new()) };
        let (mut arguments, mut counts, mut all) = (arguments.iter(), AHashMap::<u32, u32>::new(), AHashMap::new());
        for &(number, id) in events {
            let (group, count) = (self.groups.get(id as usize).and_then(Option::as_ref), counts.entry(id).or_default());
            let (group, earlier) = (group.ok_or(Malformed)?, std::mem::replace(count, *count + 1));
            let argument = |(aggregate, accumulator): (&Aggregate, &Accumulator)| match accumulator {
                Accumulator::Candidates(_, held) if !aggregate.function.evicts_by_value() => {
                    let since = |(place, _): &(u32, Value)| place.wrapping_sub(group.1.evicted as u32) as i32;
                    Ok(held.binary_search_by_key(&(earlier as i32), since).ok().map(|at| held[at].1.clone()).into())
                }
                _ => arguments.next().cloned().ok_or(Malformed),
            };
            let own = aggregates.iter().zip(&group.1.accumulators).map(argument).collect::<Decoded<_>>()?;
            all.insert(number, (group, own));
        }
        Ok(all)
    }
}

/// A stored row, read as the event that it was made from.
struct OldRow<'a> {
    fetch: &'a [Expr],
    values: &'a [Value],
}

impl OldRow<'_> {
    fn find(&self, leaf: &Expr) -> &Value {
        self.fetch.iter().zip(self.values).find(|(own, _)| *own == leaf).map_or(&NULL, |(_, value)| value)
    }
}

impl Row for OldRow<'_> {
    fn get(&self, column: Column) -> &Value {
        self.find(&Expr::Column(column))
    }

    fn aspect(&self, column: Column, aspect: Aspect) -> Value {
        self.find(&Expr::Aspect(column, aspect)).clone()
    }
}

/// From's part.
pub struct OldWindow {
    plan: Arc<Plan>,
    query: Arc<QueryPlan>,
    /// `None` once the statement has expired.
    buckets: Option<OldBuckets>,
}

enum OldBuckets {
    Gathered(PerKey<Gathered>),
    Periods(PerKey<Periods>),
    Sliding(PerKey<Sliding>),
}

impl OldWindow {
    /// `None` if the statement's operator can load what is stored itself.
    pub fn read(plan: &Arc<Plan>, config: &Config, input: &mut Decoder) -> Decoded<Option<Self>> {
        fn loaded<W: Window>(mut window: W, input: &mut Decoder) -> Decoded<W> {
            window.load_version_1(input).map(|()| window)
        }
        let Source::Query(query) = &plan.source else { return Ok(None) };
        let Some(source) = query.sources.first().filter(|source| source.summary.is_some()) else {
            return Ok(None);
        };
        let setting = Setting::new(plan, 0, source, config);
        let buckets = match bool::get(input)? {
            false => None,
            true if source.slides() => Some(OldBuckets::Sliding(loaded(PerKey::new(setting), input)?)),
            true if source.is_periodic() => Some(OldBuckets::Periods(loaded(PerKey::new(setting), input)?)),
            true => Some(OldBuckets::Gathered(loaded(PerKey::new(setting), input)?)),
        };
        Ok(Some(Self { plan: Arc::clone(plan), query: Arc::clone(query), buckets }))
    }

    pub fn into_operator(self, groups: &OldGroups, config: &Config) -> Decoded<Box<dyn Operator>> {
        let (plan, source, eval) = (&self.plan, &self.query.sources[0], &mut Eval::default());
        let (summary, fetch) = (&**summary_of(source), &source.fetch[..]);
        let row = |rows: &'_ [Value], at: usize| rows.get(at * fetch.len()..(at + 1) * fetch.len()).map(<[_]>::to_vec);
        let window: Box<dyn Window> = match self.buckets {
            Some(OldBuckets::Sliding(old)) => return Ok(Box::new(sliding(plan, source, Some(old), groups, config)?)),
            None if source.slides() => return Ok(Box::new(sliding(plan, source, None, groups, config)?)),
            None => return Ok(Box::new(Query::new(plan, &self.query, Vec::new(), config))),
            Some(OldBuckets::Gathered(mut old)) => {
                let mut new = successor::<_, Folded>(&mut old, plan, source, config);
                for (_, key, idle_at, old) in old.buckets() {
                    new.adopt(key, idle_at, |new, id, shared| {
                        (new.events, new.first_number) = (old.gathered as u64, old.first_number);
                        new.bounds = Folded::bounds_of(&source.window, old.first_time, old.last_time);
                        (0..old.gathered).try_for_each(|at| {
                            let values = &row(&old.rows, at).ok_or(Malformed)?;
                            new.fold(shared, summary, id, &OldRow { fetch, values }, eval);
                            Ok(())
                        })
                    })?;
                }
                Box::new(new)
            }
            Some(OldBuckets::Periods(mut old)) if !hops(source) => {
                let mut new = successor::<_, Folded>(&mut old, plan, source, config);
                for (_, key, idle_at, old) in old.buckets() {
                    let rows = Vec::from(old.rows.clone());
                    for (at, (_, number)) in old.events.iter().enumerate() {
                        let event = OldRow { fetch, values: &row(&rows, at).ok_or(Malformed)? };
                        let Some(key) = key_now(source, key, &event, true) else { continue };
                        new.adopt(&key, idle_at, |new, id, shared| {
                            new.first_number = if new.events == 0 { *number } else { new.first_number };
                            (new.events, new.bounds) = (new.events + 1, old.bounds);
                            new.fold(shared, summary, id, &event, eval);
                            Ok(())
                        })?;
                    }
                }
                Box::new(new)
            }
            Some(OldBuckets::Periods(mut old)) => {
                let mut with_arguments = Summary { condition: None, ..summary.clone() };
                for (own, at) in with_arguments.grouping.iter_mut().flat_map(|all| &mut all.aggregates).zip(0..) {
                    own.argument = Expr::Column(Column::of(Summary::RESULTS.into(), at));
                }
                let failing = Summary { condition: Some(Expr::Constant(Value::Bool(false))), ..Summary::default() };
                let mut new = successor::<_, Hopping>(&mut old, plan, source, config);
                for (old_id, key, idle_at, old) in old.buckets() {
                    let (rows, aggregated) =
                        (Vec::from(old.rows.clone()), groups.events_of(old_id, summary.aggregates())?);
                    let sent = old.events.len().checked_sub(old.with_rows).ok_or(Malformed)?;
                    for (at, &(time, number)) in old.events.iter().enumerate() {
                        let (summary, values, results) = match (at.checked_sub(sent), aggregated.get(&number)) {
                            (Some(at), _) => (summary, row(&rows, at), &[][..]),
                            (None, Some(((_, group), arguments))) => {
                                (&with_arguments, group.hopping.as_ref().map(|own| own.1.clone()), &arguments[..])
                            }
                            (None, None) if source.has_implied_per => continue,
                            (None, None) => (&failing, Some(Vec::new()), &[][..]),
                        };
                        let event = OldRow { fetch, values: &values.ok_or(Malformed)? };
                        let Some(key) = key_now(source, key, &event, at >= sent) else { continue };
                        new.adopt(&key, idle_at, |new, id, shared| {
                            new.move_to(source, old.period);
                            let row = Reading { event: &event, previous: &[], results };
                            new.fold(shared, (source, summary), (id, time, number), &row, eval);
                            Ok(())
                        })?;
                    }
                }
                Box::new(new)
            }
        };
        Ok(Box::new(Query::new(plan, &self.query, vec![window], config)))
    }
}

/// An empty window with the old one's counts.
fn successor<B: Bucket, C: Bucket>(
    old: &mut PerKey<B>,
    plan: &Arc<Plan>,
    source: &Arc<SourcePlan>,
    config: &Config,
) -> PerKey<C> {
    let mut new = PerKey::new(Setting::new(plan, 0, source, config));
    new.counts().into_iter().zip(old.counts()).for_each(|(own, old)| *own = *old);
    new
}

/// The key of the bucket that an event belongs in today, if any. That version has no implied `PER`.
fn key_now(source: &SourcePlan, old_key: &[Value], event: &OldRow, is_untested: bool) -> Option<Key> {
    let eval = &mut Eval::default();
    let passes = !is_untested || source.condition.as_ref().is_none_or(|condition| condition.holds(event, eval));
    passes.then(|| if source.has_implied_per { key_of(&source.per, event, eval) } else { old_key.into() })
}

fn sliding(
    plan: &Arc<Plan>,
    source: &SourcePlan,
    mut old: Option<PerKey<Sliding>>,
    groups: &OldGroups,
    config: &Config,
) -> Decoded<SlidingWindow> {
    let (mut new, summary) = (SlidingWindow::new(std::slice::from_ref(plan), config), summary_of(source));
    new.has_expired = old.is_none();
    [new.arrived, new.dropped] = old.as_mut().map_or([0, 0], |old| old.counts().map(|count| *count));
    let (keys, calls, eval) =
        (Vec::from_iter((0..summary.keys().len()).map(Expr::slot)), source.previous.len(), &mut Eval::default());
    for (old_id, key, _, Sliding { events, history, .. }) in old.iter().flat_map(PerKey::buckets) {
        let aggregated = groups.events_of(old_id, summary.aggregates())?;
        let mut spreads = AHashMap::new();
        for (&(time, number), from_the_end) in events.iter().zip((1..=events.len()).rev()) {
            let (held, own) = (&mut new.held, aggregated.get(&number));
            let key = match own {
                _ if !source.has_implied_per => key,
                Some(((key, _), _)) => key.get(..source.per.len()).ok_or(Malformed)?,
                None => continue,
            };
            let id = held.lists.find_or_insert(key, Default::default);
            source.previous.iter().enumerate().for_each(|(call, (_, back))| _ = held.look_back(id, call, *back));
            let group_of = |key: &[Value]| {
                held.groups.of(&keys, id, false, &Reading { event: key, previous: &[], results: &[] }, eval).0
            };
            let group = own.map(|((key, _), _)| &key[..]).map_or(NONE, group_of);
            let place = held.push(id, time, group);
            held.values[place]
                .iter_mut()
                .zip(remembered(history, from_the_end, calls))
                .for_each(|(to, from)| to.assign(from));
            let Some(((_, old_group), arguments)) = own else { continue };
            for (at, (aggregate, argument)) in summary.aggregates().iter().zip(arguments).enumerate() {
                held.groups.totals.reach(group)[at].push(aggregate.function, argument, Some(place), &mut eval.faults);
                new.arguments[at].place().into_iter().for_each(|kept| held.values[place][kept].assign(argument));
            }
            held.groups.totals.reach(group);
            spreads.entry(group).or_insert((0, old_group)).0 += 1;
        }
        // A deviation's last digits depend on when its values came, so it goes on as it was.
        for (group, (_, old)) in spreads.into_iter().filter(|(_, (events, old))| *events == old.added - old.evicted) {
            let pairs = new.held.groups.totals[group].iter_mut().zip(&old.accumulators);
            pairs.filter(|(_, old)| matches!(old, Accumulator::Spread(_))).for_each(|(new, old)| *new = old.clone());
        }
    }
    Ok(new)
}

/// The arguments of the `PREV` calls for an event so far from the end, if they were kept.
fn remembered(history: &[Value], from_the_end: usize, calls: usize) -> impl Iterator<Item = &Value> {
    history.len().checked_sub(from_the_end * calls).into_iter().flat_map(move |start| &history[start..start + calls])
}
