//! Draws the regions, the rows, the axes and the legend.

use maud::{Markup, html};

use super::{HEIGHT, Row, Scale, WIDTH};
use crate::model::Model;

const LEGEND_ENTRIES: usize = 20;

fn colour(class: Option<usize>) -> String {
    const FIRST: [&str; 10] =
        ["#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#332288", "#44aa99", "#882255"];
    class.map_or("#999".to_owned(), |class| {
        FIRST.get(class).map_or_else(|| format!("hsl({},60%,50%)", class * 137 % 360), |&colour| colour.to_owned())
    })
}

/// XML has no way to hold most control characters.
fn printable(text: &str) -> String {
    text.chars()
        .take(40)
        .map(|c| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c })
        .collect()
}

pub(super) fn draw(
    model: &Model,
    [x, y]: [Scale; 2],
    regions: &[(Option<usize>, String)],
    sample: &[(Row, usize)],
) -> Markup {
    let (inputs, width, height) = (&model.features.inputs, WIDTH as f64, HEIGHT as f64);
    let names = [x, y].map(|scale| printable(&scale.axis.name(inputs)));
    let points =
        sample.iter().filter_map(|(row, class)| Some((x.share(x.axis.get(row)?), y.share(y.axis.get(row)?), *class)));
    let mut listed: Vec<Option<usize>> =
        regions.iter().map(|region| region.0).chain(sample.iter().map(|&(_, class)| Some(class))).collect();
    listed.sort_unstable();
    listed.dedup();
    let round = |value: f64| format!("{value:.1}");
    html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox=(format!("-80 -16 {} {}", WIDTH + 280, HEIGHT + 70)) font-family="sans-serif" font-size="12" role="img" {
            title { "Decision regions over " (names[0]) " and " (names[1]) }
            rect x="-80" y="-16" width="100%" height="100%" fill="#fff" {}
            @for (class, path) in regions { path d=(path) fill=(colour(*class)) fill-opacity="0.25" shape-rendering="crispEdges" {} }
            @for (across, up, class) in points {
                circle cx=(round(across * width)) cy=(round((1.0 - up) * height)) r="3" fill=(colour(Some(class))) stroke="#fff" stroke-width="0.6" {}
            }
            rect width=(WIDTH) height=(HEIGHT) fill="none" stroke="#555" {}
            @for (share, label) in x.ticks(inputs) { text x=(round(share * width)) y=(HEIGHT + 18) text-anchor="middle" { (label) } }
            @for (share, label) in y.ticks(inputs) { text x="-6" y=(round((1.0 - share) * height + 4.0)) text-anchor="end" { (label) } }
            text x=(WIDTH / 2) y=(HEIGHT + 42) text-anchor="middle" font-weight="bold" { (names[0]) }
            text transform=(format!("translate(-64 {}) rotate(-90)", HEIGHT / 2)) text-anchor="middle" font-weight="bold" { (names[1]) }
            @for (line, &class) in listed.iter().take(LEGEND_ENTRIES).enumerate() {
                rect x=(WIDTH + 16) y=(20 * line) width="12" height="12" fill=(colour(class)) {}
                text x=(WIDTH + 34) y=(20 * line + 11) { (class.map_or("(no answer)".to_owned(), |class| printable(model.classes.key(class)))) }
            }
            @if listed.len() > LEGEND_ENTRIES {
                text x=(WIDTH + 16) y=(20 * LEGEND_ENTRIES + 11) { "and " (listed.len() - LEGEND_ENTRIES) " more" }
            }
        }
    }
}
