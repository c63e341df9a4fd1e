//! The `exceed` command.

fn main() {}
