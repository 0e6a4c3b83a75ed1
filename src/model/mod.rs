//! A trained model: how it scores rows, explains them, and is stored.

mod card;
mod classes;
pub mod evaluate;
mod explain;
pub mod file;
mod head;
mod raw;
mod records;
mod scoring;

use std::sync::Mutex;

use hashbrown::HashMap;
use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

pub use self::card::{Card, Coefficient, DecisionReport, Importance, InputInfo, ModelMetrics, Trial};
pub use self::classes::{Classes, LabelType, number_value, spell};
pub use self::explain::{Contribution, Explanation};
pub use self::head::{Calibration, Head, Rule, Verdict};
pub use self::raw::RawWeights;
pub use self::scoring::{PredictOptions, Rows, Scored, Scorer, Warnings, cell_value};
use crate::error::{Result, ensure};
use crate::features::{Features, Value};
use crate::formats::json::Wanted;
use crate::table::Kind;

/// All of a model but its weights.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub card: Card,
    pub classes: Classes,
    pub features: Features,
    pub head: Head,
    /// With an `image_shape`, the feature of each value of the image in row-major order.
    pub pixels: Option<Vec<Option<u32>>>,
}

pub struct Model {
    definition: Definition,
    /// One column an output; one row a feature, and last the biases.
    weights: Array2<f32>,
    /// The first feature of each encoder.
    starts: Vec<usize>,
    /// What each key of a JSON row is for.
    keys: records::Keys,
    /// The distances between outputs' weights that have been asked for.
    norms: Mutex<HashMap<(usize, usize), f64>>,
}

impl std::ops::Deref for Model {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.definition
    }
}

impl Model {
    /// Checks that the parts fit together, since they may come from a file.
    pub fn new(definition: Definition, weights: Array2<f32>) -> Result<Self> {
        let Definition { card, classes, features, head, pixels } = &definition;
        features.check()?;
        head.check(classes.len(), weights.ncols())?;
        ensure!(
            classes.is_consistent() && card.classes == classes.labels,
            InvalidFile,
            "the model's classes do not agree"
        );
        ensure!(
            weights.nrows() == features.width() + 1,
            InvalidFile,
            "the model has {} features but {} rows of weights",
            features.width(),
            weights.nrows()
        );
        ensure!(
            weights.iter().fold(true, |all, weight| all & weight.is_finite()),
            InvalidFile,
            "a weight is not finite"
        );
        card.spec.check()?;
        let described = card.inputs.iter().map(|input| (&input.name, input.kind));
        ensure!(
            described.eq(features.inputs.iter().map(|input| (&input.name, input.kind))),
            InvalidFile,
            "the model's inputs do not agree"
        );
        let is_image = |(pixels, shape): (&Vec<Option<u32>>, &Vec<usize>)| {
            pixels.len() == shape.iter().product::<usize>()
                && pixels.iter().flatten().all(|&feature| (feature as usize) < weights.nrows())
        };
        ensure!(
            pixels.is_none() || pixels.as_ref().zip(card.spec.image_shape.as_ref()).is_some_and(is_image),
            InvalidFile,
            "the model's pixels do not fit its `image_shape`"
        );

        let names = features.inputs.iter().map(|input| &input.name).collect::<hashbrown::HashSet<_>>().len();
        ensure!(names == features.inputs.len(), InvalidFile, "two of the model's inputs have the same name");
        let wanted = |slot, kind| if kind == Kind::Sparse { Wanted::Sparse(slot) } else { Wanted::Cell(slot) };
        let keys = records::keys(
            features.inputs.iter().enumerate().map(|(slot, input)| (input.name.as_str(), wanted(slot, input.kind))),
        );
        let starts = features.spans().map(|(_, start)| start).collect();
        let weights = if weights.is_standard_layout() { weights } else { weights.as_standard_layout().into_owned() };
        Ok(Self { definition, weights, starts, keys, norms: Mutex::default() })
    }

    /// One column an output; one row an encoded feature, and last the biases.
    pub fn weights(&self) -> ArrayView2<'_, f32> {
        self.weights.view()
    }

    pub fn outputs(&self) -> usize {
        self.weights.ncols()
    }

    /// The class that an output scores.
    pub fn class_of(&self, output: usize) -> usize {
        if self.outputs() == 1 { self.head.positive.unwrap_or(1) } else { output }
    }

    /// A tensor has no null, so a model that abstains answers in text, and with an empty one.
    pub fn tensor_label_type(&self) -> LabelType {
        if self.head.min_confidence.is_some() { LabelType::Text } else { self.classes.label_type() }
    }

    pub fn input_names(&self) -> Vec<String> {
        self.features.inputs.iter().map(|input| input.name.clone()).collect()
    }

    /// Writes a row's score for each output. Every prediction and evaluation goes through here.
    #[inline]
    pub fn score<'v>(&self, value: impl Fn(usize) -> Value<'v> + Copy, scores: &mut [f64]) {
        let (weights, outputs) = (self.weights.as_slice().expect("standard layout"), scores.len());
        scores.iter_mut().zip(&weights[weights.len() - outputs..]).for_each(|(score, &bias)| *score = bias.into());
        let encoders = self.features.encoders.iter().zip(&self.starts);
        if let [score] = scores {
            let mut sum = *score;
            encoders.for_each(|(encoder, start)| {
                encoder.encode(value, |feature, x| sum += x * f64::from(weights[start + feature]))
            });
            return *score = sum;
        }
        crate::linalg::vectorised(
            #[inline(always)]
            || {
                for (encoder, start) in encoders {
                    encoder.encode(
                        value,
                        #[inline(always)]
                        |feature, x| {
                            scores
                                .iter_mut()
                                .zip(&weights[(start + feature) * outputs..])
                                .for_each(|(score, &weight)| *score += x * f64::from(weight));
                        },
                    );
                }
            },
        );
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let names = self
            .features
            .encoders
            .iter()
            .map(|encoder| if let crate::features::Encoder::Text(text) = encoder { text.terms.len() } else { 0 });
        let levels = self.features.inputs.iter().map(|input| input.levels.len() + 4).sum::<usize>();
        let classes = self.classes.len();
        32_768
            + 4 * self.weights.len()
            + 80 * names.sum::<usize>()
            + 160 * levels
            + classes * (400 + 16 * classes.min(500))
    }
}
