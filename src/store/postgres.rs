//! The only place that speaks to PostgreSQL.
//!
//! Writers take turns by an advisory lock, as they do in SQLite: the queue's rules count on that, and so does a watcher,
//! who resumes by a revision that must follow the order of commits.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use postgres::config::SslMode;
use postgres::error::SqlState;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use postgres::{Client, Config, NoTls, Statement};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::sync::watch;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Access, Database, Row, Transaction, Value};
use crate::error::{Context, Error, Result, causes};
use crate::threads::Locked;

const CONNECTIONS: usize = 16;
const LOCK: &str = "SELECT pg_advisory_xact_lock(31354)";
/// A hub that freezes in mid-transaction would otherwise hold up the others for ever.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '120s'; SET lock_timeout = '60s'";
/// A claimer holds a row as it waits for the lock, whose holder may be waiting for that row.
const CLAIM_PATIENCE: &str = "SET LOCAL lock_timeout = '500ms'";
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

type Cause = Box<dyn std::error::Error + Send + Sync>;

struct Connection {
    client: Client,
    statements: HashMap<String, Statement>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Connection>,
    lent: usize,
}

pub struct Postgres {
    config: Config,
    pool: Mutex<Pool>,
    returned: Condvar,
}

fn explain(cause: &postgres::Error) -> Error {
    let message = format!("Could not use the hub's database: {}.", causes(cause).trim_end_matches('.'));
    // The classes of a lost connection, a deadlock, a lack of resources and a shutdown.
    let may_pass = |code: &SqlState| {
        ["08", "40", "53", "57"].iter().any(|class| code.code().starts_with(class))
            || *code == SqlState::LOCK_NOT_AVAILABLE
    };
    if cause.code().is_none_or(may_pass) {
        Error::unreachable(message).hint("Check that PostgreSQL is running, then try again.")
    } else {
        Error::failed(message).hint("Check `--database`, and that its user may create tables there.")
    }
}

/// With `sslmode=require`, the server's certificate is checked against the system's.
fn connect(config: &Config) -> Result<Client> {
    let connected = match config.get_ssl_mode() {
        SslMode::Require => {
            let tls = rustls::ClientConfig::with_platform_verifier().context("set up TLS")?;
            config.connect(MakeRustlsConnect::new(tls))
        }
        _ => config.connect(NoTls),
    };
    connected.and_then(|mut client| client.batch_execute(SESSION).map(|()| client)).map_err(|cause| explain(&cause))
}

impl Postgres {
    pub fn new(url: &str) -> Result<Self> {
        let mut config: Config = url.parse().map_err(|cause| {
            Error::invalid(format!("That is no PostgreSQL address: {}.", causes(&cause)))
                .hint("Give one such as postgres://zz@localhost/zz, with `?sslmode=require` for TLS.")
        })?;
        config.application_name("zz hub").connect_timeout(Duration::from_secs(5));
        config.keepalives_idle(Duration::from_secs(20)).keepalives_interval(Duration::from_secs(5));
        config.tcp_user_timeout(Duration::from_secs(30));
        Ok(Self { config, pool: Mutex::default(), returned: Condvar::new() })
    }

    fn lend(&self) -> Open<'_> {
        let pool = self.pool.locked();
        let mut pool =
            self.returned.wait_while(pool, |pool| pool.lent >= CONNECTIONS).unwrap_or_else(PoisonError::into_inner);
        pool.lent += 1;
        Open { database: self, connection: pool.idle.pop().into(), has_news: false.into(), is_over: false.into() }
    }
}

impl Database for Postgres {
    fn begin(&self, access: Access) -> Result<Box<dyn Transaction + '_>> {
        let opening = match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY".to_owned(),
            Access::Write => format!("BEGIN ISOLATION LEVEL READ COMMITTED; {LOCK}"),
            Access::Claim => format!("BEGIN ISOLATION LEVEL READ COMMITTED; {CLAIM_PATIENCE}"),
        };
        let open = self.lend();
        // An idle connection may be from before a restart of the database.
        if open.script(&opening).is_err() {
            let fresh = Connection { client: connect(&self.config)?, statements: HashMap::new() };
            open.connection.replace(Some(fresh));
            open.script(&opening)?;
        }
        Ok(Box::new(open))
    }

    fn listen(&self) -> Option<watch::Receiver<()>> {
        let ((bell, signal), config) = (watch::channel(()), self.config.clone());
        let relay = move || -> Result<(), Cause> {
            let mut client = connect(&config)?;
            client.batch_execute("LISTEN zz")?;
            // First for whatever came while nobody listened.
            while bell.send(()).is_ok() && client.notifications().blocking_iter().next()?.is_some() {}
            if bell.is_closed() { Ok(()) } else { Err("closed".into()) }
        };
        std::thread::spawn(move || {
            while relay().is_err() {
                std::thread::sleep(RECONNECT_PAUSE);
            }
        });
        Some(signal)
    }
}

struct Open<'a> {
    database: &'a Postgres,
    connection: RefCell<Option<Connection>>,
    has_news: Cell<bool>,
    is_over: Cell<bool>,
}

impl Open<'_> {
    fn with<T>(&self, action: impl FnOnce(&mut Connection) -> Result<T, postgres::Error>) -> Result<T> {
        let mut connection = self.connection.try_borrow_mut().context("use the database")?;
        let connection = connection.as_mut().ok_or_else(|| Error::unreachable("The database is not connected."))?;
        action(connection).map_err(|cause| explain(&cause))
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.with(|connection| connection.client.batch_execute(sql))
    }
}

impl Transaction for Open<'_> {
    fn execute(&self, sql: &str, params: &[Value]) -> Result<()> {
        self.each(sql, params, &mut |_| Ok(()))
    }

    fn each(&self, sql: &str, params: &[Value], visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.with(|Connection { client, statements }| {
            if !statements.contains_key(sql) {
                statements.insert(sql.to_owned(), client.prepare(&sql.replace('?', "$"))?);
            }
            let mut rows = client.query_raw(&statements[sql], params)?;
            while let Some(row) = rows.next()? {
                let values = (0..row.len()).map(|column| row.try_get(column)).collect::<Result<Vec<Value>, _>>()?;
                if let Err(error) = visit(values.into()) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }

    fn skip_locked(&self) -> &'static str {
        "FOR UPDATE SKIP LOCKED"
    }

    fn exclude_writers(&self) -> Result<()> {
        self.script(LOCK)
    }

    fn notify(&self) {
        self.has_news.set(true);
    }

    fn version(&self) -> Result<usize> {
        if self.query("SELECT 1 WHERE to_regclass('zz_format') IS NOT NULL", &[])?.is_empty() {
            return Ok(0);
        }
        self.query("SELECT MAX(version) FROM zz_format", &[])?.first_mut().map_or(Ok(0), Row::take)
    }

    /// Numbers get SQLite's width, and text its order.
    fn migrate(&self, script: &str, version: usize) -> Result<()> {
        let script = script.replace(" INTEGER", " BIGINT").replace(" TEXT", " TEXT COLLATE \"C\"");
        self.script(&format!(
            "{script}; CREATE TABLE IF NOT EXISTS zz_format (version BIGINT); INSERT INTO zz_format VALUES ({version})"
        ))
    }

    fn commit(self: Box<Self>) -> Result<()> {
        // After a failed statement, a bare COMMIT would roll back and call that a success.
        self.script(if self.has_news.get() { "NOTIFY zz; COMMIT" } else { "SELECT 1; COMMIT" })?;
        self.is_over.set(true);
        Ok(())
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let is_reusable = self.is_over.get() || self.script("ROLLBACK").is_ok();
        let connection = self.connection.take().filter(|_| is_reusable);
        let mut pool = self.database.pool.locked();
        pool.idle.extend(connection);
        pool.lent -= 1;
        self.database.returned.notify_one();
    }
}

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut bytes::BytesMut) -> Result<IsNull, Cause> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Int(number) => number.to_sql_checked(kind, out),
            // PostgreSQL's text cannot hold a NUL.
            Self::Text(text) => text.replace('\0', "\u{fffd}").to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Cause> {
        match *kind {
            Type::INT4 => i32::from_sql(kind, raw).map(|number| Self::Int(number.into())),
            Type::INT8 => i64::from_sql(kind, raw).map(Self::Int),
            _ => String::from_sql(kind, raw).map(Self::Text),
        }
    }

    fn from_sql_null(_: &Type) -> Result<Self, Cause> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
