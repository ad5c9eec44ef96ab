//! Tokens, origins and limits.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::Site;
use crate::support::wait_for;

#[test]
fn other_origins_and_hosts_are_refused() {
    let server = Site::new("", "").serve(&[]);
    let status = |header| server.call_with("POST /v1/events?type=A", &[header], "{}").status;
    let own = format!("http://{}", server.address);
    assert_eq!(status(("Origin", &own)), 200);
    for header in [
        ("Origin", "http://example.com"),
        ("Origin", "null"),
        ("Host", "example.com"),
        ("Sec-Fetch-Site", "cross-site"),
    ] {
        assert_eq!(status(header), 403, "{header:?}");
    }
}

#[test]
fn beyond_loopback_a_token_is_needed_and_checked() {
    let site = Site::new("", "");
    let mut open_to_all = site.launch(&["--listen", "0.0.0.0:0"]);
    assert_eq!(open_to_all.wait(), Some(2));
    open_to_all.wait_to_say("needs a token");
    site.write("token", "sesame\n");
    let server = site.serve(&["--token-file", "token"]);
    for (call, token, status) in [
        ("/v1/stats", "Bearer sesame", 200),
        ("/v1/stats", "Bearer sesam", 401),
        ("/metrics", "", 401),
        ("/healthz", "", 200),
    ] {
        assert_eq!(server.call_with(&format!("GET {call}"), &[("Authorization", token)], "").status, status);
    }
}

#[test]
fn large_slow_and_surplus_requests_are_cut_short() {
    let server = Site::new("", "[server]\nmax_body = '1K'\ntimeout = '200 ms'").serve(&[]);
    server.expect(413, "POST /v1/events?type=A", &"{}\n".repeat(400));
    for (start, answer) in
        [("POST /v1/events HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", "HTTP/1.1 408"), ("GET / HT", "")]
    {
        let (mut stream, mut text) = (TcpStream::connect(&server.address).unwrap(), String::new());
        stream.write_all(start.as_bytes()).and_then(|()| stream.read_to_string(&mut text)).unwrap();
        assert!(text.starts_with(answer), "{text}");
    }

    let server = Site::new("", "server.max_connections = 1").serve(&[]);
    let holder = TcpStream::connect(&server.address).unwrap();
    assert!(server.expect(503, "GET /healthz", "").retry_after);
    drop(holder);
    wait_for("a free place", || (server.call_with("GET /healthz", &[], "").status == 200).then_some(()));
}

#[test]
fn overload_is_refused_whole_and_a_stalled_reader_holds_up_nothing() {
    let server = Site::new("SELECT * FROM A", "server.max_requests = 1").serve(&[]);
    let _never_read = server.follow("/v1/statements/s1/rows", "");
    let batch = format!("{{\"text\": \"{}\"}}\n", "x".repeat(1000)).repeat(1000);
    let (mut taken, mut refused) = (0, 0);
    while taken < 16 || refused == 0 {
        std::thread::scope(|scope| {
            for sender in [(); 4].map(|()| scope.spawn(|| server.call_with("POST /v1/events", &[], &batch))) {
                let answer = sender.join().unwrap();
                assert!(answer.status == 200 || (answer.status == 429 && answer.retry_after), "{}", answer.status);
                *(if answer.status == 200 { &mut taken } else { &mut refused }) += 1;
            }
        });
    }
    assert_eq!(server.expect(200, "GET /v1/stats", "").json()["events"], taken * 1000);
}
