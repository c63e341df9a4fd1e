//! The `exceed` command.

#[global_allocator]
static ALLOCATOR: exceed::__Allocator = exceed::__Allocator;

fn main() -> std::process::ExitCode {
    exceed::__cli_main()
}
