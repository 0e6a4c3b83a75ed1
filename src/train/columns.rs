//! Which columns become inputs.

use std::hash::BuildHasher;

use hashbrown::HashSet;

use crate::error::{Result, Warning, ensure, listed, quoted};
use crate::features::Aspect;
use crate::spec::Spec;
use crate::table::{Cell, ColumnIndex, ColumnInfo, Kind, Table};

/// A column and the type to read it as.
#[derive(Clone, Copy)]
pub struct Chosen {
    pub column: usize,
    pub kind: Kind,
    /// Whether it stays even if it turns out to be constant.
    pub is_required: bool,
}

/// Columns, each perhaps with an aspect of a time.
pub type Cross = Vec<(usize, Option<Aspect>)>;

pub struct Selection {
    pub chosen: Vec<Chosen>,
    pub crosses: Vec<Cross>,
    /// Every column that could have been chosen, ids and constants too. An image's pixels are found among them.
    pub candidates: Vec<usize>,
}

/// `reserved` holds the target's column and any others that have a role of their own.
pub fn select(table: &Table, spec: &Spec, reserved: &[usize], warnings: &mut Vec<Warning>) -> Result<Selection> {
    let index = ColumnIndex::new(&table.columns);
    let find_all = |names: &Option<Vec<String>>, field| {
        names.iter().flatten().map(|name| index.find(name, field)).collect::<Result<Vec<_>>>()
    };
    let mut kinds: Vec<Kind> = table.columns.iter().map(|column| column.kind).collect();
    let mut typed = HashSet::new();
    for (name, &kind) in spec.types.iter().flatten() {
        let column = index.find(name, "types")?;
        let is_possible = kind == kinds[column] || (kinds[column].is_scalar() && kind != Kind::Sparse);
        ensure!(
            is_possible,
            InvalidSpec,
            "`types`: column {} is a {} and cannot be read as a {}",
            quoted(name),
            kinds[column].name(),
            kind.name()
        );
        kinds[column] = kind;
        typed.insert(column);
    }
    let (named, excluded) =
        (find_all(&spec.features, "features")?, HashSet::<usize>::from_iter(find_all(&spec.exclude, "exclude")?));
    ensure!(
        !named.contains(&reserved[0]),
        InvalidSpec,
        "`features` holds the target {}, which a model must not see",
        quoted(&spec.target)
    );
    let mut candidates = if spec.features.is_some() {
        named
    } else {
        (0..kinds.len()).filter(|column| !reserved.contains(column)).collect()
    };
    let mut seen = HashSet::new();
    candidates.retain(|column| !excluded.contains(column) && seen.insert(*column));

    let crosses = spec
        .crosses
        .iter()
        .flatten()
        .map(|names| names.iter().map(|name| cross_part(name, &index, &kinds, &seen)).collect());
    let crosses: Vec<Cross> = crosses.collect::<Result<_>>()?;
    let is_crossed = |column: usize| crosses.iter().flatten().any(|part| part.0 == column);
    let (mut chosen, mut ids, mut constants) = (Vec::new(), Vec::new(), Vec::new());
    for &column in &candidates {
        let (info, is_required) = (&table.columns[column], spec.features.is_some() || is_crossed(column));
        match () {
            () if !is_required && !typed.contains(&column) && is_id(table, column, candidates.len() > 1) => {
                ids.push(&info.name)
            }
            () if !is_required && kinds[column] == info.kind && is_constant(info, table.rows(), spec.has_bias()) => {
                constants.push(&info.name)
            }
            () => chosen.push(Chosen { column, kind: kinds[column], is_required }),
        }
    }
    let left_out = || {
        if ids.len() + constants.len() > 0 {
            format!(": {} are ids or constants; name one in `features` to use it", listed(ids.iter().chain(&constants)))
        } else {
            String::new()
        }
    };
    ensure!(!chosen.is_empty(), InvalidSpec, "no column is left to learn from{}", left_out());
    for name in ids.iter().take(50) {
        warnings.push(Warning::new(
            "id_left_out",
            format!("column {} is left out because it looks like an id; name it in `features` to use it", quoted(name)),
        ));
    }
    warnings.extend(constants_warning(&constants));
    Ok(Selection { chosen, crosses, candidates })
}

pub fn constants_warning(names: &[impl AsRef<str>]) -> Option<Warning> {
    (!names.is_empty())
        .then(|| Warning::new("constant_left_out", format!("left out because they do not vary: {}", listed(names))))
}

fn cross_part(
    name: &str,
    index: &ColumnIndex,
    kinds: &[Kind],
    used: &HashSet<usize>,
) -> Result<(usize, Option<Aspect>)> {
    let aspects = [(":month", Aspect::Month), (":weekday", Aspect::Weekday), (":hour", Aspect::Hour)];
    let of_time = aspects.into_iter().find_map(|(suffix, aspect)| {
        let column =
            index.find(name.strip_suffix(suffix)?, "crosses").ok().filter(|&column| kinds[column] == Kind::Datetime)?;
        Some((column, Some(aspect)))
    });
    let (column, aspect) = of_time.map_or_else(|| index.find(name, "crosses").map(|column| (column, None)), Ok)?;
    ensure!(used.contains(&column), InvalidSpec, "`crosses`: column {} is not among the features", quoted(name));
    ensure!(
        kinds[column].is_scalar() && kinds[column] != Kind::Text,
        InvalidSpec,
        "`crosses`: column {} is a {}, which cannot be crossed",
        quoted(name),
        kinds[column].name()
    );
    Ok((column, aspect))
}

/// Without a bias a constant stands in for it.
fn is_constant(info: &ColumnInfo, rows: usize, has_bias: bool) -> bool {
    let has_one_value = info.distinct == Some(1) || (info.min.is_some() && info.min == info.max);
    info.missing == rows || (has_bias && info.missing == 0 && has_one_value)
}

fn is_id(table: &Table, column: usize, has_others: bool) -> bool {
    let (info, rows) = (&table.columns[column], table.rows());
    let present = rows - info.missing;
    let words: Vec<String> =
        info.name.split(|c: char| !c.is_alphanumeric() && c != '#').map(str::to_lowercase).collect();
    let has_id_word = words.iter().any(|word| {
        ["id", "uuid", "guid", "index", "idx", "key", "row", "rownames", "rownumber", "unnamed", "#"]
            .contains(&word.as_str())
    });
    let is_named_so = has_id_word || info.name.ends_with("Id") || info.name.ends_with("ID");
    match info.kind {
        Kind::Category if present >= 10 || (is_named_so && present >= 3) => {
            let distinct = info.distinct.unwrap_or_else(|| {
                let hasher = foldhash::fast::FixedState::default();
                HashSet::<u64>::from_iter(table.map_spellings(column, |spelling| hasher.hash_one(spelling))).len()
            });
            distinct as f64 >= 0.95 * present as f64
        }
        // A count from 1 is only an id if it is not the one thing that there is to learn from.
        Kind::Number if info.missing == 0 && rows >= 4 && has_others => {
            let numbers =
                || table.cells(column).map(|cell| if let Cell::Number(number, _) = cell { number } else { f64::NAN });
            let is_counting = || numbers().zip(numbers().skip(1)).all(|(before, number)| number == before + 1.0);
            let is_unique = || {
                let mut seen = HashSet::new();
                numbers().all(|number| number.fract() == 0.0 && seen.insert(number.to_bits()))
            };
            let range =
                info.max.as_ref().zip(info.min.as_ref()).and_then(|(max, min)| Some(max.as_f64()? - min.as_f64()?));
            let is_unnamed_index =
                info.name == "column_1" && rows >= 10 && range.is_some_and(|range| range < 2.0 * rows as f64);
            ((is_named_so || is_unnamed_index) && is_unique()) || (rows >= 50 && info.name.len() > 3 && is_counting())
        }
        _ => false,
    }
}
