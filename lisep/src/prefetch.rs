//! Asking for memory ahead of its use, so that the waits for many keys overlap. docs/performance.md has the gain.
#![allow(unsafe_code)]

/// Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch is only a hint. It changes no register and no memory, and faults at no address.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
    let _ = address;
}

/// Every cache line of it.
#[inline(always)]
pub fn prefetch_whole<T>(item: &T) {
    let first = std::ptr::from_ref(item).cast::<u8>();
    (0..size_of::<T>()).step_by(64).chain([size_of::<T>() - 1]).for_each(|at| prefetch(first.wrapping_add(at)));
}

/// Its first byte and its last, which covers what is no longer than a cache line.
#[inline(always)]
pub fn prefetch_ends<T>(items: &[T]) {
    let bytes = items.as_ptr_range();
    prefetch(bytes.start);
    prefetch(bytes.end.cast::<u8>().wrapping_sub(1));
}
