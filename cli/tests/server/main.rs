//! `lisep serve`, over loopback.
#![cfg(unix)]

mod api;
mod bodies;
mod changes;
mod clocks;
mod console;
mod guards;
mod hook;
#[path = "../support/mix.rs"]
mod mix;
mod mixes;
mod mosquitto;
mod proxy;
mod questions;
mod recipes;
#[path = "../support/released.rs"]
mod released;
mod restarts;
#[path = "../support/mod.rs"]
mod support;
mod upgrade;
mod webhooks;

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::Value as Json;
use support::Process;
use tempfile::TempDir;
use ureq::http::{Request, Response};

/// A server's files, which outlive its restarts.
struct Site(TempDir);

struct Server {
    process: Process,
    address: String,
}

struct Answer {
    status: u16,
    text: String,
    retry_after: bool,
    warnings: String,
}

impl Site {
    fn new(rules: &str, settings: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        site.write("rules.epl", rules);
        site.write("lisep.toml", settings);
        site
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap())).current_dir(&self.0);
        command
    }

    fn launch_with(&self, args: &[&str], variables: &[(&str, &str)]) -> Process {
        let listen = if args.contains(&"--listen") { &[][..] } else { &["--listen", "127.0.0.1:0"] };
        let mut command = self.command(support::LISEP);
        command.args(["serve", "rules.epl", "--config", "lisep.toml"]).args(listen).args(args);
        Process::start(command.env_remove("LISEP_TOKEN").envs(variables.iter().copied()))
    }

    fn launch(&self, args: &[&str]) -> Process {
        self.launch_with(args, &[])
    }

    /// Makes `ca.pem`, and `own.pem` and `own.key` for localhost. It needs `openssl`.
    fn make_certificates(&self) {
        let key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
        self.openssl(&format!("{key} -subj /CN=ca -keyout ca.key -out ca.pem"));
        self.openssl(&format!("{key} -subj /CN=localhost -keyout own.key -out own.pem {leaf}"));
    }

    fn openssl(&self, args: &str) {
        assert!(self.command("openssl").args(args.split(' ')).output().unwrap().status.success(), "{args}");
    }

    fn serve(&self, args: &[&str]) -> Server {
        Server::of(self.launch(args))
    }
}

/// The fenced blocks in that language on a page of the manual.
fn blocks_of(page: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

impl Server {
    fn of(process: Process) -> Self {
        Self { address: process.wait_to_say("listening on http://").split('/').next().unwrap().to_owned(), process }
    }

    /// `call` is a method and a path.
    fn request(&self, call: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Response<ureq::Body> {
        let body = body.as_ref();
        let (method, path) = call.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        if body.is_empty() { agent.run(request.body(()).unwrap()) } else { agent.run(request.body(body).unwrap()) }
            .unwrap()
    }

    fn call_with(&self, call: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Answer {
        let mut response = self.request(call, headers, body);
        let (status, retry_after) = (response.status().as_u16(), response.headers().contains_key("retry-after"));
        let warnings = response.headers().get_all("warning").iter().map(|own| own.to_str().unwrap()).collect();
        Answer { status, retry_after, warnings, text: response.body_mut().read_to_string().unwrap() }
    }

    #[track_caller]
    fn expect(&self, status: u16, call: &str, body: &str) -> Answer {
        let answer = self.call_with(call, &[], body);
        assert_eq!(answer.status, status, "{call}: {}", answer.text);
        answer
    }

    /// The data of each server-sent event, as it comes.
    fn follow(&self, path: &str, last_id: &str) -> impl Iterator<Item = Json> + use<> {
        let response =
            self.request(&format!("GET {path}"), &[("Accept", "text/event-stream"), ("Last-Event-ID", last_id)], "");
        let lines = BufReader::new(response.into_body().into_reader()).lines().map(Result::unwrap);
        lines.filter_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
    }
}

impl Answer {
    fn json(&self) -> Json {
        serde_json::from_str(&self.text).unwrap()
    }

    fn column(&self, name: &str) -> Json {
        self.text.lines().map(|line| serde_json::from_str::<Json>(line).unwrap()[name].clone()).collect()
    }
}
