//! Reads a table's cells in SQL as the service reads them, whatever type the database gives their columns.

use serde::Deserialize;
use utoipa::ToSchema;

use super::syntax::{case, double, identifier, is_in, number, string};
use crate::error::{Result, bail, quoted};
use crate::export::spellings::level_spellings;
use crate::features::Input;
use crate::table::duration::ClockUnits;
use crate::table::time::SPREADSHEET_DAYS;
use crate::table::{Kind, MAX_STRAYS, PLACEHOLDER_DATES, PLACEHOLDER_MARKS, PLACEHOLDER_WORDS};

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Dialect)]
pub enum SqlDialect {
    #[serde(alias = "postgres")]
    Postgresql,
    Sqlite,
}

/// Two expressions over one column of the table `t`.
pub struct ReadCell {
    /// A number, which is NULL if it is missing; or the index of a level, which is NULL if it is unseen.
    pub value: String,
    /// The condition under which the cell is neither missing nor in a form that SQL can parse.
    pub is_unreadable: Option<String>,
}

pub fn read(input: &Input, dialect: Option<SqlDialect>) -> Result<ReadCell> {
    // Unqualified, SQLite would take a name that it does not know for a string.
    let column = format!("t.{}", identifier(&input.name));
    let text = format!("TRIM(CAST({column} AS TEXT))");
    let name = quoted(&input.name);
    let forms = match (input.kind, dialect) {
        (Kind::Boolean | Kind::Category, _) => return Ok(ReadCell { value: level(input, &text), is_unreadable: None }),
        (Kind::Number, _) => number_forms(input, &column, &text),
        (Kind::Datetime, Some(dialect)) => time_forms(input, &column, &text, dialect),
        (Kind::Datetime, None) => bail!(
            Unsupported,
            "column {name} is a time, which each database reads in its own way; add `dialect=postgresql` or `dialect=sqlite`"
        ),
        (kind, _) => {
            bail!(Unsupported, "column {name} is of the type {}, which SQL cannot express exactly", kind.name())
        }
    };
    let options = &input.parse_options;
    let mut is_listed = is_in(&text, options.strays.iter().chain(&options.missing));
    if input.kind == Kind::Datetime {
        // A database would parse some of these.
        is_listed += &PLACEHOLDER_DATES.map(|date| format!(" OR {text} LIKE '{date}%'")).concat();
    }
    let is_placeholder = format!(
        "LTRIM({text}, {}) = '' OR {}",
        string(PLACEHOLDER_MARKS),
        is_in(&format!("LOWER({text})"), PLACEHOLDER_WORDS)
    );
    let parses: Vec<&str> = forms.iter().map(|(condition, _)| condition.as_str()).collect();
    // A NULL cell makes the whole condition NULL, which is not true.
    let is_unreadable = format!("NOT (({}) OR {is_listed} OR {is_placeholder})", parses.join(") OR ("));
    let value = case("", [(is_listed, double("NULL"))].into_iter().chain(forms), "NULL");
    Ok(ReadCell {
        value: without(value, input.sentinels.iter().copied()),
        is_unreadable: (options.strays.len() < MAX_STRAYS).then_some(is_unreadable),
    })
}

fn without(value: String, sentinels: impl Iterator<Item = f64>) -> String {
    sentinels.fold(value, |value, sentinel| format!("NULLIF({value}, {})", number(sentinel)))
}

/// Whether trimmed text is a number as databases print them. There are no regular expressions that both have.
fn is_plain_number(text: &str) -> String {
    let unsigned = format!("REPLACE(REPLACE(LTRIM(LOWER({text}), '+-'), 'e+', 'e'), 'e-', 'e')");
    let after_mantissa = format!("LTRIM({unsigned}, '0123456789.')");
    let has_digit = format!("SUBSTR(LTRIM({unsigned}, '.'), 1, 1) BETWEEN '0' AND '9'");
    let has_exponent = format!("{after_mantissa} LIKE 'e_%' AND LTRIM(SUBSTR({after_mantissa}, 2), '0123456789') = ''");
    format!("{has_digit} AND {text} NOT LIKE '%.%.%' AND ({after_mantissa} = '' OR ({has_exponent}))")
}

/// The conditions under which a cell is a number, each with its value.
fn number_forms(input: &Input, column: &str, text: &str) -> Vec<(String, String)> {
    // PostgreSQL cannot cast a time of day to a number, even in a branch that is never taken, but it can cast its text.
    // Otherwise the column itself is cast, since SQLite rounds a number that it turns into text.
    let plain = double(if input.parse_options.duration.is_some() { text } else { column });
    let mut forms = vec![
        (is_plain_number(text), without(plain, input.parse_options.sentinels())),
        (format!("LOWER({text}) = 'true'"), "1".to_owned()),
        (format!("LOWER({text}) = 'false'"), "0".to_owned()),
    ];
    if let Some(units) = input.parse_options.duration {
        let is_clock = |pattern: &str| format!("{text} LIKE '{pattern}' AND LTRIM({text}, '0123456789:') = ''");
        let lead = |rest: usize| double(&format!("SUBSTR({text}, 1, LENGTH({text}) - {rest})"));
        let pair = |from_end: usize| double(&format!("SUBSTR({text}, LENGTH({text}) - {from_end}, 2)"));
        let unit = if units == ClockUnits::HoursMinutes { 60 } else { 1 };
        forms.push((is_clock("_%:__:__"), format!("3600 * {} + 60 * {} + {}", lead(6), pair(4), pair(1))));
        forms.push((is_clock("_%:__"), format!("{unit} * (60 * {} + {})", lead(3), pair(1))));
    }
    forms
}

/// The conditions under which a cell is a time, each with its seconds since 1970.
fn time_forms(input: &Input, column: &str, text: &str, dialect: SqlDialect) -> Vec<(String, String)> {
    let seconds_of = |iso: &str, kind: &str| match dialect {
        SqlDialect::Postgresql => double(&format!("EXTRACT(EPOCH FROM CAST({iso} AS {kind}))")),
        SqlDialect::Sqlite => format!("ROUND((JULIANDAY({iso}) - 2440587.5) * 86400.0, 3)"),
    };
    let mut forms = vec![(is_plain_number(text), time_of_number(input, text, |iso| seconds_of(iso, "TIMESTAMP")))];
    if dialect == SqlDialect::Sqlite {
        // SQLite takes 30 February for a day in March, which shows when the day is written out again.
        let day = format!("SUBSTR({text}, 1, 10)");
        let is_time = format!("COALESCE(DATE(JULIANDAY({day})), '') = {day} AND JULIANDAY({text}) IS NOT NULL");
        forms.push((format!("{text} LIKE '____-__-__%' AND {is_time}"), seconds_of(text, "")));
        return forms;
    }
    // JSON gives a time in ISO 8601 whatever the session's style is, and with its offset if it has one.
    let iso = format!("TRIM(TO_JSON({column}) #>> '{{}}')");
    let date = "^[0-9]{4}-[0-9]{2}-[0-9]{2}";
    let clock = "[T ][0-9]{2}:[0-9]{2}(:[0-9.]+)?";
    forms.push((format!("{iso} ~ '{date}({clock})?$'"), seconds_of(&iso, "TIMESTAMP")));
    forms.push((format!("{iso} ~* '{date}{clock} ?(z|utc|[+-][0-9:]+)$'"), seconds_of(&iso, "TIMESTAMPTZ")));
    forms
}

/// Reads a number in a column of times by its size, as `time::from_number` does.
fn time_of_number(input: &Input, text: &str, seconds_of: impl Fn(&str) -> String) -> String {
    let value = without(double(text), input.parse_options.sentinels());
    let digits = |start: usize, length: usize| format!("SUBSTR({text}, {start}, {length})");
    let is_whole_within =
        |low: u32, high: u32| format!("{value} BETWEEN {low} AND {high} AND {value} = ROUND({value})");
    let is_day = format!("{} BETWEEN '01' AND '12' AND {} BETWEEN '01' AND '31'", digits(5, 2), digits(7, 2));
    let calendar = [
        (is_whole_within(1000, 2999), seconds_of(&format!("{} || '-01-01'", digits(1, 4)))),
        (
            format!("{} AND {is_day}", is_whole_within(10_000_101, 30_000_000)),
            seconds_of(&format!("{} || '-' || {} || '-' || {}", digits(1, 4), digits(5, 2), digits(7, 2))),
        ),
        (format!("{value} >= 3000 AND {value} < 100000"), format!("ROUND(({value} - {SPREADSHEET_DAYS}) * 86400)")),
    ];
    let since_1970 = [1.0, 1e3, 1e6]
        .map(|unit| (format!("ABS({value}) < {}", number(3e10 * unit)), format!("{value} / {}", number(unit))));
    case("", calendar.into_iter().chain(since_1970), &format!("{value} / 1e9"))
}

fn level(input: &Input, text: &str) -> String {
    let state = |level: Option<u32>| level.map_or(input.levels.len(), |level| level as usize).to_string();
    let branch = |(spelling, level): &(String, Option<u32>)| (string(spelling), state(*level));
    let spellings = level_spellings(input);
    let matches_any_case = |(spelling, level): &&(String, Option<u32>)| {
        level.is_some()
            && spelling.len() > 1
            && *spelling == spelling.to_lowercase()
            && !input.parse_options.case_sensitive
    };
    let in_any_case =
        case(&format!("LOWER({text})"), spellings.iter().filter(matches_any_case).map(branch), "CAST(NULL AS INTEGER)");
    // SQLite's LOWER knows only ASCII, so other spellings are listed as they are.
    let needs_listing = |(spelling, level): &&(String, Option<u32>)| {
        !spelling.is_ascii() || !matches_any_case(&&(spelling.to_lowercase(), *level))
    };
    case(&format!("COALESCE({text}, '')"), spellings.iter().filter(needs_listing).map(branch), &in_any_case)
}
