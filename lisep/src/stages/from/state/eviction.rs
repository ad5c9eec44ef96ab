//! Choosing the keys that the memory budget forgets.

use std::collections::BTreeMap;

use crate::keyed::compare_keys;
use crate::stages::from::node::Node;
use crate::value::Value;

/// The most that each may keep, so that together they fit the room. Those that have less keep all.
pub fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (at, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - at);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

struct Candidate {
    last_use: u64,
    bytes: usize,
    part: u16,
    shelf: u16,
    id: u32,
}

/// They come with no size.
fn for_each_key(parts: &mut [&mut Node], mut each: impl FnMut(&mut Node, Candidate)) {
    for (part, node) in parts.iter_mut().enumerate() {
        for shelf in node.shelves() {
            for id in 0..node.keys(shelf).map_or(0, |keys| keys.end()) {
                if let Some(last_use) = node.keys(shelf).and_then(|keys| keys.key_of(id).map(|_| keys.last_use(id))) {
                    each(node, Candidate { last_use, bytes: 0, part: part as u16, shelf: shelf as u16, id });
                }
            }
        }
    }
}

/// At least the `count` quietest keys and all that are as quiet, in no order, and whether those are all.
fn quietest(parts: &mut [&mut Node], count: usize, now: i64) -> (Vec<Candidate>, bool) {
    let mut last_uses = Vec::new();
    for_each_key(parts, |_, key| last_uses.push(key.last_use));
    let latest = if count < last_uses.len() { *last_uses.select_nth_unstable(count).1 } else { u64::MAX };
    drop(last_uses);
    let mut found = Vec::new();
    for_each_key(parts, |node, key| {
        if key.last_use <= latest
            && let Some((holder, own)) = node.holder(key.shelf.into())
        {
            found.extend(Some(Candidate { bytes: holder.weigh(own, key.id, now), ..key }).filter(|key| key.bytes > 0));
        }
    });
    (found, latest == u64::MAX)
}

/// Forgets keys until `excess` bytes are free, and returns how many and what they took. `usual` is a key's mean size,
/// which only the time that this takes depends on.
pub fn forget_quietest(parts: &mut [&mut Node], excess: usize, usual: usize, now: i64) -> (usize, usize) {
    let mut count = excess / usual.max(1) / 8 * 9 + 8;
    let mut keys = loop {
        match quietest(parts, count, now) {
            (keys, are_all) if are_all || keys.iter().map(|key| key.bytes).sum::<usize>() >= excess => break keys,
            _ => count *= 2,
        }
    };
    keys.sort_unstable_by_key(|key| (key.last_use, key.shelf));
    let (mut taken, mut freed) = (0, 0);
    for tied in keys.chunk_by_mut(|a, b| (a.last_use, a.shelf) == (b.last_use, b.shelf)) {
        if freed >= excess {
            break;
        }
        if tied.len() > 1 && freed + tied.iter().map(|key| key.bytes).sum::<usize>() > excess {
            sort_by_keys(tied, parts);
        }
        for key in &*tied {
            if freed < excess {
                (taken, freed) = (taken + 1, freed + key.bytes);
            }
        }
    }
    let mut ids = BTreeMap::<_, Vec<u32>>::new();
    keys[..taken].iter().for_each(|key| ids.entry((key.part, key.shelf)).or_default().push(key.id));
    drop(keys);
    for ((part, shelf), mut ids) in ids {
        ids.sort_unstable();
        parts[usize::from(part)].holder(shelf.into()).into_iter().for_each(|(holder, own)| holder.forget(own, &ids));
    }
    (taken, freed)
}

/// Ids depend on the shards, so among keys of one shelf that were used together, the keys themselves decide.
fn sort_by_keys(tied: &mut [Candidate], parts: &mut [&mut Node]) {
    let shelf = tied[0].shelf.into();
    let registers: Vec<_> = parts.iter_mut().map(|part| part.keys(shelf)).collect();
    let key = |own: &Candidate| -> &[Value] {
        registers[usize::from(own.part)].as_ref().and_then(|keys| keys.key_of(own.id)).unwrap_or_default()
    };
    tied.sort_unstable_by(|a, b| compare_keys(key(a), key(b)));
}

#[test]
fn the_largest_are_cut_down_alike_and_the_small_keep_all() {
    assert_eq!(fair_share(vec![900, 10, 50], 700), 640);
    assert_eq!(fair_share(vec![900, 10, 500], 710), 350);
    assert_eq!(fair_share(vec![1, 2], 3), usize::MAX);
}
