//! Starts linclass and talks to it as a client would.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::backend::Backend;

pub struct Server {
    pub backend: Backend,
    pub url: String,
    processes: Mutex<Vec<Child>>,
    log: Arc<Mutex<String>>,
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
fn launch(mut command: Command, log: Arc<Mutex<String>>) -> Result<(Child, String), String> {
    command.env("LINCLASS_LISTEN", "127.0.0.1:0").env_remove("LINCLASS_LOG");
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
    let mut said = String::new();
    while let Some(line) = lines.next() {
        if let Some((_, url)) = line.split_once("listening on ") {
            std::thread::spawn(move || lines.for_each(|line| log.lock().unwrap().push_str(&(line + "\n"))));
            return Ok((process, url.trim_end_matches(['"', '}']).to_owned()));
        }
        said += &line;
    }
    assert!(!process.wait().unwrap().success());
    Err(said)
}

pub const FORM: (&str, &str) = ("content-type", "multipart/form-data; boundary=cut");

pub fn form(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let part = |&(name, bytes): &(&str, &[u8])| {
        let head = format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"; filename=\"{name}.txt\"\r\n\r\n");
        [head.as_bytes(), bytes, b"\r\n"].concat()
    };
    parts.iter().flat_map(part).chain(*b"--cut--\r\n").collect()
}

/// Polls until there is something.
#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(flags: &[&str]) -> Self {
        Self::on(Backend::new(), flags)
    }

    /// For tests of the data folder itself.
    pub fn embedded() -> Self {
        Self::on(Backend::embedded(), &[])
    }

    pub fn on(backend: Backend, flags: &[&str]) -> Self {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut server = Self { backend, url: String::new(), processes: Mutex::default(), log: Arc::default(), agent };
        server.restart(flags);
        server
    }

    /// What a second process on the same data says as it refuses to start.
    pub fn refusal(&self, flags: &[&str]) -> String {
        let mut command = linclass();
        command.args(flags).envs(self.backend.processes().remove(0));
        launch(command, Arc::default())
            .map(|(mut process, _)| (process.kill(), process.wait()))
            .expect_err("it started")
    }

    pub fn kill(&self) {
        for mut process in self.processes.lock().unwrap().drain(..) {
            let _ = process.kill();
            process.wait().unwrap();
        }
    }

    #[cfg(unix)]
    pub fn terminate(&self) {
        for mut process in self.processes.lock().unwrap().drain(..) {
            rustix::process::kill_process(rustix::process::Pid::from_child(&process), rustix::process::Signal::TERM)
                .unwrap();
            assert!(process.wait().unwrap().success());
        }
    }

    pub fn restart(&mut self, flags: &[&str]) {
        self.restart_as(linclass, flags);
    }

    pub fn restart_as(&mut self, program: impl Fn() -> Command, flags: &[&str]) {
        self.kill();
        for settings in self.backend.processes().into_iter().rev() {
            let mut command = program();
            command.args(flags).envs(settings);
            let (process, url) = launch(command, self.log.clone()).unwrap();
            self.processes.lock().unwrap().push(process);
            self.url = url;
        }
    }

    /// All that has been logged, once that includes `phrase`.
    #[track_caller]
    pub fn log_with(&self, phrase: &str) -> String {
        eventually(|| Some(self.log.lock().unwrap().clone()).filter(|log| log.contains(phrase)))
    }

    /// A path without a leading slash is under `/api/v1`.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
        self.try_send(method, path, headers, body).unwrap()
    }

    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Result<Reply, ureq::Error> {
        let url = format!("{}{}{path}", self.url, if path.starts_with('/') { "" } else { "/api/v1/" });
        let request =
            headers.iter().fold(ureq::http::Request::builder().method(method).uri(url), |request, (name, value)| {
                request.header(*name, *value)
            });
        let (parts, mut body) = self.agent.run(request.body(body.as_ref()).unwrap())?.into_parts();
        let bytes = body.with_config().limit(1 << 30).read_to_vec()?;
        Ok(Reply { status: parts.status.as_u16(), headers: parts.headers, bytes })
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
        self.send("POST", path, &[FORM], form(parts))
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

    pub fn files(&self) -> Vec<std::path::PathBuf> {
        self.backend.files()
    }

    /// Every item of a list.
    pub fn all(&self, path: &str) -> Vec<Value> {
        let (mut items, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}?limit=1000{after}")).expect(200);
            items.extend_from_slice(list(&page["items"]));
            let Some(next) = page["next"].as_str() else { return items };
            after = format!("&after={next}");
        }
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
