//! A trained model: how it scores rows, explains them, and is stored.

mod batch;
mod card;
mod classes;
mod conventions;
pub mod drift;
pub mod evaluate;
mod explain;
pub mod file;
mod head;
mod keys;
pub mod log;
mod mistakes;
pub(crate) mod overlap;
mod predict;
mod profile;
mod raw;
mod recorder;
mod records;
mod row;
mod score;
mod segments;
mod warnings;

use std::sync::Mutex;

use hashbrown::{HashMap, HashSet};
use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

pub use self::card::{Card, Coefficient, DecisionReport, Importance, InputInfo, ModelMetrics, RecordedSpec, Trial};
pub use self::classes::{Classes, LabelType, number_value, spell};
pub(crate) use self::conventions::options_for_stored;
use self::drift::{DriftProfile, EffectSlots};
pub use self::explain::{Contribution, Explanation};
pub use self::head::{Calibration, Head, Rule, Verdict};
use self::keys::Keys;
pub use self::mistakes::Mistake;
use self::overlap::TrainingSample;
pub use self::predict::{Predictions, Rows, Scorer};
pub use self::profile::EffectProfile;
pub use self::raw::RawWeights;
pub use self::recorder::{Recorded, Recorder, Sampling};
pub use self::row::{PredictOptions, Scored, cell_value};
use self::score::Layout;
pub use self::segments::Segment;
use crate::error::{Result, ensure};
use crate::features::Features;
use crate::table::{Kind, ParseOptions};

/// All of a model but its weights. This is its stored form, so a field may be added but never renamed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub card: Card,
    pub classes: Classes,
    pub features: Features,
    pub head: Head,
    /// With an `image_shape`, the feature of each value of the image in row-major order.
    pub pixels: Option<Vec<Option<u32>>>,
    /// How the training file spelt its column of row weights, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight_options: Option<ParseOptions>,
    /// One entry for each of the features' effects. Formats before the third have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Vec<EffectProfile>>,
    /// Models from before release 0.6.0 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift_profile: Option<DriftProfile>,
}

impl Definition {
    /// Checks that the parts fit each other and the weights, so that using them cannot panic.
    /// No limit on what a job may ask for applies here, since a model outlives the limits of its day.
    fn check(&self, weights: ArrayView2<f32>) -> Result<()> {
        let Self { card, classes, features, head, pixels, profile, drift_profile, .. } = self;
        features.check()?;
        head.check(classes.len(), weights.ncols())?;
        let has_own_classes = classes.is_consistent() && card.classes == classes.labels;
        ensure!(has_own_classes, InvalidFile, "the model's classes do not agree");
        ensure!(
            weights.nrows() == features.width() + 1,
            InvalidFile,
            "the model has {} features but {} rows of weights",
            features.width(),
            weights.nrows()
        );
        let is_finite = weights.iter().fold(true, |all, weight| all & weight.is_finite());
        ensure!(is_finite, InvalidFile, "a weight is not finite");

        let described = card.inputs.iter().map(|input| (&input.name, input.kind));
        let has_own_inputs = described.eq(features.inputs.iter().map(|input| (&input.name, input.kind)));
        ensure!(has_own_inputs, InvalidFile, "the model's inputs do not agree");
        let names: HashSet<&String> = features.inputs.iter().map(|input| &input.name).collect();
        ensure!(names.len() == features.inputs.len(), InvalidFile, "two of the model's inputs have the same name");

        let suits_effects = |profile: &Vec<EffectProfile>| {
            let effects = features.effects();
            profile.len() == effects.len()
                && profile.iter().zip(&effects).all(|(own, effect)| own.suits(effect, weights.ncols()))
        };
        ensure!(
            profile.as_ref().is_none_or(suits_effects)
                && drift_profile.as_ref().is_none_or(|profile| profile.suits(features, weights.ncols())),
            InvalidFile,
            "the model's profile does not fit its features"
        );

        let is_image = |(pixels, shape): (&Vec<Option<u32>>, &Vec<usize>)| {
            let values = shape.iter().try_fold(1usize, |values, &length| values.checked_mul(length));
            matches!(shape.len(), 2 | 3)
                && !pixels.is_empty()
                && values == Some(pixels.len())
                && pixels.iter().flatten().all(|&feature| (feature as usize) < weights.nrows())
        };
        let has_own_pixels =
            pixels.is_none() || pixels.as_ref().zip(card.spec.image_shape.as_ref()).is_some_and(is_image);
        ensure!(has_own_pixels, InvalidFile, "the model's pixels do not fit its `image_shape`");
        Ok(())
    }
}

pub struct Model {
    definition: Definition,
    /// It has a column for each output, and a row for each feature. The last row holds the biases.
    weights: Array2<f32>,
    training_sample: TrainingSample,
    mistakes: Option<Vec<Mistake>>,
    layout: Layout,
    effect_slots: EffectSlots,
    keys: Keys,
    /// The distances between outputs' weights that have been asked for so far.
    norms: Mutex<HashMap<(usize, Option<usize>), f64>>,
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
        definition.check(weights.view())?;
        let inputs = definition.features.inputs.iter().enumerate();
        let effect_slots = |profile| EffectSlots::new(&definition.features, profile);
        Ok(Self {
            effect_slots: definition.drift_profile.as_ref().map(effect_slots).unwrap_or_default(),
            mistakes: None,
            keys: Keys::new(inputs.map(|(slot, input)| (input.name.as_str(), slot, input.kind == Kind::Sparse))),
            layout: Layout::new(&definition.features),
            weights: if weights.is_standard_layout() { weights } else { weights.as_standard_layout().into_owned() },
            definition,
            training_sample: TrainingSample::default(),
            norms: Mutex::default(),
        })
    }

    /// Adds what a stored model keeps of single training rows, and an exported one does not.
    pub(crate) fn with_training_rows(self, training_sample: TrainingSample, mistakes: Option<Vec<Mistake>>) -> Self {
        Self { training_sample, mistakes, ..self }
    }

    /// Validation's worst predictions, the worst first. A model that was exported, or never validated, has none.
    pub fn mistakes(&self) -> Option<&[Mistake]> {
        self.mistakes.as_deref()
    }

    /// It has a column for each output, and a row for each encoded feature. The last row holds the biases.
    pub fn weights(&self) -> ArrayView2<'_, f32> {
        self.weights.view()
    }

    /// The number of scores that a row gets: one for each class, or a single one for two classes.
    pub fn outputs(&self) -> usize {
        self.weights.ncols()
    }

    /// The class that an output scores.
    pub fn class_of(&self, output: usize) -> usize {
        if self.outputs() == 1 { self.head.positive.unwrap_or(1) } else { output }
    }

    /// The output that scores a class, and its sign. With one output, each class's score is the other's negative.
    pub fn output_and_sign(&self, class: usize) -> (usize, f64) {
        if self.outputs() > 1 { (class, 1.0) } else { (0, if class == self.class_of(0) { 1.0 } else { -1.0 }) }
    }

    /// A tensor has no null, so a model that abstains answers in text, and with an empty one.
    pub fn tensor_label_type(&self) -> LabelType {
        if self.head.min_confidence.is_some() { LabelType::Text } else { self.classes.label_type() }
    }

    pub fn input_names(&self) -> Vec<String> {
        self.features.inputs.iter().map(|input| input.name.clone()).collect()
    }
}
