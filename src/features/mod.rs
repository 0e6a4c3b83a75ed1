//! From a table's columns to features.
//!
//! An [`Input`] turns a cell into a [`Value`], and an [`Encoder`] turns a row's values into features. Training reads
//! each column once into a [`Frame`], and encodes that into the [`FeatureBlock`]s of a design matrix. Predictions go
//! through the same inputs and encoders, one row at a time.

mod bins;
mod block;
mod effect;
mod encoder;
mod fingerprint;
mod frame;
mod input;
mod interval;
mod number;
mod one_hot;
mod outliers;
mod text;
mod value;
mod vector;
mod weighted_numbers;

use serde::{Deserialize, Serialize};

pub use self::bins::{Bins, QUANTILE_ROWS, quantiles, quantiles_of_distinct};
pub use self::block::FeatureBlock;
pub use self::effect::{Domain, Effect};
pub use self::encoder::Encoder;
pub use self::fingerprint::{combine_fingerprints, row_fingerprint, row_fingerprints};
pub use self::frame::{Frame, FrameColumn, TrainingRows};
pub use self::input::Input;
pub use self::interval::Interval;
pub use self::number::{Affine, Number, NumberSummary, Scaling};
pub use self::one_hot::{Aspect, Factor, OneHot, Pooling};
pub use self::outliers::{Outliers, Tails, round_between};
pub use self::text::{TermUsage, Text, TextOptions, Unit};
pub use self::value::{OwnedValue, Value};
pub use self::vector::{Sparse, Vector, VectorNorms};
pub use self::weighted_numbers::WeightedNumbers;
use crate::error::{Result, ensure};

/// A model's inputs and fitted encoders. The encoders' features lie side by side.
#[derive(Clone, Serialize, Deserialize)]
pub struct Features {
    pub inputs: Vec<Input>,
    pub encoders: Vec<Encoder>,
}

impl Features {
    /// Builds the lookup tables that the first rows to be scored would build otherwise.
    pub fn build_lookups(&self) {
        for encoder in &self.encoders {
            match encoder {
                Encoder::OneHot(one_hot) => _ = one_hot.lookup(),
                Encoder::Text(text) => _ = text.index(),
                _ => {}
            }
        }
    }

    pub fn width(&self) -> usize {
        self.encoders.iter().map(Encoder::width).sum()
    }

    /// Each encoder with the index of its first feature.
    pub fn spans(&self) -> impl Iterator<Item = (&Encoder, usize)> + Clone {
        encoder::spans(&self.encoders)
    }

    /// Each feature as its encoder and its index within that encoder.
    pub fn each(&self) -> impl Iterator<Item = (&Encoder, usize)> + Clone {
        self.encoders.iter().flat_map(|encoder| (0..encoder.width()).map(move |feature| (encoder, feature)))
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.each().map(|(encoder, feature)| encoder.name(feature, &self.inputs))
    }

    /// Checks features that were read from a file, so that using them cannot panic.
    pub fn check(&self) -> Result<()> {
        for (index, encoder) in self.encoders.iter().enumerate() {
            ensure!(encoder.suits(&self.inputs), InvalidFile, "encoder {index} does not fit the model's inputs");
        }
        Ok(())
    }
}
