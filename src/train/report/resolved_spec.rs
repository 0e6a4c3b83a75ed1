//! The posted spec with every choice filled in. Posted again, it gives the same model.

use indexmap::IndexMap;

use crate::features::{Encoder, Unit};
use crate::solve::Solver;
use crate::spec::{Auto, Choices, SolverKind, Spec, TermScales, TimeFeature, WhichColumns};
use crate::table::Kind;
use crate::train::fit::TrainingContext;
use crate::train::plan::{CALENDAR_PARTS, Extra, Term, TermKind, TimePart, Variable};
use crate::train::refit::Fitted;

pub fn resolve(context: TrainingContext, fitted: &Fitted, time_parts: &[(usize, TimePart)]) -> Spec {
    let plan = context.plan;
    let settings = context.solver_options(&fitted.design);
    let setting = fitted.setting;
    let has_bins = fitted.features.encoders.iter().any(|encoder| matches!(encoder, Encoder::Bins(_)))
        || plan.features.inputs.iter().any(|input| input.kind == Kind::Number && input.extra == Extra::Yes);
    let bins = match fitted.terms.iter().any(Term::is_curve) {
        true => plan.terms.bins,
        false if has_bins => plan.features.bins,
        false => 0,
    };
    let validation = fitted.evidence.as_ref().map_or(&plan.validation.description, |evidence| &evidence.description);
    let mut spec = Spec {
        target: plan.table.columns[plan.target.column].name.clone(),
        weight: plan.target.weight_column.map(|column| plan.table.columns[column].name.clone()),
        positive: plan.target.positive.map(|positive| plan.target.classes.labels[positive].clone()),
        loss: Some(Choices(vec![setting.loss])),
        margin: setting.loss.has_margin().then_some(plan.solver.margin),
        strength: Some(Auto::Given(Choices(vec![setting.strength]))),
        l1_ratio: Some(Choices(vec![setting.l1_ratio])),
        metric: Some(plan.search.metric),
        bias: Some(plan.features.scaling.has_bias),
        standardize: Some(plan.posted.standardizes()),
        bins: Some(Auto::Given(bins)),
        interactions: Some(Auto::Given(fitted.terms.iter().filter(|term| term.is_table()).count())),
        terms: Some(term_scales(context, &fitted.terms)).filter(|terms| !terms.is_empty()),
        contrast: Some(plan.terms.contrast),
        temperature: Some(fitted.temperature).filter(|&temperature| temperature != 1.0),
        char_ngrams: Some(Auto::Given(character_ngrams(fitted))),
        punctuation: Some(plan.features.punctuation),
        clip: Some(plan.features.clips),
        time_features: Some(time_features(context, time_parts)).filter(|times| !times.is_empty()),
        solver: Some(plan.solver.kind),
        // With a tolerance, the `online` solver would go on.
        tolerance: Some(settings.tolerance)
            .filter(|_| plan.solver.kind != SolverKind::Online || plan.solver.is_tolerance_given),
        max_iterations: Some(settings.max_iterations),
        seed: Some(plan.solver.seed),
        validation: Some(validation.clone()),
        ..plan.posted.clone()
    };
    if let Solver::Sgd(sgd) = settings.solver {
        (spec.epochs, spec.batch_size, spec.momentum) = (Some(sgd.epochs), Some(sgd.batch_size), Some(sgd.momentum));
    }
    spec
}

/// One entry for each column, and one for each interaction.
fn term_scales(context: TrainingContext, terms: &[Term]) -> Vec<TermScales> {
    let name = |&Variable { input, part }: &Variable| {
        let suffix = CALENDAR_PARTS.into_iter().find(|&(_, own)| Some(own) == part).map_or("", |(suffix, _)| suffix);
        format!("{}{suffix}", context.prepared.inputs[input].name)
    };
    let mut entries = IndexMap::<Vec<Variable>, TermScales>::new();
    for Term { kind, scale } in terms {
        let variables = match *kind {
            TermKind::Plain(input) | TermKind::Curve(input) | TermKind::Spikes(input) => {
                vec![Variable { input, part: None }]
            }
            TermKind::Table(ref variables) => variables.clone(),
        };
        let columns = variables.iter().map(name).collect();
        let entry = entries.entry(variables).or_insert(TermScales { columns, ..TermScales::default() });
        match kind {
            TermKind::Plain(_) | TermKind::Table(_) => entry.scale = Some(*scale),
            TermKind::Curve(_) => entry.curve = Some(*scale),
            TermKind::Spikes(_) => entry.spikes = Some(*scale),
        }
    }
    entries.into_values().collect()
}

fn character_ngrams(fitted: &Fitted) -> WhichColumns {
    let inputs = &fitted.features.inputs;
    let with_characters = fitted.features.encoders.iter().filter_map(|encoder| match encoder {
        Encoder::Text(text) if text.unit == Unit::Characters => Some(inputs[text.input].name.clone()),
        _ => None,
    });
    let names: Vec<String> = with_characters.collect();
    let texts = inputs.iter().filter(|input| input.kind == Kind::Text).count();
    if names.is_empty() || names.len() == texts {
        WhichColumns::All(!names.is_empty())
    } else {
        WhichColumns::Listed(names)
    }
}

fn time_features(
    context: TrainingContext,
    parts: &[(usize, TimePart)],
) -> std::collections::BTreeMap<String, Vec<TimeFeature>> {
    let name = |input: usize| context.prepared.inputs[input].name.clone();
    let feature = |&(_, part): &(usize, TimePart)| match part {
        TimePart::Trend => TimeFeature::Trend,
        TimePart::Month => TimeFeature::Month,
        TimePart::Weekday => TimeFeature::Weekday,
        TimePart::Hour => TimeFeature::Hour,
        TimePart::Since(start) => TimeFeature::Since(name(start)),
    };
    let inputs = &context.plan.features.inputs;
    let times = (0..inputs.len()).filter(|&input| inputs[input].time.is_some());
    times.map(|input| (name(input), parts.iter().filter(|part| part.0 == input).map(feature).collect())).collect()
}
