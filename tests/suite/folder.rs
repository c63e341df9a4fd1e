//! Data folders that are intact but cannot be used.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::{Command, Stdio},
};

use crate::harness::{Ran, Server, run, text};

/// Without a clean stop, the readings are only in the write-ahead log.
fn store_two_readings(data: &Path, stop_cleanly: bool) {
    let server = Server::on(data);
    server.run_on(&["stream", "--series", "s"], "1.5\n2.5\n").ok();
    if stop_cleanly {
        server.terminate();
    }
}

#[test]
fn a_locked_database_is_called_locked_and_nothing_is_salvaged() {
    let folder = tempfile::tempdir().unwrap();
    let (data, salvage) = (folder.path().join("data"), folder.path().join("salvage"));
    store_two_readings(&data, true);
    let other = rusqlite::Connection::open(data.join("exceed.db")).unwrap();
    other.query_row("SELECT count(*) FROM log", [], |_| Ok(())).unwrap();

    run(&["serve", "--listen", "127.0.0.1:0", "--data", text(&data)]).fails(1, "is locked");
    run(&["verify", text(&data), "--salvage", text(&salvage)]).fails(1, "is locked");
    assert!(!salvage.exists());
    drop(other);
    assert!(run(&["verify", text(&data)]).ok().contains("no damage; 1 series, 2 readings"));
}

#[test]
fn a_read_only_folder_is_verified_but_not_served() {
    let folder = tempfile::tempdir().unwrap();
    let chmod =
        |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    chmod(folder.path(), 0o755);
    // Permissions do not bind root, and another user may not reach the build folder. A copy made
    // by this process could still be open in a child of another test, and then would not start.
    let binary = folder.path().join("exceed");
    let copied = Command::new("cp").arg(env!("CARGO_BIN_EXE_exceed")).arg(&binary).status();
    assert!(copied.unwrap().success());
    let run_unprivileged = |args: &[&str]| {
        let mut command = Command::new(&binary);
        if rustix::process::geteuid().is_root() {
            command.uid(65_534).gid(65_534);
        }
        command.env_clear().args(args).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ran::of(command.spawn().unwrap())
    };
    for stop_cleanly in [true, false] {
        let data = folder.path().join(format!("100% {stop_cleanly}?"));
        store_two_readings(&data, stop_cleanly);
        fs::read_dir(&data).unwrap().for_each(|file| chmod(&file.unwrap().path(), 0o444));
        chmod(&data, 0o555);

        let verified = run_unprivileged(&["verify", text(&data)]).ok();
        assert!(verified.contains("no damage; 1 series, 2 readings"), "{verified}");
        run_unprivileged(&["serve", "--listen", "127.0.0.1:0", "--data", text(&data)])
            .fails(1, "cannot be written: Permission denied");
        chmod(&data.join("exceed.db"), 0);
        run_unprivileged(&["verify", text(&data)])
            .fails(1, "exceed.db: cannot be read: Permission denied");
        chmod(&data, 0o755);
    }
}
