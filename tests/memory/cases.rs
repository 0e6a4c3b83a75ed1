//! Inputs that are large in one way each.

use std::sync::Arc;

use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::{ArrayRef, DictionaryArray, Float64Array, ListArray, StringArray};
use serde_json::{Value, json};

use crate::client::Client;
use crate::tables::{Random, csv};
use crate::writers::{columnar, gzipped, npy, sparse_npz, text_cell, workbook, zipped};

type Case = (&'static str, fn(&Client));

pub const ALL: [Case; 11] = [
    ("tall", tall),
    ("wide", wide),
    ("levels", levels),
    ("classes", classes),
    ("text", text),
    ("sparse", sparse),
    ("vectors", vectors),
    ("long rows", long_rows),
    ("formats", formats),
    ("tensors", tensors),
    ("log", log),
];

fn named(dataset: &str) -> String {
    json!({"dataset": dataset}).to_string()
}

/// Fixed settings, with nothing held out and only a few iterations, which allocate all that later ones would.
fn brief(mut spec: Value) -> Value {
    let defaults = [("strength", json!(0.01)), ("validation", json!({"method": "none"})), ("max_iterations", json!(4))];
    for (field, value) in defaults {
        spec.as_object_mut().unwrap().entry(field).or_insert(value);
    }
    spec
}

fn read_model(client: &Client) {
    for view in ["", "/weights", "/effects", "/templates?top=1000"] {
        client.get(&format!("models/m{view}"));
    }
    client.post("models/import?name=copy", client.send("GET", "models/m/export", &[], "", 128 << 20));
}

fn tall(client: &Client) {
    let file = csv("id,a,b,plan,weight,y", 2_000_000, 1, |random, row| {
        let (a, plan) = (random.normal(), random.pick(&["basic", "plus"]));
        format!("{},{a},{},{plan},{},{}", row / 2, random.below(50), 1 + row % 3, random.label(a * a - 1.0))
    });
    let dataset = client.upload(file.clone());
    client.train(&dataset, json!({"exclude": ["id", "weight"]}));
    client.post("models/m/predict", file);
    client.post("models/m/evaluate", named(&dataset));
    client.post("models/m/evaluate?by=id", named(&dataset));
    client.post("models/m/drift", named(&dataset));
    client.get("models/m/boundary");
    client.get(&format!("datasets/{dataset}/histograms"));
    client.train(&dataset, brief(json!({"loss": "hinge", "weight": "weight", "validation": {"group": "id"}})));
    client.train(&dataset, brief(json!({"l1_ratio": 1, "validation": {"method": "time", "column": "id"}})));
    client.post("models/compare", json!({"models": ["m", "m"], "dataset": dataset}).to_string());
    client.post("datasets/combine", json!({"parts": [dataset, dataset], "key": "id"}).to_string());
}

fn wide(client: &Client) {
    let header: String = (0..30_000).map(|column| format!("c{column},")).collect();
    let file = csv(&(header + "y"), 40, 2, |random, _| {
        let cells = (0..30_000).map(|column| if column % 2 == 0 { ["1.5,", "2,", "7,"] } else { ["a,", "b,", "c,"] });
        cells.map(|choices| random.pick(&choices)).collect::<String>() + random.label(0.0)
    });
    let dataset = client.upload(file.clone());
    for view in ["", "/rows", "/histograms?limit=1000"] {
        client.get(&format!("datasets/{dataset}{view}"));
    }
    client.train(&dataset, brief(json!({})));
    client.post("models/m/predict?explain=20000", file);
    read_model(client);
    client.get("models/m/export?format=onnx");
}

fn levels(client: &Client) {
    let file = csv("user,shop,item,y", 600_000, 3, |random, _| {
        format!("user {},s{},i{},{}", random.below(250_000), random.below(1000), random.below(1000), random.label(0.0))
    });
    let dataset = client.upload(file);
    let types = json!({"user": "category"});
    client.train(
        &dataset,
        brief(json!({"types": types, "crosses": [["shop", "item"], ["user", "item"]], "min_level_count": 1})),
    );
    read_model(client);
    client.train(&dataset, brief(json!({"types": types, "warm_start": "m"})));
    client.get("models/m/export?format=onnx");
    client.get("models/m/export?format=sql");
}

fn classes(client: &Client) {
    let file = csv("a,b,shop,y", 4000, 4, |random, row| {
        format!("{},{},s{},c{}", random.normal(), random.normal(), random.below(1000), row % 1000)
    });
    let dataset = client.upload(file.clone());
    let types = json!({"y": "category"});
    client.train(&dataset, brief(json!({"types": types, "loss": "hinge", "validation": {"method": "holdout"}})));
    client.train(&dataset, brief(json!({"types": types, "l1_ratio": 0.5, "strength": 1e-5})));
    client.train(&dataset, brief(json!({"types": types, "strength": [0.1, 0.01], "validation": {"folds": 2}})));
    for accept in ["application/json", "text/csv", "application/vnd.apache.arrow.stream"] {
        client.send("POST", "models/m/predict?scores=true", &[("accept", accept)], file.clone(), 2000);
    }
    client.post("models/m/evaluate?by=shop", file.clone());
    client.post("models/m/drift", file);
    client.get("models/m/monitor");
    client.get("models/m/mistakes?limit=1000");
    read_model(client);
}

fn text(client: &Client) {
    let file = csv("note,y", 30_000, 5, |random, _| {
        let words: Vec<String> = (0..40).map(|_| format!("w{}", random.below(400_000))).collect();
        format!("{},{}", words.join(" "), random.label(0.0))
    });
    let dataset = client.upload(file);
    client.train(&dataset, brief(json!({"char_ngrams": true, "validation": {"method": "holdout"}})));
    client.post("models/m/predict?explain=100&keep=note", named(&dataset));
    read_model(client);
}

fn sparse(client: &Client) {
    let file = csv("", 20_000, 6, |random, row| {
        let entries = (0..50).map(|index| format!(" {}:1", 1 + 40_000 * index + random.below(40_000)));
        (row % 3).to_string() + &entries.collect::<String>()
    });
    let dataset = client.upload(file.trim_start().to_owned());
    for spec in [
        json!({"loss": "hinge"}),
        json!({"l1_ratio": 1, "strength": 1e-6}),
        json!({"solver": "sgd"}),
        json!({"solver": "gd"}),
    ] {
        let mut spec = brief(spec);
        spec["target"] = json!("label");
        client.train(&dataset, spec);
    }
    read_model(client);
    client.get(&format!("datasets/{dataset}/rows?limit=1000"));
}

fn vectors(client: &Client) {
    let (rows, width, mut random) = (4000, 1500, Random::new(7));
    let values = (0..rows * width).flat_map(|_| (random.normal() as f32).to_le_bytes());
    let labels = (0..rows as i64).flat_map(|row| (row % 4).to_le_bytes());
    let dataset =
        client.upload(zipped(&[("v.npy", npy("<f4", &[rows, width], values)), ("y.npy", npy("<i8", &[rows], labels))]));
    client.train(&dataset, brief(json!({"l1_ratio": 0.5})));
    client.train(&dataset, brief(json!({"max_iterations": 30, "strength": 1e-6})));
    client.post("models/m/predict?keep=v&explain=1500", named(&dataset));
    client.get(&format!("datasets/{dataset}/rows?limit=1000"));
    client.get("models/m/export?format=onnx");
}

fn long_rows(client: &Client) {
    let mut random = Random::new(8);
    let long: String = (0..1_000_000).map(|_| format!("w{} ", random.below(900_000))).collect();
    let notes = csv("note,y", 50, 8, |_, row| format!("this is the note number {row} of many,{}", row % 2));
    client.train(&client.upload(format!("{notes}{long},1\n")), brief(json!({"types": {"note": "text"}})));
    client.post("models/m/predict?explain=10&keep=note", json!([{"note": long}]).to_string());
    client.post("models/m/predict?keep=v", json!([{"note": "", "v": vec![1; 2_000_000]}]).to_string());
    let dataset = client.upload(json!({"v": vec![0.5; 2_000_000], "words": vec!["a"; 2_000_000]}).to_string());
    client.get(&format!("datasets/{dataset}/rows"));
    client.upload(format!("v,y\n\"[{}0.5]\",1\n", "1,".repeat(3_000_000)));
    client.upload(format!("1{}\n", (1..1_000_000).map(|index| format!(" {index}:1")).collect::<String>()));
}

fn formats(client: &Client) {
    const ROWS: usize = 1_000_000;
    let mut random = Random::new(9);
    let shared = "x".repeat(20_000);
    let of_every = |step: usize| (0..ROWS).map(move |row| row % step == 0);
    let columns: Vec<(&str, ArrayRef)> = vec![
        ("a", Arc::new(Float64Array::from_iter_values((0..ROWS).map(|_| random.normal())))),
        ("name", Arc::new(StringArray::from_iter_values((0..ROWS).map(|row| format!("name {row}"))))),
        (
            "shared",
            Arc::new(
                (0..ROWS).map(|row| if row < 2000 { &*shared } else { "" }).collect::<DictionaryArray<Int32Type>>(),
            ),
        ),
        (
            "v",
            Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(
                of_every(50_000).map(|has| has.then_some([Some(1.0); 100])),
            )),
        ),
    ];
    columnar(columns).into_iter().for_each(|file| drop(client.upload(file)));

    let lines =
        csv("", 200_000, 9, |random, row| json!({"a": random.normal(), format!("k{}", row / 400): "x"}).to_string());
    client.upload(gzipped(lines.as_bytes()));
    client.upload(format!("[{}]", lines.trim().replace('\n', ",")));
    let names: Vec<String> = (0..2000).map(|column| format!("c{column}")).collect();
    client.upload(names.join(",") + "\n" + &format!("{}1\n", "1,".repeat(1999)).repeat(200) + &"1,2\n".repeat(30_000));
    let attributes: String = names.iter().map(|name| format!("@attribute {name} numeric\n")).collect();
    client.upload(format!("@relation r\n{attributes}@data\n{}", "{1 2}\n".repeat(10_000)));
    client.upload("__label__a some words\n".repeat(ROWS));
    let rows: Vec<i64> = (0..2 * ROWS as i64).collect();
    client.upload(sparse_npz(
        "coo",
        [rows.len() as i64, 9],
        &[("row", &rows), ("col", &vec![3; rows.len()]), ("data", &rows)],
    ));
    let sheet =
        format!("<row>{}</row>", text_cell("name")) + &format!("<row>{}</row>", text_cell(&shared)).repeat(1000);
    client.upload(workbook(&[("sheet", "visible", &format!("<sheetData>{sheet}</sheetData>"))]));
}

fn tensors(client: &Client) {
    const ROWS: usize = 500_000;
    let file = csv("a,y", 200, 10, |random, row| format!("{},c{}", random.normal(), row % 8));
    client.train(&client.upload(file), brief(json!({})));
    let input = json!({"name": "a", "datatype": "INT8", "shape": [ROWS, 1]});
    let with = |field: &str, value: Value| {
        let mut input = input.clone();
        input[field] = value;
        json!({"inputs": [input]}).to_string()
    };
    client.post("/v2/models/m/infer", with("data", json!(vec![1; ROWS])));
    let head = with("parameters", json!({"binary_data_size": ROWS}));
    let length = [("inference-header-content-length", &*head.len().to_string())];
    client.send("POST", "/v2/models/m/infer", &length, [head.as_bytes(), &vec![1; ROWS]].concat(), 2000);
}

fn log(client: &Client) {
    let file = csv("id,a,plan,y", 1_000_000, 11, |random, row| {
        format!("order {row},{},{},{}", random.normal(), random.pick(&["basic", "plus"]), random.label(0.0))
    });
    client.train(&client.upload(file.clone()), brief(json!({"exclude": ["id"]})));
    client.send("PUT", "models/m/log", &[], r#"{"key": "id"}"#, 2000);
    client.post("models/m/predict", file.clone());
    client.post("models/m/feedback", file);
    client.get("models/m/log");
    client.get("models/m/monitor");
    client.post("models/m/log/dataset?answers=true", "");
    client.send("DELETE", "models/m/log", &[], "", 2000);
}
