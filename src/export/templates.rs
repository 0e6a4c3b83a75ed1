//! The template viewpoint: each row of weights as a profile, or a picture, of its class.

use std::io::Write;

use serde::{Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use super::strengths::{self, Strength};
use crate::error::{Code, Result, bail, ensure};
use crate::features::Encoder;
use crate::memory::{self, ReservingWriter};
use crate::model::Model;

const TILES_ACROSS: usize = 10;
/// Tiles are this many pixels apart, and a small image is enlarged to about this size.
const GAP: usize = 4;
const TILE_SIZE: usize = 112;
/// Colours saturate at this many times the weights' root mean square, so that a few extreme ones do not wash out the rest.
const SATURATION: f64 = 2.5;
const MAX_PIXELS: usize = 1 << 26;
/// One pass over the features finds this many for each side, of as many classes as that allows.
const RANKED_AT_ONCE: usize = 16_000;

#[derive(Serialize, ToSchema)]
pub struct Templates<'a> {
    #[schema(value_type = Vec<Template>)]
    templates: Strongest<'a>,
    /// If it is set, `format=png` draws the templates.
    image_shape: Option<Vec<usize>>,
}

#[derive(Serialize, ToSchema)]
pub struct Template {
    pub class: Value,
    /// The features that speak most for the class, and most against it.
    pub positive: Vec<TemplateFeature>,
    pub negative: Vec<TemplateFeature>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Trait)]
pub struct TemplateFeature {
    pub feature: String,
    /// In the column's own units. A curve counts as its overall slope, and a word includes its runs of characters.
    pub weight: f64,
    /// The weight times the feature's standard deviation, by which they are ranked.
    pub strength: f64,
}

/// The strongest features on one side of a class, among those that have been offered so far.
struct Ranking<'a> {
    output: usize,
    sign: f64,
    /// 1 for the features that speak for the class, and −1 for those against it.
    direction: f64,
    found: Vec<Ranked<'a>>,
}

struct Ranked<'a> {
    encoder: &'a Encoder,
    feature: usize,
    weight: f64,
    strength: f64,
}

impl<'a> Ranking<'a> {
    fn offer(&mut self, &Strength { encoder, feature, ref weights, deviation }: &Strength<'a>, count: usize) {
        let weight = self.sign * weights[self.output];
        if weight * self.direction > 0.0 {
            self.found.push(Ranked { encoder, feature, weight, strength: weight * deviation });
        }
        // Cutting back only now and then keeps both the time and the memory small.
        if self.found.len() > 4 * count {
            self.keep_strongest(count);
        }
    }

    fn keep_strongest(&mut self, count: usize) {
        self.found.sort_by(|a, b| b.strength.abs().total_cmp(&a.strength.abs()));
        self.found.truncate(count);
    }

    fn finish(mut self, model: &Model, count: usize) -> Vec<TemplateFeature> {
        self.keep_strongest(count);
        let describe = |Ranked { encoder, feature, weight, strength }| TemplateFeature {
            feature: encoder.name(feature, &model.features.inputs),
            weight,
            strength,
        };
        self.found.into_iter().map(describe).collect()
    }
}

/// The templates of some classes, which are made a few at a time as they are written.
struct Strongest<'a> {
    model: &'a Model,
    classes: &'a [usize],
    count: usize,
}

impl Strongest<'_> {
    fn templates(&self, classes: &[usize]) -> impl Iterator<Item = Template> {
        let &Self { model, count, .. } = self;
        let outputs = || classes.iter().map(|&class| model.output_and_sign(class).0);
        let (first, last) = (outputs().min().unwrap_or(0), outputs().max().unwrap_or(0));
        let sides = |&class: &usize| {
            let (output, sign) = model.output_and_sign(class);
            [1.0, -1.0].map(|direction| Ranking { output: output - first, sign, direction, found: Vec::new() })
        };
        let mut rankings: Vec<[Ranking; 2]> = classes.iter().map(sides).collect();
        strengths::for_each(model, first..last + 1, |strength| {
            rankings.iter_mut().flatten().for_each(|side| side.offer(&strength, count));
            memory::check();
        });
        classes.iter().zip(rankings).map(move |(&class, sides)| {
            let [positive, negative] = sides.map(|side| side.finish(model, count));
            Template { class: model.classes.labels[class].clone(), positive, negative }
        })
    }
}

impl Serialize for Strongest<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let groups = self.classes.chunks(RANKED_AT_ONCE.div_ceil(self.count.max(1)));
        json.collect_seq(groups.flat_map(|classes| self.templates(classes)))
    }
}

pub fn strongest<'a>(model: &'a Model, classes: &'a [usize], count: usize) -> Templates<'a> {
    Templates { templates: Strongest { model, classes, count }, image_shape: model.card.spec.image_shape.clone() }
}

/// The classes' templates side by side as a PNG. Three channels are drawn as red, green and blue.
/// Otherwise red speaks for the class and blue against it.
pub fn picture(model: &Model, classes: &[usize]) -> Result<Vec<u8>> {
    let (Some(pixels), Some(shape)) = (&model.pixels, &model.card.spec.image_shape) else {
        bail!(Unsupported, "the model has no `image_shape`, so its templates are not pictures")
    };
    let (height, width, channels) = (shape[0], shape[1], shape.get(2).copied().unwrap_or(1));
    let zoom = (TILE_SIZE / height.max(width)).max(1);
    let (tile_width, tile_height, tiles_across) =
        (width * zoom + GAP, height * zoom + GAP, classes.len().min(TILES_ACROSS));
    let (sheet_width, sheet_height) =
        (tiles_across * tile_width - GAP, classes.len().div_ceil(tiles_across) * tile_height - GAP);
    ensure!(
        sheet_width * sheet_height <= MAX_PIXELS,
        LimitExceeded,
        "the picture would be too large; ask for one `class`"
    );
    let mut sheet = memory::filled([255; 3], sheet_width * sheet_height);
    for (tile, &class) in classes.iter().enumerate() {
        let (output, sign) = model.output_and_sign(class);
        let weight = |feature: &Option<u32>| {
            feature.map_or(0.0, |feature| sign * f64::from(model.weights()[(feature as usize, output)]))
        };
        let values: Vec<f64> = pixels.iter().map(weight).collect();
        let saturation = SATURATION
            * (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
            + f64::MIN_POSITIVE;
        for (y, x) in (0..height * zoom).flat_map(|y| (0..width * zoom).map(move |x| (y, x))) {
            let pixel = &values[(y / zoom * width + x / zoom) * channels..][..channels];
            sheet[(tile / tiles_across * tile_height + y) * sheet_width + tile % tiles_across * tile_width + x] =
                colour(pixel, saturation);
        }
    }
    let mut png = ReservingWriter::default();
    let mut encoder = png::Encoder::new(&mut png, sheet_width as u32, sheet_height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let written =
        encoder.write_header().and_then(|mut writer| Ok(writer.stream_writer()?.write_all(sheet.as_flattened())?));
    written.map(|()| png.0).map_err(|error| Code::Internal.because(error.to_string()))
}

fn colour(pixel: &[f64], saturation: f64) -> [u8; 3] {
    if let &[red, green, blue] = pixel {
        return [red, green, blue].map(|value| (127.5 * (1.0 + value / saturation)) as u8);
    }
    let share = (pixel.iter().sum::<f64>() / (pixel.len() as f64 * saturation)).clamp(-1.0, 1.0);
    let end: [f64; 3] = if share > 0.0 { [178.0, 24.0, 43.0] } else { [33.0, 102.0, 172.0] };
    end.map(|end| (247.0 + share.abs() * (end - 247.0)) as u8)
}
