//! The template viewpoint: each row of weights as a profile, or a picture, of its class.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::error::{Code, Result, bail, ensure};
use crate::model::Model;

const TILES_ACROSS: usize = 10;
/// Tiles are this many pixels apart, and a small image is enlarged to about this size.
const GAP: usize = 4;
const TILE_SIZE: usize = 112;
/// Colours saturate at this many times the weights' root mean square, so that a few extreme ones do not wash out the rest.
const SATURATION: f64 = 2.5;
const MAX_PIXELS: usize = 1 << 26;

#[derive(Serialize, ToSchema)]
pub struct Templates {
    pub templates: Vec<Template>,
    /// If it is set, `format=png` draws the templates.
    pub image_shape: Option<Vec<usize>>,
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
    /// In the column's own units.
    pub weight: f64,
    /// The weight of the standardised feature, by which they are ranked.
    pub strength: f64,
}

/// Returns the output that holds a class's template, and its sign. With one output, each class is the other's negative.
fn output_and_sign(model: &Model, class: usize) -> (usize, f64) {
    if model.outputs() > 1 { (class, 1.0) } else { (0, if class == model.class_of(0) { 1.0 } else { -1.0 }) }
}

pub fn strongest(model: &Model, classes: &[usize], count: usize) -> Templates {
    let (weights, features) = (model.weights(), model.features.each().collect::<Vec<_>>());
    let strongest_in = |class: usize, direction: f64| {
        let (output, sign) = output_and_sign(model, class);
        let strengths = (0..features.len()).map(|feature| (sign * f64::from(weights[(feature, output)]), feature));
        let mut found: Vec<_> = strengths.filter(|(strength, _)| strength * direction > 0.0).collect();
        let order = |a: &(f64, usize), b: &(f64, usize)| b.0.abs().total_cmp(&a.0.abs()).then(a.1.cmp(&b.1));
        if count < found.len() {
            found.select_nth_unstable_by(count, order);
            found.truncate(count);
        }
        found.sort_unstable_by(order);
        let describe = |(strength, feature): (f64, usize)| {
            let (encoder, index) = features[feature];
            TemplateFeature {
                feature: encoder.name(index, &model.features.inputs),
                weight: strength * encoder.affine(index).factor,
                strength,
            }
        };
        found.into_iter().map(describe).collect()
    };
    let template = |&class: &usize| Template {
        class: model.classes.labels[class].clone(),
        positive: strongest_in(class, 1.0),
        negative: strongest_in(class, -1.0),
    };
    Templates { templates: classes.iter().map(template).collect(), image_shape: model.card.spec.image_shape.clone() }
}

/// The classes' templates strongest_in by strongest_in as a PNG. Three channels are drawn as red, green and blue.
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
    let mut sheet = vec![[255; 3]; sheet_width * sheet_height];
    for (tile, &class) in classes.iter().enumerate() {
        let (output, sign) = output_and_sign(model, class);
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
    let mut png = Vec::new();
    let mut encoder = png::Encoder::new(&mut png, sheet_width as u32, sheet_height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(sheet.as_flattened()));
    written.map(|()| png).map_err(|error| Code::Internal.because(error.to_string()))
}

fn colour(pixel: &[f64], saturation: f64) -> [u8; 3] {
    if let &[red, green, blue] = pixel {
        return [red, green, blue].map(|value| (127.5 * (1.0 + value / saturation)) as u8);
    }
    let share = (pixel.iter().sum::<f64>() / (pixel.len() as f64 * saturation)).clamp(-1.0, 1.0);
    let end: [f64; 3] = if share > 0.0 { [178.0, 24.0, 43.0] } else { [33.0, 102.0, 172.0] };
    end.map(|end| (247.0 + share.abs() * (end - 247.0)) as u8)
}
