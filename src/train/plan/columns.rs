//! Decides which columns become inputs: those that the spec names, or else all but ids and constants.

use std::hash::BuildHasher;

use arrow_array::Array;
use hashbrown::{HashMap, HashSet};

use crate::error::{Result, Warning, ensure, listed, quoted};
use crate::features::Aspect;
use crate::spec::Spec;
use crate::table::{Cell, ColumnIndex, ColumnInfo, Kind, Logged, Table};

/// A category is an id if this share of its cells are different.
const ID_SHARE: f64 = 0.95;
const MAX_COUNTED_SPELLINGS: usize = 1 << 19;
const ID_WORDS: [&str; 11] =
    ["id", "uuid", "guid", "index", "idx", "key", "row", "rownames", "rownumber", "unnamed", "#"];
const TIME_WORDS: [&str; 10] = ["time", "timestamp", "ts", "date", "datetime", "day", "dt", "epoch", "created", "at"];
const MAX_ID_WARNINGS: usize = 50;

/// The spec's `types`, by column.
pub(super) type DeclaredTypes = HashMap<usize, Kind>;

pub(super) struct ChosenColumn {
    pub column: usize,
    pub kind: Kind,
    /// Whether it stays an input even if it turns out to be of no use.
    pub is_required: bool,
}

pub(super) struct ChosenColumns {
    pub columns: Vec<ChosenColumn>,
    /// The columns of each cross. A time may stand for one of its aspects.
    pub crosses: Vec<Vec<(usize, Option<Aspect>)>>,
    /// Every column that could have been chosen, ids and constants too.
    pub eligible: Vec<usize>,
}

pub(super) fn declared_types(table: &Table, spec: &Spec, index: &ColumnIndex) -> Result<DeclaredTypes> {
    let mut types = DeclaredTypes::new();
    for (name, &kind) in spec.types.iter().flatten() {
        let column = index.find(name, "types")?;
        let inferred = table.columns[column].kind;
        ensure!(
            kind == inferred || (inferred.is_scalar() && kind != Kind::Sparse),
            InvalidSpec,
            "`types`: column {} is a {} and cannot be read as a {}",
            quoted(name),
            inferred.name(),
            kind.name()
        );
        types.insert(column, kind);
    }
    Ok(types)
}

/// `reserved` holds the columns besides the target that have a role of their own, such as the weights.
pub(super) fn choose(
    table: &Table,
    spec: &Spec,
    index: &ColumnIndex,
    types: &DeclaredTypes,
    target: usize,
    reserved: &[usize],
    warnings: &mut Vec<Warning>,
) -> Result<ChosenColumns> {
    let kind_of = |column: usize| types.get(&column).copied().unwrap_or(table.columns[column].kind);
    let eligible = eligible_columns(table, spec, index, target, reserved)?;
    let cross = |names: &Vec<String>| names.iter().map(|name| cross_part(name, index, &kind_of, &eligible)).collect();
    let crosses: Vec<Vec<_>> = spec.crosses.iter().flatten().map(cross).collect::<Result<_>>()?;

    let mut columns = Vec::new();
    let mut ids = Vec::new();
    let mut constants = Vec::new();
    let mut not_served = Vec::new();
    for &column in &eligible {
        let info = &table.columns[column];
        let is_required = spec.features.is_some() || crosses.iter().flatten().any(|part| part.0 == column);
        if !is_required && matches!(info.logged, Some(Logged::Never | Logged::Answer)) {
            not_served.push(&info.name);
        } else if !is_required && !types.contains_key(&column) && is_id(table, column, eligible.len() > 1) {
            ids.push(&info.name);
        } else if !is_required && kind_of(column) == info.kind && is_constant(info, table.rows(), spec.has_bias()) {
            constants.push(&info.name);
        } else {
            columns.push(ChosenColumn { column, kind: kind_of(column), is_required });
        }
    }
    let why = || match ids.len() + constants.len() {
        0 => String::new(),
        _ => {
            format!(": {} are ids or constants; name one in `features` to use it", listed(ids.iter().chain(&constants)))
        }
    };
    ensure!(!columns.is_empty(), InvalidSpec, "no column is left to learn from{}", why());
    for name in ids.iter().take(MAX_ID_WARNINGS) {
        let detail =
            format!("column {} is left out because it looks like an id; name it in `features` to use it", quoted(name));
        warnings.push(Warning::new("id_left_out", detail));
    }
    warnings.extend(constants_warning(&constants));
    if !not_served.is_empty() {
        let detail = format!(
            "left out because the logged requests did not bring them: {}; name one in `features` to use it",
            listed(&not_served)
        );
        warnings.push(Warning::new("not_logged_left_out", detail));
    }
    Ok(ChosenColumns { columns, crosses, eligible })
}

fn eligible_columns(
    table: &Table,
    spec: &Spec,
    index: &ColumnIndex,
    target: usize,
    reserved: &[usize],
) -> Result<Vec<usize>> {
    let find_all =
        |names: &[String], field| index.find_all(&names.iter().map(String::as_str).collect::<Vec<_>>(), field);
    let mut columns = match &spec.features {
        Some(names) => find_all(names, "features")?,
        None => (0..table.columns.len()).filter(|column| *column != target && !reserved.contains(column)).collect(),
    };
    ensure!(
        !columns.contains(&target),
        InvalidSpec,
        "`features` holds the target {}, which a model must not see",
        quoted(&spec.target)
    );
    let mut seen_or_excluded =
        HashSet::<usize>::from_iter(find_all(spec.exclude.as_deref().unwrap_or_default(), "exclude")?);
    columns.retain(|&column| seen_or_excluded.insert(column));
    Ok(columns)
}

pub fn constants_warning(names: &[impl AsRef<str>]) -> Option<Warning> {
    (!names.is_empty())
        .then(|| Warning::new("constant_left_out", format!("left out because they do not vary: {}", listed(names))))
}

fn cross_part(
    name: &str,
    index: &ColumnIndex,
    kind_of: &impl Fn(usize) -> Kind,
    eligible: &[usize],
) -> Result<(usize, Option<Aspect>)> {
    let aspects = [(":month", Aspect::Month), (":weekday", Aspect::Weekday), (":hour", Aspect::Hour)];
    let of_time = aspects.into_iter().find_map(|(suffix, aspect)| {
        let column = index.find(name.strip_suffix(suffix)?, "crosses").ok()?;
        (kind_of(column) == Kind::Datetime).then_some((column, Some(aspect)))
    });
    let (column, aspect) = of_time.map_or_else(|| index.find(name, "crosses").map(|column| (column, None)), Ok)?;
    ensure!(eligible.contains(&column), InvalidSpec, "`crosses`: column {} is not among the features", quoted(name));
    let kind = kind_of(column);
    ensure!(
        kind.is_single_value(),
        InvalidSpec,
        "`crosses`: column {} is a {}, which cannot be crossed",
        quoted(name),
        kind.name()
    );
    Ok((column, aspect))
}

/// In a model without a bias, a constant stands in for it.
fn is_constant(info: &ColumnInfo, rows: usize, has_bias: bool) -> bool {
    let has_one_value = info.distinct == Some(1) || (info.min.is_some() && info.min == info.max);
    info.missing == rows || (has_bias && info.missing == 0 && has_one_value)
}

/// The words of a name in lower case. `createdAt` and `created_at` both have two.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        let starts_word = c.is_uppercase() && spaced.ends_with(char::is_lowercase);
        spaced.extend(starts_word.then_some(' ').into_iter().chain([c]));
    }
    spaced.split(|c: char| !c.is_alphanumeric() && c != '#').map(str::to_lowercase).collect()
}

fn range(info: &ColumnInfo) -> Option<(f64, f64)> {
    info.min.as_ref()?.as_f64().zip(info.max.as_ref()?.as_f64())
}

/// Whether a column is a datetime, or a number that stands for one, such as seconds since 1970.
pub(super) fn is_timestamp(info: &ColumnInfo, kind: Kind) -> bool {
    let Some((min, max)) = range(info).filter(|_| kind == Kind::Number) else { return kind == Kind::Datetime };
    // These are days such as 20250403, and the years from 1990 to 2100 in seconds or in thousandths of them and so on.
    let scales = [(1.9e7, 2.2e7), (6.3e8, 4.1e9), (6.3e11, 4.1e12), (6.3e14, 4.1e15), (6.3e17, 4.1e18)];
    scales.iter().any(|&(low, high)| low <= min && max <= high)
        && words(&info.name).iter().any(|word| TIME_WORDS.contains(&word.as_str()))
}

/// Whether a column may say when a row happened. A year or a month may as well describe a car or a film, so it stays an
/// ordinary number, and only serves to look for drift.
pub fn is_time_like(info: &ColumnInfo, kind: Kind) -> bool {
    // These are years, months such as 202504, and a spreadsheet's days.
    const PERIODS: [(&[&str], f64, f64); 3] = [
        (&["year", "yr", "fy"], 1800.0, 2200.0),
        (&["month", "period", "week", "yearmonth", "yyyymm", "ym", "date"], 190_001.0, 220_053.0),
        (&["date", "day"], 25_000.0, 60_000.0),
    ];
    const ORIGIN_WORDS: [&str; 8] = ["birth", "born", "built", "build", "model", "release", "founded", "make"];
    let has_word = |wanted: &[&str]| words(&info.name).iter().any(|word| wanted.contains(&word.as_str()));
    let is_period = |(min, max)| PERIODS.iter().any(|&(names, low, high)| low <= min && max <= high && has_word(names));
    is_timestamp(info, kind) || (kind == Kind::Number && range(info).is_some_and(is_period) && !has_word(&ORIGIN_WORDS))
}

fn is_id(table: &Table, column: usize, has_others: bool) -> bool {
    let info = &table.columns[column];
    // These are what pandas calls an index that has no name. It repeats after `concat`, so its values tell nothing.
    let is_pandas_index = info.name.starts_with("__index_level_") || info.name == "Unnamed: 0";
    let is_named_so = info.name.ends_with("Id")
        || info.name.ends_with("ID")
        || words(&info.name).iter().any(|word| ID_WORDS.contains(&word.as_str()));
    match info.kind {
        _ if (is_pandas_index || info.logged == Some(Logged::Key)) && has_others => true,
        Kind::Category => is_mostly_distinct(table, column, if is_named_so { 3 } else { 10 }),
        // A count from 1 is only an id if it is not the one thing that there is to learn from.
        Kind::Number if info.missing == 0 && table.rows() >= 4 && has_others => {
            is_row_number(table, column, is_named_so)
        }
        _ => false,
    }
}

fn is_mostly_distinct(table: &Table, column: usize, min_cells: usize) -> bool {
    let info = &table.columns[column];
    let cells = table.rows() - info.missing;
    let least = ID_SHARE * cells as f64;
    let has_enough_spellings = || {
        let dictionaries = table.words(column);
        if (dictionaries.iter().map(|coded| coded.names.len()).sum::<usize>() as f64) < least {
            return false;
        }
        // Among very many spellings, those with a low hash stand for all.
        let divisor = cells.div_ceil(MAX_COUNTED_SPELLINGS) as u64;
        let hasher = foldhash::quality::FixedState::default();
        let mut hashes = HashSet::new();
        for coded in dictionaries {
            let used = coded.names.iter().flatten().zip(coded.totals(None)).filter(|&(_, rows)| rows > 0.0);
            hashes
                .extend(used.map(|(name, _)| hasher.hash_one(name.trim())).filter(|&hash| hash <= u64::MAX / divisor));
        }
        (hashes.len() as u64 * divisor) as f64 >= least
    };
    cells >= min_cells && info.distinct.map_or_else(has_enough_spellings, |distinct| distinct as f64 >= least)
}

fn is_row_number(table: &Table, column: usize, is_named_so: bool) -> bool {
    let info = &table.columns[column];
    let rows = table.rows();
    let numbers = || table.cells(column).map(|cell| if let Cell::Number(number, _) = cell { number } else { f64::NAN });
    let steps = || numbers().zip(numbers().skip(1));
    let is_unique = || {
        // Most ids rise from row to row, which takes no memory to see.
        let mut seen = HashSet::new();
        numbers().all(|number| number.fract() == 0.0)
            && (steps().all(|(before, number)| before < number)
                || numbers().all(|number| seen.insert(number.to_bits())))
    };
    let counts_up = || steps().all(|(before, number)| number == before + 1.0);
    // An index without a name starts again at 0 or 1 wherever two frames were joined.
    let counts_in_runs = || {
        let restarts = steps().filter(|&(before, number)| number != before + 1.0);
        restarts.map(|(_, number)| number).enumerate().all(|(count, number)| count < rows / 20 && number <= 1.0)
    };
    let is_unnamed = info.name == "column_1" && rows >= 10;
    let is_dense = range(info).is_some_and(|(min, max)| max - min < 2.0 * rows as f64);
    ((is_named_so || (is_unnamed && is_dense)) && is_unique())
        || (is_unnamed && is_dense && counts_in_runs())
        || (rows >= 50 && info.name.len() > 3 && counts_up())
}
