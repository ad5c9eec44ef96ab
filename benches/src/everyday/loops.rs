//! Each everyday rule as plain single-purpose code on one thread. Each returns its number of rows.

use std::collections::VecDeque;
use std::hint::black_box;

use ahash::AHashMap;

use super::conditions::{self, Condition};
use super::{Traffic, Visit};

const MINUTE: u64 = 60_000;

pub fn rows(workload: &str, Traffic { accounts, visits }: &Traffic) -> usize {
    match workload {
        "per-minute" => per_minute(visits),
        "hopping" => hopping(visits),
        "sessions" => sessions(visits),
        "scanner" => scanner(visits),
        "outlier" => outlier(visits),
        "moved" => {
            let mut sites = AHashMap::new();
            count(visits, |visit| {
                sites.insert(visit.user, visit.site).is_some_and(|was| was != visit.site && visit.ms > 95.0)
            })
        }
        "unanswered" => unanswered(visits),
        "funnel" => funnel(visits),
        "stream-join" => stream_join(visits),
        "enrich" => {
            let tiers: AHashMap<_, _> = accounts.iter().map(|account| (account.user, account.tier)).collect();
            count(visits, |visit| tiers.get(visit.user) == Some(&3))
        }
        "dedupe" => dedupe(visits),
        "pipeline" => {
            let rows = |visit: &Visit| match (visit.status, visit.ms / 1000.0 > 0.05) {
                (500.., _) => 0,
                (status, is_slow) => 2 + usize::from(is_slow) + usize::from(is_slow && status == 200),
            };
            visits.iter().map(rows).sum()
        }
        "rule-book" => try_each(&Vec::from_iter(conditions::rule_book()), visits),
        "signatures" => try_each(&Vec::from_iter(conditions::signatures()), visits),
        "thresholds" => thresholds(visits),
        other => panic!("{other} has no loop"),
    }
}

fn count(visits: &[Visit], mut gives_a_row: impl FnMut(&Visit) -> bool) -> usize {
    visits.iter().filter(|visit| gives_a_row(visit)).count()
}

fn try_each(conditions: &[Condition], visits: &[Visit]) -> usize {
    visits.iter().map(|visit| conditions.iter().filter(|condition| condition.holds(visit)).count()).sum()
}

/// Takes the oldest off a queue while they are `age` old.
fn expire<T>(queue: &mut VecDeque<(u64, T)>, age: u64, now: u64, mut leave: impl FnMut(u64, T)) {
    while queue.front().is_some_and(|(ts, _)| ts + age <= now) {
        queue.pop_front().into_iter().for_each(|(ts, oldest)| leave(ts, oldest));
    }
}

fn per_minute(visits: &[Visit]) -> usize {
    let mut pages = AHashMap::<&str, (u64, f64, f64)>::new();
    let rows = |minute: &[Visit]| {
        for visit in minute {
            let (count, sum, most) = pages.entry(visit.page).or_default();
            (*count, *sum, *most) = (*count + 1, *sum + visit.ms, most.max(visit.ms));
        }
        pages.drain().map(black_box).count()
    };
    visits.chunks_exact(MINUTE as usize).map(rows).sum()
}

fn hopping(visits: &[Visit]) -> usize {
    let mut pages = AHashMap::<&str, [u32; 10]>::new();
    let rows = |(pane, visits): (usize, &[Visit])| {
        pages.values_mut().for_each(|panes| panes[pane % 10] = 0);
        visits.iter().for_each(|visit| pages.entry(visit.page).or_default()[pane % 10] += 1);
        pages.retain(|_, panes| black_box(panes.iter().sum::<u32>()) > 0);
        pages.len()
    };
    visits.chunks_exact(MINUTE as usize / 2).enumerate().map(rows).sum()
}

fn sessions(visits: &[Visit]) -> usize {
    let (mut open, mut seen, mut rows) = (AHashMap::<&str, (u64, u64, &str, &str)>::new(), VecDeque::new(), 0);
    for visit in visits {
        expire(&mut seen, MINUTE, visit.ts, |ts, user| {
            rows += usize::from(open[user].0 == ts && black_box(open.remove(user)).is_some());
        });
        let (latest, count, _, last) = open.entry(visit.user).or_insert((0, 0, visit.page, visit.page));
        (*latest, *count, *last) = (visit.ts, *count + 1, visit.page);
        seen.push_back((visit.ts, visit.user));
    }
    rows
}

fn scanner(visits: &[Visit]) -> usize {
    let mut users = AHashMap::<&str, Vec<(u64, &str)>>::new();
    count(visits, |visit| {
        let pages = users.entry(visit.user).or_default();
        pages.retain(|(ts, page)| ts + 5 * MINUTE > visit.ts && *page != visit.page);
        pages.push((visit.ts, visit.page));
        pages.len() >= 6
    })
}

fn outlier(visits: &[Visit]) -> usize {
    let mut pages = AHashMap::<&str, (VecDeque<f64>, f64, f64)>::new();
    count(visits, |&Visit { page, ms, .. }| {
        let (held, sum, squares) = pages.entry(page).or_default();
        let (count, mean) = (held.len() as f64, *sum / held.len() as f64);
        let is_outlier = count > 1.0 && ms > mean + 1.7 * ((*squares - *sum * mean) / (count - 1.0)).sqrt();
        held.push_back(ms);
        let oldest = if held.len() > 100 { held.pop_front().unwrap_or(0.0) } else { 0.0 };
        (*sum, *squares) = (*sum + ms - oldest, *squares + ms * ms - oldest * oldest);
        is_outlier
    })
}

fn unanswered(visits: &[Visit]) -> usize {
    let (mut answered, mut waiting, mut rows) = (AHashMap::<&str, u64>::new(), VecDeque::new(), 0);
    for visit in visits {
        expire(&mut waiting, 2 * MINUTE, visit.ts, |ts, user| rows += usize::from(answered.get(user) < Some(&ts)));
        match visit.status {
            200 => drop(answered.insert(visit.user, visit.ts)),
            302 => waiting.push_back((visit.ts, visit.user)),
            _ => {}
        }
    }
    rows
}

fn funnel(visits: &[Visit]) -> usize {
    // Of each run: its start, its latest `ms`, and the status that it waits for.
    let (mut users, mut rows) = (AHashMap::<&str, Vec<(u64, f64, u16)>>::new(), 0);
    for visit in visits.iter().filter(|visit| visit.status != 404) {
        let runs = users.entry(visit.user).or_default();
        runs.retain_mut(|(start, ms, awaited)| {
            let (is_alive, advances) = (*start + 10 * MINUTE > visit.ts, *awaited == visit.status && visit.ms > *ms);
            let is_complete = is_alive && advances && visit.status == 500;
            if advances {
                (*ms, *awaited) = (visit.ms, 500);
            }
            rows += usize::from(is_complete);
            is_alive && !is_complete
        });
        runs.extend((visit.status == 200).then_some((visit.ts, visit.ms, 302)));
    }
    rows
}

fn stream_join(visits: &[Visit]) -> usize {
    let mut users = AHashMap::<&str, Vec<(u64, u16, f64)>>::new();
    let rows = |visit: &Visit| {
        let held = users.entry(visit.user).or_default();
        held.retain(|(ts, ..)| ts + 2 * MINUTE > visit.ts);
        held.push((visit.ts, visit.status, visit.ms));
        held.iter().filter(|(_, status, _)| *status != visit.status).map(black_box).count()
    };
    visits.iter().filter(|visit| visit.status >= 404).map(rows).sum()
}

fn dedupe(visits: &[Visit]) -> usize {
    let (mut closed, mut reopening) = (ahash::AHashSet::new(), VecDeque::new());
    count(visits, |visit| {
        expire(&mut reopening, 5 * MINUTE, visit.ts, |_, key| _ = closed.remove(&key));
        let is_new = closed.insert((visit.user, visit.site));
        reopening.extend(is_new.then_some((visit.ts, (visit.user, visit.site))));
        is_new
    })
}

fn thresholds(visits: &[Visit]) -> usize {
    let (mut pages, mut held) = (AHashMap::<&str, (f64, f64)>::new(), VecDeque::new());
    let bounds: Vec<f64> = conditions::thresholds().map(|(_, bound)| bound).collect();
    let rows = |visit: &Visit| {
        expire(&mut held, MINUTE, visit.ts, |_, (page, ms): (&str, f64)| {
            pages.entry(page).and_modify(|(count, sum)| (*count, *sum) = (*count - 1.0, *sum - ms));
        });
        held.push_back((visit.ts, (visit.page, visit.ms)));
        let (count, sum) = pages.entry(visit.page).or_default();
        (*count, *sum) = (*count + 1.0, *sum + visit.ms);
        let figures = [*count, *sum / *count, *sum];
        bounds.iter().zip(figures.iter().cycle()).filter(|(bound, figure)| figure > bound).count()
    };
    visits.iter().map(rows).sum()
}
