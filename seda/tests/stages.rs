//! The runtime's guarantees, through its public API.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Barrier, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use seda::{Builder, Order, SendError, Sender, Stage};

fn collector<T: Send + 'static>(threads: usize) -> (Stage<T>, Receiver<T>) {
    let (found, results) = channel();
    let stage = Builder::new("collect").threads(threads).capacity(1).serial(move |item| found.send(item).unwrap());
    (stage.unwrap(), results)
}

/// A stage with a queue of one, stalled in item 0 until the barrier is met.
fn stalled() -> (Stage<u32>, Arc<Barrier>) {
    let barrier = Arc::new(Barrier::new(2));
    let gate = Arc::clone(&barrier);
    let stage = Builder::new("stalled").capacity(1).serial(move |item| {
        if item == 0 {
            gate.wait();
            gate.wait();
        }
    });
    let stage = stage.unwrap();
    stage.sender().send(0).unwrap();
    barrier.wait();
    (stage, barrier)
}

#[test]
fn a_refused_item_comes_back() {
    let (stage, barrier) = stalled();
    let sender = stage.sender();
    sender.try_send(1).unwrap();
    assert_eq!(sender.try_send(2), Err(SendError::Full(2)));
    assert_eq!(sender.send_timeout(3, Duration::from_millis(1)), Err(SendError::Full(3)));
    sender.post(4).unwrap();
    assert_eq!(stage.metrics().depth, 2);
    barrier.wait();
    stage.shutdown();
    assert_eq!(sender.send(5), Err(SendError::Closed(5)));
    assert_eq!(stage.metrics().handled, 3);
}

#[test]
fn order_is_kept_while_the_pool_is_resized() {
    let (sink, results) = collector(2);
    let stage = Builder::new("double").capacity(3).map(Order::Kept, |n: usize| n * 2, sink.sender()).unwrap();
    for n in 0..5000 {
        if n % 50 == 0 {
            stage.resize([4, 0, 1, 3, 0][n / 50 % 5]).unwrap();
            sink.resize([0, 2, 1][n / 50 % 3]).unwrap();
        }
        stage.sender().send(n).unwrap();
    }
    stage.shutdown();
    sink.shutdown();
    assert!(results.try_iter().eq((0..5000).map(|n| n * 2)));
}

#[test]
fn unordered_work_overtakes() {
    let (sink, results) = collector(0);
    let barrier = Arc::new(Barrier::new(2));
    let gate = Arc::clone(&barrier);
    let hold_first = move |n: u32| {
        if n == 0 {
            gate.wait();
        }
        n
    };
    let stage = Builder::new("race").threads(2).map(Order::Any, hold_first, sink.sender()).unwrap();
    (0..2).for_each(|n| stage.sender().send(n).unwrap());
    assert_eq!(results.recv(), Ok(1));
    barrier.wait();
    assert_eq!(results.recv(), Ok(0));
}

#[test]
fn sections_run_in_order_and_the_rest_side_by_side() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (log, pair) = (Arc::clone(&seen), Barrier::new(2));
    let stage = Builder::new("sections").threads(2).parallel(move |n: u32, turn| {
        turn.in_order(|_| log.lock().unwrap().push(n));
        pair.wait();
    });
    let stage = stage.unwrap();
    (0..500).for_each(|n| stage.sender().send(n).unwrap());
    stage.shutdown();
    assert!(seen.lock().unwrap().iter().copied().eq(0..500));
}

#[test]
fn without_threads_the_caller_does_the_work() {
    let (sink, results) = collector(0);
    let stage = Builder::new("where").threads(0).map(Order::Kept, |()| thread::current().id(), sink.sender()).unwrap();
    stage.sender().send(()).unwrap();
    assert_eq!(results.try_recv(), Ok(thread::current().id()));
}

#[test]
fn many_callers_of_a_threadless_stage_lose_nothing() {
    let (stage, results) = collector(0);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..2000).for_each(|n| stage.sender().send(n).unwrap()));
        }
    });
    assert_eq!(results.try_iter().count(), 8000);
}

#[test]
fn a_handler_can_send_to_its_own_stage() {
    for threads in [0, 1] {
        let own = Arc::new(OnceLock::<Sender<u32>>::new());
        let (inner, (found, results)) = (Arc::clone(&own), channel());
        let stage = Builder::new("countdown").threads(threads).capacity(1).serial(move |n: u32| {
            let own = inner.get().unwrap();
            let refused = n > 0 && own.send(n - 1).is_ok() && own.send(99) == Err(SendError::Full(99));
            found.send((n, refused)).unwrap();
        });
        let stage = stage.unwrap();
        own.get_or_init(|| stage.sender()).send(2).unwrap();
        assert!(results.iter().take(3).eq([(2, true), (1, true), (0, false)]));
    }
}

#[test]
fn a_batch_is_what_was_waiting() {
    let (found, batches) = channel();
    let stage = Builder::new("batches").threads(0).batched(3, move |items, _| found.send(items.clone()).unwrap());
    let stage = stage.unwrap();
    (0..4).for_each(|n| stage.sender().post(n).unwrap());
    stage.sender().run_queued();
    assert_eq!(batches.try_iter().collect::<Vec<_>>(), [vec![0, 1, 2], vec![3]]);
}

#[test]
fn a_panic_costs_one_item() {
    for threads in [0, 3] {
        let (sink, results) = collector(0);
        let stage = Builder::new("divide").threads(threads).map(Order::Kept, |n: u32| 6 / n, sink.sender()).unwrap();
        [1, 0, 2, 3].into_iter().for_each(|n| stage.sender().send(n).unwrap());
        stage.shutdown();
        assert!(results.try_iter().eq([6, 3, 2]));
        assert_eq!(stage.metrics().panics, 1);
    }
}

#[test]
fn an_alarm_rings_on_a_quiet_stage_and_replaces_the_one_before() {
    let (stage, results) = collector(1);
    stage.sender().set_alarm(Instant::now() + Duration::from_secs(3600), "replaced");
    stage.sender().set_alarm(Instant::now() + Duration::from_millis(2), "rang");
    assert_eq!(results.recv(), Ok("rang"));
}

#[test]
fn waiting_downstream_counts_as_blocked() {
    let (slow, barrier) = stalled();
    let next = slow.sender();
    next.send(1).unwrap();
    let patience = Duration::from_millis(20);
    let stage = Builder::new("upstream").serial(move |n| assert!(next.send_timeout(n, patience).is_err())).unwrap();
    stage.sender().send(2).unwrap();
    stage.shutdown();
    barrier.wait();
    slow.shutdown();
    assert!(stage.metrics().blocked >= patience / 2);
    assert!(slow.metrics().wait >= patience && slow.metrics().service >= patience);
}

#[test]
fn posts_and_sends_keep_their_order_at_any_capacity() {
    for (threads, capacity) in [(0, 1), (1, 1), (3, 2), (2, 5000), (1, usize::MAX)] {
        let (sink, results) = collector(0);
        let stage = Builder::new("pass").threads(threads).capacity(capacity);
        let stage = stage.map(Order::Kept, |n: u32| n, sink.sender()).unwrap();
        for n in 0..20_000 {
            if n % 7000 < 6000 && n % 5 > 0 { stage.sender().post(n) } else { stage.sender().send(n) }.unwrap();
        }
        stage.shutdown();
        assert!(results.try_iter().eq(0..20_000), "{threads} threads, room for {capacity}");
    }
}

#[test]
fn senders_that_race_a_shutdown_are_served_or_refused() {
    for round in 0..300 {
        let (stage, results) = collector(round % 3);
        let send_until_refused = || (0..).take_while(|n| stage.sender().send(*n).is_ok()).count();
        let accepted: usize = thread::scope(|scope| {
            let senders = [(); 3].map(|()| scope.spawn(send_until_refused));
            assert_eq!(results.iter().take(20).count(), 20);
            stage.shutdown();
            senders.into_iter().map(|sender| sender.join().unwrap()).sum()
        });
        assert_eq!(accepted, 20 + results.try_iter().count());
    }
}

#[test]
fn a_shutdown_frees_a_sender_behind_a_stalled_handler() {
    let (stage, barrier) = stalled();
    stage.sender().send(1).unwrap();
    thread::scope(|scope| {
        let sender = scope.spawn(|| stage.sender().send(2));
        scope.spawn(|| stage.shutdown());
        assert_eq!(sender.join().unwrap(), Err(SendError::Closed(2)));
        barrier.wait();
    });
    assert_eq!(stage.metrics().handled, 2);
}
