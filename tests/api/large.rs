//! Tables of very many rows, and features that do not fit in memory.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use linclass::control::{Control, Progress};
use linclass::formats::{Source, read_table};
use linclass::limits::Limits;
use linclass::spill::Spill;
use linclass::train::{Plan, TrainingData};
use linclass::{Spec, Table};
use serde_json::{Value, json};

use crate::server::{Model, Server, assert_close, list, merged, number, text, warning};
use crate::tables::{Random, bent, csv, rewritten, sigmoid};

/// This is just enough for a default job to search on a sample.
const MANY_ROWS: usize = 520_000;

/// A click log that is sorted by its site, and each row's true log-odds.
fn clicks(rows: usize, seed: u64) -> (String, Vec<f64>) {
    let mut world = Random::new(0);
    let effects: Vec<f64> = (0..2020).map(|_| 0.5 * world.normal()).collect();
    let (mut file, mut truth, mut random) = ("site,user,age,y\n".to_owned(), Vec::new(), Random::new(seed));
    for row in 0..rows {
        let (site, age) = (row * 20 / rows, random.normal());
        let user = random.below(2000).min(random.below(2000));
        truth.push(effects[site] + effects[20 + user] + age.abs() - 2.0);
        writeln!(file, "s{site},u{user},{age},{}", random.label(truth[row])).unwrap();
    }
    (file, truth)
}

fn train_on<'s>(server: &'s Server, dataset: &Value, spec: Value) -> Model<'s> {
    let spec = merged(json!({"dataset": dataset["id"], "target": "y"}), spec);
    let job = server.post("jobs?wait=120", spec.to_string()).expect(200);
    assert_eq!(job["status"], "succeeded", "{job}");
    server.model(text(&job["model"]))
}

/// How far the expected log loss of a model lies above that of the true probabilities.
fn excess_loss(model: &Model, (file, truth): &(String, Vec<f64>)) -> f64 {
    let divergence = |(prediction, &log_odds): (&Value, &f64)| {
        let (true_chance, chance) = (sigmoid(log_odds), number(&prediction["probabilities"]["yes"]));
        true_chance * (true_chance / chance).ln() + (1.0 - true_chance) * ((1.0 - true_chance) / (1.0 - chance)).ln()
    };
    model.predict_file(file).iter().zip(truth).map(divergence).sum::<f64>() / truth.len() as f64
}

#[test]
fn a_large_default_job_takes_one_pass_and_says_how_far_it_is_from_the_minimum() {
    let server = Server::start();
    let (file, new_rows) = (clicks(MANY_ROWS, 1).0, clicks(20_000, 2));
    let dataset = server.upload(&file);
    assert!(number(&dataset["bytes"]) < 0.6 * file.len() as f64, "{}", dataset["bytes"]);
    let quick = train_on(&server, &dataset, json!({}));
    let fit = &quick.card["fit"];
    assert!(fit["method"] == "online" && fit["stop"] == "early_stopping" && fit["converged"] == false, "{fit}");
    assert!(warning(&quick.card, "stopped_early").unwrap().contains("`tolerance`"));
    let trials = list(&quick.card["search"]);
    assert!(trials.len() > 3 && trials[0]["rows"].as_u64().unwrap().abs_diff(100_000) < 10, "{trials:?}");
    // By Wilks' theorem, estimating 2,050 weights from these rows costs about half their number for each row.
    assert!(excess_loss(&quick, &new_rows) < 1.2 * 1025.0 / MANY_ROWS as f64);

    let again = train_on(&server, &dataset, merged(quick.card["spec"].clone(), json!({"model": "again"})));
    assert_close(&again.chances(&new_rows.0), &quick.chances(&new_rows.0), 1e-4);

    let exact = train_on(&server, &dataset, merged(quick.card["spec"].clone(), json!({"tolerance": 1e-5})));
    assert!(exact.card["fit"]["converged"] == true && warning(&exact.card, "stopped_early").is_none());
    let true_gap = number(&fit["cost"]) / number(&exact.card["fit"]["cost"]) - 1.0;
    assert!(true_gap > 0.0 && true_gap <= number(&fit["gap"]) && number(&fit["gap"]) < 0.005, "{true_gap} and {fit}");
    assert!(excess_loss(&quick, &new_rows) < excess_loss(&exact, &new_rows) + 2e-4);
}

/// A weak penalty on strong, nested categories is what one pass is worst at.
#[test]
fn where_one_pass_falls_short_a_job_goes_on_and_is_validated_as_it_ends() {
    let mut world = Random::new(0);
    let effects: Vec<f64> = (0..20_000).map(|_| 6.0 * world.normal()).collect();
    let file = |rows, seed| {
        csv("user,team,x,y", rows, seed, |random, _| {
            let (user, x) = (random.below(effects.len()), random.normal());
            format!("u{user},t{},{x},{}", user / 10, random.label(effects[user] + 8.0 * x))
        })
    };
    let (server, new_rows) = (Server::start(), file(50_000, 2));
    let dataset = server.upload(file(MANY_ROWS, 1));
    let [quick, exact] = [json!({"interactions": 0}), json!({"interactions": 0, "solver": "auto"})]
        .map(|spec| train_on(&server, &dataset, spec));
    let on_new_rows = |model: &Model| number(&model.post("evaluate", &new_rows).expect(200)["metrics"]["log_loss"]);
    assert!(
        quick.card["fit"]["method"] == "online" && number(&quick.card["fit"]["gap"]) < 0.01,
        "{}",
        quick.card["fit"]
    );
    assert_close(&[on_new_rows(&quick)], &[on_new_rows(&exact)], 1e-3);
    assert_close(&[quick.validated("log_loss")], &[exact.validated("log_loss")], 1e-3);
}

#[test]
fn copies_do_not_weaken_the_penalty_as_new_rows_would() {
    let mut world = Random::new(0);
    let effects: Vec<f64> = (0..5000).map(|_| 0.5 * world.normal()).collect();
    let distinct = csv("user,a,b,y", MANY_ROWS / 10, 1, |random, _| {
        let (user, a, b) = (random.below(effects.len()), random.normal(), random.normal());
        format!("u{user},{a},{b},{}", random.label(effects[user] + 0.3 * a))
    });
    let repeated = rewritten(&distinct, "user,a,b,y", |_, cells| vec![cells.join(","); 10].join("\n"));
    let strength =
        number(&Server::start().train(repeated, json!({"bins": 0, "interactions": 0})).card["spec"]["strength"]);
    // The effects' variance is the prior that the penalty stands for, and only the distinct rows are evidence.
    let best = 1.0 / (0.25 * (MANY_ROWS / 10) as f64);
    assert!((0.6..2.5).contains(&(strength / best)), "{strength} and {best}");
}

#[test]
fn the_online_solver_refuses_what_it_cannot_do() {
    let server = Server::start();
    let specs = [
        (json!({"loss": "hinge"}), "hinge"),
        (json!({"l1_ratio": 1}), "l1_ratio"),
        (json!({"strength": 0}), "strength"),
        (json!({"monotone": {"a": "increasing"}}), "monotone"),
    ];
    for (spec, phrase) in specs {
        server.job(bent(100, 1), merged(json!({"target": "y", "solver": "online"}), spec)).problem(422, &[phrase]);
    }
}

#[test]
fn a_job_whose_features_do_not_fit_spills_them_and_gives_the_same_model() {
    let mut server = Server::start();
    let header = (0..60).map(|column| format!("c{column},")).collect::<String>() + "y";
    let file = csv(&header, 150_000, 1, |random, _| {
        let cells = [(); 60].map(|()| random.pick(&["a", "b", "c"]));
        format!("{},{}", cells.join(","), random.label(f64::from(cells[0] == "a") - f64::from(cells[59] == "b")))
    });
    let probe: String = file.lines().take(100).map(|line| format!("{line}\n")).collect();
    let (dataset, spec) = (server.upload(file), json!({"strength": 1e-3, "validation": {"method": "holdout"}}));
    let expected = train_on(&server, &dataset, spec.clone()).chances(&probe);
    assert!(!server.log_with("worked on a job").contains("spilled"));

    let job = &server.all("jobs")[0];
    let budget = number(&job["memory_bytes"]) + number(&job["spillable_bytes"]) / 2.0;
    server.restart(&[&format!("--job-memory-bytes={}", budget as u64)]);
    assert_close(&train_on(&server, &dataset, spec).chances(&probe), &expected, 1e-4);
    server.log_with("spilled features");
}

fn table(file: String) -> Table {
    let source = Source::memory(file.into_bytes(), std::env::temp_dir().into());
    read_table(source, &Default::default(), &Limits::default()).unwrap().0
}

fn train_with(table: &Table, spec: Value, spill: Spill, control: &Control) -> linclass::Result<linclass::Model> {
    let spec = &Spec::from_json(merged(json!({"target": "y"}), spec).to_string().as_bytes())?;
    let data = TrainingData { spec, table, validation_table: None, warm_start: None, limits: &Limits::default() };
    Plan::new(data)?.with_spill(spill)?.train(control)
}

#[test]
fn tables_texts_and_vectors_train_on_disk_as_they_do_in_memory() {
    let words = ["late", "box", "was", "the", "fine", "again!", "thanks", "broken", "refund?"];
    let texts = csv("note,y", 1500, 1, |random, _| {
        let note = [(); 8].map(|()| random.pick(&words)).join(" ");
        format!(
            "{note},{}",
            random.label(2.0 * f64::from(note.contains("late box")) - f64::from(note.contains("fine")))
        )
    });
    let vectors = csv("", 1500, 2, |random, index| {
        // One vector is so long that it is clipped, which takes a copy.
        let vector = [(); 20].map(|()| random.normal() * if index == 7 { 1000.0 } else { 1.0 });
        json!({"v": vector, "y": random.label(vector[0] - vector[19])}).to_string()
    });
    let sparse = csv("", 1500, 3, |random, _| {
        let (first, second) = (1 + random.below(20), 21 + random.below(500));
        format!("{} {first}:1 {second}:0.5", u8::from(random.label(first as f64 / 5.0 - 2.0) == "yes"))
    });
    let cases = [
        (bent(3000, 1), json!({})),
        (bent(1000, 2), json!({"loss": "hinge", "strength": 0.01, "bins": 8, "crosses": [["plan", "a"]]})),
        (texts, json!({"types": {"note": "text"}, "char_ngrams": true})),
        (vectors, json!({})),
        (sparse, json!({"target": "label", "l1_ratio": 1, "strength": 1e-3})),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (file, spec) in cases {
        let table = table(file.trim_start().to_owned());
        let train = |spill| train_with(&table, spec.clone(), spill, &Control::default());
        let [in_memory, on_disk] = [Spill::default(), Spill::to_folder(folder.path().into())].map(train);
        let [found, expected] =
            [on_disk, in_memory].map(|model| Vec::from_iter(model.unwrap().weights().iter().map(|&own| own.into())));
        assert_close(&found, &expected, 1e-3);
        assert!(train(Spill::to_folder(folder.path().join("absent").into())).is_err());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn progress_rises_through_a_long_job() {
    let seen = Arc::new(Mutex::new((Progress::default(), Vec::new())));
    let own = seen.clone();
    let control = Control::observed(move |change| {
        let (progress, shares) = &mut *own.lock().unwrap();
        change(progress);
        shares.push(progress.done);
    });
    train_with(&table(clicks(MANY_ROWS, 1).0), json!({}), Spill::default(), &control).unwrap();
    let shares = &seen.lock().unwrap().1;
    assert!(shares.windows(2).all(|pair| pair[0] <= pair[1] && pair[1] - pair[0] < 0.2), "{shares:?}");
    assert!(shares[0] < 0.1 && (0.8..=1.0).contains(shares.last().unwrap()), "{shares:?}");
}
