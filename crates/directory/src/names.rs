//! Checking what people type, and finding things by it.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use lockwork_core::{Code, Error, Result, inert_line, is_active, shortened};

const MAX_NAME_CHARS: usize = 100;
const MAX_KEY_CHARS: usize = 64;
/// Ten million dollars.
const MAX_CAP_CENTS: u64 = 1_000_000_000;

/// Something that people refer to by its id or its name.
pub(crate) trait Named {
    type Id: FromStr + PartialEq;
    const KIND: &'static str;
    const MISSING: Code = Code::NotFound;

    fn id(&self) -> Self::Id;
    fn name(&self) -> &str;
}

/// `candidates` are those that the caller can reach, so that no answer tells of another.
pub(crate) fn find<'a, T: Named>(
    candidates: impl IntoIterator<Item = &'a T>,
    typed: &str,
) -> Result<&'a T> {
    let (typed, id) = (typed.trim(), typed.trim().parse::<T::Id>().ok());
    let is_meant =
        |it: &&T| id.as_ref().map_or_else(|| is_same(it.name(), typed), |id| it.id() == *id);
    let mut found = candidates.into_iter().filter(is_meant);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(missing(T::MISSING, T::KIND, typed)),
        _ => Err(Error::new(
            Code::AmbiguousId,
            format!("more than one {} is named `{}`", T::KIND, quoted(typed)),
            "give its id",
        )),
    }
}

pub(crate) fn missing(code: Code, kind: &str, typed: &str) -> Error {
    let message = format!("there is no {kind} `{}` that you can reach", quoted(typed));
    Error::new(code, message, "check the name, or ask an administrator for access")
}

pub(crate) fn quoted(typed: &str) -> String {
    inert_line(&shortened(typed, MAX_NAME_CHARS)).into_owned()
}

pub(crate) fn is_same(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

/// A name that none of `others` has, in any letter case.
pub(crate) fn unique<'a, T: Named + 'a>(
    typed: &str,
    others: impl IntoIterator<Item = &'a T>,
) -> Result<String> {
    let name = line("name", typed)?;
    if name.parse::<T::Id>().is_ok() {
        return Err(invalid("name", "must not look like an id"));
    }
    if others.into_iter().any(|other| is_same(other.name(), &name)) {
        let message = format!("there is a {} named `{name}` already", T::KIND);
        return Err(Error::new(Code::AlreadyExists, message, "choose another name"));
    }
    Ok(name)
}

pub(crate) fn line(field: &str, typed: &str) -> Result<String> {
    let text = typed.trim();
    if !(1..=MAX_NAME_CHARS).contains(&text.chars().count()) || text.chars().any(is_active) {
        return Err(invalid(
            field,
            format!("must be 1 to {MAX_NAME_CHARS} characters on one line"),
        ));
    }
    Ok(text.to_owned())
}

/// Of an agent or a skill.
pub(crate) fn key(field: &str, typed: &str) -> Result<String> {
    let key = typed.trim();
    let is_plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !is_plain || key.len() > MAX_KEY_CHARS {
        let rule =
            format!("must be a letter, then letters, digits, - and _, {MAX_KEY_CHARS} at most");
        return Err(invalid(field, rule));
    }
    Ok(key.to_owned())
}

/// The same, however an editor saved it.
pub(crate) fn text(field: &str, typed: &str, chars: RangeInclusive<usize>) -> Result<String> {
    let text = lockwork_core::cleaned(typed);
    let (least, most) = (chars.start(), chars.end());
    match chars.contains(&text.chars().count()) {
        true => Ok(text),
        false => Err(invalid(field, format!("must be {least} to {most} characters"))),
    }
}

pub(crate) fn within<T: PartialOrd + Display>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T> {
    match range.contains(&value) {
        true => Ok(value),
        false => Err(invalid(field, format!("must be from {} to {}", range.start(), range.end()))),
    }
}

pub(crate) fn cap(cents: Option<u64>) -> Result<Option<u64>> {
    cents.map(|cents| within("monthlyBudgetUsdCents", cents, 0..=MAX_CAP_CENTS)).transpose()
}

/// Splits `name` or `name@number`. A number that is none matches nothing.
pub(crate) fn versioned(typed: &str) -> (&str, Option<u32>) {
    match typed.trim().split_once('@') {
        Some((name, number)) => (name, Some(number.parse().unwrap_or(0))),
        None => (typed.trim(), None),
    }
}

pub(crate) fn invalid(field: &str, rule: impl Display) -> Error {
    Error::new(Code::InvalidRequest, format!("`{field}` {rule}"), "correct it, and try again")
}
