//! Copies of a row cannot flatter validation, and rows that are alike by chance are not taken for copies.

use serde_json::json;

use crate::server::{Model, Server, number, warning};
use crate::tables::{Random, csv, rewritten, two_classes};

fn random_text(random: &mut Random) -> String {
    (0..20).map(|_| format!("w{}", random.below(3000))).collect::<Vec<_>>().join(" ")
}

/// The rows of `yes` four times each, with `copy` making each line from the original's cells.
fn oversampled(table: &str, copy: impl Fn(usize, &[&str]) -> String) -> String {
    rewritten(table, table.lines().next().unwrap(), |_, cells| {
        let copies = if cells[cells.len() - 1] == "yes" { 4 } else { 1 };
        (0..copies).map(|turn| copy(turn, cells)).collect::<Vec<_>>().join("\n")
    })
}

#[track_caller]
fn assert_at_chance(model: &Model) {
    let found = model.validated("roc_auc");
    assert!((found - 0.5).abs() < 0.08, "{found}");
}

#[test]
fn copied_texts_validate_at_chance() {
    let server = Server::start();
    let texts = csv("text,y", 1000, 1, |random, _| format!("{},{}", random_text(random), random.label(-1.0)));
    let file = oversampled(&texts, |_, cells| cells.join(","));
    for spec in [json!({}), json!({"strength": 1e-4}), json!({"validation": {"method": "holdout", "fraction": 0.4}})] {
        let model = server.train(&file, spec);
        assert_at_chance(&model);
        assert!(warning(&model.card, "copied_rows").is_some());
    }
}

#[test]
fn a_text_is_still_a_copy_in_capitals_or_with_other_cells() {
    let server = Server::start();
    let texts = csv("text,n,y", 1000, 2, |random, _| format!("{},0,{}", random_text(random), random.label(-1.0)));
    let file = oversampled(&texts, |turn, cells| {
        let text = if turn % 2 == 1 { cells[0].to_uppercase() } else { cells[0].to_owned() };
        format!("{text},{},{}", (cells[0].len() + 7 * turn) % 5, cells[2])
    });
    assert_at_chance(&server.train(file, json!({})));
}

#[test]
fn copied_rows_of_categories_numbers_or_vectors_validate_at_chance() {
    let server = Server::start();
    let categories = csv("name,shop,street,y", 800, 3, |random, row| {
        format!("n{row},s{},t{},{}", random.below(90), random.below(90), random.label(-1.0))
    });
    let header = (0..150).map(|column| format!("x{column},")).collect::<String>() + "y";
    let numbers = csv(&header, 500, 4, |random, _| {
        (0..150).map(|_| format!("{},", random.normal())).collect::<String>() + random.label(-1.0)
    });
    let [categories, numbers] = [categories, numbers].map(|table| oversampled(&table, |_, cells| cells.join(",")));
    let vectors =
        rewritten(&numbers, "", |_, cells| format!(r#"{{"v": [{}], "y": "{}"}}"#, cells[..150].join(","), cells[150]));
    for file in [categories, numbers, vectors] {
        assert_at_chance(&server.train(file, json!({})));
    }
}

#[test]
fn a_file_that_was_appended_to_itself_validates_as_it_does_once() {
    let server = Server::start();
    let once = csv("text,y", 600, 5, |random, _| format!("{},{}", random_text(random), random.label(0.0)));
    let twice = format!("{once}{}", once.split_once('\n').unwrap().1);
    assert_at_chance(&server.train(twice, json!({})));
}

#[test]
fn rows_that_are_alike_by_chance_are_still_split() {
    let server = Server::start();
    let flags = csv("p,q,y", 1000, 1, |random, _| {
        let (p, q) = (random.below(2), random.below(2));
        format!("{},{},{}", ["no", "yes"][p], ["no", "yes"][q], random.label(2.0 * (p + q) as f64 - 2.0))
    });
    // A product's name and price follow from its code, and new rows will be of the same products.
    let products = csv("code,name,price,y", 2000, 2, |random, _| {
        let product = random.below(80);
        format!(
            "c{product},n{product},{}.5,{}",
            product * 37 % 80,
            random.label(if product % 2 == 0 { 3.0 } else { -3.0 })
        )
    });
    for (file, least) in [(flags, 0.72), (products, 0.9)] {
        let model = server.train(file, json!({}));
        assert!(model.validated("roc_auc") > least && warning(&model.card, "copied_rows").is_none());
        assert_eq!(model.card["metrics"]["validation"]["rows"], model.card["rows"]);
    }
}

#[test]
fn one_tiny_weight_does_not_change_which_levels_are_pooled() {
    let server = Server::start();
    let file = |first_weight: f64| {
        csv("shop,w,y", 4000, 1, |random, row| {
            let shop = if row < 3000 { row % 12 } else { row };
            format!("s{shop},{},{}", if row == 0 { first_weight } else { 1.0 }, random.label(0.0))
        })
    };
    for first_weight in [1.0, 0.01] {
        assert_eq!(server.train(file(first_weight), json!({"weight": "w"})).card["features"], 13);
    }
}

#[test]
fn judging_a_model_on_its_training_rows_is_warned_of() {
    let server = Server::start();
    let file = two_classes(2000, 1, 0.0);
    let model = server.train(&file, json!({}));
    let is_warned =
        |model: &Model, body: &str| warning(&model.post("evaluate", body).expect(200), "trained_on_this").is_some();
    let first_third = file.lines().take(700).collect::<Vec<_>>().join("\n");
    let stored = json!({"dataset": model.card["spec"]["dataset"]}).to_string();
    assert!(is_warned(&model, &file) && is_warned(&model, &first_third) && is_warned(&model, &stored));
    assert!(!is_warned(&model, &two_classes(2000, 2, 0.0)));

    // Where rows repeat by chance, only the whole training set can be told from new rows.
    let coarse =
        |seed| csv("p,y", 500, seed, |random, _| format!("{},{}", random.pick(&["u", "v", "w"]), random.label(0.0)));
    let model = server.train(coarse(1), json!({}));
    assert!(is_warned(&model, &coarse(1)) && !is_warned(&model, &coarse(2)));

    // The same flights leave every day, and a useless time is all that tells their rows apart.
    let flights = |seed| {
        csv("gate,minute,left,y", 3000, seed, |random, row| {
            let flight = row % 300;
            let left = format!("2024-01-01T00:{:02}:{:02}", random.below(60), random.below(60));
            format!("g{},{},{left},{}", flight % 37, flight * 7 % 1440, random.label(0.0))
        })
    };
    for spec in [json!({"exclude": ["left"]}), json!({"time_features": {"left": []}})] {
        assert!(!is_warned(&server.train(flights(1), spec), &flights(2)));
    }

    let overlapping = server.upload(&first_third)["id"].clone();
    let card = server.train(&file, json!({"validation": {"id": overlapping}})).card;
    assert!(warning(&card, "trained_on_this").is_some() && number(&card["rows"]) == 2000.0);
}

#[test]
fn copies_in_different_groups_validate_at_chance() {
    let mut random = Random::new(1);
    let texts: Vec<String> = (0..600).map(|_| random_text(&mut random)).collect();
    // Each text comes twice, under different ids, and its label has nothing to do with its words.
    let file = csv("id,text,y", 1200, 2, |_, row| format!("r{row},{},{}", texts[row % 600], row % 2));
    let server = Server::start();
    let auc = server.train(file, json!({"validation": {"method": "cv", "group": "id"}})).validated("roc_auc");
    assert!(auc < 0.6, "{auc}");
}

#[test]
fn a_serial_number_or_a_time_of_loading_does_not_hide_copies() {
    let server = Server::start();
    let mut random = Random::new(1);
    let originals: Vec<Vec<f64>> = (0..300).map(|_| (0..60).map(|_| random.normal()).collect()).collect();
    let header = (0..60).map(|column| format!("x{column},")).collect::<String>() + "extra,y";
    type Extra = fn(usize) -> String;
    let extras: [Extra; 2] = [
        |row| (100_000 + row * 7919 % 50_021).to_string(),
        |row| format!("2024-03-01T{:02}:{:02}:00", row * 7 % 1200 / 60, row * 7 % 60),
    ];
    for extra in extras {
        // Each row comes four times, and every other copy has been through 32-bit floats.
        let file = csv(&header, 1200, 2, |_, row| {
            let narrowed = |value: f64| if row / 300 % 2 == 0 { value } else { f64::from(value as f32) };
            let cells: String = originals[row % 300].iter().map(|&value| format!("{},", narrowed(value))).collect();
            format!("{cells}{},{}", extra(row), row % 300 % 7 % 2)
        });
        let model = server.train(file, json!({"validation": {"method": "cv"}}));
        assert!(
            model.validated("roc_auc") < 0.6 && warning(&model.card, "copied_rows").unwrap().starts_with("900 rows")
        );
    }
}

#[test]
fn a_text_is_still_a_copy_with_other_spacing_or_a_tag() {
    let server = Server::start();
    let mut random = Random::new(1);
    let texts: Vec<String> = (0..400).map(|_| random_text(&mut random)).collect();
    let file = csv("text,y", 1600, 2, |_, row| {
        let text = &texts[row % 400];
        let copy = [format!("RE: {text}"), text.clone(), text.replace(' ', "  ") + "!", format!("{text} #{row}")];
        format!("{},{}", copy[row / 400], row % 2)
    });
    let model = server.train(file, json!({}));
    assert!(model.validated("roc_auc") < 0.6 && warning(&model.card, "copied_rows").is_some());

    // Texts from a template differ only in a tag too, and new rows will come from the same templates.
    let templated = csv("text,y", 600, 1, |_, row| {
        format!(
            "{} and the number of your case is {row},{}",
            ["your parcel is late", "your card was refused"][row % 2],
            row % 2
        )
    });
    assert!(warning(&server.train(templated, json!({})).card, "copied_rows").is_none());
}
