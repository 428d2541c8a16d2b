//! The API's objects, for people: a table of many, or the fields of one.

use std::collections::HashMap;

use jiff::Timestamp;
use lockwork_core::{Result, Usd, inert_line, shortened};
use serde_json::Value;

use super::style::{DIM, MARK, paint};
use super::{print_lines, tell};

const MAX_CELL_CHARS: usize = 100;

/// A heading, a JSON pointer, and how its value reads.
pub struct Column(pub &'static str, pub &'static str, pub Cell);

#[derive(Clone, Copy)]
pub enum Cell {
    Plain,
    /// With names in place of the ids of these lists.
    Named(&'static [&'static str]),
    Time,
    Cents,
    Dollars,
    /// A share of 1.
    Percent,
    /// The start of an id, which is enough to type.
    Short,
}

/// By id.
pub type Names = HashMap<String, String>;

pub fn print_rows(columns: &[Column], items: &[Value], names: &Names) -> Result<()> {
    if items.is_empty() {
        tell("There are none.");
        return Ok(());
    }
    let cell =
        |column: &Column, item| shortened(&column.text(item, names), MAX_CELL_CHARS).into_owned();
    let mut rows = vec![Vec::from_iter(columns.iter().map(|column| column.0.to_uppercase()))];
    rows.extend(items.iter().map(|item| columns.iter().map(|column| cell(column, item)).collect()));
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..columns.len()).map(width));
    print_lines(rows.iter().enumerate().map(|(number, row)| {
        let cells = row.iter().zip(&widths).map(|(text, width)| format!("{text:width$}  "));
        let line = String::from_iter(cells);
        if number == 0 { paint(DIM, line.trim_end()) } else { line.trim_end().to_owned() }
    }))
}

pub fn print_fields(columns: &[Column], item: &Value, names: &Names) -> Result<()> {
    let width = columns.iter().map(|column| column.0.len()).max().unwrap_or(0);
    print_lines(columns.iter().map(|column| {
        format!("{} {}", paint(MARK, &format!("{:>width$}", column.0)), column.text(item, names))
    }))
}

impl Column {
    fn text(&self, item: &Value, names: &Names) -> String {
        let value = item.pointer(self.1).unwrap_or(&Value::Null);
        let special = match self.2 {
            Cell::Plain => None,
            Cell::Named(_) => Some(words(value, names)),
            Cell::Time => value
                .as_str()
                .and_then(|it| it.parse().ok())
                .map(|at: Timestamp| format!("{at:.0}")),
            Cell::Cents => value.as_f64().map(|cents| Usd::from(cents / 100.0).to_string()),
            Cell::Dollars => value.as_f64().map(|dollars| Usd::from(dollars).to_string()),
            Cell::Percent => value.as_f64().map(|it| format!("{:.0}%", it * 100.0)),
            Cell::Short => value.as_str().map(|id| format!("{id:.8}")),
        };
        let text = special.unwrap_or_else(|| words(value, &Names::new()));
        if text.is_empty() { "-".to_owned() } else { inert_line(&text).into_owned() }
    }
}

fn words(value: &Value, names: &Names) -> String {
    let name = |text: &String| names.get(text).unwrap_or(text).clone();
    let entry = |(key, value): (&String, &Value)| match (value, words(value, names)) {
        (Value::Null | Value::Bool(false), _) => None,
        (_, text) if text.is_empty() || *value == true => Some(name(key)),
        (_, text) => Some(format!("{} ({text})", name(key))),
    };
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.to_owned(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => name(text),
        Value::Array(items) => Vec::from_iter(items.iter().map(|it| words(it, names))).join(", "),
        Value::Object(fields) => Vec::from_iter(fields.iter().filter_map(entry)).join(", "),
    }
}
