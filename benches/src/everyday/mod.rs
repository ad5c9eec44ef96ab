//! The everyday rules: fifteen kinds of statement over one stream of visits with many text keys.

pub mod conditions;
pub mod loops;

use lisep::Engine;
use serde::Serialize;

use crate::Random;
use crate::workloads::send_each;

#[derive(Serialize)]
pub struct Visit {
    pub user: &'static str,
    pub page: &'static str,
    pub site: &'static str,
    pub status: u16,
    pub ms: f64,
    pub agent: &'static str,
    pub ts: u64,
}

#[derive(Serialize)]
pub struct Account {
    pub user: &'static str,
    pub tier: u8,
}

pub struct Traffic {
    pub accounts: Vec<Account>,
    pub visits: Vec<Visit>,
}

fn texts(count: u64, make: impl FnMut(u64) -> String) -> Vec<&'static str> {
    (0..count).map(make).map(|text| &*Box::leak(Box::<str>::from(&*text))).collect()
}

impl Traffic {
    pub fn new(count: u64) -> Self {
        const STATUSES: [u16; 6] = [200, 200, 200, 302, 404, 500];
        let mut random = Random::default();
        let users = texts(200_000, |_| {
            let [a, b, c, d, e] = [32, 16, 16, 16, 48].map(|bits| random.pick(1 << bits));
            format!("{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}")
        });
        let pages = texts(5000, |number| {
            format!("/s{:03}/{number:04}{}", number % 250, &"/a-long-name-of-an-article.html"[..number as usize % 31])
        });
        let sites = texts(50, |number| format!("site{number}"));
        let agents = texts(20_000, |number| {
            let (tool, build) = (number % 10_000, random.pick(1_000_000));
            format!("Mozilla/5.0 (X11; Linux x86_64) WebKit/537.36 tool{tool}x build/{build:06} Safari/537.36")
        });
        let visit = |ts| Visit {
            user: users[random.pick(200_000) as usize],
            page: pages[random.pick(5000) as usize],
            site: sites[random.pick(50) as usize],
            status: STATUSES[random.pick(6) as usize],
            ms: random.real(),
            agent: agents[random.pick(20_000) as usize],
            ts,
        };
        let visits = (0..count).map(visit).collect();
        let accounts = users.iter().zip((0..10).cycle()).map(|(user, tier)| Account { user, tier }).collect();
        Self { accounts, visits }
    }

    /// Fills the table, if the rules have one.
    pub fn prepare(&self, engine: &Engine, rules: &str) {
        if rules.contains("TABLE Account") {
            send_each(engine, "Account", &self.accounts);
        }
    }
}

fn filters(conditions: impl Iterator<Item = impl std::fmt::Display>) -> String {
    conditions.map(|condition| format!("SELECT ms FROM Visit FILTER {condition};")).collect()
}

/// `which` is the key, and `-long` after it for windows ten times as long.
fn velocity(which: &str) -> Option<String> {
    let (key, times) = which.strip_suffix("-long").map_or((which, 1), |key| (key, 10));
    let counts = [1, 10, 60].map(|seconds| {
        format!("COUNT(*) OVER (PARTITION BY {key} RANGE {} s PRECEDING) AS n{seconds}", seconds * times)
    });
    ["page", "user"].contains(&key).then(|| format!("SELECT {}, {key} FROM Visit", counts.join(", ")))
}

pub fn rules(workload: &str) -> Option<String> {
    let one = match workload {
        "per-minute" => "SELECT COUNT(*), AVG(ms), MAX(ms), page FROM Visit TUMBLE 1 min GROUP BY page",
        "hopping" => "SELECT COUNT(*), page FROM Visit HOP 5 min EVERY 30 s GROUP BY page",
        "sessions" => "SELECT COUNT(*), FIRST(page), LAST(page), user FROM Visit SESSION 1 min PER user",
        "scanner" => "SELECT COUNT(DISTINCT page) AS pages, user FROM Visit LAST 5 min PER user HAVING pages >= 6",
        "outlier" => {
            "SELECT ms, page FROM Visit LAST 100 PER page EXCLUDING CURRENT HAVING ms > AVG(ms) + 1.7 * STDDEV(ms)"
        }
        "moved" => "SELECT ms, user FROM Visit LAST 2 PER user WHERE site <> PREV(site) AND ms > 95",
        "unanswered" => {
            "EACH SEQ(Visit(status = 302) a, NOT Visit(status = 200) b) WHERE [user] WITHIN 2 min DO SELECT a.ms, user"
        }
        "funnel" => {
            "EACH SEQ(Visit(status = 200) a, Visit(status = 302) b, Visit(status = 500) c) USE NEXT
             WHERE [user] AND b.ms > a.ms AND c.ms > b.ms WITHIN 10 min DO SELECT c.ms, user"
        }
        "stream-join" => {
            "SELECT a.ms, b.ms, a.user FROM Visit a LAST 2 min FILTER a.status = 404
             JOIN Visit b LAST 2 min FILTER b.status = 500 ON a.user = b.user"
        }
        "enrich" => {
            "CREATE TABLE Account (user TEXT, tier INT) KEY user;
             SELECT v.ms, v.user FROM Visit v JOIN Account a ON v.user = a.user WHERE a.tier = 3"
        }
        "dedupe" => "SELECT ms, user FROM Visit ONCE PER user, site WITHIN 5 min",
        "pipeline" => {
            "INSERT INTO Served SELECT ms, user, page, status FROM Visit FILTER status < 500;
             INSERT INTO Timed SELECT ms / 1000 AS took, user, page, status FROM Served;
             INSERT INTO Slow SELECT took, user, page, status = 200 AS ok FROM Timed FILTER took > 0.05;
             SELECT took, user, page FROM Slow FILTER ok"
        }
        "rule-book" => return Some(filters(conditions::rule_book())),
        "signatures" => return Some(filters(conditions::signatures())),
        "thresholds" => {
            let statement = |(aggregate, bound)| {
                format!("SELECT ms, page FROM Visit LAST 1 min GROUP BY page HAVING {aggregate} > {bound};")
            };
            return Some(conditions::thresholds().map(statement).collect());
        }
        _ => return velocity(workload.strip_prefix("velocity-")?),
    };
    Some(one.to_owned())
}
