//! The `exceed` command.

/// It takes memory in huge pages. With the system's allocator, page faults are nearly half the
/// time of a short run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    exceed::__cli_main()
}
