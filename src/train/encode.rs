//! Fits the encoders that do not see the target. They are fitted once, on all labelled rows, and shared by every fold.

use std::sync::Arc;

use rayon::prelude::*;

use super::candidate::FeatureGroup;
use super::fit::TrainingContext;
use super::plan::{Extra, FeaturePlan, TimePart};
use crate::error::{Error, Result, ensure, quoted};
use crate::features::{
    Aspect, Bins, Encoder, Factor, FeatureBlock, Number, NumberSummary, OneHot, Outliers, Pooling, Sparse, Text,
    TextOptions, Unit, Vector, quantiles,
};
use crate::linalg::Block;
use crate::table::Kind;

/// Within a cross, a number is cut into this many ranges.
const CROSSED_RANGES: usize = 8;

impl<'a> TrainingContext<'a> {
    fn features(self) -> &'a FeaturePlan {
        &self.plan.features
    }

    fn inputs(self) -> std::ops::Range<usize> {
        0..self.prepared.inputs.len()
    }

    /// The features that every candidate has, apart from those of times.
    pub fn base_features(self) -> Result<Vec<FeatureGroup>> {
        let of_input = |input: usize| {
            self.control.proceed()?;
            self.plain_encoders(input).map_err(|error| self.at_column(error, input))
        };
        let mut encoders: Vec<Encoder> =
            self.inputs().into_par_iter().map(of_input).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        for cross in &self.features().crosses {
            encoders.push(self.cross(cross)?);
        }
        let mut groups = self.shared(encoders)?;
        for input in self.inputs().filter(|&input| self.prepared.inputs[input].kind == Kind::Text) {
            groups.extend(self.text(input, Unit::Words)?);
        }
        groups.extend(self.extra_features(Extra::Yes)?);
        Ok(groups)
    }

    /// The bins and character n-grams of the inputs for which the plan says `wanted`.
    pub fn extra_features(self, wanted: Extra) -> Result<Vec<FeatureGroup>> {
        let inputs = self.inputs().filter(|&input| self.features().inputs[input].extra == wanted);
        let (numbers, texts): (Vec<usize>, Vec<usize>) =
            inputs.partition(|&input| self.prepared.inputs[input].kind == Kind::Number);
        let bins = |input: usize| {
            let range = self.prepared.inputs[input].range.filter(|_| self.features().clips);
            Bins::fit(input, &self.prepared.training_rows().numbers(input), self.features().bins, range)
                .map(Encoder::Bins)
        };
        let mut groups = self.shared(numbers.into_par_iter().filter_map(bins).collect())?;
        for input in texts {
            groups.extend(self.text(input, Unit::Characters)?);
        }
        Ok(groups)
    }

    /// The features of some parts of times. A part that does not vary has none.
    pub fn time_features(self, parts: &[(usize, TimePart)]) -> Result<Vec<FeatureGroup>> {
        let mut encoders = Vec::new();
        let mut bounded_trends = Vec::new();
        for &(input, part) in parts {
            match self.time_encoder(input, part).map_err(|error| self.at_column(error, input))? {
                Some(Encoder::Number(trend)) if part == TimePart::Trend && trend.bounds.is_some() => {
                    bounded_trends.push(trend)
                }
                encoder => encoders.extend(encoder),
            }
        }
        let mut groups = self.shared(encoders)?;
        groups.extend((!bounded_trends.is_empty()).then_some(FeatureGroup::Trends(bounded_trends)));
        Ok(groups)
    }

    fn shared(self, encoders: Vec<Encoder>) -> Result<Vec<FeatureGroup>> {
        let blocks = FeatureBlock::encode(encoders, &self.prepared.frame, self.control)?;
        Ok(blocks.into_iter().map(|block| FeatureGroup::Shared(Arc::new(block))).collect())
    }

    fn at_column(self, error: Error, input: usize) -> Error {
        error.at(format_args!("column {}", quoted(&self.prepared.inputs[input].name)))
    }

    /// An input that does not vary gets none, unless the plan keeps it.
    fn plain_encoders(self, input: usize) -> Result<Vec<Encoder>> {
        let training = self.prepared.training_rows();
        let described = &self.prepared.inputs[input];
        let bounds = self.prepared.bounds[input];
        let keeps_constant = self.features().keeps_constant(input);
        let indicator = |has_missing: bool| has_missing.then_some(Encoder::Missing(input));
        Ok(match described.kind {
            Kind::Number | Kind::Datetime => {
                let summary = NumberSummary::of(&training.numbers(input), bounds);
                let is_kept = keeps_constant || !summary.is_constant() || summary.is_partly_missing();
                let is_time = self.features().inputs[input].time.is_some();
                let number = (is_kept && !is_time).then(|| Number::fit(input, &summary, self.features().scaling));
                let has_tails = self.features().has_tails && !is_time && self.monotone(input).is_none();
                let tails = has_tails.then(|| OneHot::of_tails(input, &self.prepared.tails[input])).flatten();
                let number = number.transpose()?.map(Encoder::Number);
                [number, indicator(summary.is_partly_missing()), tails.map(Encoder::OneHot)]
                    .into_iter()
                    .flatten()
                    .collect()
            }
            Kind::Boolean | Kind::Category => {
                let one_hot = self.one_hot(input, Aspect::Level(described.levels.len()), self.features().pooling);
                Vec::from_iter((keeps_constant || !one_hot.is_constant()).then_some(Encoder::OneHot(one_hot)))
            }
            Kind::Vector => {
                let has_missing = training.frame.parts.iter().any(|part| part.columns[input].has_missing_vectors());
                let vector = Vector::fit(training, input, described.width, self.features().scaling, bounds)?;
                [Encoder::Vector(vector)].into_iter().chain(indicator(has_missing)).collect()
            }
            Kind::Sparse => {
                vec![Encoder::Sparse(Sparse::fit(training, input, described.width, self.plan.target.outputs(), bounds))]
            }
            // A text's encoder comes with its own block.
            Kind::Text => Vec::new(),
        })
    }

    fn one_hot(self, input: usize, aspect: Aspect, pooling: Pooling) -> OneHot {
        OneHot::fit(self.prepared.training_rows(), vec![Factor { input, aspect }], pooling)
    }

    /// Returns nothing if no term is common enough.
    fn text(self, input: usize, unit: Unit) -> Result<Option<FeatureGroup>> {
        let FeaturePlan { punctuation, max_terms, .. } = *self.features();
        let options = TextOptions { unit, punctuation, max_terms };
        let (text, matrix) = Text::fit(self.prepared.training_rows(), input, options, self.control)?;
        let encoders = vec![Encoder::Text(text)];
        let block = match matrix {
            Some(matrix) => FeatureBlock { encoders, matrix: Arc::new(Block::Sparse(matrix)) },
            None => FeatureBlock::compute(encoders, &self.prepared.frame, self.control)?,
        };
        let group = if self.plan.terms.contrast { FeatureGroup::Contrasted } else { FeatureGroup::Shared };
        Ok((block.width() > 0).then(|| group(Arc::new(block))))
    }

    fn time_encoder(self, input: usize, part: TimePart) -> Result<Option<Encoder>> {
        let training = self.prepared.training_rows();
        let calendar = |aspect: Aspect| {
            let one_hot = self.one_hot(input, aspect, Pooling { min_count: Some(1), ..self.features().pooling });
            Ok((!one_hot.is_constant()).then_some(Encoder::OneHot(one_hot)))
        };
        let (summary, since) = match part {
            TimePart::Month => return calendar(Aspect::Month),
            TimePart::Weekday => return calendar(Aspect::Weekday),
            TimePart::Hour => return calendar(Aspect::Hour),
            TimePart::Trend => (NumberSummary::of(&training.numbers(input), self.prepared.bounds[input]), None),
            TimePart::Since(start) => {
                let spans = training.numbers(input).minus(&training.numbers(start));
                let outliers = self.features().clips.then(|| Outliers::find(&spans)).flatten();
                (NumberSummary::of(&spans, outliers.map(|outliers| outliers.inliers)), Some(start))
            }
        };
        let number = Number { since, ..Number::fit(input, &summary, self.features().scaling)? };
        Ok((self.features().keeps_constant(input) || !summary.is_constant()).then_some(Encoder::Number(number)))
    }

    fn cross(self, parts: &[(usize, Option<Aspect>)]) -> Result<Encoder> {
        let training = self.prepared.training_rows();
        let factor = |(input, aspect): &(usize, Option<Aspect>)| {
            let described = &self.prepared.inputs[*input];
            let aspect = aspect.clone().unwrap_or_else(|| match described.kind.has_levels() {
                true => Aspect::Level(described.levels.len()),
                false => {
                    let cuts = quantiles(&training.numbers(*input), CROSSED_RANGES);
                    Aspect::Range(cuts.into_iter().skip(1).take(CROSSED_RANGES - 1).collect())
                }
            });
            Factor { input: *input, aspect }
        };
        let factors: Vec<Factor> = parts.iter().map(factor).collect();
        let is_countable = OneHot::possible_states(&factors).is_some();
        ensure!(is_countable, InvalidSpec, "`crosses`: a cross has too many combinations to count");
        Ok(Encoder::OneHot(OneHot::fit(training, factors, self.features().pooling)))
    }
}
