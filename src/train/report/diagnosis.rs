//! Names the columns or levels that keep a fit with no penalty from having one finite answer.

use indexmap::IndexSet;
use ndarray::Array2;

use crate::error::listed;
use crate::features::{Encoder, Interval};
use crate::memory;
use crate::train::fit::TrainingContext;
use crate::train::refit::Fitted;

/// A feature depends on those before it if they leave less than this share of its squared length unexplained.
const DEPENDENT: f64 = 1e-9;
/// A feature takes part in a dependence if its coefficient there, on features of unit length, is at least this.
const TAKES_PART: f64 = 1e-3;
/// Each feature's range is kept for each class, so larger problems are not looked into.
const MAX_RANGES: usize = 1 << 22;

/// Describes the levels that lack a class, and the numbers that part one class from all others, if there are any.
pub fn separating_features(context: TrainingContext, fitted: &Fitted) -> Option<String> {
    let examples = &context.plan.target.examples;
    let classes = context.plan.target.classes.len();
    let features = &fitted.features;
    if features.width() * classes > MAX_RANGES {
        return None;
    }
    memory::reserve_for::<(Interval, usize)>(fitted.design.columns() * classes);
    let mut ranges = Array2::from_elem((fitted.design.columns(), classes), Interval::EMPTY);
    let mut counts = Array2::<usize>::zeros(ranges.dim());
    for (&row, &label) in examples.rows.iter().zip(&examples.labels) {
        fitted.design.visit(row, |feature, value| {
            let cell = (feature, label as usize);
            ranges[cell] = ranges[cell].including(value.into());
            counts[cell] += usize::from(value != 0.0);
        });
    }
    let class_rows = context.plan.target.rows_by_class();
    let mut levels = Vec::new();
    let mut numbers = Vec::new();
    for (encoder, start) in features.spans() {
        let own = start..start + encoder.width();
        if let Encoder::Number(_) = encoder {
            let ranges = ranges.row(start);
            let others = |class: usize| {
                ranges.iter().enumerate().filter(move |&(other, _)| other != class).map(|(_, range)| range)
            };
            let stands_apart = |(class, own): (usize, &Interval)| {
                others(class).all(|other| other.high <= own.low) || others(class).all(|other| other.low >= own.high)
            };
            let varies = ranges.iter().any(|range| *range != ranges[0] || range.width() > 0.0);
            numbers.extend(
                (varies && ranges.iter().enumerate().any(stands_apart)).then(|| encoder.column(&features.inputs)),
            );
        } else if let Encoder::OneHot(_) | Encoder::Missing(_) | Encoder::Bins(_) = encoder {
            let lacks_a_class = |&feature: &usize| counts.row(feature).iter().any(|&count| count == 0);
            levels.extend(
                own.clone().filter(lacks_a_class).map(|feature| encoder.name(feature - start, &features.inputs)),
            );
        }
        // The base level has no feature, so its rows are those that the other levels leave.
        if let Encoder::OneHot(one_hot) = encoder
            && let Some(base) = one_hot.base
            && (0..classes)
                .any(|class| own.clone().map(|feature| counts[(feature, class)]).sum::<usize>() == class_rows[class])
        {
            levels.push(one_hot.state_name(base, &features.inputs));
        }
    }
    let lack = if classes == 2 { "have one class only" } else { "lack some class" };
    let of_levels = (!levels.is_empty()).then(|| format!("the rows of {} {lack}", listed(&levels)));
    let of_numbers =
        (!numbers.is_empty()).then(|| format!("a cut in {} parts one class from the rest", listed(&numbers)));
    [of_levels, of_numbers].into_iter().flatten().reduce(|first, second| format!("{first}, {second}"))
}

/// The columns whose features are linear combinations of one another, or of the bias.
pub fn collinear_columns(context: TrainingContext, fitted: &Fitted) -> Vec<String> {
    let gram = unit_gram(context, fitted);
    let size = gram.nrows();
    // This is Gram-Schmidt on the Gram matrix. Row i of `combinations` says what is left of feature i, once it has been
    // made orthogonal to the features before it, as a combination of all features.
    let mut combinations = Array2::<f64>::eye(size);
    let mut residuals = gram;
    let mut involved = vec![false; size];
    for pivot in 0..size {
        let length = residuals[(pivot, pivot)];
        if length < DEPENDENT {
            involved
                .iter_mut()
                .zip(combinations.row(pivot))
                .for_each(|(involved, share)| *involved |= share.abs() >= TAKES_PART);
            continue;
        }
        let (residual, combination) = (residuals.row(pivot).to_owned(), combinations.row(pivot).to_owned());
        for later in pivot + 1..size {
            residuals.row_mut(later).scaled_add(-residual[later] / length, &residual);
            combinations.row_mut(later).scaled_add(-residual[later] / length, &combination);
        }
    }
    let features = &fitted.features;
    let columns = features.each().zip(involved).filter(|(_, involved)| *involved);
    columns.map(|((encoder, _), _)| encoder.column(&features.inputs)).collect::<IndexSet<_>>().into_iter().collect()
}

/// The products of the design's columns with one another, each column scaled to length 1.
fn unit_gram(context: TrainingContext, fitted: &Fitted) -> Array2<f64> {
    let size = fitted.design.columns();
    let mut gram = Array2::<f64>::zeros((size, size));
    let mut entries = Vec::new();
    for &row in &context.plan.target.examples.rows {
        entries.clear();
        fitted.design.visit(row, |feature, value| entries.push((feature, f64::from(value))));
        for &(first, a) in &entries {
            entries.iter().for_each(|&(second, b)| gram[(first, second)] += a * b);
        }
    }
    let scales = gram.diag().mapv(|square| if square > 0.0 { square.sqrt().recip() } else { 0.0 });
    gram.indexed_iter_mut().for_each(|((first, second), product)| *product *= scales[first] * scales[second]);
    gram
}
