//! Just enough of an HTTP server to fake an outside service on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::Value;

#[derive(Clone)]
pub struct Incoming {
    /// With its query.
    pub path: String,
    pub body: Value,
    head: Vec<String>,
}

impl Incoming {
    pub fn header(&self, name: &str) -> Option<String> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).map(str::to_owned)
    }
}

/// A status, extra header lines and a body.
pub type Outgoing = (u16, String, String);

pub fn serve(answer: impl Fn(Incoming) -> Outgoing + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, answer) = (listener.local_addr().unwrap(), Arc::new(answer));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                let (status, headers, body) = answer(read(&stream)?);
                write!(stream, "HTTP/1.1 {status} Status\r\nconnection: close\r\n{headers}\r\n{body}").ok()
            });
        }
    });
    address
}

fn read(stream: &TcpStream) -> Option<Incoming> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let request = Incoming { path: head.first()?.split(' ').nth(1)?.to_owned(), body: Value::Null, head };
    let mut body = vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(Incoming { body: serde_json::from_slice(&body).unwrap_or_default(), ..request })
}
