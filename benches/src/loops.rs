//! Each workload as single-purpose code on one thread: the practical limit. Each returns its number of rows.

use std::collections::VecDeque;
use std::hint::black_box;

use ahash::AHashMap;

use crate::workloads::{Order, Payment, Reading, Signal, Tick};

pub fn filter(orders: &[Order], size: usize, below: f64) -> u64 {
    let (mut batch, mut filled, mut rows) = (vec![0.0; size + 1], 0, 0);
    for order in orders {
        // Without a branch, which random amounts would keep mispredicting.
        batch[filled] = order.amount;
        filled += usize::from(order.amount < below);
        if filled == size {
            black_box(batch[..size].iter().sum::<f64>());
            (filled, rows) = (0, rows + size as u64);
        }
    }
    rows
}

/// Each side's new batch meets the other's latest.
pub fn join(pairs: &[(Order, Payment)], size: usize, below: f64) -> u64 {
    let (mut orders, mut payments) = (AHashMap::<u64, f64>::new(), Vec::<(u64, f64)>::new());
    let (mut frame, mut rows) = (Vec::new(), 0);
    let mut combine = |orders: &AHashMap<u64, f64>, payments: &[(u64, f64)]| {
        frame.clear();
        frame.extend(
            payments.iter().filter_map(|(id, paid)| Some((*orders.get(id).filter(|amount| **amount < below)?, *paid))),
        );
        frame.sort_by(|a, b| a.1.total_cmp(&b.1));
        black_box(frame.iter().map(|row| row.0).sum::<f64>());
        rows += frame.len() as u64;
    };
    for batch in pairs.chunks_exact(size) {
        orders.clear();
        orders.extend(batch.iter().map(|(order, _)| (order.id, order.amount)));
        combine(&orders, &payments);
        payments.clear();
        payments.extend(batch.iter().map(|(_, payment)| (payment.order_id, payment.amount)));
        combine(&orders, &payments);
    }
    rows
}

pub fn sliding(readings: &[Reading]) -> u64 {
    #[derive(Default)]
    struct Sensor {
        held: VecDeque<(u64, f64)>,
        peaks: VecDeque<(u64, f64)>,
        sum: f64,
    }
    let mut sensors = AHashMap::<u64, Sensor>::new();
    for &Reading { sensor, value, ts } in readings {
        let Sensor { held, peaks, sum } = sensors.entry(sensor).or_default();
        while let Some(&(oldest, old)) = held.front().filter(|(oldest, _)| oldest + 10_000 <= ts) {
            held.pop_front();
            *sum -= old;
            peaks.drain(..usize::from(peaks[0].0 == oldest));
        }
        while peaks.back().is_some_and(|(_, peak)| *peak < value) {
            peaks.pop_back();
        }
        peaks.push_back((ts, value));
        held.push_back((ts, value));
        *sum += value;
        black_box((sensor, *sum / held.len() as f64, peaks[0].1));
    }
    readings.len() as u64
}

pub fn sequence(signals: &[Signal]) -> u64 {
    let (mut runs, mut rows) = (AHashMap::<u64, [Vec<(u64, f64)>; 2]>::new(), 0);
    for signal in signals {
        let [after_first, after_second] = runs.entry(signal.key).or_default();
        match signal.kind {
            0 => after_first.push((signal.ts, signal.v)),
            1 => after_second.append(after_first),
            _ => {
                rows +=
                    after_second.drain(..).filter(|(start, _)| signal.ts - start < 10_000).map(black_box).count() as u64
            }
        }
    }
    rows
}

/// A bit per operand that each of the fifty rules holds.
pub fn shared_rules(signals: &[Signal]) -> u64 {
    let (mut held, mut rows) = ([0_u8; 50], 0);
    for signal in signals {
        for (rule, held) in held.iter_mut().enumerate() {
            *held |= if signal.kind < 4 { 1 << signal.kind } else { u8::from(signal.kind == 4 + rule % 16) << 4 };
            rows += u64::from(*held == 31);
            *held = if *held == 31 { 0 } else { *held };
        }
    }
    rows
}

pub fn many_rules(ticks: &[Tick], symbols: u64) -> u64 {
    let thresholds: AHashMap<String, f64> = (0..symbols).map(|number| (format!("S{number}"), 90.0)).collect();
    ticks
        .iter()
        .filter(|tick| thresholds.get(tick.symbol).is_some_and(|threshold| tick.price > *threshold))
        .map(black_box)
        .count() as u64
}
