//! Fits a task's encoders, once and on all its labelled rows. None of them sees the target.

use rayon::prelude::*;

use super::columns::constants_warning;
use super::task::Task;
use crate::control::Control;
use crate::error::{Result, Warning, ensure};
use crate::features::{Encoder, Features, Frame, Input, Pooling, Recipe, Scaling, Training, Unit, describe_input};
use crate::spec::{Auto, SolverKind};
use crate::table::Kind;

/// `"auto"` tries bins on this many rows or more, and on at most this many columns.
const ROWS_FOR_BINS: usize = 500;
pub(super) const BINNED_COLUMNS: usize = 64;
/// It tries character n-grams on short texts, if their bytes times the classes are at most this.
const SHORT_TEXT: usize = 250;
const CHARACTER_WORK: usize = 10_000_000;

pub(super) fn characters_are_affordable(mean_length: usize, rows: usize, classes: usize) -> bool {
    mean_length <= SHORT_TEXT && mean_length * rows * classes.max(8) <= CHARACTER_WORK
}

pub struct Encoding<'a> {
    task: &'a Task<'a>,
    /// The table's rows, then the validation table's.
    pub frame: Frame<'a>,
    /// How many rows each of the table's counts as, so that a weight of 3 is the same as three copies.
    multiplicities: Vec<f32>,
    pub features: Features,
}

impl<'a> Encoding<'a> {
    pub fn new(task: &'a Task<'a>, control: &Control, warnings: &mut Vec<Warning>) -> Result<Self> {
        let (table, chosen) = (task.job.table, &task.selection.chosen);
        let least = task
            .examples
            .weights
            .iter()
            .fold(f32::INFINITY, |least, &weight| if weight < least { weight } else { least });
        let mut multiplicities = vec![0.0; table.rows()];
        task.examples
            .rows
            .iter()
            .zip(&task.examples.weights)
            .for_each(|(&row, weight)| multiplicities[row as usize] = weight / least);
        let described =
            chosen.par_iter().map(|chosen| describe_input(table, chosen.column, chosen.kind, &multiplicities));
        let (inputs, notes): (Vec<Input>, Vec<_>) = described.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        warnings.extend(notes.into_iter().flatten());
        let mut frame = Frame::default();
        frame.append(table, &inputs, &chosen.iter().map(|chosen| chosen.column).collect::<Vec<_>>())?;
        if let Some(other) = task.job.validation_table.filter(|_| task.held_out.is_some()) {
            frame.append(other, &inputs, &task.columns_in(other)?).map_err(|error| error.at("`validation.id`"))?;
        }
        let mut encoding = Self { task, frame, multiplicities, features: Features { inputs, encoders: Vec::new() } };
        encoding.fit(control, warnings)?;
        Ok(encoding)
    }

    fn recipe<'r>(&'r self, control: &'r Control) -> Recipe<'r> {
        let (spec, classes) = (self.task.job.spec, self.task.classes.len());
        // To the `auto` solver, centring changes only the bias, and with no penalty scaling changes nothing.
        let is_free = spec.solver() == SolverKind::Auto;
        let (bias, scales) = (spec.has_bias(), spec.standardizes() || (is_free && spec.is_unpenalised()));
        Recipe {
            training: Training { frame: &self.frame, weights: &self.multiplicities },
            inputs: &self.features.inputs,
            scaling: Scaling { bias, centers: bias && (scales || is_free), scales },
            pooling: Pooling { min_count: spec.min_level_count, drops_base: bias && spec.is_unpenalised() },
            outputs: if classes == 2 { 1 } else { classes },
            most_terms: (self.task.job.limits.max_weights / 8 / classes).min(1 << 21),
            control,
        }
    }

    fn fit(&mut self, control: &Control, warnings: &mut Vec<Warning>) -> Result<()> {
        let (spec, selection, recipe) = (self.task.job.spec, &self.task.selection, self.recipe(control));
        let (mut encoders, mut kept) = (Vec::new(), Vec::new());
        for (input, (basic, is_constant)) in recipe.basics()?.into_iter().enumerate() {
            kept.push(!is_constant || selection.chosen[input].is_required || !spec.has_bias());
            if kept[input] {
                encoders.extend(basic);
                encoders.extend(self.asked_for(&recipe, input)?);
            }
        }
        for cross in &selection.crosses {
            let input_of = |column| {
                selection.chosen.iter().position(|chosen| chosen.column == column).expect("a crossed column is chosen")
            };
            encoders.push(
                recipe.cross(cross.iter().map(|(column, aspect)| (input_of(*column), aspect.clone())).collect())?,
            );
        }
        let (mut inputs, mut constants, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (input, &is_kept) in std::mem::take(&mut self.features.inputs).into_iter().zip(&kept) {
            places.push(inputs.len());
            if is_kept { inputs.push(input) } else { constants.push(input.name) }
        }
        warnings.extend(constants_warning(&constants));
        encoders.iter_mut().for_each(|encoder| encoder.renumber(|input| places[input]));
        self.frame.retain(&kept);
        self.features = Features::new(inputs, encoders);
        ensure!(self.features.width() > 0, InvalidColumn, "no column varies among the rows that have a label");
        Ok(())
    }

    /// The extra encoder that the spec, or a script without spaces, calls for.
    fn asked_for(&self, recipe: &Recipe, input: usize) -> Result<Option<Encoder>> {
        let spec = self.task.job.spec;
        Ok(
            match (
                recipe.inputs[input].kind,
                spec.bins.as_ref().and_then(Auto::given),
                spec.char_ngrams.as_ref().and_then(Auto::given),
            ) {
                (Kind::Number, Some(&bins @ 2..), _) => recipe.bins(input, bins),
                (Kind::Text, _, wanted) if wanted.copied().unwrap_or_else(|| recipe.is_unspaced(input)) => {
                    Some(recipe.text(input, Unit::Characters)?)
                }
                _ => None,
            },
        )
    }

    pub fn take_features(&mut self) -> Features {
        Features {
            inputs: std::mem::take(&mut self.features.inputs),
            encoders: std::mem::take(&mut self.features.encoders),
        }
    }

    /// The number of bins that `"auto"` tries.
    pub fn auto_bins(&self) -> usize {
        ((self.task.examples.len() as f64).cbrt() as usize).clamp(4, 32)
    }

    /// The features with what `"auto"` may add, if there is anything.
    pub fn extended(&self, control: &Control) -> Result<Option<Features>> {
        let (spec, recipe, rows) = (self.task.job.spec, self.recipe(control), self.task.examples.len());
        // Unless asked for by name, they are for those who left the model's form to linclass.
        let is_default = spec.strengths().is_none()
            && spec.standardizes()
            && spec.solver() == SolverKind::Auto
            && spec.image_shape.is_none();
        let of_kind = |kind| (0..recipe.inputs.len()).filter(move |&input| recipe.inputs[input].kind == kind);
        let mut extras = Vec::new();
        if spec
            .bins
            .map_or(is_default && rows >= ROWS_FOR_BINS && of_kind(Kind::Number).count() <= BINNED_COLUMNS, |bins| {
                bins.given().is_none()
            })
        {
            extras.par_extend(
                of_kind(Kind::Number)
                    .collect::<Vec<_>>()
                    .into_par_iter()
                    .filter_map(|input| recipe.bins(input, self.auto_bins())),
            );
        }
        for input in of_kind(Kind::Text).filter(|&input| !recipe.is_unspaced(input)) {
            let is_affordable = characters_are_affordable(recipe.mean_length(input), rows, recipe.outputs);
            if spec
                .char_ngrams
                .map_or(is_default && is_affordable && rows >= ROWS_FOR_BINS, |wanted| wanted.given().is_none())
            {
                extras.push(recipe.text(input, Unit::Characters)?);
            }
        }
        Ok((!extras.is_empty())
            .then(|| Features::new(self.features.inputs.clone(), [self.features.encoders.clone(), extras].concat())))
    }
}
