//! The tests of the whole product: the real binary, over real sockets.

mod harness;

mod assessment;
mod files;
mod import;
mod reports;
