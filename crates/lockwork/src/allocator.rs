//! glibc keeps the memory that a program frees, so a server would stay at its peak for good.

#![allow(unsafe_code)]

use std::thread;
use std::time::Duration;

const TRIM_INTERVAL: Duration = Duration::from_secs(5);
const KEPT_AT_A_HEAPS_END: i32 = 256 << 10;
const SMALLEST_OWN_MAPPING: i32 = 1 << 20;

pub fn keep_returning_free_memory() {
    // Left alone, both grow with the largest block ever freed.
    // SAFETY: these only tune the allocator, under its own lock.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_AT_A_HEAPS_END);
        libc::mallopt(libc::M_MMAP_THRESHOLD, SMALLEST_OWN_MAPPING);
    }
    thread::spawn(|| {
        loop {
            thread::sleep(TRIM_INTERVAL);
            // SAFETY: it touches only free memory, under the allocator's own locks.
            unsafe { libc::malloc_trim(0) };
        }
    });
}
