//! Excel workbooks as people keep them.

use serde_json::json;

use crate::files::rows;
use crate::server::{Server, each, warning};
use crate::writers::{text_cell, workbook};

/// The XML of a sheet with these lines, whose cells are separated by commas. `=` is a formula with no stored value,
/// and `=0` one whose value is 0.
fn sheet(lines: &str, merged: &[&str]) -> String {
    let cell = |text: &str| match text {
        "" => "<c/>".to_owned(),
        "#N/A" => "<c t=\"e\"><v>#N/A</v></c>".to_owned(),
        _ if text.starts_with('=') => format!("<c><f>A2*2</f><v>{}</v></c>", &text[1..]),
        _ if text.parse::<f64>().is_ok() => format!("<c><v>{text}</v></c>"),
        _ => text_cell(text),
    };
    let rows: String =
        lines.lines().map(|line| format!("<row>{}</row>", line.split(',').map(cell).collect::<String>())).collect();
    let merged: String = merged.iter().map(|range| format!("<mergeCell ref=\"{range}\"/>")).collect();
    format!("<sheetData>{rows}</sheetData><mergeCells>{merged}</mergeCells>")
}

fn one_sheet(lines: &str, merged: &[&str]) -> Vec<u8> {
    workbook(&[("data", "visible", &sheet(lines, merged))])
}

#[test]
fn hidden_sheets_are_read_only_when_asked_for() {
    let server = Server::start();
    let lookup = sheet("code,rate\na,1\nb,2\nc,3\nd,4", &[]);
    for state in ["hidden", "veryHidden"] {
        let file = workbook(&[("lookup", state, &lookup), ("orders", "visible", &sheet("size,y\n1,no\n2,yes", &[]))]);
        let dataset = server.upload(&file);
        assert_eq!(dataset["dialect"]["sheet"], "orders");
        assert!(warning(&dataset, "sheets_skipped").unwrap().contains("not `lookup`"));
        assert_eq!(rows(&server, "?sheet=lookup", &file)[3], json!({"code": "d", "rate": 4}));
        let empty = workbook(&[("lookup", state, &lookup), ("blank", "visible", &sheet("", &[]))]);
        server.post("datasets", empty).problem(422, &["hidden", "`lookup`"]);
    }
}

#[test]
fn merged_cells_are_filled_in() {
    let lines = "Sales by region,,,\nregion,Sales,,y\n,spring,autumn,\nnorth,1,2,no\n,3,,yes\n,5,6,no\nsouth,7,,yes\n,,,no\n,8,9,no\nChecked by Ana,,,";
    let file = one_sheet(lines, &["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A6", "A7:A8", "B7:C8", "A10:D10"]);
    let found = rows(&Server::start(), "", file);
    assert_eq!(each(&found, "region"), json!(["north", "north", "north", "south", "south", null, "Checked by Ana"]));
    assert_eq!(each(&found, "spring"), json!([1, 3, 5, 7, 7, 8, null]));
    assert_eq!(each(&found, "autumn"), json!([2, null, 6, 7, 7, 9, null]));
    assert_eq!(each(&found, "y"), json!(["no", "yes", "no", "yes", "no", "no", null]));
}

#[test]
fn formulas_that_were_never_calculated_are_reported() {
    let server = Server::start();
    let uncalculated = one_sheet("x,twice,y\n1,=2,no\n2,=,yes", &[]);
    server.post("datasets", &uncalculated).problem(422, &["cell B3", "formula"]);
    assert!(warning(&server.upload(one_sheet("x,twice\n1,=0\n2,=0", &[])), "formulas_zero").is_some());
    assert!(warning(&server.upload(one_sheet("x,twice\n0,=0\n2,=4", &[])), "formulas_zero").is_none());

    let train = |column: &str| server.train(format!("{column},y\n{}", "1,no\n2,yes\n".repeat(10)), json!({}));
    assert_eq!(train("x").predict_file(&uncalculated).len(), 2);
    train("twice").post("predict", &uncalculated).problem(422, &["cell B3"]);
}

#[test]
fn every_row_of_a_sheet_gets_the_answer_that_it_gets_in_csv() {
    let server = Server::start();
    let model = server.train(format!("a,b,y\n{}", "1,4,no\n2,3,yes\n".repeat(10)), json!({}));
    for lines in ["a,b\n1,4\n,\n#N/A,#N/A\n2,3", "a,b\n,\n1,4\n2,3\n#N/A,#N/A"] {
        let answers = model.predict_file(one_sheet(lines, &[]));
        assert_eq!(answers.len(), 4);
        assert_eq!(answers, model.predict_file(lines));
    }
    // Formatted rows below the table are not part of it.
    assert_eq!(model.predict_file(one_sheet("a,b\n1,4\n,\n,", &[])).len(), 1);
}

#[test]
fn a_header_that_was_pasted_again_is_no_row() {
    let server = Server::start();
    assert_eq!(each(&rows(&server, "", one_sheet("size,y\n1,no\nsize,y\n2,yes", &[])), "size"), json!([1, 2]));
    server.post("datasets", one_sheet("size,y\n1,no\ny,size\nyes,2", &[])).problem(422, &["row 3", "another order"]);
}
