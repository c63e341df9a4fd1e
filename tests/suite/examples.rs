//! The example clients.

use std::process::Command;

use crate::harness::Server;

#[test]
#[ignore = "needs Python with examples/python/requirements.txt"]
fn the_python_example_runs() {
    let server = Server::in_memory();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/python/client.py");
    let output =
        Command::new("python3").arg(script).arg(server.address_of("listening")).output().unwrap();
    let expected = "1 above the mean 214.05/4\n2 of 4 readings are above 50\n\
                    refused: PAST_END at queries[0]\n\
                    2024: 40 days above 50, 35 allowed: VERDICT_FAIL\n";
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        expected,
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
