//! One kept connection to an engine, so plain that the client's cost stays out of the figures.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

pub struct Http(BufReader<UnixStream>);

impl Http {
    pub fn connect(home: &Path) -> io::Result<Self> {
        let stream = UnixStream::connect(home.join("unstuck.sock"))?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn get(&mut self, path: &str) -> Value {
        self.call("GET", path, "")
    }

    pub fn post(&mut self, path: &str, body: &Value) -> Value {
        self.call("POST", path, &body.to_string())
    }

    fn call(&mut self, method: &str, path: &str, body: &str) -> Value {
        let headers = format!("Host: unstuck\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        self.0.get_mut().write_all(format!("{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        let head: Vec<_> = self.0.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).expect("no answer");
        let mut answer = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut answer).unwrap();
        assert!(head[0].contains(" 200 "), "{method} {path}: {}", String::from_utf8_lossy(&answer));
        serde_json::from_slice(&answer).unwrap()
    }
}
