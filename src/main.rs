//! The `exceed` command.

fn main() -> std::process::ExitCode {
    exceed::__cli_main()
}
