//! The checks on a spec that need no data.

use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};

use super::{Auto, ClassWeight, Costs, Decision, SolverKind, Spec, Validation, ValidationMethod};
use crate::error::{Result, bail, ensure, quoted};

const MAX_INTERACTIONS: usize = 256;
const BETWEEN_0_AND_1: (Bound<f64>, Bound<f64>) = (Bound::Excluded(0.0), Bound::Excluded(1.0));
const UP_TO_1: (Bound<f64>, Bound<f64>) = (Bound::Excluded(0.0), Bound::Included(1.0));

fn in_range<T: PartialOrd + Debug>(
    field: &str,
    values: impl IntoIterator<Item = T>,
    range: impl RangeBounds<T>,
) -> Result<()> {
    let Some(value) = values.into_iter().find(|value| !range.contains(value)) else { return Ok(()) };
    let side = |bound: Bound<&T>, closed: &str, open: &str| match bound {
        Bound::Included(limit) => Some(format!("{closed} {limit:?}")),
        Bound::Excluded(limit) => Some(format!("{open} {limit:?}")),
        Bound::Unbounded => None,
    };
    let sides: Vec<_> = [side(range.start_bound(), "at least", "above"), side(range.end_bound(), "at most", "below")]
        .into_iter()
        .flatten()
        .collect();
    bail!(InvalidSpec, "`{field}` must be {}, not {value:?}", sides.join(" and "))
}

/// Checks the name of a model or an alias.
pub fn check_name(field: &str, name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
    let is_valid =
        name.len() <= 100 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.bytes().all(is_allowed);
    ensure!(
        is_valid,
        InvalidSpec,
        "`{field}`: {} must be up to 100 ASCII letters, digits, `-`, `_` and `.`, starting with a letter or digit",
        quoted(name)
    );
    ensure!(!["import", "compare", "latest"].contains(&name), InvalidSpec, "`{field}`: the name `{name}` is reserved");
    Ok(())
}

impl Spec {
    pub fn check(&self) -> Result<()> {
        self.model.iter().try_for_each(|name| check_name("model", name))?;
        ensure!(
            self.features.as_ref().is_none_or(|names| !names.is_empty()),
            InvalidSpec,
            "`features` must name a column"
        );
        in_range("strength", self.strengths().unwrap_or_default().iter().copied(), 0.0..=1e12)?;
        in_range("l1_ratio", self.l1_ratios(), 0.0..=1.0)?;
        in_range("margin", self.margin, 1e-6..=1e6)?;
        in_range("tolerance", self.tolerance, BETWEEN_0_AND_1)?;
        in_range("max_iterations", self.max_iterations, 1..=10_000_000)?;
        in_range("bins", self.bins.as_ref().and_then(Auto::given).copied(), 0..=256)?;
        in_range("min_level_count", self.min_level_count, 1..)?;
        if let Some(ClassWeight::Given(weights)) = &self.class_weight {
            in_range("class_weight", weights.values().copied(), 1e-12..=1e12)?;
        }
        let has_hinge = self.losses().iter().any(|loss| loss.has_margin());
        ensure!(
            self.margin.is_none() || has_hinge,
            InvalidSpec,
            "`margin` goes with the losses `hinge` and `squared_hinge`"
        );
        for cross in self.crosses.iter().flatten() {
            ensure!((2..=4).contains(&cross.len()), InvalidSpec, "`crosses`: each must name 2 to 4 columns");
        }
        self.check_terms()?;
        self.check_solver()?;
        self.check_image()?;
        self.validation.iter().try_for_each(check_validation)?;
        self.decision.iter().try_for_each(check_decision)?;
        if self.validation_method() == ValidationMethod::None {
            self.check_needs_no_validation("`validation` is `none`")?;
        }
        Ok(())
    }

    /// Refuses whatever needs validation rows. `why` ends the message, and says why there are none.
    pub fn check_needs_no_validation(&self, why: &str) -> Result<()> {
        let lists = [
            ("strength", self.strengths().map_or(1, <[_]>::len)),
            ("l1_ratio", self.l1_ratios().len()),
            ("loss", self.losses().len()),
        ];
        if let Some((field, _)) = lists.into_iter().find(|&(_, length)| length > 1) {
            bail!(InvalidSpec, "a list for `{field}` is searched by validation, but {why}");
        }
        let finds_interactions = self.terms.is_none() && matches!(self.interactions, Some(Auto::Given(1..)));
        ensure!(!finds_interactions, InvalidSpec, "`interactions` are chosen by validation, but {why}");
        if let Some(decision) = &self.decision {
            ensure!(
                !decision.needs_validation(),
                InvalidSpec,
                "this `decision` is chosen on validation rows, but {why}"
            );
            let has_probabilities = decision.rules().is_empty() || self.losses()[0].is_likelihood();
            ensure!(
                has_probabilities,
                InvalidSpec,
                "`decision` needs probabilities, which this loss gets from validation rows, but {why}"
            );
        }
        Ok(())
    }

    fn check_terms(&self) -> Result<()> {
        in_range("interactions", self.interactions.as_ref().and_then(Auto::given).copied(), 0..=MAX_INTERACTIONS)?;
        in_range("temperature", self.temperature, 0.01..=100.0)?;
        let terms = self.terms.as_deref().unwrap_or_default();
        for term in terms {
            ensure!((1..=3).contains(&term.columns.len()), InvalidSpec, "`terms`: each must name 1 to 3 columns");
            in_range("terms", [term.scale, term.curve, term.spikes].into_iter().flatten(), 0.0..=1e6)?;
            let is_apt = term.columns.len() == 1 || term.curve.or(term.spikes).is_none();
            ensure!(is_apt, InvalidSpec, "`terms`: `curve` and `spikes` are for one column, not for an interaction");
        }
        let tables = terms.iter().filter(|term| term.columns.len() > 1).count();
        ensure!(tables <= MAX_INTERACTIONS, InvalidSpec, "`terms` may have at most {MAX_INTERACTIONS} interactions");
        let has_interactions = matches!(self.interactions, Some(Auto::Auto | Auto::Given(1..)));
        let has_monotone = self.monotone.as_ref().is_some_and(|columns| !columns.is_empty());
        let fields = [
            ("monotone", has_monotone),
            ("interactions", has_interactions && self.terms.is_none()),
            ("terms", !terms.is_empty()),
            ("contrast", self.contrast == Some(true)),
        ];
        if let Some((field, _)) = fields.into_iter().find(|&(_, is_set)| is_set && self.solver().is_first_order()) {
            bail!(InvalidSpec, "`{field}` needs the `auto` solver, with no mini-batch regulariser");
        }
        let is_penalised = self.strengths().is_none_or(|strengths| strengths.iter().all(|&strength| strength > 0.0));
        ensure!(
            is_penalised || terms.is_empty(),
            InvalidSpec,
            "`terms` share out a penalty, so they need a `strength` above 0; leave them out, and `interactions` too"
        );
        ensure!(
            is_penalised || !has_interactions,
            InvalidSpec,
            "`interactions` need a `strength` above 0 to keep them smooth; name them in `crosses` instead"
        );
        Ok(())
    }

    fn check_solver(&self) -> Result<()> {
        in_range("learning_rate", self.learning_rate, (Bound::Excluded(0.0), Bound::Included(1e30)))?;
        in_range("epochs", self.epochs, 1..=10_000_000)?;
        in_range("batch_size", self.batch_size, if self.batch_norm == Some(true) { 2.. } else { 1.. })?;
        in_range("momentum", self.momentum, 0.0..1.0)?;
        in_range("dropout", self.dropout, 0.0..1.0)?;
        in_range("mixup", self.mixup, 0.0..=1e6)?;
        if let (Some(field), Some(SolverKind::Gd | SolverKind::Online)) = (self.regulariser(), self.solver) {
            bail!(InvalidSpec, "`{field}` acts on mini-batches, so `solver` must be `sgd` or left out");
        }
        ensure!(
            self.batch_norm != Some(true) || self.has_bias(),
            InvalidSpec,
            "`batch_norm` shifts the scores, so it needs `bias`"
        );
        let solver = self.solver();
        if let (SolverKind::Online, Some(obstacle)) = (solver, self.obstacle_to_online()) {
            bail!(InvalidSpec, "the `online` solver cannot take {obstacle}; set `solver` to `auto`");
        }
        let settings = [
            ("learning_rate", self.learning_rate.is_some(), solver.is_first_order(), "`gd` or `sgd`"),
            ("epochs", self.epochs.is_some(), solver.is_first_order(), "`gd` or `sgd`"),
            ("batch_size", self.batch_size.is_some(), solver == SolverKind::Sgd, "`sgd`"),
            ("momentum", self.momentum.is_some_and(|momentum| momentum > 0.0), solver == SolverKind::Sgd, "`sgd`"),
        ];
        for (field, is_set, is_used, solvers) in settings {
            ensure!(
                !is_set || is_used,
                InvalidSpec,
                "`{field}` would have no effect: it needs `solver` to be {solvers}"
            );
        }
        Ok(())
    }

    fn check_image(&self) -> Result<()> {
        let cutout = self.cutout.filter(|&side| side > 0);
        let Some(shape) = &self.image_shape else {
            ensure!(cutout.is_none(), InvalidSpec, "`cutout` needs an `image_shape`");
            return Ok(());
        };
        ensure!(
            matches!(shape.len(), 2 | 3),
            InvalidSpec,
            "`image_shape` must be [height, width] or [height, width, channels]"
        );
        in_range("image_shape", shape.iter().copied(), 1..=4096)?;
        in_range("cutout", cutout, 1..=shape[0].min(shape[1]))
    }
}

fn check_validation(validation: &Validation) -> Result<()> {
    use ValidationMethod::{Auto, Cv, Dataset, Holdout, Time};
    in_range("validation.folds", validation.folds, 2..=100)?;
    in_range("validation.fraction", validation.fraction, BETWEEN_0_AND_1)?;
    let method = validation.method();
    let fields = [
        ("folds", validation.folds.is_some(), &[Cv][..], "`cv`"),
        ("group", validation.group.is_some(), &[Auto, Cv, Holdout], "`cv` or `holdout`"),
        ("fraction", validation.fraction.is_some(), &[Holdout, Time], "`holdout` or `time`"),
        ("column", validation.column.is_some(), &[Time], "`time`"),
        ("id", validation.id.is_some(), &[Dataset], "`dataset`"),
    ];
    for (field, is_set, methods, names) in fields {
        ensure!(!is_set || methods.contains(&method), InvalidSpec, "`validation.{field}` goes with the method {names}");
        ensure!(
            is_set || field == "folds" || methods != [method],
            InvalidSpec,
            "the validation method {names} needs `validation.{field}`"
        );
    }
    Ok(())
}

fn check_decision(decision: &Decision) -> Result<()> {
    if let [first, second, ..] = decision.rules()[..] {
        bail!(InvalidSpec, "`decision` takes one rule, but has `{first}` and `{second}`");
    }
    in_range("decision.threshold", decision.threshold, BETWEEN_0_AND_1)?;
    in_range("decision.min_precision", decision.min_precision, UP_TO_1)?;
    in_range("decision.min_recall", decision.min_recall, UP_TO_1)?;
    in_range("decision.abstain", decision.abstain, UP_TO_1)?;
    match &decision.costs {
        Some(Costs::Errors { false_positive, false_negative }) => {
            in_range("decision.costs", [*false_positive, *false_negative], 1e-12..=1e12)
        }
        Some(Costs::Matrix(rows)) => {
            in_range("decision.costs", rows.values().flat_map(|row| row.values().copied()), -1e12..=1e12)
        }
        None => Ok(()),
    }
}
