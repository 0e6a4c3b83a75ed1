//! Uploading, profiling, previewing, listing and deleting.

use serde_json::json;

use crate::server::{Server, assert_close, each, list, number, text, warning};
use crate::tables::csv;

#[test]
fn columns_are_typed_and_profiled() {
    let server = Server::start();
    let file = "n,flag,colour,zip,when,blank\n1,true,red,02134,2024-01-31,\n2.5,FALSE,blue,95120,2024-02-01 12:30,\n,,red,,,\n5.5,true,NA,02134,2023-12-25,\n";
    let dataset = server.post("datasets?name=small", file).expect(201);
    let columns = &dataset["columns"];
    assert_eq!((&dataset["rows"], &dataset["name"]), (&json!(4), &json!("small")));
    assert_eq!(each(columns, "type"), json!(["number", "boolean", "category", "category", "datetime", "number"]));
    assert_eq!(each(columns, "missing"), json!([1, 1, 0, 1, 1, 4]));
    assert_close(
        &["min", "max", "mean", "std"].map(|field| number(&columns[0][field])),
        &[1.0, 5.5, 3.0, 3.5f64.sqrt()],
        1e-12,
    );
    assert_eq!((&columns[2]["distinct"], &columns[2]["top"][0]), (&json!(3), &json!({"value": "red", "count": 2})));
    assert_eq!(columns[4]["min"], "2023-12-25T00:00:00Z");
    assert_eq!(server.get(&format!("datasets/{}", text(&dataset["id"]))).expect(200), dataset);

    let page = server.get(&format!("datasets/{}/rows?limit=1&after=1", text(&dataset["id"]))).expect(200);
    assert_eq!(
        page,
        json!({"items": [{"n": 2.5, "flag": false, "colour": "blue", "zip": "95120", "when": "2024-02-01T12:30:00Z", "blank": null}], "next": "2"})
    );
}

#[test]
fn lists_page_from_the_newest_and_deletion_removes_the_file() {
    let server = Server::start();
    let ids: Vec<_> = (0..5).map(|_| server.upload("a,b\n1,2\n")["id"].clone()).rev().collect();
    let first = server.get("datasets?limit=3").expect(200);
    let second = server.get(&format!("datasets?limit=3&after={}", text(&first["next"]))).expect(200);
    let listed: Vec<_> =
        [&first, &second].iter().flat_map(|page| list(&page["items"])).map(|item| item["id"].clone()).collect();
    assert!(
        second["next"].is_null()
            && listed.len() == 5
            && listed.is_sorted_by(|a, b| text(a) > text(b))
            && ids.iter().all(|id| listed.contains(id))
    );
    let path = format!("datasets/{}", text(&ids[0]));
    server.delete(&path).expect(204);
    for reply in [server.get(&path), server.delete(&path), server.get(&format!("{path}/rows"))] {
        reply.problem(404, &[text(&ids[0])]);
    }
    assert_eq!(server.files().len(), 4);
}

/// Several megabytes, so that it is spooled to disk and parsed in many pieces.
#[test]
fn types_come_from_the_whole_column() {
    let rows = 150_000;
    let file = csv("late_words,late_fraction,late_numbers,late_accent,note", rows, 1, |random, row| {
        let is_late = row > rows * 3 / 4;
        let cells = if is_late { ["x7", "2.5", "4", "caf\u{1}"] } else { ["7", "2", "", "tea"] };
        format!("{},\"line one\nline \"\"{}\"\", and more of it\"", cells.join(","), random.below(1000))
    });
    let windows_1252: Vec<u8> = file.bytes().map(|byte| if byte == 1 { 0xe9 } else { byte }).collect();
    let server = Server::start();
    let dataset = server.upload(windows_1252);
    assert_eq!((&dataset["rows"], &dataset["dialect"]["encoding"]), (&json!(rows), &json!("windows-1252")));
    assert_eq!(each(&dataset["columns"], "type"), json!(["category", "number", "number", "category", "text"]));
    let last =
        &server.get(&format!("datasets/{}/rows?after={}", text(&dataset["id"]), rows - 1)).expect(200)["items"][0];
    assert_eq!(
        [&last["late_words"], &last["late_fraction"], &last["late_accent"]],
        [&json!("x7"), &json!(2.5), &json!("café")]
    );
    server
        .post("datasets", file + "1,2,3,4,5,6\n")
        .problem(422, &[&format!("line {}", 2 * rows + 2), "6 fields", "5 columns"]);
    assert_eq!(server.files().len(), 1);
}

#[test]
fn a_few_words_leave_a_number_column_a_number() {
    let file = csv("x,y", 60, 1, |_, row| {
        format!("{},a", ["n/a", "-", "unknown", "see note"].get(row).map_or(row.to_string(), |word| (*word).to_owned()))
    });
    let dataset = Server::start().upload(file);
    assert_eq!((&dataset["columns"][0]["type"], &dataset["columns"][0]["missing"]), (&json!("number"), &json!(4)));
    assert!(warning(&dataset, "cells_missing").unwrap().contains("see note"));
}

#[test]
fn markers_among_measurements_and_na_among_booleans_are_missing() {
    let file = csv("level,flag,part", 90, 1, |_, row| match row % 3 {
        0 => format!("<LOD,NA,P{row}"),
        _ => format!("{row}.5,{},{row}", row % 2 == 0),
    });
    let dataset = Server::start().upload(file);
    assert_eq!(
        (each(&dataset["columns"], "type"), each(&dataset["columns"], "missing")),
        (json!(["number", "boolean", "category"]), json!([30, 30, 0]))
    );
    assert!(warning(&dataset, "mostly_numbers").unwrap().contains("`part`"));
}

#[test]
fn levels_that_differ_in_case_or_spaces_are_one() {
    let (server, file) = (Server::start(), "city,grade\nParis,a\n paris ,A\nPARIS,a\nＰaris,b\nOslo,b\n");
    let dataset = server.upload(file);
    assert_eq!(each(&dataset["columns"], "distinct"), json!([2, 3]));
    assert_eq!(dataset["columns"][0]["top"][0], json!({"value": "PARIS", "count": 4}));
    assert!(warning(&dataset, "levels_merged").unwrap().contains("case_sensitive"));
    assert_eq!(server.post("datasets?case_sensitive=true", file).expect(201)["columns"][0]["distinct"], 4);
}

#[test]
fn missing_can_list_words_and_numbers() {
    let dataset =
        Server::start().post("datasets?missing=NA,-999", "country,depth\nNA,3\nFR,-999\nDE,-999.0\n").expect(201);
    assert_eq!(each(&dataset["columns"], "missing"), json!([1, 2]));
}

#[test]
fn input_past_a_limit_is_refused_and_leaves_nothing() {
    let flags = [
        "--max-file-bytes=3000000",
        "--max-columns=5",
        "--max-width=1000",
        "--max-nesting=4",
        "--max-row-bytes=1100000",
        "--max-classes=3",
    ];
    let server = Server::with(&flags);
    let bomb = zstd::encode_all("1,2\n".repeat(1_000_000).as_bytes(), 3).unwrap();
    let long_row = format!("a,b\n1,{}\n", "x".repeat(2_900_000));
    let files: [(&[u8], _); 6] = [
        (&bomb, "--max-file-bytes"),
        (b"a,b,c,d,e,f\n1,2,3,4,5,6\n", "--max-columns"),
        (br#"[{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1}]"#, "--max-columns"),
        (b"1 3:1 1000:1\n", "--max-width"),
        (br#"[{"a":[[[[[1]]]]]}]"#, "--max-nesting"),
        (long_row.as_bytes(), "--max-row-bytes"),
    ];
    for (file, flag) in files {
        assert_eq!(server.post("datasets", file).problem(413, &[flag]), "limit_exceeded");
    }
    server.job("x,y\n1,a\n2,b\n3,c\n4,d\n", json!({"target": "y"})).problem(413, &["--max-classes"]);
    assert!(server.files().is_empty());
}

#[test]
fn a_declared_length_past_the_limit_is_refused_unread() {
    use std::io::{Read, Write};
    let server = Server::start();
    let mut connection = std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    connection
        .write_all(b"POST /api/v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99000000000\r\n\r\n")
        .unwrap();
    let mut status = [0; 12];
    connection.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn the_widest_table_that_is_accepted_opens_again() {
    let (server, most) = (Server::start(), linclass::limits::Limits::default().max_columns);
    let table = |columns: usize| {
        let names: Vec<_> = (0..columns).map(|column| format!("c{column}")).collect();
        format!("{}\n{}\n", names.join(","), vec!["7"; columns].join(","))
    };
    let id = text(&server.upload(table(most))["id"]).to_owned();
    let preview = server.get(&format!("datasets/{id}/rows")).expect(200);
    assert_eq!(preview["items"][0][format!("c{}", most - 1)], json!(7));
    server.post("datasets", table(most + 1)).problem(413, &["--max-columns"]);
}

#[test]
fn histograms_count_numbers_and_times_in_equal_bins() {
    let server = Server::start();
    let rows =
        (0..=40).map(|row| format!("{},{},w,2026-01-{:02},7,\n", row % 3, f64::from(row) / 4.0, 1 + row / 40 * 20));
    let dataset = server.upload("few,many,word,day,constant,empty\n".to_owned() + &rows.collect::<String>());
    let page = |query: &str| server.get(&format!("datasets/{}/histograms{query}", text(&dataset["id"]))).expect(200);
    let twenty = |first, middle, last| [vec![first], vec![middle; 18], vec![last]].concat();
    assert_eq!(
        page("")["items"],
        json!([
            {"column": "few", "from": -0.5, "to": 2.5, "counts": [14, 14, 13]},
            {"column": "many", "from": 0.0, "to": 10.0, "counts": twenty(2, 2, 3)},
            {"column": "day", "from": 1_767_225_600.0, "to": 1_768_953_600.0, "counts": twenty(40, 0, 1)},
            {"column": "constant", "from": 6.5, "to": 7.5, "counts": [41]},
        ])
    );
    assert_eq!(
        (each(&page("?limit=2&after=1")["items"], "column"), &page("?limit=2&after=1")["next"]),
        (json!(["many"]), &json!("3"))
    );
    let texts = server.upload("note,n\nan ox is in it,1\nan ox is in ït,2\nan ox is on top,3\n,4\n");
    let lengths = &server.get(&format!("datasets/{}/histograms", text(&texts["id"]))).expect(200)["items"][0];
    assert_eq!(*lengths, json!({"column": "note", "from": 13.5, "to": 15.5, "counts": [2, 1]}));
}
