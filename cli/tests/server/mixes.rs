//! Scripts that mix all kinds of statement give the same rows if the server is killed in the middle of requests.

use std::io::Write;
use std::net::TcpStream;

use serde_json::Value as Json;

use crate::Site;
use crate::mix::{Mix, seeds};

#[test]
fn kills_change_no_row() {
    for mix in seeds(4).map(Mix::new) {
        let mut random = fastrand::Rng::with_seed(mix.seed);
        let site = Site::new(&mix.rules, &format!("{}\n[storage]\ncheckpoint_every = '20 ms'", mix.settings));
        let mut start = || site.serve(&["--data", "data", "--threads", &random.u8(..4).to_string()]);
        let mut server = start();
        for (index, events) in mix.events.chunks(6).enumerate() {
            let body = Json::from(events).to_string();
            if index % 7 == 6 {
                let head = format!("POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}", body.len());
                let mut unanswered = TcpStream::connect(&server.address).unwrap();
                unanswered.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
                // Each of these lets the request get a little further.
                (0..index % 3).for_each(|_| drop(server.expect(200, "GET /healthz", "")));
                drop(server);
                server = start();
            }
            server.expect(200, "POST /v1/events", &body);
        }

        let expected = mix.rows_so_far(&mix.events);
        for statement in server.expect(200, "GET /v1/statements", "").json().as_array().unwrap() {
            let name = statement["name"].as_str().unwrap();
            let text = server.expect(200, &format!("GET /v1/statements/{name}/rows"), "").text;
            let got = Vec::from_iter(text.lines().map(|line| {
                let mut row: Json = serde_json::from_str(line).unwrap();
                row.as_object_mut().unwrap().remove("_seq");
                row["_statement"] = name.into();
                row
            }));
            let own = Vec::from_iter(expected.iter().filter(|row| row["_statement"] == name).cloned());
            mix.expect_equal(&got, &own, &format!("of {name}"));
        }
    }
}
