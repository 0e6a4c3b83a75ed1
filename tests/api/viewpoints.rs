//! Weights, templates and the boundary.

use serde_json::json;

use crate::server::{Server, assert_close, list, number, numbers};
use crate::tables::{csv, three_classes, two_classes};

#[test]
fn the_weights_give_the_scores_and_the_distances() {
    let (server, x) = (Server::start(), [0.7, 1.9, 1.0]);
    for (file, spec, cut) in [
        (two_classes(200, 1, 1.0), json!({}), 0.0),
        (two_classes(200, 1, 1.0), json!({"decision": {"threshold": 0.2}}), 0.25f64.ln()),
        (three_classes(90, 1), json!({}), 0.0),
    ] {
        let model = server.train(file, spec);
        let (plain, joined) = (model.get("weights").expect(200), model.get("weights?bias_trick=true").expect(200));
        assert_eq!((&plain["features"], &joined["features"]), (&json!(["a", "b"]), &json!(["a", "b", "(bias)"])));
        let mut rows: Vec<(f64, Vec<f64>)> =
            list(&joined["weights"]).iter().map(numbers).map(|w| ((0..3).map(|j| w[j] * x[j]).sum(), w)).collect();
        assert_close(&[&numbers(&plain["weights"][0])[..], &numbers(&plain["bias"])[..1]].concat(), &rows[0].1, 0.0);
        let (w, norms) = (&rows[0].1, &plain["norms"][0]);
        assert_close(
            &[number(&norms["l1"]), number(&norms["l2"])],
            &[w[0].abs() + w[1].abs(), w[0].hypot(w[1])],
            1e-12,
        );

        let prediction = &model.post("predict?scores=true", "a,b\n0.7,1.9\n").expect(200)["predictions"][0];
        let scores: Vec<f64> = prediction["scores"].as_object().unwrap().values().map(number).collect();
        assert_close(&scores, &rows.iter().map(|row| row.0).collect::<Vec<_>>(), 1e-9);
        rows.sort_by(|a, b| b.0.total_cmp(&a.0));
        rows.push((cut, vec![0.0; 3]));
        let expected = (rows[0].0 - rows[1].0) / (rows[0].1[0] - rows[1].1[0]).hypot(rows[0].1[1] - rows[1].1[1]);
        assert_close(&[number(&prediction["distance"])], &[expected], 1e-6);
    }
}

#[test]
fn templates_name_and_draw_what_marks_each_class() {
    let server = Server::start();
    // Each class lights one pixel of a 2 × 3 image.
    let file = csv("", 300, 1, |random, row| {
        let pixels: Vec<f64> =
            (0..6).map(|pixel| 0.2 * random.normal() + f64::from(u8::from(pixel == [0, 2, 4][row % 3]))).collect();
        json!({"pixels": pixels, "y": row % 3}).to_string()
    });
    let model = server.train(&file, json!({"image_shape": [2, 3]}));
    let templates = model.get("templates?top=1").expect(200);
    assert!(list(&templates["templates"]).iter().map(|template| &template["positive"][0]["feature"]).eq([
        "pixels[0]",
        "pixels[2]",
        "pixels[4]"
    ]));
    let mut reader =
        png::Decoder::new(std::io::Cursor::new(model.get("templates?format=png&class=2").bytes)).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut bytes).unwrap();
    let (width, height) = (frame.width as usize, frame.height as usize);
    let redness = |pixel: usize| {
        let at = 3 * (pixel / 3 * height / 2 * width + pixel % 3 * width / 3);
        i32::from(bytes[at]) - i32::from(bytes[at + 2])
    };
    assert!(2 * width == 3 * height && redness(4) > 80 && redness(0) < -30 && redness(2) < -30);
    server.train(&file, json!({})).get("templates?format=png").problem(422, &["`image_shape`"]);
}

#[test]
fn the_boundary_lies_where_the_labels_change_and_text_stays_text() {
    let server = Server::start();
    let file = csv("<i>,b,y", 201, 1, |_, row| {
        format!("{},{},{}", row as f64 / 2.0, row * 37 % 11, if row > 150 { "<script>" } else { "a&b" })
    });
    let model = server.train(file, json!({"strength": 1e-6}));
    let reply = model.get("boundary?x=%3Ci%3E&y=b");
    let svg = reply.text();
    assert!(
        reply.headers["content-type"] == "image/svg+xml"
            && svg.contains("&lt;script&gt;")
            && svg.contains("a&amp;b")
            && !svg.contains("<i>")
    );
    assert_eq!(svg.matches("<circle").count(), 201);
    // The axis runs from −5 to 105 over 560 pixels, and the classes meet at 75.25.
    let edge: f64 = svg.split_once("M0 210h").unwrap().1.split_once('v').unwrap().0.parse().unwrap();
    assert_close(&[edge], &[80.25 / 110.0 * 560.0], 4.0);
    model.get("boundary?x=bb").problem(422, &["`x`", "`b`"]);
    server.delete(&format!("datasets/{}", model.card["spec"]["dataset"].as_str().unwrap())).expect(204);
    assert!(model.get("boundary").text().contains("<path"));
}
