//! Parquet, Arrow and NumPy files, whose columns come with types.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{
    ArrayRef, BinaryArray, Decimal128Array, DurationMillisecondArray, DurationNanosecondArray, Int64Array, StringArray,
};
use linclass::formats::{Chunk, Reader, Source};
use parquet::data_type::{ByteArrayType, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use serde_json::json;

use crate::files::rows;
use crate::server::{Server, each};
use crate::writers::{columnar, npy, sparse_npz, text_cell, workbook, zipped};

fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

#[test]
fn parquet_enums_bare_strings_and_int96_times_are_read() {
    let schema =
        "message m { required binary answer (ENUM); required group g { required binary bare; required int96 until; } }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for cells in [["yes", "no"], ["Köln", "Oslo"]] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&cells.map(Into::into), None, None).unwrap();
        column.close().unwrap();
    }
    // An INT96 is the nanoseconds of the day and the Julian day, which is 2,440,588 on 1970-01-01.
    let times = [Int96::from(vec![0, 0, 5_373_484]), Int96::from(vec![1_000_000_000, 0, 2_440_588])];
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&times, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let expected = json!([
        {"answer": "yes", "g.bare": "Köln", "g.until": "9999-12-31T00:00:00Z"},
        {"answer": "no", "g.bare": "Oslo", "g.until": "1970-01-01T00:00:01Z"},
    ]);
    assert_eq!(rows(&Server::start(), "", writer.into_inner().unwrap()), expected);
}

#[test]
fn bytes_that_are_not_text_stay_hexadecimal() {
    let server = Server::start();
    let bytes = BinaryArray::from_opt_vec(vec![Some(b"\xff\xfe"), Some(b"\0\x0a"), None, Some(b"ok")]);
    for file in columnar(vec![("key", Arc::new(bytes))]) {
        assert_eq!(each(&rows(&server, "", file), "key"), json!(["fffe", "000a", null, "ok"]));
    }
}

#[test]
fn decimals_keep_every_digit() {
    let server = Server::start();
    let decimals = |values: [Option<i128>; 4], scale| -> ArrayRef {
        Arc::new(Decimal128Array::from(values.to_vec()).with_precision_and_scale(38, scale).unwrap())
    };
    let model = server.train(format!("x,y\n{}", "1,no\n2,yes\n".repeat(10)), json!({}));
    let files = columnar(vec![
        ("x", integers([1, 2, 1, 2])),
        ("id", decimals([Some(1234567890123456789), Some(10i128.pow(37) + 1), Some(7), None], 0)),
        ("price", decimals([Some(1250), Some(-1), Some(123456789012345678901), None], 2)),
    ]);
    for file in files {
        let stored = json!({"dataset": server.upload(&file)["id"]}).to_string();
        for body in [file, stored.into()] {
            let found = model.post("predict?keep=id,price", body).expect(200)["predictions"].take();
            assert_eq!(
                each(&found, "id"),
                json!([1234567890123456789u64, "10000000000000000000000000000000000001", 7, null])
            );
            assert_eq!(each(&found, "price"), json!([12.5, -0.01, "1234567890123456789.01", null]));
        }
    }
}

#[test]
fn joined_files_are_read_whole_or_refused() {
    let server = Server::start();
    let part = |rows: i64| columnar(vec![("a", integers(0..rows)), ("b", integers((0..rows).map(|row| row + 100)))]);
    for (first, second) in [(2, 2), (2, 90_000), (90_000, 2)] {
        let [parquet, stream, file] =
            [0, 1, 2].map(|format| [&part(first)[format][..], &part(second)[format]].concat());
        server.post("datasets", parquet).problem(422, &["Parquet files joined"]);
        server.post("datasets", file).problem(422, &["Arrow files joined"]);
        assert_eq!(server.upload(stream)["rows"], first + second);
    }
    let [_, first, _] = part(2);
    let [_, swapped, _] = columnar(vec![("b", integers([102, 103])), ("a", integers([2, 3]))]);
    assert_eq!(each(&rows(&server, "", [&first[..], &swapped].concat()), "a"), json!([0, 1, 2, 3]));
    let [_, other, _] = columnar(vec![("a", integers([2, 3])), ("c", integers([2, 3]))]);
    server.post("datasets", [first, other].concat()).problem(422, &["joined", "`a`, `b` and then `a`, `c`"]);
    server.post("datasets", npy("|u1", &[2], [1, 2].into_iter()).repeat(2)).problem(422, &["joined"]);
    // The bytes of a joint may be a cell too.
    let [parquet, _, file] = columnar(vec![("text", Arc::new(StringArray::from(vec!["PAR1PAR1", "ARROW1ARROW1"])))]);
    assert!([parquet, file].iter().all(|file| server.upload(file)["rows"] == 2));
}

/// The spellings in a file's first column as its reader gives them. The column must not count as typed strings.
fn first_column(file: Vec<u8>) -> Vec<String> {
    let options = Default::default();
    let limits = Default::default();
    let reader = Reader::open(Source::memory(file, std::env::temp_dir().into()), &options, &limits, None).unwrap();
    let mut cells = Vec::new();
    let take = |chunk: Chunk| {
        assert!(chunk.typed_strings.is_empty());
        cells.extend((0..chunk.batch.rows).map(|row| chunk.batch.columns[0].cell(row).spelling().into_owned()));
        Ok(true)
    };
    reader.read(Ok, take).unwrap();
    cells
}

#[test]
fn a_duration_carries_its_unit() {
    let counts = vec![Some(1500), None, Some(-2)];
    let arrays: [(ArrayRef, _); 2] = [
        (Arc::new(DurationNanosecondArray::from(counts.clone())), "nanoseconds"),
        (Arc::new(DurationMillisecondArray::from(counts)), "milliseconds"),
    ];
    let mut files = Vec::new();
    for (array, unit) in arrays {
        files.extend(columnar(vec![("wait", array)]).map(|file| (file, unit)));
    }
    for (code, unit) in
        [("W", "weeks"), ("D", "days"), ("h", "hours"), ("m", "minutes"), ("s", "seconds"), ("us", "microseconds")]
    {
        let array = npy(&format!("<m8[{code}]"), &[3], [1500, i64::MIN, -2].into_iter().flat_map(i64::to_le_bytes));
        files.push((zipped(&[("wait.npy", array)]), unit));
    }
    for (file, unit) in files {
        assert_eq!(first_column(file), [format!("1500 {unit}"), String::new(), format!("-2 {unit}")]);
    }
    let cells = [text_cell("wait"), "<c s=\"1\"><v>0.75</v></c>".to_owned(), "<c s=\"2\"><v>1.5</v></c>".to_owned()];
    let sheet = format!("<sheetData>{}</sheetData>", cells.map(|cell| format!("<row>{cell}</row>")).concat());
    assert_eq!(first_column(workbook(&[("s", "visible", &sheet)])), ["0.75 days", "1.5 days"]);
}

#[test]
fn lists_of_strings_are_marked() {
    let server = Server::start();
    let mut tags = ListBuilder::new(StringBuilder::new());
    tags.append_value([Some("late")]);
    tags.append_value([Some("late"), Some("broken")]);
    let typed =
        columnar(vec![("tags", Arc::new(tags.finish())), ("note", Arc::new(StringArray::from(vec!["a, b", "c"])))]);
    let json = json!([{"tags": ["late"], "note": "a, b"}, {"tags": ["late", "broken"], "note": "c"}]);
    for file in typed.into_iter().chain([json.to_string().into()]) {
        assert_eq!(each(&server.upload(&file)["columns"], "list"), json!([true, null]));
        assert_eq!(each(&rows(&server, "", &file), "tags"), json!(["late", "late, broken"]));
    }
}

#[test]
fn a_scipy_matrix_is_a_sparse_column() {
    let server = Server::start();
    // The matrix is [[0, 5, 0, 7], [0, 0, 0, 0], [3, 0, 0, 1]]. Entries may be out of order, and repeats add up.
    let labels: (_, &[i64]) = ("y", &[1, 0, 1]);
    let files = [
        sparse_npz(
            "csr",
            [3, 4],
            &[("indptr", &[0, 2, 2, 4]), ("indices", &[3, 1, 0, 3]), ("data", &[7, 5, 3, 1]), labels],
        ),
        sparse_npz(
            "csc",
            [3, 4],
            &[("indptr", &[0, 1, 2, 2, 4]), ("indices", &[2, 0, 0, 2]), ("data", &[3, 5, 7, 1]), labels],
        ),
        sparse_npz(
            "coo",
            [3, 4],
            &[("row", &[2, 0, 0, 2, 0]), ("col", &[3, 3, 1, 0, 3]), ("data", &[1, 4, 5, 3, 3]), labels],
        ),
    ];
    let expected = json!([
        {"y": 1, "features": {"indices": [1, 3], "values": [5.0, 7.0]}},
        {"y": 0, "features": {"indices": [], "values": []}},
        {"y": 1, "features": {"indices": [0, 3], "values": [3.0, 1.0]}},
    ]);
    for file in files {
        assert_eq!(rows(&server, "", file), expected);
    }
    let faults = [
        (sparse_npz("dia", [1, 1], &[("offsets", &[0]), ("data", &[1])]), 422, "tocsr"),
        (sparse_npz("csr", [2, 2], &[("indptr", &[0, 2, 1]), ("indices", &[0]), ("data", &[1])]), 422, "`indptr`"),
        (sparse_npz("coo", [2, 2], &[("row", &[2]), ("col", &[0]), ("data", &[1])]), 422, "`shape`"),
        (sparse_npz("coo", [2, 2], &[("row", &[0]), ("col", &[0]), ("data", &[1]), labels]), 422, "same rows"),
        (sparse_npz("coo", [4_000_000_000, 2], &[("row", &[0]), ("col", &[0]), ("data", &[1])]), 413, "--max-"),
    ];
    for (file, status, phrase) in faults {
        server.post("datasets", file).problem(status, &[phrase]);
    }
}
