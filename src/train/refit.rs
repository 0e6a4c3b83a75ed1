//! The final fit, of the selected features and setting on all rows.

use std::sync::Arc;

use ndarray::{Array2, Axis};

use super::candidate::fit_groups;
use super::feature_set::FeatureSet;
use super::fit::{FitOptions, Hyperparameters, TrainingContext};
use super::plan::{Plan, Term};
use super::select::{Evidence, Selection};
use super::temperature::Tempering;
use super::warm_start;
use crate::error::Result;
use crate::features::{Encoder, Features};
use crate::linalg::Design;
use crate::metrics::Outcomes;
use crate::model::drift::DriftProfile;
use crate::model::{Card, Definition, EffectProfile, Head, Model};
use crate::solve::{Resume, Solution, Stop};
use crate::spec::SolverKind;

pub struct Fitted {
    /// The design's features. They hold only the inputs that the model needs.
    pub features: Features,
    /// For each of those inputs, its index among the prepared ones.
    pub input_indices: Vec<usize>,
    /// It is never expanded, and the solution's weights are folded to match.
    pub design: Design<'static>,
    pub terms: Vec<Term>,
    /// The solution's weights and scores have been divided by this.
    pub temperature: f64,
    pub setting: Hyperparameters,
    pub solution: Solution,
    pub evidence: Option<Evidence>,
}

impl Fitted {
    /// Whether some weights could grow without end, because nothing penalises them and they separate classes.
    pub fn is_separable(&self) -> bool {
        self.solution.separable || self.solution.fit.stop == Stop::Separable
    }

    /// How the validation rows fare under a head, if there are any.
    pub fn held_out_outcomes(&self, head: &Head) -> Option<Outcomes> {
        self.evidence.as_ref().map(|evidence| evidence.folds.outcomes(head, &evidence.best.scores))
    }

    pub fn into_model(
        self,
        plan: &Plan,
        head: Head,
        card: Card,
        profile: Vec<EffectProfile>,
        drift_profile: DriftProfile,
    ) -> Result<Model> {
        let Self { features, design, solution: Solution { mut weights, .. }, .. } = self;
        if !design.has_bias() {
            weights.append(Axis(0), Array2::zeros((1, weights.ncols())).view()).expect("the outputs are the same");
        }
        let image = plan.features.image.as_ref();
        let pixels = image.and_then(|image| image.pixels(features.encoders.iter(), &features.inputs));
        let weight_options = plan.target.weight_column.map(|column| plan.table.columns[column].parse_options.clone());
        let classes = plan.target.classes.clone();
        let (profile, drift_profile) = (Some(profile), Some(drift_profile));
        Model::new(
            Definition { card, classes, features, head, pixels, weight_options, profile, drift_profile },
            weights,
        )
    }
}

pub fn refit(context: TrainingContext, selection: Selection) -> Result<Fitted> {
    let Selection { groups, terms, setting, fold_fits, evidence } = selection;
    let plan = context.plan;
    let set = FeatureSet::new(fit_groups(&groups, context, &plan.target.examples)?, terms, context)?;
    let cutout = context.cutout(set.encoders(), &set.design);
    // The `online` solver goes on from the first fold with the rows that it lacked, if that fold has the same terms.
    let resumed = evidence.as_ref().filter(|_| plan.solver.kind == SolverKind::Online && !plan.terms.searches);
    let unseen = resumed.map(|evidence| evidence.folds.folds[0].untrained(&plan.target.examples));
    let resume =
        resumed.zip(unseen.as_ref()).map(|(evidence, unseen)| Resume { curvature: &evidence.best.curvature, unseen });
    let starts_from_folds = plan.solver.kind == SolverKind::Auto && setting.strength > 0.0;
    let folds = if starts_from_folds { fold_fits.len() } else { usize::from(resume.is_some()) };
    let from_folds = fold_fits
        .into_iter()
        .take(folds)
        .map(|(old, weights)| set.carry(&old, &weights))
        .reduce(|sum, weights| sum + weights);
    let FeatureSet { groups: fitted_groups, terms, blocks, design, .. } = set;
    // With the groups gone, the encoders can be moved out of their blocks rather than copied.
    drop((groups, fitted_groups));
    let encoders = blocks.into_iter().flat_map(|block| Arc::unwrap_or_clone(block).encoders).collect();
    let (features, input_indices) = without_unused_inputs(context, encoders);

    // The old model has seen the validation rows, so only this last fit may start from it.
    // Its weights are folded, and cannot be told apart again into those of an expanded design.
    let old_model = plan.warm_start.filter(|_| !design.is_expanded());
    let from_model = old_model.map(|old| warm_start::weights(plan, old, &features, setting.loss));
    let start = from_model.or(from_folds.map(|sum| sum / folds as f32));
    // The folds stopped where their held-out loss was lowest, and this fit has no such rows to go by.
    let last_epoch = evidence
        .as_ref()
        .filter(|_| plan.solver.kind == SolverKind::Sgd)
        .map(|evidence| evidence.best.mean_iterations.ceil() as usize);
    let options = FitOptions {
        start: start.as_ref().map(|start| start.view()),
        resume,
        last_epoch,
        cutout,
        ..FitOptions::default()
    };
    let mut solution = context.fit(&design, setting, &plan.target.examples, options)?;
    if !solution.fit.converged && last_epoch.is_some_and(|last| last < context.solver_options(&design).max_iterations) {
        solution.fit.stop = Stop::EarlyStopping;
    }
    if design.is_expanded() {
        let outputs = solution.weights.ncols();
        let folded = design.fold(&design.flatten(solution.weights.view()), outputs).into_owned();
        solution.weights = design.stored().unflatten(folded, outputs);
    }
    let design = design.stored().clone();
    let temperature =
        evidence.as_ref().map_or(plan.search.given_temperature(setting.loss), |evidence| evidence.best.temperature);
    Tempering::new(context, solution.weights.ncols()).apply_to_solution(temperature, &mut solution);
    Ok(Fitted { features, input_indices, design, terms, temperature, setting, solution, evidence })
}

/// Drops the inputs that no encoder reads, so that predictions need not send them. Also returns the indices of the rest.
fn without_unused_inputs(context: TrainingContext, mut encoders: Vec<Encoder>) -> (Features, Vec<usize>) {
    let mut is_kept: Vec<bool> = context.plan.features.inputs.iter().map(|input| input.is_required).collect();
    encoders.iter().flat_map(Encoder::inputs).for_each(|input| is_kept[input] = true);
    let kept: Vec<usize> = (0..is_kept.len()).filter(|&input| is_kept[input]).collect();
    let mut new_indices = vec![0; is_kept.len()];
    kept.iter().enumerate().for_each(|(new, &old)| new_indices[old] = new);
    encoders.iter_mut().for_each(|encoder| encoder.renumber(&new_indices));
    let inputs = kept.iter().map(|&input| context.prepared.inputs[input].clone()).collect();
    (Features { inputs, encoders }, kept)
}
