//! The `lalian` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long freed memory is kept for reuse, in milliseconds. Handing it back sooner has the kernel
/// clear the same pages again and again during one query.
const PURGE_DELAY: std::ffi::c_long = 10_000;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY);
    lalian::cli::main()
}
