//! Brings the database to today's format.

use sqlx::{AnyConnection, AssertSqlSafe};

use super::database::Database;
use crate::error::{Result, ensure};

/// Each runs once, in order: its first part on both databases, and its second on PostgreSQL alone.
/// Their number is the database's format version.
const MIGRATIONS: [(&str, Option<&str>); 4] = [
    (include_str!("migrations/1.sql"), None),
    (include_str!("migrations/2.sql"), Some(include_str!("migrations/2-postgres.sql"))),
    (include_str!("migrations/3.sql"), None),
    (include_str!("migrations/4.sql"), None),
];
pub(super) const FORMAT_VERSION: i64 = MIGRATIONS.len() as i64;

pub(super) async fn format_version(db: &mut AnyConnection) -> Result<i64> {
    let found: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM format").fetch_one(db).await?;
    ensure!(
        found <= FORMAT_VERSION,
        UnknownFormatVersion,
        "the database has format version {found}, and this linclass reads up to {FORMAT_VERSION}; upgrade linclass"
    );
    Ok(found)
}

impl Database {
    /// `transaction` must have the schema to itself, so that replicas that start together migrate once.
    pub async fn migrate(&self, transaction: &mut AnyConnection) -> Result<()> {
        // `IF NOT EXISTS` would need the right to create tables at every start, and not only at the first.
        if sqlx::query(self.dialect.find_format_table).fetch_optional(&mut *transaction).await?.is_none() {
            sqlx::query("CREATE TABLE format (version BIGINT NOT NULL)").execute(&mut *transaction).await?;
        }
        for version in format_version(transaction).await? + 1..=FORMAT_VERSION {
            let (both, postgres) = MIGRATIONS[version as usize - 1];
            let postgres = postgres.filter(|_| self.postgres_url().is_some()).unwrap_or_default();
            let script = both.replace("TEXT", self.dialect.text) + postgres;
            sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *transaction).await?;
            sqlx::query("INSERT INTO format VALUES ($1)").bind(version).execute(&mut *transaction).await?;
        }
        Ok(())
    }
}
