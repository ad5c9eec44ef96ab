//! Text of the length of most keys, in blocks that are used again.
//!
//! Senders make such text for every event, and From drops it on another thread, which is the worst case for `malloc`.
//! Here each thread keeps some free blocks, and they pass between threads by the batch. docs/performance.md has the
//! gain.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc, handle_alloc_error};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering, fence};

use parking_lot::Mutex;

use super::digest::{digest_of, quarter_starts};
use crate::prefetch::prefetch;

/// A block is a count of its holders, and then the text.
const HEADER: usize = size_of::<AtomicU32>();
/// Blocks have 24, 40, 56 … bytes, which are the sizes that `malloc` rounds up to.
const SMALLEST: usize = 24;
const STEP: usize = 16;
const SIZES: usize = 15;
pub const LONGEST: usize = SMALLEST + STEP * (SIZES - 1) - HEADER;

const BATCH: usize = 128;
const MOST_BATCHES: usize = 32;
const PREFETCHED_AHEAD: usize = 6;
const DROPS_DELAYED: usize = 16;

/// Blocks of one size that no text has.
struct FreeBlocks {
    size: usize,
    blocks: Vec<NonNull<u8>>,
}

// SAFETY: it is the only owner of its blocks, which are plain bytes.
unsafe impl Send for FreeBlocks {}

impl Drop for FreeBlocks {
    fn drop(&mut self) {
        // SAFETY: each was allocated with this size's layout, and nothing else points to it.
        self.blocks.iter().for_each(|block| unsafe { dealloc(block.as_ptr(), layout(self.size)) });
    }
}

/// One thread's.
struct AtHand {
    free: [FreeBlocks; SIZES],
    /// Blocks and their sizes, each of which still counts a holder that has been dropped. State drops text that has long
    /// left the cache, so the count is fetched first, and changed a few drops later.
    dropped: [Option<(NonNull<u8>, usize)>; DROPS_DELAYED],
    next: usize,
}

impl Drop for AtHand {
    fn drop(&mut self) {
        for (block, size) in self.dropped.into_iter().flatten() {
            // SAFETY: the list had this holder's count, and is not read again.
            self.free[size].blocks.extend(unsafe { let_go(block) });
        }
    }
}

/// Gives the block back if that was its last holder.
///
/// # Safety
/// The caller must be one of its holders, and must not use it afterwards.
#[inline(always)]
unsafe fn let_go(block: NonNull<u8>) -> Option<NonNull<u8>> {
    // SAFETY: the block starts with its count, and lives while the caller holds it.
    let holders: &AtomicU32 = unsafe { block.cast().as_ref() };
    // A sole holder cannot be cloned while it is dropped, so it need not write.
    let is_last = holders.load(Ordering::Relaxed) == 1 || holders.fetch_sub(1, Ordering::Release) == 1;
    is_last.then(|| (fence(Ordering::Acquire), block).1)
}

/// By size. Nobody waits for its lock, which after a `fork` may be held by a thread that is gone.
static BATCHES: Mutex<[Vec<FreeBlocks>; SIZES]> = Mutex::new([const { Vec::new() }; SIZES]);

thread_local! {
    static AT_HAND: RefCell<AtHand> = RefCell::new(AtHand {
free: std::array::from_fn(|size| FreeBlocks { size, blocks: Vec::new() }),
dropped: [None; DROPS_DELAYED],
next: 0,
});
}

#[inline(always)]
fn size_for(length: usize) -> usize {
    (length + HEADER).saturating_sub(SMALLEST).div_ceil(STEP)
}

fn layout(size: usize) -> Layout {
    Layout::from_size_align(SMALLEST + STEP * size, align_of::<AtomicU32>()).expect("a block is small")
}

impl FreeBlocks {
    #[inline(always)]
    fn take(&mut self) -> Option<NonNull<u8>> {
        if self.blocks.is_empty() {
            self.fetch_a_batch();
        }
        if let Some(later) = self.blocks.get(self.blocks.len().wrapping_sub(PREFETCHED_AHEAD)) {
            prefetch(later.as_ptr());
            prefetch(later.as_ptr().wrapping_add(SMALLEST + STEP * self.size - 1));
        }
        self.blocks.pop()
    }

    #[inline(never)]
    fn fetch_a_batch(&mut self) {
        let batch = BATCHES.try_lock().and_then(|mut batches| batches[self.size].pop());
        match batch {
            Some(batch) => *self = batch,
            None => self.blocks.extend((0..BATCH / 8).map(|_| allocate(self.size))),
        }
    }

    #[inline(always)]
    fn give(&mut self, block: NonNull<u8>) {
        self.blocks.push(block);
        if self.blocks.len() >= 2 * BATCH {
            self.pass_a_batch_on();
        }
    }

    #[inline(never)]
    fn pass_a_batch_on(&mut self) {
        let batch = Self { size: self.size, blocks: self.blocks.split_off(BATCH) };
        if let Some(mut batches) = BATCHES.try_lock().filter(|batches| batches[self.size].len() < MOST_BATCHES) {
            batches[self.size].push(batch);
        }
    }
}

fn allocate(size: usize) -> NonNull<u8> {
    // SAFETY: the layout is not empty.
    NonNull::new(unsafe { alloc(layout(size)) }).unwrap_or_else(|| handle_alloc_error(layout(size)))
}

/// As an `Arc<str>`. It is packed so that with a tag before it, it fills a `Value` exactly.
#[repr(C, packed)]
pub struct PooledText {
    length: u8,
    pub digest: [u8; 6],
    /// Of the size for `length`. While its count is not 0, its text is whole and is only read.
    block: NonNull<u8>,
}

// SAFETY: the text never changes, and the count is atomic.
unsafe impl Send for PooledText {}
// SAFETY: as above.
unsafe impl Sync for PooledText {}

impl PooledText {
    #[inline(always)]
    pub fn new(text: &str) -> Self {
        let (digest, block) = Self::digest_and_copy(text);
        let [digest @ .., _, _] = digest.to_le_bytes();
        Self { length: text.len() as u8, digest, block }
    }

    /// The two come back in registers.
    #[inline(never)]
    fn digest_and_copy(text: &str) -> (u64, NonNull<u8>) {
        assert!(text.len() <= LONGEST);
        let size = size_for(text.len());
        // The thread's own blocks are gone while it ends.
        let free = AT_HAND.try_with(|own| own.borrow_mut().free[size].take());
        let block = free.ok().flatten().unwrap_or_else(|| allocate(size));
        // SAFETY: the block is ours alone, is aligned for the count, and has room for it and the text.
        // Each quarter lies within the text.
        unsafe {
            block.cast().write(AtomicU32::new(1));
            let (from, to) = (text.as_ptr(), block.add(HEADER).as_ptr());
            match quarter_starts(text.len()) {
                Some(starts) => {
                    starts.into_iter().for_each(|start| to.add(start).copy_from_nonoverlapping(from.add(start), 16))
                }
                None => to.copy_from_nonoverlapping(from, text.len()),
            }
        }
        (digest_of(text), block)
    }

    #[inline(always)]
    fn holders(&self) -> &AtomicU32 {
        // SAFETY: the block starts with its count, and lives while we hold it.
        unsafe { self.block.cast().as_ref() }
    }

    #[inline(always)]
    pub fn as_str(&self) -> &str {
        // SAFETY: `new` copied a whole `str` of this length there.
        unsafe {
            str::from_utf8_unchecked(std::slice::from_raw_parts(self.block.add(HEADER).as_ptr(), self.length.into()))
        }
    }

    #[inline(always)]
    pub fn size_of_block(&self) -> usize {
        SMALLEST + STEP * size_for(self.length.into())
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        let start = self.block.as_ptr();
        prefetch(start);
        prefetch(start.wrapping_add(HEADER - 1 + usize::from(self.length)));
    }
}

impl Clone for PooledText {
    #[inline(always)]
    fn clone(&self) -> Self {
        // As with `Arc`, a count must never wrap. So many holders would take 32 GB.
        if self.holders().fetch_add(1, Ordering::Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        Self { length: self.length, digest: self.digest, block: self.block }
    }
}

impl Drop for PooledText {
    #[inline(never)]
    fn drop(&mut self) {
        let (block, size) = (self.block, size_for(self.length.into()));
        prefetch(block.as_ptr());
        let delay = |own: &RefCell<AtHand>| {
            let own = &mut *own.borrow_mut();
            own.next = (own.next + 1) % DROPS_DELAYED;
            // SAFETY: the list had that holder's count, and now has ours in its place.
            if let Some((earlier, size)) = own.dropped[own.next].replace((block, size))
                && let Some(free) = unsafe { let_go(earlier) }
            {
                own.free[size].give(free);
            }
        };
        if AT_HAND.try_with(delay).is_err() {
            // SAFETY: we are a holder, and are being dropped.
            drop(FreeBlocks { size, blocks: Vec::from_iter(unsafe { let_go(block) }) });
        }
    }
}

#[test]
fn texts_that_are_made_on_one_thread_and_dropped_on_another_keep_their_bytes() {
    let letters: String = ('a'..='z').cycle().take(LONGEST + 26).collect();
    let expected =
        |number: usize| &letters[number % 26..][..if number.is_multiple_of(3) { number % (LONGEST + 1) } else { 36 }];
    let (sender, receiver) = std::sync::mpsc::sync_channel::<PooledText>(16);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            receiver.into_iter().zip(0..).for_each(|(text, number)| assert_eq!(text.as_str(), expected(number)))
        });
        let mut kept = Vec::new();
        for number in 0..12 * BATCH {
            let text = PooledText::new(expected(number));
            kept.extend((number % 7 == 0).then(|| (text.clone(), number)));
            sender.send(text).unwrap();
        }
        drop(sender);
        kept.iter().for_each(|(text, number)| assert_eq!(text.as_str(), expected(*number)));
    });
}
