//! `--stats`.

use std::collections::HashMap;

use lisep::Stats;

pub fn describe(stats: &Stats) -> String {
    let mut lines = vec![format!(
        "{:<10} {:>7} {:>10} {:>10} {:>10} {:>10}",
        "stage", "threads", "messages", "service", "blocked", "queued"
    )];
    for stage in &stats.stages {
        let times =
            [stage.service, stage.blocked, stage.wait].map(|time| format!("{:>8.3} s", time.as_secs_f64())).join(" ");
        lines.push(format!("{:<10} {:>7} {:>10} {times}", stage.stage, stage.threads, stage.messages));
    }
    let busiest = stats.stages.iter().max_by_key(|stage| stage.service / stage.threads.max(1) as u32);
    lines.extend(busiest.map(|stage| {
        let waited = stats.senders_blocked.as_secs_f64();
        format!("bottleneck: {}; the input waited {waited:.3} s for the engine", stage.stage)
    }));
    for own in &stats.statements {
        lines.push(format!(
            "{}: {} events, {} rows; holds {} in {} keys, {} bytes; {} pending, {} dropped, {} keys forgotten",
            own.id, own.events, own.rows, own.held, own.keys, own.bytes, own.pending, own.dropped, own.forgotten
        ));
        let operands = own.operands.iter();
        lines.extend(operands.map(|one| {
            format!(
                "  {}: {} seen, {} held, {} expired, {} evicted",
                one.name, one.seen, one.held, one.expired, one.evicted
            )
        }));
    }
    lines.join("\n")
}

/// Gives each statement the state that it had earlier, if that was larger.
pub fn with_state_of(mut stats: Stats, earlier: &Stats) -> Stats {
    let earlier: HashMap<_, _> = earlier.statements.iter().map(|own| (&own.id, own)).collect();
    for own in &mut stats.statements {
        if let Some(then) = earlier.get(&own.id).filter(|then| then.bytes > own.bytes) {
            (own.held, own.keys, own.bytes) = (then.held, then.keys, then.bytes);
        }
    }
    stats
}
