//! Giving freed memory back to the system, for the processes that run for weeks.

/// glibc keeps what each of its heaps once needed, unless it is asked. Other allocators let go by themselves.
pub fn release_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "no library wraps it")]
    // SAFETY: it takes no pointer, and locks each heap itself.
    unsafe {
        libc::malloc_trim(0);
    }
}
