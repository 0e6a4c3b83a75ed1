//! A model as ONNX, in plain operators and double precision: one input a column, and the outputs `label` and `probabilities`.

mod graph;
mod proto;

use ndarray::{Array2, ArrayView2, Axis, s};
use prost::Message;

use self::graph::{Graph, PREFIX};
use self::proto::{Attribute, BOOL, DOUBLE, FLOAT, INT64, STRING, Tensor, ValueInfo};
use super::spellings::level_spellings;
use crate::error::{Result, bail, ensure, quoted};
use crate::features::{Aspect, Bins, Encoder, Factor, Input, Interval, Number, OneHot};
use crate::memory;
use crate::model::{LabelType, Model, Rule};
use crate::table::Kind;

/// Protocol Buffers stop at 2 GiB.
const MAX_WEIGHTS: usize = 200_000_000;

pub fn encode(model: &Model, reference: &str) -> Result<Vec<u8>> {
    ensure!(model.weights().len() <= MAX_WEIGHTS, Unsupported, "the model has more weights than an ONNX file can hold");
    let graph = Graph::default();
    memory::reserve_for::<f64>(model.weights().len());
    let weights = model.weights().mapv(f64::from);
    let values: Vec<String> =
        model.features.inputs.iter().map(|input| declare(&graph, input)).collect::<Result<_>>()?;
    let builder = Builder { graph: &graph, inputs: &model.features.inputs, values: &values };
    let mut scores = graph.array(weights.row(weights.nrows() - 1));
    for (encoder, start) in model.features.spans() {
        if let Some(part) = builder.scores(encoder, weights.slice(s![start..start + encoder.width(), ..])) {
            scores = graph.op("Add", &[&scores, &part]);
        }
    }
    decide(&graph, model, &scores);
    let classes = proto::Entry {
        key: "classes".to_owned(),
        value: serde_json::Value::from(model.classes.labels.clone()).to_string(),
    };
    let opset_import = [("", 13), ("ai.onnx.ml", 2)]
        .map(|(domain, version)| proto::OperatorSet { domain: domain.to_owned(), version })
        .into();
    let graph = Some(proto::Graph { name: reference.to_owned(), ..graph.0.into_inner() });
    let encoded = proto::Model {
        ir_version: 7,
        producer_name: "linclass".to_owned(),
        graph,
        opset_import,
        metadata_props: vec![classes],
    };
    memory::reserve(encoded.encoded_len());
    Ok(encoded.encode_to_vec())
}

/// Adds an input, and returns it as a column of doubles (NaN is missing), of states, or as a matrix.
fn declare(graph: &Graph, input: &Input) -> Result<String> {
    let name = &input.name;
    let is_free = !["label", "probabilities", ""].contains(&name.as_str()) && !name.starts_with(PREFIX);
    ensure!(is_free, Unsupported, "column {} has a name that the ONNX graph itself uses", quoted(name));
    let (element, width, value) = match input.kind {
        Kind::Text => {
            bail!(Unsupported, "column {} is text, and ONNX cannot split words exactly as linclass does", quoted(name))
        }
        Kind::Number | Kind::Datetime => {
            let blank = |value: String, sentinel| {
                graph.op(
                    "Where",
                    &[&graph.op("Equal", &[&value, &graph.number(sentinel)]), &graph.number(f64::NAN), &value],
                )
            };
            (
                DOUBLE,
                1,
                input.parse_options.sentinels().chain(input.sentinels.iter().copied()).fold(name.clone(), blank),
            )
        }
        Kind::Boolean | Kind::Category => {
            let states = level_spellings(input)
                .into_iter()
                .map(|(spelling, level)| (spelling, level.map_or(input.levels.len() as i64, i64::from)));
            // Files often have a space after each comma.
            let spellings = memory::collect(
                states.flat_map(|(spelling, state)| [(format!(" {spelling}"), state), (spelling, state)]),
            );
            memory::reserve(size_of_val(&spellings[..]));
            let (keys, states) = spellings.into_iter().unzip();
            (STRING, 1, graph.lookup(name, Attribute::strings("keys_strings", keys), states, -1))
        }
        Kind::Vector | Kind::Sparse => (FLOAT, input.width, graph.cast(name, DOUBLE)),
    };
    graph.0.borrow_mut().input.push(ValueInfo::rows(name, element, Some(width)));
    Ok(value)
}

struct Builder<'a> {
    graph: &'a Graph,
    inputs: &'a [Input],
    values: &'a [String],
}

impl Builder<'_> {
    /// An encoder's part of the scores.
    fn scores(&self, encoder: &Encoder, weights: ArrayView2<f64>) -> Option<String> {
        let graph = self.graph;
        let x = &self.values[encoder.input()];
        let scaled = |x: &str| {
            let (centers, factors): (Vec<_>, Vec<_>) = (0..encoder.width())
                .map(|feature| encoder.affine(feature))
                .map(|affine| (affine.center, affine.factor))
                .unzip();
            let features =
                graph.op("Mul", &[&graph.op("Sub", &[x, &graph.numbers(&centers)]), &graph.numbers(&factors)]);
            // Whatever is missing lies at the centre, unless it has been filled in.
            graph.op("Where", &[&graph.is_nan(&features), &graph.number(0.0), &features])
        };
        let columns = |matrix: &str, positions: Vec<i64>| {
            graph.with("Gather", &[matrix, &graph.ints(positions)], vec![Attribute::int("axis", 1)])
        };
        let features = match encoder {
            Encoder::Number(number) => scaled(&self.clipped(number)),
            Encoder::Missing(input) => graph.cast(
                &graph.is_nan(&if self.inputs[*input].kind.is_scalar() { x.clone() } else { columns(x, vec![0]) }),
                DOUBLE,
            ),
            Encoder::Vector(vector) => scaled(&self.with_norm_within(vector.norm_bounds, x)),
            Encoder::Sparse(_) if encoder.width() == 0 => return None,
            Encoder::Sparse(sparse) => {
                let row = self.with_norm_within(sparse.norm_bounds, x);
                sparse
                    .used
                    .as_ref()
                    .map_or(row.clone(), |used| columns(&row, used.iter().copied().map(i64::from).collect()))
            }
            Encoder::Bins(bins) => return Some(self.bins(bins, weights)),
            Encoder::OneHot(one_hot) => return Some(self.one_hot(one_hot, weights)),
            Encoder::Text(_) => unreachable!("text inputs are refused"),
        };
        Some(graph.op("MatMul", &[&features, &graph.array(weights)]))
    }

    fn clip(&self, value: &str, bounds: Interval) -> String {
        self.graph.op("Clip", &[value, &self.graph.number(bounds.low), &self.graph.number(bounds.high)])
    }

    /// A number encoder's value before it is centred and scaled.
    fn clipped(&self, number: &Number) -> String {
        let graph = self.graph;
        let own = &self.values[number.input];
        let raw = number.since.map_or(own.clone(), |start| graph.op("Sub", &[own, &self.values[start]]));
        let filled = graph.op("Where", &[&graph.is_nan(&raw), &graph.number(number.fill), &raw]);
        number.bounds.map_or(filled.clone(), |bounds| self.clip(&filled, bounds))
    }

    /// Scales each row of a matrix so that its norm lies within the bounds, if there are any. Zeros stay zeros.
    fn with_norm_within(&self, bounds: Option<Interval>, matrix: &str) -> String {
        let Some(bounds) = bounds else { return matrix.to_owned() };
        let graph = self.graph;
        let squares = graph.op("ReduceSum", &[&graph.op("Mul", &[matrix, matrix]), &graph.ints(vec![1])]);
        let norm = graph.op("Add", &[&graph.op("Sqrt", &[&squares]), &graph.number(1e-200)]);
        graph.op("Mul", &[matrix, &graph.op("Div", &[&self.clip(&norm, bounds), &norm])])
    }

    /// A curve is the first knot's weights, plus each rise to the next knot as far as the number has come.
    fn bins(&self, Bins { input, knots }: &Bins, weights: ArrayView2<f64>) -> String {
        let graph = self.graph;
        let x = &self.values[*input];
        let lengths: Vec<f64> = knots.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let along = graph
            .op("Div", &[&graph.op("Sub", &[x, &graph.numbers(&knots[..lengths.len()])]), &graph.numbers(&lengths)]);
        let shares = graph.op("Clip", &[&along, &graph.number(0.0), &graph.number(1.0)]);
        let rises = graph.op(
            "MatMul",
            &[&shares, &graph.array((&weights.slice(s![1.., ..]) - &weights.slice(s![..-1, ..])).view())],
        );
        graph.op(
            "Where",
            &[&graph.is_nan(x), &graph.number(0.0), &graph.op("Add", &[&rises, &graph.array(weights.row(0))])],
        )
    }

    fn one_hot(&self, one_hot: &OneHot, weights: ArrayView2<f64>) -> String {
        let graph = self.graph;
        let join = |(state, is_unseen): (String, String), factor: &Factor| {
            let own = self.state(factor);
            (
                graph.op("Add", &[&graph.by(&state, "Mul", factor.states() as i64), &own]),
                graph.op("Or", &[&is_unseen, &graph.by(&own, "Less", 0)]),
            )
        };
        let (state, is_unseen) = one_hot.factors.iter().fold((graph.int(0), graph.by(&graph.int(0), "Less", 0)), join);
        // A last row of zeros is for the states that have no feature.
        let row = |state: Option<u64>| one_hot.feature(state).map_or(weights.nrows() as i64, i64::from);
        let known = one_hot.states.iter().chain(&one_hot.base).map(|&state| (state as i64, row(Some(state))));
        let (keys, rows) = known.chain([(-1, row(None))]).unzip();
        let rows = graph.lookup(
            &graph.op("Where", &[&is_unseen, &graph.int(-1), &state]),
            Attribute::ints("keys_int64s", keys),
            rows,
            row(None),
        );
        let table = ndarray::concatenate![Axis(0), weights, Array2::zeros((1, weights.ncols()))];
        graph.op("Gather", &[&graph.array(table.view()), &graph.flat(&rows)])
    }

    fn state(&self, factor: &Factor) -> String {
        /// The days to 1970 from 1 March of the year 0, which starts the Gregorian calendar's cycle of 400 years.
        const DAYS_BEFORE_1970: f64 = 719_468.0;
        let graph = self.graph;
        let x = &self.values[factor.input];
        let count = |unit: f64| {
            let known = graph.op("Where", &[&graph.is_nan(x), &graph.number(0.0), x]);
            graph.cast(
                &graph.op(
                    "Div",
                    &[&graph.op("Add", &[&known, &graph.number(DAYS_BEFORE_1970 * 86_400.0)]), &graph.number(unit)],
                ),
                INT64,
            )
        };
        let state = match &factor.aspect {
            Aspect::Level(_) => return x.clone(),
            Aspect::Hour => graph.by(&count(3600.0), "Mod", 24),
            // That day was a Wednesday.
            Aspect::Weekday => graph.by(&graph.by(&count(86_400.0), "Add", 2), "Mod", 7),
            Aspect::Month => {
                // This finds the day within its century, and then within its year. From March on, five months are always 153 days.
                let within = |days: &str, cycle: i64| {
                    graph.by(&graph.by(&graph.by(&graph.by(days, "Mul", 4), "Add", 3), "Mod", cycle), "Div", 4)
                };
                let day = within(&within(&count(86_400.0), 146_097), 1461);
                graph.by(
                    &graph.by(&graph.by(&graph.by(&graph.by(&day, "Mul", 5), "Add", 2), "Div", 153), "Add", 2),
                    "Mod",
                    12,
                )
            }
            Aspect::Range(edges) => {
                let reached = graph.cast(
                    &graph.op("GreaterOrEqual", &[x, &graph.numbers(&[&edges[..], &[f64::INFINITY]].concat())]),
                    INT64,
                );
                graph.op("ReduceSum", &[&reached, &graph.ints(vec![1])])
            }
        };
        graph.op("Where", &[&graph.is_nan(x), &graph.int(factor.states() as i64 - 1), &state])
    }
}

fn decide(graph: &Graph, model: &Model, scores: &str) {
    let head = &model.head;
    let classes = model.classes.len();
    let mut merits = scores.to_owned();
    if model.outputs() == 1 {
        let is_positive = [0, 1].map(|class| f64::from(u8::from(class == model.class_of(0))));
        merits = graph.op("Mul", &[&graph.op("Sub", &[scores, &graph.number(head.cut)]), &graph.numbers(&is_positive)]);
    }
    let mut probabilities = None;
    if let Some(calibration) = &head.calibration {
        let logits = graph.op(
            "Add",
            &[&graph.op("Mul", &[&merits, &graph.number(calibration.scale)]), &graph.numbers(&calibration.offsets)],
        );
        let probabilities =
            probabilities.insert(graph.node("probabilities".to_owned(), "Softmax", &[&logits], Vec::new()));
        merits = match &head.rule {
            Rule::Weighted(weights) => graph.op("Mul", &[probabilities, &graph.numbers(weights)]),
            Rule::Costs(costs) => graph.op(
                "MatMul",
                &[
                    probabilities,
                    &graph.array(
                        Array2::from_shape_fn((classes, classes), |(actual, given)| -costs[given][actual]).view(),
                    ),
                ],
            ),
            // The other class gets the threshold itself, less the smallest step, so that reaching it is enough.
            Rule::Threshold(threshold) => {
                let of_classes = |positive: f64, other: f64| {
                    graph.numbers(&[0, 1].map(|class| if Some(class) == head.positive { positive } else { other }))
                };
                graph.op(
                    "Add",
                    &[
                        &graph.op("Mul", &[probabilities, &of_classes(1.0, 0.0)]),
                        &of_classes(0.0, threshold.next_down()),
                    ],
                )
            }
        };
    }
    let mut class = graph.with("ArgMax", &[&merits], vec![Attribute::int("axis", 1)]);
    if let Some((probabilities, least)) = probabilities.as_ref().zip(head.min_confidence) {
        let confidence = graph.with("GatherElements", &[probabilities, &class], vec![Attribute::int("axis", 1)]);
        class = graph.op(
            "Where",
            &[&graph.op("Less", &[&confidence, &graph.number(least)]), &graph.int(classes as i64), &class],
        );
    }
    let labels = labels(model);
    graph.0.borrow_mut().output.push(ValueInfo::rows("label", labels.data_type, None));
    graph.0.borrow_mut().output.extend(probabilities.map(|name| ValueInfo::rows(&name, DOUBLE, Some(classes))));
    graph.node("label".to_owned(), "Gather", &[&graph.constant(labels), &graph.flat(&class)], Vec::new());
}

/// Text labels end with an empty one, for no answer.
fn labels(model: &Model) -> Tensor {
    let (labels, list) =
        (model.classes.labels.iter(), Tensor { dims: vec![model.classes.len() as i64], ..Tensor::default() });
    match model.tensor_label_type() {
        LabelType::Boolean => {
            Tensor { data_type: BOOL, int32_data: labels.map(|label| i32::from(label == true)).collect(), ..list }
        }
        LabelType::Integer => {
            Tensor { data_type: INT64, int64_data: labels.filter_map(|label| label.as_i64()).collect(), ..list }
        }
        LabelType::Number => {
            Tensor { data_type: DOUBLE, double_data: labels.filter_map(|label| label.as_f64()).collect(), ..list }
        }
        LabelType::Text => {
            let string_data = [model.classes.keys.names(), &[String::new()]].concat();
            Tensor { dims: vec![string_data.len() as i64], data_type: STRING, string_data, ..list }
        }
    }
}
