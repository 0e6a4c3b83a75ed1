//! A POST that is sent again with its `Idempotency-Key` makes nothing new.

use serde_json::json;

use crate::server::{Server, form};
use crate::tables::two_classes;

#[test]
fn a_repeat_gets_what_the_first_made_even_after_a_restart() {
    let (mut server, file) = (Server::start(), two_classes(100, 1, 0.0));
    let exported = server.train(&file, json!({"model": "m"})).get("export").bytes;
    let job =
        String::from_utf8(form(&[("spec", br#"{"target": "y", "model": "m"}"#), ("data", file.as_bytes())])).unwrap();
    let send_all = |server: &Server, boundary: &str, wait: u32| {
        let multipart = format!("multipart/form-data; boundary={boundary}");
        let job_headers = [("content-type", &*multipart), ("idempotency-key", "job")];
        [
            server.send("POST", "datasets?name=first", &[("idempotency-key", "dataset")], &file).expect(201),
            server.send("POST", &format!("jobs?wait={wait}"), &job_headers, job.replace("cut", boundary)).expect(200),
            server.send("POST", "models/import", &[("idempotency-key", "model")], &exported).expect(201),
        ]
    };
    let first = send_all(&server, "one", 60);
    server.restart(&[]);
    assert_eq!(send_all(&server, "two", 30), first);
    assert_eq!(["datasets", "jobs", "models/m/versions"].map(|list| server.all(list).len()), [3, 2, 3]);

    for (path, body) in
        [("datasets?name=first", "a,b\n1,2"), ("datasets?name=other", &file), ("jobs", "{\"target\": \"y\"}")]
    {
        let refused = server.send("POST", path, &[("idempotency-key", "dataset")], body);
        assert_eq!(refused.problem(422, &["different request"]), "idempotency_key_reused");
    }
    server.send("POST", "datasets", &[("idempotency-key", &"k".repeat(256))], &file).problem(400, &["Idempotency-Key"]);
}

#[test]
fn twins_that_arrive_together_make_one_thing_and_a_refusal_does_not_use_up_the_key() {
    let (server, file, key) = (Server::start(), two_classes(20_000, 1, 0.0), [("idempotency-key", "k")]);
    server.send("POST", "datasets", &key, "").problem(422, &[]);
    let ids = std::thread::scope(|scope| {
        let twins =
            [(); 4].map(|()| scope.spawn(|| server.send("POST", "datasets", &key, &file).expect(201)["id"].clone()));
        twins.map(|twin| twin.join().unwrap())
    });
    assert!(ids.iter().all(|id| *id == ids[0]) && server.all("datasets").len() == 1 && server.files().len() == 1);
}
