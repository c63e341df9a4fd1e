//! The tables, and their version. `docs/storage.md` describes them.

use super::connection::{Connection, column};
use crate::{
    model::{Error, Reason, Result, Shard},
    store::format::blob::Manifest,
};

/// Raised whenever an older release could no longer read the tables or the blobs in them.
pub(super) const SCHEMA_VERSION: i32 = 1;

/// Blobs are bit-packed already, so they are stored without compression.
const TABLES: &str = "
    CREATE TABLE format (version int NOT NULL);
    CREATE TABLE nodes (id int8 PRIMARY KEY, address text NOT NULL, beat int8 NOT NULL DEFAULT 0);
    CREATE TABLE shards (
        shard int PRIMARY KEY, owner int8 REFERENCES nodes ON DELETE SET NULL,
        epoch int8 NOT NULL, manifest bytea NOT NULL);
    CREATE TABLE log (shard int, sequence int8, blob bytea NOT NULL, PRIMARY KEY (shard, sequence));
    CREATE TABLE series (
        id int8 PRIMARY KEY, shard int NOT NULL, name bytea NOT NULL, blob bytea NOT NULL,
        UNIQUE (shard, name, id));
    CREATE TABLE chunks (
        series int8 REFERENCES series ON DELETE CASCADE, part int8, blob bytea NOT NULL,
        PRIMARY KEY (series, part));
    ALTER TABLE log ALTER blob SET STORAGE EXTERNAL;
    ALTER TABLE chunks ALTER blob SET STORAGE EXTERNAL";

/// Asks the catalog, which needs no rights.
const WHAT_EXISTS: &str = "
    SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'exceed'),
           EXISTS (SELECT FROM pg_tables WHERE schemaname = 'exceed' AND tablename = 'format')";

const MISSING_RIGHTS: &str = "
    SELECT format('%s on exceed.%s', wanted, name)
    FROM unnest('{nodes,shards,log,series,chunks}'::text[]) name,
         unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) wanted
    WHERE NOT has_table_privilege('exceed.' || name, wanted)";

/// Makes the tables unless they are there, and checks them. The caller has begun a transaction.
pub(super) fn create_or_check(db: &mut Connection) -> Result<()> {
    if let (_, false) = what_exists(db)? {
        // Several nodes may start at once.
        db.run_script("SELECT pg_advisory_xact_lock(50051)")?;
        if let (has_schema, false) = what_exists(db)? {
            create(db, has_schema)?;
        }
    }
    check(db)
}

fn what_exists(db: &mut Connection) -> Result<(bool, bool)> {
    let row = &db.query(WHAT_EXISTS, &[])?[0];
    Ok((column(row, 0)?, column(row, 1)?))
}

/// `IF NOT EXISTS` would need the right to create a schema even where one was made for the role.
fn create(db: &mut Connection, has_schema: bool) -> Result<()> {
    if !has_schema {
        db.run_script("CREATE SCHEMA exceed")?;
    }
    db.run_script(TABLES).map_err(|error| match error.reason() {
        Reason::Unavailable => error,
        _ => Error::new(
            Reason::InvalidSetup,
            format!("cannot make the tables; the schema `exceed` must be empty, and the role needs USAGE and CREATE on it ({error})"),
        ),
    })?;
    db.execute("INSERT INTO format VALUES ($1)", &[&SCHEMA_VERSION])?;
    let shards = "INSERT INTO shards SELECT generate_series(0, $1::int - 1), NULL, 0, $2";
    db.execute(shards, &[&(Shard::COUNT as i32), &Manifest::default().seal()]).map(drop)
}

/// Refuses tables that this release or this role cannot use in full. It changes nothing.
pub(super) fn check(db: &mut Connection) -> Result<()> {
    let damaged = |what| Error::new(Reason::Storage, format!("the schema is damaged: {what}"));
    let versions = db.query("SELECT version FROM exceed.format", &[])?;
    match versions.iter().map(|row| column(row, 0)).collect::<Result<Vec<i32>>>()?[..] {
        [SCHEMA_VERSION] => {}
        [version] if version > SCHEMA_VERSION => {
            let message = format!(
                "the schema has version {version}, and this exceed reads up to version {SCHEMA_VERSION}; use a newer exceed"
            );
            return Err(Error::new(Reason::Storage, message));
        }
        _ => return Err(damaged("the table `format` does not hold one known version")),
    }
    let missing = db.query(MISSING_RIGHTS, &[])?;
    let missing = missing.iter().map(|row| column(row, 0)).collect::<Result<Vec<&str>>>()?;
    if !missing.is_empty() {
        let message = format!("the PostgreSQL role lacks a right: {}", missing.join(", "));
        return Err(Error::new(Reason::InvalidSetup, message));
    }
    let shards = db.query("SELECT shard FROM shards ORDER BY shard", &[])?;
    let shards = shards.iter().map(|row| column(row, 0)).collect::<Result<Vec<i32>>>()?;
    if !shards.into_iter().eq(0..Shard::COUNT as i32) {
        return Err(damaged("the table `shards` has lost or gained a row"));
    }
    Ok(())
}
