//! Statements whose shape depends on a filter.

use std::fmt::Write;

use lockwork_core::{Paging, Reach, Result};

use super::{Connection, Row, Value};

/// Only text of the program's own becomes SQL. All else is a parameter.
pub(crate) struct Query<'a> {
    sql: String,
    params: Vec<Value<'a>>,
}

/// How a condition is applied. SQLite has no statistics here, so among several indexes it would
/// guess, and a wrong guess reads the whole table.
#[derive(Clone, Copy)]
pub(crate) enum Search {
    /// Through the index that starts with its column.
    Index,
    /// To the rows that were found otherwise.
    Sift,
}

impl Search {
    pub fn index_if(leads: bool) -> Self {
        if leads { Self::Index } else { Self::Sift }
    }
}

impl<'a> Query<'a> {
    pub fn new(start: &'static str) -> Self {
        Self { sql: start.to_owned(), params: Vec::new() }
    }

    pub fn then(mut self, sql: &'static str) -> Self {
        self.sql += sql;
        self
    }

    /// `sql`, and then a parameter.
    pub fn with(mut self, sql: &'static str, value: impl Into<Value<'a>>) -> Self {
        self.params.push(value.into());
        let _ = write!(self.sql, "{sql}?{}", self.params.len());
        self
    }

    /// A further condition, if there is a `value`.
    pub fn equal(
        self,
        column: &'static str,
        value: Option<impl Into<Value<'a>>>,
        search: Search,
    ) -> Self {
        let Some(value) = value else { return self };
        self.and(search, |query| query.then(column).with(" = ", value))
    }

    /// A further condition, for a table with `repo_id` and `launcher`.
    pub fn within(self, reach: &Reach, search: Search) -> Self {
        match reach {
            Reach::Nothing => self.then(" AND 1 = 0"),
            Reach::Everything => self,
            Reach::LaunchedBy(actor) => self.equal("launcher", Some(*actor), search),
            Reach::Repositories(ids) => {
                let Some(&first) = ids.first() else { return self.within(&Reach::Nothing, search) };
                // Padded, so that few statements have to be prepared.
                let rest = ids.iter().cycle().take(ids.len().next_power_of_two()).skip(1);
                self.and(search, |query| {
                    let query = query.with("repo_id IN (", first);
                    rest.fold(query, |query, &id| query.with(", ", id)).then(")")
                })
            }
        }
    }

    fn and(self, search: Search, condition: impl FnOnce(Self) -> Self) -> Self {
        condition(self.then(" AND (")).then(match search {
            Search::Index => ")",
            // The same test, in a form that no index answers.
            Search::Sift => ") IS TRUE",
        })
    }

    pub fn paged(self, paging: Paging) -> Self {
        self.with(" LIMIT ", paging.limit).with(" OFFSET ", paging.offset)
    }

    pub fn all<T>(
        self,
        db: &mut dyn Connection,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        db.each(&self.sql, &self.params, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// For a statement that gives one number.
    pub fn count(self, db: &mut dyn Connection) -> Result<u64> {
        Ok(self.all(db, |row| row.count())?.pop().unwrap_or(0))
    }
}
