//! The posted spec with every choice filled in. Posted again, it gives the same model.

use crate::features::{Encoder, Unit};
use crate::solve::Solver;
use crate::spec::{Auto, Choices, Spec, TimeFeature, WhichColumns};
use crate::table::Kind;
use crate::train::fit::TrainingContext;
use crate::train::plan::{Extra, TimePart};
use crate::train::refit::Fitted;

pub fn resolve(context: TrainingContext, fitted: &Fitted, time_parts: &[(usize, TimePart)]) -> Spec {
    let plan = context.plan;
    let settings = context.solver_options(&fitted.design);
    let setting = fitted.setting;
    let has_bins = fitted.features.encoders.iter().any(|encoder| matches!(encoder, Encoder::Bins(_)))
        || plan.features.inputs.iter().any(|input| input.kind == Kind::Number && input.extra == Extra::Yes);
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
        bins: Some(Auto::Given(if has_bins { plan.features.bins } else { 0 })),
        char_ngrams: Some(Auto::Given(character_ngrams(fitted))),
        punctuation: Some(plan.features.punctuation),
        clip: Some(plan.features.clips),
        time_features: Some(time_features(context, time_parts)).filter(|times| !times.is_empty()),
        solver: Some(plan.solver.kind),
        tolerance: Some(settings.tolerance),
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
