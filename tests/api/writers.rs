//! Writes small files in the binary formats.

use std::io::{Cursor, Write};

use arrow_array::{ArrayRef, RecordBatch};

pub fn zipped(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive
            .start_file(
                *name,
                zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
            )
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn npy(item_type: &str, shape: &[usize], data: impl Iterator<Item = u8>) -> Vec<u8> {
    let shape: String = shape.iter().map(|length| format!("{length},")).collect();
    let header =
        format!("{:117}\n", format!("{{'descr': '{item_type}', 'fortran_order': False, 'shape': ({shape}), }}"));
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(data).collect()
}

/// An archive as `scipy.sparse.save_npz` writes it, with these arrays of whole numbers.
pub fn sparse_npz(format: &str, shape: [i64; 2], arrays: &[(&str, &[i64])]) -> Vec<u8> {
    let integers = |values: &[i64]| npy("<i8", &[values.len()], values.iter().flat_map(|value| value.to_le_bytes()));
    let names: Vec<String> = arrays.iter().map(|(name, _)| format!("{name}.npy")).collect();
    let mut members = vec![("format.npy", npy("|S3", &[], format.bytes())), ("shape.npy", integers(&shape))];
    members.extend(names.iter().zip(arrays).map(|(name, (_, values))| (name.as_str(), integers(values))));
    zipped(&members)
}

pub fn text_cell(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    format!("<c t=\"inlineStr\"><is><t xml:space=\"preserve\">{text}</t></is></c>")
}

/// A workbook of sheets, each given by its name, its state and the XML inside its `worksheet` element.
/// Its style 1 is a time of day, and its style 2 a duration.
pub fn workbook(sheets: &[(&str, &str, &str)]) -> Vec<u8> {
    workbook_with_strings(sheets, &[])
}

/// The same, with shared strings that cells can name by their index.
pub fn workbook_with_strings(sheets: &[(&str, &str, &str)], strings: &[&str]) -> Vec<u8> {
    const SCHEMA: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |id: &str, kind: &str, target: &str| {
        format!("<Relationship Id=\"{id}\" Type=\"{SCHEMA}/{kind}\" Target=\"{target}\"/>")
    };
    let mut entries = String::new();
    let mut links = String::new();
    let mut members = Vec::new();
    for (number, (name, state, xml)) in (1..).zip(sheets) {
        entries += &format!("<sheet name=\"{name}\" sheetId=\"{number}\" state=\"{state}\" r:id=\"r{number}\"/>");
        links += &link(&format!("r{number}"), "worksheet", &format!("worksheets/{number}.xml"));
        members.push((format!("xl/worksheets/{number}.xml"), format!("<worksheet>{xml}</worksheet>")));
    }
    let styles = [0, 21, 46].map(|format| format!("<xf numFmtId=\"{format}\"/>")).concat();
    let strings: String = strings.iter().map(|text| format!("<si><t>{text}</t></si>")).collect();
    members.extend([
        ("xl/sharedStrings.xml".to_owned(), format!("<sst>{strings}</sst>")),
        ("xl/styles.xml".to_owned(), format!("<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>")),
        (
            "_rels/.rels".to_owned(),
            format!("<Relationships>{}</Relationships>", link("r", "officeDocument", "xl/workbook.xml")),
        ),
        ("xl/workbook.xml".to_owned(), format!("<workbook xmlns:r=\"{SCHEMA}\"><sheets>{entries}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels".to_owned(), format!("<Relationships>{links}</Relationships>")),
    ]);
    zipped(&members.iter().map(|(path, xml)| (path.as_str(), xml.clone().into_bytes())).collect::<Vec<_>>())
}

/// The same table as Parquet, an Arrow stream, and a compressed Arrow file.
pub fn columnar(columns: Vec<(&str, ArrayRef)>) -> [Vec<u8>; 3] {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut parquet = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    let mut stream = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    let options = arrow_ipc::writer::IpcWriteOptions::default()
        .try_with_compression(Some(arrow_ipc::CompressionType::LZ4_FRAME))
        .unwrap();
    let mut file =
        arrow_ipc::writer::FileWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options).unwrap();
    for half in [batch.slice(0, 1), batch.slice(1, batch.num_rows() - 1)] {
        parquet.write(&half).unwrap();
        stream.write(&half).unwrap();
        file.write(&half).unwrap();
    }
    [parquet.into_inner().unwrap(), stream.into_inner().unwrap(), file.into_inner().unwrap()]
}
