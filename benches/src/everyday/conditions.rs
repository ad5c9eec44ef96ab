//! The conditions of the workloads that have many statements. They print as both LiSEP and Esper read them.

use std::fmt;

use super::Visit;
use crate::Random;

pub enum Condition {
    SitesInRange([String; 2], f64),
    PrefixWithStatus(String, u16),
    PrefixOrSlowAtSite(String, String, f64),
    RangeOrRange(f64, f64),
    Contains(String),
    /// A tool's name, and any build that starts with a digit up to 4.
    EarlyBuildOf(String),
}

pub fn rule_book() -> impl Iterator<Item = Condition> {
    let mut random = Random::default();
    (0..500).map(move |number| {
        // Esper gives a row twice if `IN` lists its value twice.
        let first = random.pick(50);
        let [site, other] = [first, (first + 1 + random.pick(49)) % 50].map(|number| format!("site{number}"));
        let [low, high] = [0; 2].map(|_| random.pick(900) as f64 / 10.0);
        let prefix = format!("/s{:03}/", random.pick(250));
        match number % 4 {
            0 => Condition::SitesInRange([site, other], low),
            1 => Condition::PrefixWithStatus(prefix, [302, 404, 500][number % 3]),
            2 => Condition::PrefixOrSlowAtSite(format!("{prefix}1"), site, 95.0 + low / 20.0),
            _ => Condition::RangeOrRange(low, high),
        }
    })
}

pub fn signatures() -> impl Iterator<Item = Condition> {
    let tool = |number: u32| format!("tool{}x", number * 17);
    (0..550).map(move |at| if at < 500 { Condition::Contains(tool(at)) } else { Condition::EarlyBuildOf(tool(at)) })
}

pub fn thresholds() -> impl Iterator<Item = (&'static str, f64)> {
    let kinds = [("COUNT(*)", 24.0, 1.0), ("AVG(ms)", 75.0, 2.0), ("SUM(ms)", 1300.0, 50.0)];
    (0..10).flat_map(move |step| kinds.map(|(aggregate, first, gap)| (aggregate, first + gap * f64::from(step))))
}

impl Condition {
    pub fn holds(&self, Visit { page, site, status, ms, agent, .. }: &Visit) -> bool {
        let is_within = |low: f64, width: f64| low <= *ms && *ms < low + width;
        match self {
            Self::SitesInRange(sites, low) => is_within(*low, 2.0) && sites.iter().any(|own| own == site),
            Self::PrefixWithStatus(prefix, own) => own == status && page.starts_with(prefix),
            Self::PrefixOrSlowAtSite(prefix, own, low) => page.starts_with(prefix) || (ms > low && own == site),
            Self::RangeOrRange(low, high) => is_within(*low, 0.0625) || is_within(*high, 0.0625),
            Self::Contains(tool) => agent.contains(tool),
            Self::EarlyBuildOf(tool) => agent.split_once(tool).is_some_and(|(_, rest)| rest < " build/5"),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within = |low: f64, width: f64| format!("ms >= {low:?} AND ms < {:?}", low + width);
        match self {
            Self::SitesInRange([one, two], low) => write!(f, "site IN ('{one}', '{two}') AND {}", within(*low, 2.0)),
            Self::PrefixWithStatus(prefix, status) => write!(f, "page LIKE '{prefix}%' AND status = {status}"),
            Self::PrefixOrSlowAtSite(prefix, site, low) => {
                write!(f, "page LIKE '{prefix}%' OR (site = '{site}' AND ms > {low:?})")
            }
            Self::RangeOrRange(low, high) => write!(f, "({}) OR ({})", within(*low, 0.0625), within(*high, 0.0625)),
            Self::Contains(tool) => write!(f, "agent LIKE '%{tool}%'"),
            Self::EarlyBuildOf(tool) => write!(f, "agent REGEXP '{tool} build/[0-4][0-9]+'"),
        }
    }
}
