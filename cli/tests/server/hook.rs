//! The other side of a webhook, which answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::Value as Json;

use crate::support::wait_for;

pub struct Hook(TcpListener);

pub struct Call {
    /// In lower case.
    pub head: Vec<String>,
    pub body: String,
}

impl Hook {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.0.local_addr().unwrap())
    }

    /// Takes one request. The status may be followed by lines of headers.
    pub fn answer(&self, status: &str, text: &str) -> Call {
        let (stream, _) = wait_for("a call", || self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut stream = BufReader::new(stream);
        let head: Vec<String> = stream
            .by_ref()
            .lines()
            .map(|line| line.unwrap().to_lowercase())
            .take_while(|line| !line.is_empty())
            .collect();
        let mut body =
            vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap()];
        stream.read_exact(&mut body).unwrap();
        let length = text.len();
        write!(stream.get_mut(), "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{text}")
            .unwrap();
        Call { head, body: String::from_utf8(body).unwrap() }
    }

    /// Returns the row's number.
    pub fn give(&self, status: u16) -> u64 {
        self.answer(&format!("{status} "), "").json()["_seq"].as_u64().unwrap()
    }

    /// Hangs up on the calls of a server that has gone.
    pub fn clear(&self) {
        while self.0.accept().is_ok() {}
    }
}

impl Call {
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> Vec<&str> {
        self.head.iter().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).collect()
    }
}
