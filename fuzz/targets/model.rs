//! An exported model. One that imports must then do all that a model does.
#![no_main]

use std::io::sink;

use linclass::export::predictions::{JsonLabels, OutputFormat, PredictRequest, PredictionWriter};
use linclass::export::sql::SqlDialect;
use linclass::export::{boundary, effects, onnx, portable, sql, templates, weights};
use linclass::table::Kind;
use linclass::{Model, Rows};
use linclass_fuzz::{LIMITS, accepted};
use serde_json::{Map, Value, json};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((model, _)) = accepted(portable::read(input, &LIMITS)) else { return };
    predict(&model);
    view(&model);
    export(&model);
});

fn predict(model: &Model) {
    let row = |size: f64| -> Map<String, Value> {
        let cell = |kind, width: usize, level: Option<&String>| match kind {
            Kind::Number | Kind::Datetime => json!(size),
            Kind::Boolean | Kind::Category => json!(level),
            Kind::Text => json!("late box, late!"),
            Kind::Vector => json!(vec![size.min(1e38); width.min(100)]),
            Kind::Sparse => json!("0:1 2:-3 99:1"),
        };
        let inputs = model.features.inputs.iter();
        inputs.map(|input| (input.name.clone(), cell(input.kind, input.width, input.levels.names().first()))).collect()
    };
    let rows = json!([{}, row(2.5), row(-1.7e9), row(1e308)]).to_string();
    accepted(model.drift(Rows::Json(&rows, &LIMITS), true));
    let json_labels = &JsonLabels::new(model);
    for (format, top_k) in [(OutputFormat::Json, None), (OutputFormat::Csv, Some(1)), (OutputFormat::Arrow, None)] {
        let mut request = PredictRequest { format, top_k, scores: true, ..PredictRequest::default() };
        request.options.absent_is_missing = true;
        request.options.explain = if format == OutputFormat::Json { 1000 } else { 0 };
        let (writer, mut reply) = (PredictionWriter { model, json_labels, request: &request }, Vec::new());
        if accepted(writer.write("m@1", model.predict(Rows::Json(&rows, &LIMITS), &request.options), &mut reply))
            .is_some()
            && format == OutputFormat::Json
        {
            serde_json::from_slice::<Value>(&reply).unwrap();
        }
    }
}

fn view(model: &Model) {
    let classes = Vec::from_iter(0..model.classes.len());
    accepted(effects::list(model, 0, None, 100));
    accepted(effects::list(model, classes.len() - 1, model.input_names().first().map(String::as_str), 1));
    for flag in [false, true] {
        let options = serde_json::from_value(json!({"bias_trick": flag, "skip_unused": flag})).unwrap();
        accepted(weights::write(model, options, &mut sink()));
    }
    templates::strongest(model, &classes, 3);
    accepted(templates::picture(model, &classes));
    accepted(boundary::draw(model, None, None, None));
}

fn export(model: &Model) {
    accepted(onnx::encode(model, "m@1"));
    for dialect in [Some(SqlDialect::Postgresql), Some(SqlDialect::Sqlite)] {
        accepted(sql::query(model, &sql::Options { dialect, ..sql::Options::default() }));
    }
    let mut json = Vec::new();
    portable::write(model, "m", &mut json).unwrap();
    assert_eq!(portable::read(&json, &LIMITS).unwrap().0.weights(), model.weights());
}

// Few changes to the bytes leave a model valid, so most changes are made to one value of its JSON.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    if let Ok(mut document) = serde_json::from_slice::<Value>(&data[..size])
        && random.u8(..10) > 0
    {
        change(&mut document, &mut random);
        let json = document.to_string();
        if json.len() <= max_size {
            data[..json.len()].copy_from_slice(json.as_bytes());
            return json.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(data, size, max_size)
});

fn change(document: &mut Value, random: &mut fastrand::Rng) {
    let mut paths = Vec::new();
    list_paths(document, String::new(), &mut paths);
    // Most of a document is its card, which is only shown.
    let path = (0..4).map(|_| &paths[random.usize(..paths.len())]).min_by_key(|path| path.starts_with("/model/card"));
    let other = document.pointer(&paths[random.usize(..paths.len())]).cloned().unwrap_or_default();
    let Some(value) = document.pointer_mut(path.unwrap()) else { return };
    match (value, random.u8(..8)) {
        (value, 0) => *value = Value::Null,
        (value, 1) => *value = other,
        (Value::Array(items), 2) => items.clear(),
        (Value::Array(items), 3 | 4) => items.extend(random.choice(items.iter()).cloned()),
        (Value::Array(items), 5) => random.shuffle(items),
        (Value::Array(items), _) => drop(items.pop()),
        (Value::Object(fields), _) => {
            drop(random.choice(Vec::from_iter(fields.keys().cloned())).map(|key| fields.remove(&key)))
        }
        (Value::Bool(truth), _) => *truth = !*truth,
        (Value::String(text), _) => *text = random.choice(Vec::from_iter(WORDS.split(' '))).unwrap().to_owned(),
        (value, 2..=4) if !value.is_f64() => *value = json!(random.u8(..8)),
        (value, 5 | 6) if !value.is_f64() => *value = json!(u64::MAX >> random.choice([0, 1, 32, 33, 38, 48]).unwrap()),
        (value, _) => *value = json!(random.choice(SIZES).unwrap() * if random.bool() { 1.0 } else { -1.0 }),
    }
}

const SIZES: [f64; 9] = [0.0, 5e-324, 1e-30, 0.5, 1.0, 1e15, 3e38, 1e300, f64::MAX];
const WORDS: &str =
    " n y number boolean category text datetime vector sparse words characters month weekday hour é'\"\0";

fn list_paths(value: &Value, path: String, paths: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().zip(0..).for_each(|(item, at)| list_paths(item, format!("{path}/{at}"), paths))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| list_paths(field, format!("{path}/{key}"), paths))
        }
        _ => {}
    }
    paths.push(path);
}
