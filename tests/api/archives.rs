//! Zip archives, and the files that people send by mistake.

use std::io::{Cursor, Write};

use serde_json::json;

use crate::files::rows;
use crate::server::Server;
use crate::writers::{gzipped, zipped};

const TABLE: &[u8] = b"size,y\n1,no\n2,yes\n";

fn archive(names: &[&str]) -> Vec<u8> {
    let content = |name: &str| if name.contains("table") && !name.contains("._") { TABLE } else { b"\0notes" };
    zipped(&names.iter().map(|&name| (name, content(name).to_vec())).collect::<Vec<_>>())
}

#[test]
fn a_zip_of_one_table_is_that_table() {
    let server = Server::start();
    let files = [
        archive(&["table.csv"]),
        archive(&["__MACOSX/._table.csv", "table.csv", ".DS_Store"]),
        archive(&["export/", "export/2025/table.txt", "export/Thumbs.db"]),
        archive(&["readme", "table", "LICENSE.txt", "paper.pdf", "dataset-metadata.json", "columns.names"]),
        archive(&["notes on the table.txt"]),
        zipped(&[("table.csv.gz", gzipped(TABLE))]),
        zipped(&[("inner.zip", archive(&["table.csv"]))]),
    ];
    for file in files {
        assert_eq!(rows(&server, "", &file), json!([{"size": 1, "y": "no"}, {"size": 2, "y": "yes"}]));
        assert_eq!(server.upload(&file)["dialect"]["compression"], "zip");
    }
}

#[test]
fn a_zip_of_anything_else_says_what_it_holds() {
    let server = Server::start();
    let table = archive(&["table.csv"]);
    let mut changed = table.clone();
    changed[memchr::memmem::find(&table, b"1,no").unwrap()] = b'7';
    let files: [(_, &[&str]); 9] = [
        (
            archive(&["train table.csv", "README.md", "test table.json"]),
            &["held out", "`train table.csv`", "`test table.json`"],
        ),
        (archive(&["table.csv", "labels.npy"]), &["part `labels.npy`"]),
        (archive(&["README.md", "plot.png"]), &["no table", "`plot.png`"]),
        (archive(&[]), &["empty"]),
        (archive(&["mimetype", "content.xml", "META-INF/manifest.xml"]), &[".ods"]),
        (archive(&["word/document.xml", "[Content_Types].xml"]), &["Word"]),
        ([&table[..], &archive(&["another table.csv"])].concat(), &["joined"]),
        (changed, &["zip", "damaged"]),
        ((0..4).fold(TABLE.to_vec(), |inner, _| zipped(&[("again.zip", inner)])), &["more than 3 times"]),
    ];
    for (file, phrases) in files {
        assert_eq!(server.post("datasets", file).problem(422, phrases), "invalid_file");
    }
}

#[test]
fn a_zip_may_not_unpack_past_the_limit() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("table.csv", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&TABLE.repeat(10_000)).unwrap();
    let file = archive.finish().unwrap().into_inner();
    assert_eq!(Server::start().upload(&file)["rows"], 20_000);
    Server::with(&["--max-file-bytes", "100000"]).post("datasets", file).problem(413, &["decompresses", "100000"]);
}

#[test]
fn a_file_that_is_no_table_is_named() {
    let server = Server::start();
    let tar = [&b"table.csv"[..], &[0; 248], b"ustar\x0000", &[0; 247], TABLE].concat();
    let files: [(&[u8], _); 16] = [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "PNG image"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "JPEG"),
        (b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog >>\n", "PDF"),
        (b"SQLite format 3\0\x10\0", "SQLite"),
        (b"\x80\x04\x95\x05\0\0\0\0\0\0\0]\x94K\x01a.", "pickle"),
        (b"BZh91AY&SY\xa8\x9b", "bzip2"),
        (b"\xfd7zXZ\0\0\x04", "xz"),
        (b"7z\xbc\xaf\x27\x1c\0\x04", "7z"),
        (&tar, "tar archive"),
        (&gzipped(&tar), "tar archive"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5"),
        (b"ORC\n\x0b\n\x03\0\0", "ORC"),
        (b"Obj\x01\x04\x14avro.codec", "Avro"),
        (b"<!DOCTYPE html>\n<html>\n<title>Sign in</title>\n", "web page"),
        (&zipped(&[("paper.pdf", b"%PDF-1.4\n".to_vec())]), "PDF"),
        (b"\0a\0,\0b\0\n", "encoding=utf-16be"),
    ];
    for (file, name) in files {
        let reply = server.post("datasets", file);
        assert_eq!(reply.problem(422, &[name]), "invalid_file");
        assert!(!reply.text().contains("utf-16le"));
    }
    for name in ["ORCID", "RIFF", "PARENT", "GIF89a", "RDX"] {
        assert_eq!(server.upload(format!("{name},y\n1,no\n2,yes\n"))["columns"][0]["name"], name);
    }
}
