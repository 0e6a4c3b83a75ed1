//! Starts linclass and talks to it as a client would.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Server {
    pub folder: TempDir,
    pub url: String,
    process: Child,
    agent: ureq::Agent,
}

pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub bytes: Vec<u8>,
}

pub fn linclass() -> Command {
    Command::new(env!("CARGO_BIN_EXE_linclass"))
}

/// The process and its address, or what it said as it refused to start.
fn launch(folder: &TempDir, flags: &[&str]) -> Result<(Child, String), String> {
    let mut command = linclass();
    command
        .env("LINCLASS_LISTEN", "127.0.0.1:0")
        .env("LINCLASS_DATA_DIR", folder.path())
        .env_remove("LINCLASS_LOG")
        .args(flags);
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
    let mut said = String::new();
    while let Some(line) = lines.next() {
        if let Some((_, url)) = line.split_once("listening on ") {
            std::thread::spawn(move || lines.count());
            return Ok((process, url.to_owned()));
        }
        said += &line;
    }
    assert!(!process.wait().unwrap().success());
    Err(said)
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(flags: &[&str]) -> Self {
        Self::in_folder(TempDir::new().unwrap(), flags)
    }

    pub fn in_folder(folder: TempDir, flags: &[&str]) -> Self {
        let (process, url) = launch(&folder, flags).unwrap();
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Self { folder, url, process, agent }
    }

    /// What a second process on the same folder says as it refuses to start.
    pub fn refusal(&self, flags: &[&str]) -> String {
        launch(&self.folder, flags).map(|(mut process, _)| (process.kill(), process.wait())).expect_err("it started")
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }

    #[cfg(unix)]
    pub fn terminate(&mut self) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.process), rustix::process::Signal::TERM)
            .unwrap();
        assert!(self.process.wait().unwrap().success());
    }

    pub fn restart(&mut self, flags: &[&str]) {
        self.kill();
        (self.process, self.url) = launch(&self.folder, flags).unwrap();
    }

    /// A path without a leading slash is under `/api/v1`.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
        let url = format!("{}{}{path}", self.url, if path.starts_with('/') { "" } else { "/api/v1/" });
        let request =
            headers.iter().fold(ureq::http::Request::builder().method(method).uri(url), |request, (name, value)| {
                request.header(*name, *value)
            });
        let (parts, mut body) = self.agent.run(request.body(body.as_ref()).unwrap()).unwrap().into_parts();
        Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            bytes: body.with_config().limit(1 << 30).read_to_vec().unwrap(),
        }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.send("POST", path, &[], body)
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, &[], "")
    }

    pub fn form(&self, path: &str, parts: &[(&str, &[u8])]) -> Reply {
        let part = |&(name, bytes): &(&str, &[u8])| {
            [
                format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"; filename=\"{name}.txt\"\r\n\r\n")
                    .as_bytes(),
                bytes,
                b"\r\n",
            ]
            .concat()
        };
        let body: Vec<u8> = parts.iter().flat_map(part).chain(*b"--cut--\r\n").collect();
        self.send("POST", path, &[("content-type", "multipart/form-data; boundary=cut")], body)
    }

    #[track_caller]
    pub fn upload(&self, file: impl AsRef<[u8]>) -> Value {
        self.post("datasets", file).expect(201)
    }

    pub fn job(&self, file: impl AsRef<[u8]>, spec: Value) -> Reply {
        self.form("jobs?wait=120", &[("data", file.as_ref()), ("spec", spec.to_string().as_bytes())])
    }

    /// The target is `y` unless the spec says otherwise.
    #[track_caller]
    pub fn train(&self, file: impl AsRef<[u8]>, spec: Value) -> Model<'_> {
        let job = self.job(file, merged(json!({"target": "y"}), spec)).expect(200);
        assert_eq!(job["status"], "succeeded", "{job}");
        self.model(text(&job["model"]))
    }

    pub fn model(&self, reference: &str) -> Model<'_> {
        Model {
            server: self,
            reference: reference.to_owned(),
            card: self.get(&format!("models/{reference}")).expect(200),
        }
    }

    /// Polls a job until it is as wanted.
    pub fn job_when(&self, id: &Value, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let job = self.get(&format!("jobs/{}?wait=0.02", text(id))).expect(200);
            if is_wanted(&job) {
                return job;
            }
            assert!(Instant::now() < deadline, "{job}");
        }
    }

    /// The files in the folders of datasets, models and scratch.
    pub fn files(&self) -> Vec<std::path::PathBuf> {
        ["datasets", "models", "scratch"]
            .iter()
            .flat_map(|name| self.folder.path().join(name).read_dir().unwrap())
            .map(|entry| entry.unwrap().path())
            .collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        if self.bytes.is_empty() { Value::Null } else { serde_json::from_slice(&self.bytes).unwrap() }
    }

    /// Checks that it is a problem whose detail has each of the `phrases`, and returns its code.
    #[track_caller]
    pub fn problem(&self, status: u16, phrases: &[&str]) -> String {
        let problem = self.expect(status);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(
            problem["status"] == status && phrases.iter().all(|phrase| text(&problem["detail"]).contains(phrase)),
            "{problem} lacks one of {phrases:?}"
        );
        text(&problem["code"]).to_owned()
    }
}

pub struct Model<'a> {
    server: &'a Server,
    pub reference: String,
    pub card: Value,
}

impl Model<'_> {
    pub fn get(&self, route: &str) -> Reply {
        self.server.get(&format!("models/{}/{route}", self.reference))
    }

    pub fn post(&self, route: &str, body: impl AsRef<[u8]>) -> Reply {
        self.server.post(&format!("models/{}/{route}", self.reference), body)
    }

    #[track_caller]
    pub fn predict(&self, rows: Value) -> Vec<Value> {
        self.predict_file(json!({"rows": rows}).to_string())
    }

    #[track_caller]
    pub fn predict_file(&self, file: impl AsRef<[u8]>) -> Vec<Value> {
        list(&self.post("predict", file).expect(200)["predictions"]).to_vec()
    }

    /// Every probability of every row.
    #[track_caller]
    pub fn chances(&self, file: impl AsRef<[u8]>) -> Vec<f64> {
        self.predict_file(file)
            .iter()
            .flat_map(|prediction| prediction["probabilities"].as_object().unwrap().values().map(number))
            .collect()
    }

    /// The first row of weights, by feature.
    pub fn weights(&self) -> std::collections::BTreeMap<String, f64> {
        let reply = self.get("weights?bias_trick=true").expect(200);
        list(&reply["features"]).iter().map(|name| text(name).to_owned()).zip(numbers(&reply["weights"][0])).collect()
    }

    pub fn validated(&self, metric: &str) -> f64 {
        number(&self.card["metrics"]["validation"][metric])
    }
}

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

pub fn numbers(value: &Value) -> Vec<f64> {
    list(value).iter().map(number).collect()
}

/// One field of each item of a list.
pub fn each(items: &Value, field: &str) -> Value {
    list(items).iter().map(|item| item[field].clone()).collect()
}

/// The detail of the warning with this code.
pub fn warning<'a>(owner: &'a Value, code: &str) -> Option<&'a str> {
    list(&owner["warnings"]).iter().find(|warning| warning["code"] == code).map(|warning| text(&warning["detail"]))
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let worst = found
        .iter()
        .zip(expected)
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, |worst: f64, apart| if apart <= worst { worst } else { apart });
    assert!(
        found.len() == expected.len() && !found.is_empty() && worst <= tolerance,
        "{worst} apart: {:?} and {:?}",
        &found[..found.len().min(8)],
        &expected[..expected.len().min(8)]
    );
}
