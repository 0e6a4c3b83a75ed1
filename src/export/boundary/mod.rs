//! The geometric viewpoint: the decision regions over two features, with the others values at typical values.

mod svg;

use crate::error::{Code, Result, bail, ensure, quoted, suggestion};
use crate::features::{Input, OwnedValue, Value};
use crate::model::{InputInfo, Model};
use crate::table::{Cell, Kind, Table, number, time};

const WIDTH: usize = 560;
const HEIGHT: usize = 420;
/// This many training rows are drawn as points.
const SAMPLED_ROWS: usize = 400;

/// A number or time, or one position of a vector or sparse column.
#[derive(Clone, Copy, PartialEq)]
struct Axis {
    input: usize,
    position: Option<usize>,
}

type Row = Vec<OwnedValue<'static>>;

impl Axis {
    fn named(name: &str, field: &str, inputs: &[Input]) -> Result<Self> {
        let find = |name: &str| inputs.iter().position(|input| input.name == name);
        let indexed = || {
            name.strip_suffix(']')?
                .rsplit_once('[')
                .and_then(|(column, position)| Some((find(column)?, position.parse().ok()?)))
        };
        match (find(name), indexed()) {
            (Some(input), _) if matches!(inputs[input].kind, Kind::Number | Kind::Datetime) => {
                Ok(Self { input, position: None })
            }
            (None, Some((input, position))) if position < inputs[input].width => {
                Ok(Self { input, position: Some(position) })
            }
            (None, None) => bail!(
                InvalidQuery,
                "`{field}`: the model has no input {}{}",
                quoted(name),
                suggestion(name, inputs.iter().map(|input| &*input.name))
            ),
            _ => bail!(
                InvalidQuery,
                "`{field}`: {} is not a number, a time, or a position such as `pixels[17]`",
                quoted(name)
            ),
        }
    }

    fn name(self, inputs: &[Input]) -> String {
        format!(
            "{}{}",
            inputs[self.input].name,
            self.position.map_or_else(String::new, |position| format!("[{position}]"))
        )
    }

    fn get(self, row: &Row) -> Option<f64> {
        match (&row[self.input], self.position) {
            (OwnedValue::Number(number), _) => Some(*number),
            (OwnedValue::Vector(vector), Some(position)) => Some(vector[position].into()),
            (OwnedValue::Sparse(entries), Some(position)) => {
                Some(entries.0.binary_search(&(position as u32)).map_or(0.0, |at| entries.1[at].into()))
            }
            _ => None,
        }
    }

    fn set(self, row: &mut Row, value: f64) {
        match (&mut row[self.input], self.position) {
            (OwnedValue::Vector(vector), Some(position)) => vector.to_mut()[position] = value as f32,
            (OwnedValue::Sparse(entries), Some(position)) => match entries.0.binary_search(&(position as u32)) {
                Ok(at) => entries.1.to_mut()[at] = value as f32,
                Err(at) => {
                    entries.0.to_mut().insert(at, position as u32);
                    entries.1.to_mut().insert(at, value as f32);
                }
            },
            (scalar, _) => *scalar = OwnedValue::Number(value),
        }
    }
}

/// The possible axes, those with the largest weights first.
fn strongest_axes(model: &Model) -> impl Iterator<Item = Axis> {
    use crate::features::Encoder::{Number, Sparse, Vector};
    let mut axes: Vec<(f32, Axis)> = Vec::new();
    for ((encoder, feature), weights) in model.features.each().zip(model.weights().rows()) {
        let position = match encoder {
            Number(_) => None,
            Vector(_) => Some(feature),
            Sparse(sparse) => Some(sparse.position(feature)),
            _ => continue,
        };
        axes.push((weights.dot(&weights), Axis { input: encoder.input(), position }));
    }
    axes.sort_by(|a, b| b.0.total_cmp(&a.0));
    axes.into_iter().map(|(_, axis)| axis)
}

/// Some of a table's rows, with their classes.
fn sample(model: &Model, table: &Table) -> Option<Vec<(Row, usize)>> {
    let (index, inputs) = (table.column_index(), &model.features.inputs);
    let columns: Vec<usize> = inputs
        .iter()
        .map(|input| &input.name)
        .chain([&model.card.spec.target])
        .map(|name| index.find(name, "").ok())
        .collect::<Option<_>>()?;
    let read = |row: usize| {
        let (batch, row_in_batch) = table.locate(row)?;
        let cells: Vec<Cell> = columns.iter().map(|&column| batch.columns[column].cell(row_in_batch)).collect();
        let values = inputs
            .iter()
            .zip(&cells)
            .map(|(input, &cell)| input.read(cell, &input.parse_options).unwrap_or_default().into_owned());
        Some((values.collect(), model.classes.keys.find(&cells[inputs.len()].spelling())? as usize))
    };
    Some((0..table.rows()).step_by((table.rows() / SAMPLED_ROWS) | 1).filter_map(read).collect())
}

/// A row with numbers and vectors at their means, categories at their commonest level, and nothing in the other columns.
fn typical(model: &Model, sample: &[(Row, usize)]) -> Row {
    let of_input = |(index, (input, info)): (usize, (&Input, &InputInfo))| {
        let values = || sample.iter().map(|(row, _)| row[index].value());
        match info.kind {
            Kind::Number | Kind::Datetime => info.imputed.map_or(OwnedValue::Missing, OwnedValue::Number),
            Kind::Boolean | Kind::Category if !input.levels.is_empty() => OwnedValue::Level(commonest_level(values())),
            Kind::Vector => OwnedValue::Vector(mean_vector(values(), input.width).into()),
            Kind::Sparse => OwnedValue::Sparse(Box::default()),
            _ => OwnedValue::Missing,
        }
    };
    model.features.inputs.iter().zip(&model.card.inputs).enumerate().map(of_input).collect()
}

fn commonest_level<'a>(values: impl Iterator<Item = Value<'a>>) -> u32 {
    let mut levels: Vec<u32> =
        values.filter_map(|value| if let Value::Level(level) = value { Some(level) } else { None }).collect();
    levels.sort_unstable();
    levels.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}

/// A missing vector counts as zeros.
fn mean_vector<'a>(values: impl ExactSizeIterator<Item = Value<'a>>, width: usize) -> Vec<f32> {
    let count = values.len() as f32;
    let mut mean = vec![0.0; width];
    for value in values {
        if let Value::Vector(vector) = value {
            mean.iter_mut().zip(vector).for_each(|(mean, value)| *mean += value / count);
        }
    }
    mean
}

/// An axis with the values at its two ends.
#[derive(Clone, Copy)]
struct Scale {
    axis: Axis,
    low: f64,
    high: f64,
}

impl Scale {
    fn new(axis: Axis, model: &Model, typical: &Row, sample: &[(Row, usize)]) -> Self {
        let values = || sample.iter().filter_map(|(row, _)| axis.get(row));
        let (low, high) = (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max));
        if low < high {
            return Self { axis, low: low - 0.05 * (high - low), high: high + 0.05 * (high - low) };
        }
        let own = model.features.encoders.iter().find(|encoder| encoder.input() == axis.input);
        let factor = own.map(|encoder| encoder.affine(0).factor).filter(|&factor| factor > 0.0);
        let (center, half_width) = (axis.get(typical).unwrap_or(0.0), 3.0 / factor.unwrap_or(1.0));
        Self { axis, low: center - half_width, high: center + half_width }
    }

    fn at(self, share: f64) -> f64 {
        self.low + share * (self.high - self.low)
    }

    fn share(self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    /// Round values along it, with their labels.
    fn ticks(self, inputs: &[Input]) -> Vec<(f64, String)> {
        let rough = (self.high - self.low) / 6.0;
        let power = 10f64.powf(rough.log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= rough).unwrap_or(10.0 * power);
        let values = (0..8)
            .map(|tick| ((self.low / step).ceil() + f64::from(tick)) * step + 0.0)
            .filter(|&value| value <= self.high);
        let label = |value: f64| match inputs[self.axis.input].kind {
            Kind::Datetime => time::spell(value).chars().take(if step < 86_400.0 { 16 } else { 10 }).collect(),
            _ => number::spell(format!("{value:.11e}").parse().unwrap_or(value)),
        };
        values.map(|value| (self.share(value), label(value))).collect()
    }
}

/// Returns an SVG path for each class, and for no answer, that covers its region in strips two pixels high.
fn regions(model: &Model, mut row: Row, [x, y]: [Scale; 2]) -> std::collections::BTreeMap<Option<usize>, String> {
    let (mut scores, mut probabilities) = (vec![0.0; model.outputs()], vec![0.0; model.classes.len()]);
    let mut paths = std::collections::BTreeMap::<_, String>::new();
    for top in (0..HEIGHT).step_by(2) {
        y.axis.set(&mut row, y.at(1.0 - (top + 1) as f64 / HEIGHT as f64));
        let mut class_at = |left: usize| {
            x.axis.set(&mut row, x.at((left as f64 + 0.5) / WIDTH as f64));
            model.score(|input| row[input].value(), &mut scores);
            Some(model.head.decide(scores.iter().copied(), &mut probabilities))
                .filter(|verdict| !verdict.abstains)
                .map(|verdict| verdict.class)
        };
        let mut start = 0;
        while start < WIDTH {
            let (class, mut end) = (class_at(start), start + 1);
            for stride in [16, 4, 1] {
                while end + stride <= WIDTH && class_at(end + stride - 1) == class {
                    end += stride;
                }
            }
            paths.entry(class).or_default().push_str(&format!("M{start} {top}h{0}v2h-{0}z", end - start));
            start = end;
        }
    }
    paths
}

/// Axes that are not named are the strongest features. `table` is the training data, if it is still there.
pub fn draw(model: &Model, table: Option<&Table>, x: Option<&str>, y: Option<&str>) -> Result<String> {
    let inputs = &model.features.inputs;
    let [x, y] =
        [(x, "x"), (y, "y")].map(|(name, field)| name.map(|name| Axis::named(name, field, inputs)).transpose());
    let (x, y) = (x?, y?);
    let mut unused = strongest_axes(model).filter(|&axis| Some(axis) != x && Some(axis) != y);
    let mut or_strongest = |axis: Option<Axis>| {
        axis.or_else(|| unused.next()).ok_or_else(|| {
            Code::Unsupported.because("a boundary needs two inputs that are numbers, times or positions of a vector")
        })
    };
    let axes = [or_strongest(x)?, or_strongest(y)?];
    ensure!(axes[0] != axes[1], InvalidQuery, "`x` and `y` must be different features");
    let sample = table.and_then(|table| sample(model, table)).unwrap_or_default();
    let row = typical(model, &sample);
    let scales = axes.map(|axis| Scale::new(axis, model, &row, &sample));
    Ok(svg::draw(model, scales, &regions(model, row, scales).into_iter().collect::<Vec<_>>(), &sample).into_string())
}
