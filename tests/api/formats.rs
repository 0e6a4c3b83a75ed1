//! A table survives each format, and no bytes make a reader panic. These go through the library, for speed.

use std::io::Write;
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{BooleanArray, FixedSizeListArray, Float64Array, StringArray};
use linclass::formats::{Chunk, Format, Parts, ReadOptions, Reader, Source, ingest, read_table};
use linclass::limits::Limits;
use linclass::model::cell_value;
use linclass::table::{Cell, Kind};
use linclass::{Code, Result};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::writers::{columnar, gzipped, npy, sparse_npz, text_cell, workbook, zipped};

type Row = (Option<f64>, String, bool);

fn read(bytes: Vec<u8>) -> Result<Vec<(String, Kind, Vec<Value>)>> {
    let (table, _) =
        read_table(Source::memory(bytes, std::env::temp_dir().into()), &Default::default(), &Limits::default())?;
    let value = |cell| if let Cell::Number(number, _) = cell { json!(number) } else { cell_value(cell) };
    Ok(table
        .columns
        .iter()
        .enumerate()
        .map(|(at, column)| (column.name.clone(), column.kind, table.cells(at).map(value).collect()))
        .collect())
}

fn xlsx(rows: &[Row]) -> Vec<u8> {
    let row = |(x, text, flag): &Row| {
        let x = x.map_or("<c/>".to_owned(), |x| format!("<c><v>{x:e}</v></c>"));
        format!("<row>{x}{}<c t=\"b\"><v>{}</v></c></row>", text_cell(text), u8::from(*flag))
    };
    let header = ["x", "word", "flag"].map(text_cell).concat();
    let rows: String = rows.iter().map(row).collect();
    workbook(&[("s", "visible", &format!("<sheetData><row>{header}</row>{rows}</sheetData>"))])
}

fn every_format(rows: &[Row]) -> Vec<Vec<u8>> {
    let records: Vec<Value> = rows.iter().map(|(x, word, flag)| json!({"x": x, "word": word, "flag": flag})).collect();
    let delimited = |delimiter: &str| {
        let line = |(x, word, flag): &Row| {
            [
                x.map_or(String::new(), |x| format!("{x:e}")),
                format!("\"{}\"", word.replace('"', "\"\"")),
                flag.to_string(),
            ]
            .join(delimiter)
                + "\n"
        };
        (["x", "word", "flag"].join(delimiter) + "\n" + &rows.iter().map(line).collect::<String>()).into_bytes()
    };
    let wide = |word: &String| {
        word.chars()
            .chain(std::iter::repeat('\0'))
            .take(12)
            .flat_map(|c| u32::from(c).to_le_bytes())
            .collect::<Vec<_>>()
    };
    let npz = zipped(&[
        ("x.npy", npy("<f8", &[rows.len()], rows.iter().flat_map(|row| row.0.unwrap_or(f64::NAN).to_le_bytes()))),
        ("word.npy", npy("<U12", &[rows.len()], rows.iter().flat_map(|row| wide(&row.1)))),
        ("flag.npy", npy("|b1", &[rows.len()], rows.iter().map(|row| u8::from(row.2)))),
    ]);
    let mut files = vec![
        delimited(","),
        delimited("\t"),
        xlsx(rows),
        npz,
        json!(records).to_string().into(),
        format!("{:#}", json!({"note": 1, "rows": records})).into(),
    ];
    files.push(records.iter().map(|record| format!("{record}\n")).collect::<String>().into());
    files.extend(columnar(vec![
        ("x", Arc::new(rows.iter().map(|row| row.0).collect::<Float64Array>())),
        ("word", Arc::new(rows.iter().map(|row| Some(&row.1)).collect::<StringArray>())),
        ("flag", Arc::new(rows.iter().map(|row| Some(row.2)).collect::<BooleanArray>())),
    ]));
    files
}

fn tables() -> impl Strategy<Value = Vec<Row>> {
    let number = prop_oneof![-1e6..1e6f64, (-999..999i32).prop_map(f64::from), prop::num::f64::NORMAL];
    let rows = prop::collection::vec(
        (prop::option::weighted(0.9, number), "w[a-zé漢,;|\"'<& \n]{0,9}x", any::<bool>()),
        2..30,
    );
    rows.prop_map(|rows| [vec![(Some(0.5), "wx".to_owned(), true)], rows].concat())
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_table_survives_each_format(rows in tables()) {
        let expected = [
            ("x", rows.iter().map(|row| json!(row.0)).collect::<Vec<_>>()),
            ("word", rows.iter().map(|row| json!(row.1)).collect()),
            ("flag", rows.iter().map(|row| json!(row.2.to_string())).collect()),
        ];
        for (format, file) in every_format(&rows).into_iter().enumerate() {
            for bytes in [zipped(&[("folder/table", file.clone())]), gzipped(&file), zstd::encode_all(&file[..], 1).unwrap(), file] {
                let columns = read(bytes).map_err(|error| TestCaseError::fail(format!("format {format}: {error}")))?;
                prop_assert_eq!(columns.iter().map(|(name, _, cells)| (name.as_str(), cells.clone())).collect::<Vec<_>>(), &expected, "format {}", format);
                prop_assert_eq!([columns[0].1, columns[2].1], [Kind::Number, Kind::Boolean]);
            }
        }
    }

    #[test]
    fn vectors_survive(rows in prop::collection::vec(prop::option::weighted(0.8, prop::array::uniform3(-1e3..1e3f32)), 1..20)) {
        let rows = [vec![Some([0.5; 3])], rows].concat();
        let array = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(rows.iter().map(|row| row.map(|row| row.map(Some))), 3);
        let lines = |line: &dyn Fn(Value) -> String| rows.iter().map(|row| line(json!(row))).collect::<String>();
        let texts = [lines(&|row| format!("{{\"v\": {row}}}\n")), "v,n\n".to_owned() + &lines(&|row| format!("\"{}\",1\n", row.to_string().replace("null", "")))];
        let expected: Vec<Value> = rows.iter().map(|row| row.as_ref().map_or(Value::Null, |row| cell_value(Cell::Vector(row)))).collect();
        for file in columnar(vec![("v", Arc::new(array))]).into_iter().chain(texts.map(String::into_bytes)) {
            prop_assert_eq!(read(file).unwrap().remove(0), ("v".to_owned(), Kind::Vector, expected.clone()));
        }
    }

    #[test]
    fn sparse_rows_survive(rows in prop::collection::vec(prop::collection::btree_map(0..5000u32, -9.0..9.0f32, 1..8), 1..20)) {
        let file: String = rows.iter().map(|row| row.iter().rev().fold("+1 qid:3".to_owned(), |line, (index, value)| format!("{line} {index}:{value}")) + " # note\n").collect();
        let expected = rows.iter().map(|row| cell_value(Cell::Sparse(&row.keys().copied().collect::<Vec<_>>(), &row.values().copied().collect::<Vec<_>>())));
        prop_assert_eq!(read(file.into_bytes()).unwrap().remove(1), ("features".to_owned(), Kind::Sparse, expected.collect()));
    }
}

/// Files of the formats that cannot hold the table of `every_format`.
fn other_formats() -> [Vec<u8>; 5] {
    let arff = "@relation r\n@attribute 'a b' real\n@attribute c {x,y}\n@attribute d date yyyy-MM\n@data\n1,x,2020-01\n{1 y}\n";
    [
        b"1 1:0.5 7:2\n-1 3:1e-3\n".to_vec(),
        b"__label__a one\ntwo __label__b\n".to_vec(),
        arff.into(),
        zipped(&[("README", b"notes".to_vec()), ("a.arff", arff.into())]),
        sparse_npz("csr", [2, 3], &[("indptr", &[0, 1, 2]), ("indices", &[2, 0]), ("data", &[5, 6])]),
    ]
}

fn is_users_fault(result: Result<impl Sized>) -> bool {
    result.err().is_none_or(|error| match error.code {
        // A README whose name is damaged becomes a second part, which disagrees with the table.
        Code::InvalidColumn => error.detail.starts_with("part `"),
        code => matches!(code, Code::InvalidFile | Code::AmbiguousFile | Code::LimitExceeded),
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn damaged_files_are_read_or_refused(rows in tables(), edits in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), Just(255), Just(127)]), 1..5), cut: bool) {
        for mut file in every_format(&rows).into_iter().chain(other_formats()) {
            let length = file.len();
            edits.iter().for_each(|(position, byte)| file[position.index(length)] = *byte);
            file.truncate(if cut { edits[0].0.index(length) } else { length });
            prop_assert!(is_users_fault(read(file)));
        }
    }

    #[test]
    fn plain_numbers_read_as_the_standard_library_reads_them(texts in prop::collection::vec("-?[0-9]{0,8}[.,/:é]?[0-9]{0,8}[.]?", 100)) {
        for text in texts {
            let digits = text.trim_start_matches('-');
            let is_plain = digits.len() <= 15 && !digits.starts_with('.') && !digits.ends_with('.');
            prop_assert_eq!(linclass::table::number::plain(&text).map(|plain| plain.value), text.parse().ok().filter(|_| is_plain), "{}", text);
        }
    }

    #[test]
    fn any_text_is_read_or_refused(texts in prop::collection::vec("([\",;\t \n\r{}\\[\\]:#.%$/é€-]|[0-9]{1,4}|a|e|Mar|\"rows\"|null|\n){0,40}", 20)) {
        for text in texts {
            prop_assert!(is_users_fault(read(text.clone().into_bytes())), "{:?}", text);
        }
    }
}

#[test]
fn nested_objects_become_dotted_names_and_keys_may_come_late() {
    let columns = read(
        br#"{"user": {"age": 30, "home": {"city": "Oslo"}}, "tags": ["a", "b"]}
{"user": null, "late": 9007199254740993}"#
            .to_vec(),
    )
    .unwrap();
    let expected = [
        ("user.age", json!([30.0, null])),
        ("user.home.city", json!(["Oslo", null])),
        ("tags", json!(["a, b", null])),
        ("late", json!([null, 9007199254740992.0])),
    ];
    assert_eq!(columns.iter().map(|(name, _, cells)| (name.as_str(), json!(cells))).collect::<Vec<_>>(), expected);
}

#[test]
fn a_declared_size_is_not_believed() {
    let error = read(npy("<f8", &[1 << 50], [0; 8].into_iter())).unwrap_err();
    assert!(error.detail.contains("larger than its data"), "{error}");
}

#[test]
fn a_file_that_is_cut_short_after_it_is_opened_is_still_read() {
    let [_, stream, file] = columnar(vec![("x", Arc::new(Float64Array::from_iter_values((0..50_000).map(f64::from))))]);
    for bytes in [stream, file] {
        let mut own = tempfile::NamedTempFile::new().unwrap();
        own.write_all(&bytes).unwrap();
        let options = Default::default();
        let limits = Limits::default();
        let source = Source::file(own.path(), std::env::temp_dir().into());
        let held = source.bytes().unwrap();
        let reader = Reader::open(source, &options, &limits, None).unwrap();
        // Touching a mapping of the file would now be a SIGBUS.
        own.as_file().set_len(0).unwrap();
        assert!(held == bytes);
        assert_eq!(ingest(&Parts::of_one(reader), || Ok(Vec::new()), |_| Ok(())).unwrap().0.rows, 50_000);
    }
}

/// The names and cells of a file as its reader gives them, before any is trimmed or typed.
fn raw_cells(file: &[u8], delimiter: u8) -> Vec<Vec<String>> {
    let options = ReadOptions {
        delimiter: Some(char::from(delimiter).into()),
        format: Some(Format::Csv),
        header: Some(true),
        skip_rows: Some(0),
        ..Default::default()
    };
    let limits = Limits::default();
    let reader =
        Reader::open(Source::memory(file.to_vec(), std::env::temp_dir().into()), &options, &limits, None).unwrap();
    let spell = |cell: Cell| if let Cell::Text(text) = cell { text.to_owned() } else { String::new() };
    let mut rows = Vec::new();
    let take = |chunk: Chunk| {
        if rows.is_empty() {
            rows.push(chunk.names.to_vec());
        }
        let cells = |row| chunk.batch.columns.iter().map(|column| spell(column.cell(row))).collect();
        rows.extend((0..chunk.batch.rows).map(cells));
        Ok(true)
    };
    reader.read(Ok, take).unwrap();
    rows
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn well_formed_csv_is_split_as_the_csv_crate_splits_it(
        // Lines that need no quotes are split by another path.
        rows in prop_oneof![
            prop::collection::vec(prop::array::uniform3("[a-c0-9é漢,;|\t\"' \r\n]{0,12}"), 1..40),
            prop::collection::vec(prop::array::uniform3("[a-c0-9é漢' ]{0,70}"), 1..40),
        ],
        delimiter in prop::sample::select(b",;|\t".to_vec()),
        terminator in prop::sample::select(vec![csv::Terminator::CRLF, csv::Terminator::Any(b'\n'), csv::Terminator::Any(b'\r')]),
        quotes_all: bool,
        copies in prop::sample::select(vec![1, 300]),
    ) {
        let style = if quotes_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).terminator(terminator).quote_style(style).from_writer(Vec::new());
        writer.write_record(["first", "id", "second", "third"]).unwrap();
        // Many copies put the ends of chunks inside quotes. The id keeps every row from being blank.
        for (id, [first, second, third]) in rows.iter().cycle().take(copies * rows.len()).enumerate() {
            // In TSV, quotes around both a tab and a line feed are taken as two strays, on purpose.
            let cells = [first, &id.to_string(), second, third]
                .map(|cell| if delimiter == b'\t' && cell.contains('\n') { cell.replace('\t', " ") } else { cell.clone() });
            writer.write_record(cells).unwrap();
        }
        let file = writer.into_inner().unwrap();
        let records = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).from_reader(&file[..]).into_records();
        let expected: Vec<Vec<String>> = records.map(|record| record.unwrap().iter().map(str::to_owned).collect()).collect();
        let found = raw_cells(&file, delimiter);
        prop_assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            prop_assert_eq!(found, expected);
        }
    }
}
