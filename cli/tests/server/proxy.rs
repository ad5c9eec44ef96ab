//! Streams as a proxy sees them. One test needs `nginx` and `openssl`; `.ci/run` runs it.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};

use ureq::tls::{Certificate, TlsConfig};

use crate::support::{Process, free_port, wait_for};
use crate::{Server, Site, blocks_of};

const RULES: &str = "CREATE STATEMENT rare AS SELECT n FROM A WHERE n > 0; CREATE STATEMENT each AS SELECT n FROM A";
const SETTINGS: &str = "[server]\ntimeout = '1 s'";
const TOKEN: (&str, &str) = ("Authorization", "Bearer secret");

/// Counts so many heartbeats while another statement keeps giving rows.
fn hear_beats(server: &Server, lines: &mut impl Iterator<Item = std::io::Result<String>>, count: usize) {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let send = || server.call_with("POST /v1/events", &[TOKEN], r#"{"n": 0}"#);
            wait_for("heartbeats", || (send().status == 200 && is_done.load(Ordering::Relaxed)).then_some(()))
        });
        let heard = lines.map_while(Result::ok).filter(|line| line == ":").take(count).count();
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(heard, count);
    });
}

#[test]
fn a_quiet_stream_beats_while_others_are_busy() {
    let site = Site::new(RULES, SETTINGS);
    let server = site.serve(&[]);
    let stream = server.request("GET /v1/statements/rare/rows", &[("Accept", "text/event-stream")], "");
    assert_eq!(stream.headers()["x-accel-buffering"], "no");
    hear_beats(&server, &mut BufReader::new(stream.into_body().into_reader()).lines(), 2);
}

#[test]
#[ignore = "needs nginx and openssl"]
fn rows_pass_through_the_manuals_nginx_at_once_and_a_quiet_stream_stays_open() {
    let (site, port) = (Site::new(RULES, SETTINGS), free_port());
    let server = Server::of(site.launch_with(&[], &[("LISEP_TOKEN", "secret")]));
    site.make_certificates();
    let own = blocks_of("server.md", "nginx").concat().replace("443", &format!("127.0.0.1:{port}"));
    let own = own
        .replace("/etc/lisep/cert.pem", "own.pem")
        .replace("/etc/lisep/key.pem", "own.key")
        .replace("127.0.0.1:7878", &server.address);
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let alone = "daemon off; master_process off; pid nginx.pid; events {}";
    site.write("nginx.conf", &format!("{alone} http {{ access_log off; proxy_read_timeout 3s; {folders} {own} }}"));
    let _nginx =
        Process::start(site.command("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(site.0.path()));
    wait_for("nginx", || TcpStream::connect(("127.0.0.1", port)).ok());

    #[allow(deprecated, reason = "it is the provider that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let root = Certificate::from_pem(&std::fs::read(site.0.path().join("ca.pem")).unwrap()).unwrap();
    let tls = TlsConfig::builder().root_certs([root].into()).build();
    let (agent, origin) = (
        ureq::Agent::config_builder().proxy(None).tls_config(tls).build().new_agent(),
        format!("https://localhost:{port}"),
    );
    let follow = agent.get(format!("{origin}/v1/statements/rare/rows")).header(TOKEN.0, TOKEN.1);
    let stream = follow.header("Accept", "text/event-stream").call().unwrap();
    let mut lines = BufReader::new(stream.into_body().into_reader()).lines();
    // Longer than nginx would wait in silence.
    hear_beats(&server, &mut lines, 8);
    // As the console would send it, and larger than nginx allows by default.
    let post = agent.post(format!("{origin}/v1/events")).header(TOKEN.0, TOKEN.1).header("Origin", &origin);
    post.send(format!("{{\"n\": 7}}{}", " ".repeat(2 << 20))).unwrap();
    let row = lines.map(Result::unwrap).find(|line| line.starts_with("data: ")).unwrap();
    assert!(row.ends_with(r#""n":7}"#), "{row}");
}
