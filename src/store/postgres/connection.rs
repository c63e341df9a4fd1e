//! A blocking connection that never waits for ever, and never trusts a commit that came with a
//! warning.

use std::{
    collections::HashMap,
    error::Error as StdError,
    future::poll_fn,
    pin::pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::TryStreamExt;
use tokio::{runtime::Runtime, time::timeout};
use tokio_postgres::{
    AsyncMessage, Client, Config, Row, Socket, Statement,
    error::{Severity, SqlState},
    tls::MakeTlsConnect,
    types::{FromSql, ToSql},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::sync::CancellationToken;

use super::url::{self, StoreUrl};
use crate::model::{Error, Reason, Result};

/// For one server, unless the URL has a `connect_timeout`. It includes TLS and the login.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A server that sends nothing for this long is given up.
const SILENCE: Duration = Duration::from_secs(10);

/// They override whatever the role or the database has as its defaults.
const SETTINGS: &str = "
    SET search_path = exceed;
    SET synchronous_commit = on;
    SET client_min_messages = warning;
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = 0;
    SET lock_timeout = 0;
    SET idle_in_transaction_session_timeout = 0;
    SET jit = off";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];
type Wire =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// The calling thread does the I/O, so a busy server delays neither a beat nor a commit.
///
/// After an error with the reason `Unavailable` the last statement may have been committed, or may
/// be later, and the connection is closed. After any other it was rolled back.
pub(super) struct Connection {
    client: Client,
    statements: HashMap<&'static str, Statement>,
    driver: Driver,
    runtime: OwnRuntime,
}

struct Driver {
    wire: Option<Wire>,
    abort: CancellationToken,
    heeds_warnings: bool,
}

/// Can be dropped anywhere, and does not wait for a name lookup that hangs.
struct OwnRuntime(Option<Runtime>);

impl Connection {
    /// `name` is what `pg_stat_activity` shows. Once `abort` is cancelled, every call fails at once.
    pub(super) fn open(url: &StoreUrl, name: &str, abort: CancellationToken) -> Result<Self> {
        let runtime = OwnRuntime::new()?;
        let (client, wire) = runtime
            .block_on(abort.run_until_cancelled(connect_to_primary(url, name)))
            .ok_or_else(aborted)??;
        let driver = Driver { wire: Some(wire), abort, heeds_warnings: true };
        let mut connection = Self { client, statements: HashMap::new(), driver, runtime };
        // A login can bring warnings of its own.
        connection.despite_warnings(|db| db.run_script(SETTINGS))?;
        Ok(connection)
    }

    /// For statements that write nothing.
    pub(super) fn despite_warnings<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        self.driver.heeds_warnings = false;
        let result = run(self);
        self.driver.heeds_warnings = true;
        result
    }

    /// Runs statements that have no parameters, as one transaction unless they say otherwise.
    pub(super) fn run_script(&mut self, script: &str) -> Result<()> {
        self.runtime.block_on(self.driver.wait(self.client.batch_execute(script)))
    }

    /// Returns the rows only once the statement has ended, since they can arrive before its commit.
    pub(super) fn query(&mut self, sql: &'static str, with: Parameters<'_>) -> Result<Vec<Row>> {
        let (statement, Self { client, driver, runtime, .. }) = (self.prepare(sql)?, self);
        runtime.block_on(async {
            let stream = client.query_raw(&statement, with.iter().copied());
            let (mut stream, mut rows) = (pin!(driver.wait(stream).await?), Vec::new());
            while let Some(row) = driver.wait(stream.try_next()).await? {
                rows.push(row);
            }
            Ok(rows)
        })
    }

    /// Returns how many rows it changed.
    pub(super) fn execute(&mut self, sql: &'static str, with: Parameters<'_>) -> Result<u64> {
        let statement = self.prepare(sql)?;
        self.runtime.block_on(self.driver.wait(self.client.execute(&statement, with)))
    }

    fn prepare(&mut self, sql: &'static str) -> Result<Statement> {
        if !self.statements.contains_key(sql) {
            let statement = self.runtime.block_on(self.driver.wait(self.client.prepare(sql)))?;
            self.statements.insert(sql, statement);
        }
        Ok(self.statements[sql].clone())
    }
}

/// A column of a row. It fails if someone has changed the table.
pub(super) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|error| {
        Error::new(Reason::Storage, format!("a row is not as expected: {}", describe(&error)))
    })
}

impl Driver {
    /// A statement is never cancelled, because PostgreSQL may then report a commit that no standby
    /// has. The connection is closed instead.
    async fn wait<T>(
        &mut self,
        reply: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let wire = self.wire.as_mut().ok_or_else(|| away("the connection was closed"))?;
        let mut reply = pin!(reply);
        let reply = poll_fn(|context| match poll_wire(wire, self.heeds_warnings, context) {
            Ok(()) => reply.as_mut().poll(context).map_err(|error| classify(&error)),
            // The server's last words, if it had any, tell more than the end of the connection.
            Err(end) => Poll::Ready(Err(match reply.as_mut().poll(context) {
                Poll::Ready(Err(error)) if error.as_db_error().is_some() => away(&describe(&error)),
                _ => end,
            })),
        });
        let result = match self.abort.run_until_cancelled(timeout(SILENCE, reply)).await {
            Some(Ok(result)) => result,
            Some(Err(_)) => Err(away(&format!("it has not answered for {SILENCE:?}"))),
            None => Err(aborted()),
        };
        if result.as_ref().is_err_and(|error| error.reason() == Reason::Unavailable) {
            self.wire = None;
        }
        result
    }
}

/// Moves messages until the socket would block. A commit whose wait for the standby was cancelled
/// succeeds with only a warning, which comes before the reply and so is seen first.
fn poll_wire(wire: &mut Wire, heeds_warnings: bool, context: &mut Context<'_>) -> Result<()> {
    loop {
        match wire.poll_message(context) {
            Poll::Pending => return Ok(()),
            Poll::Ready(None) => return Err(away("the connection was closed")),
            Poll::Ready(Some(Err(error))) => return Err(away(&describe(&error))),
            Poll::Ready(Some(Ok(AsyncMessage::Notice(notice))))
                if heeds_warnings && notice.parsed_severity() == Some(Severity::Warning) =>
            {
                return Err(away(&format!("it warned: {}", notice.message())));
            }
            Poll::Ready(Some(Ok(_))) => {}
        }
    }
}

async fn connect_to_primary(url: &StoreUrl, name: &str) -> Result<(Client, Wire)> {
    let (mut faults, mut reason) = (Vec::new(), Reason::Unavailable);
    for server in &url.servers {
        let limit = server.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let mut config = Config::clone(server);
        let fault =
            match timeout(limit, config.application_name(name).connect(url.tls.clone())).await {
                Ok(Ok(connected)) => return Ok(connected),
                Ok(Err(error)) => {
                    let (fault, hint) = (describe(&error), tls_hint(&error));
                    if is_wrong_login(&error) || !hint.is_empty() {
                        reason = Reason::InvalidSetup;
                    }
                    fault + hint
                }
                Err(_) => format!("no answer within {limit:?}"),
            };
        faults.push(format!("{}: {fault}", url::address(server)));
    }
    Err(Error::new(reason, format!("cannot connect to PostgreSQL at {}", faults.join("; nor at "))))
}

/// A wrong user, password or database, or no right to connect.
fn is_wrong_login(error: &tokio_postgres::Error) -> bool {
    error.code().is_some_and(|state| matches!(&state.code()[..2], "28" | "3D" | "42"))
}

fn tls_hint(error: &tokio_postgres::Error) -> &'static str {
    match describe(error) {
        fault if fault.contains("certificate") => {
            " (`sslrootcert=FILE` in the URL names the certificate or authority to trust)"
        }
        fault if fault.contains("does not support TLS") => {
            " (`sslmode=disable` in the URL does without)"
        }
        _ => "",
    }
}

/// Only an error of the severity `ERROR` tells that the transaction was rolled back.
fn classify(error: &tokio_postgres::Error) -> Error {
    let refusal = error.as_db_error().filter(|it| it.parsed_severity() == Some(Severity::Error));
    let Some(refusal) = refusal else { return away(&describe(error)) };
    let message = refusal.message();
    match refusal.code() {
        &SqlState::DISK_FULL => Error::disk_full(),
        &SqlState::INSUFFICIENT_PRIVILEGE => Error::new(
            Reason::InvalidSetup,
            format!("the PostgreSQL role lacks a right: {message}"),
        ),
        // Tables that are not as this release made them, and pages that are corrupt.
        state if matches!(&state.code()[..2], "42" | "3F" | "XX") => {
            Error::new(Reason::Storage, format!("PostgreSQL reports: {message}"))
        }
        _ => away(message),
    }
}

/// Leaves out an error's detail, which may quote stored rows.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => cause.to_string(),
        (None, None) => error.to_string(),
    }
}

pub(super) fn away(cause: &str) -> Error {
    Error::new(Reason::Unavailable, format!("PostgreSQL is unavailable: {cause}"))
}

fn aborted() -> Error {
    away("this node has given up its connections")
}

impl OwnRuntime {
    fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self(Some(runtime.map_err(|error| away(&error.to_string()))?)))
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("it is taken only when dropped").block_on(work)
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
