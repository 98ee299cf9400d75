//! JSON-RPC as ACP and MCP carry it on a pipe: a message on each line.

use std::io;

use bytes::BytesMut;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinHandle;
use tokio_util::codec::{AnyDelimiterCodec, Decoder, FramedRead, FramedWrite, LinesCodec};

use crate::protocol::limits::MESSAGE_BYTES;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;

/// Gives nothing for a line that is too long, and reads on after it.
struct Bounded(AnyDelimiterCodec);

impl Decoder for Bounded {
    type Item = Option<bytes::Bytes>;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        Ok(self.0.decode(bytes).map_or(Some(None), |line| line.map(Some)))
    }

    fn decode_eof(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        Ok(self.0.decode_eof(bytes).map_or(Some(None), |line| line.map(Some)))
    }
}

#[derive(Clone)]
pub struct Outgoing(UnboundedSender<String>);

impl Outgoing {
    /// The task ends when all that was sent has been written, and nobody can send more.
    pub fn to(writer: impl AsyncWrite + Send + Unpin + 'static) -> (Self, JoinHandle<()>) {
        let (sender, mut lines) = mpsc::unbounded_channel::<String>();
        let writing = async move {
            let mut writer = FramedWrite::new(writer, LinesCodec::new());
            let mut lines = futures_util::stream::poll_fn(|context| lines.poll_recv(context)).map(Ok);
            // A peer that has gone is noticed by whoever reads.
            let _ = writer.send_all(&mut lines).await;
        };
        (Self(sender), tokio::spawn(writing))
    }

    pub fn send(&self, line: String) -> io::Result<()> {
        self.0.send(line).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    pub fn refuse(&self, id: &serde_json::Value, code: i32, message: &str) {
        let _ =
            self.send(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }).to_string());
    }

    pub fn into_sink(self) -> impl Sink<String, Error = io::Error> + Send + Unpin + 'static {
        futures_util::sink::unfold(self, |outgoing, line| std::future::ready(outgoing.send(line).map(|()| outgoing)))
    }
}

/// The lines that are JSON. Each other is told to `refuse`, with a code and the cause.
pub fn incoming(
    reader: impl AsyncRead + Send + Unpin + 'static,
    refuse: impl Fn(i32, &str) + Send + 'static,
) -> impl Stream<Item = String> + Send + Unpin + 'static {
    let codec = Bounded(AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MESSAGE_BYTES));
    let screen = move |line: Option<bytes::Bytes>| {
        let Some(line) = line else {
            refuse(INVALID_REQUEST, &format!("The message is over the limit of {MESSAGE_BYTES} bytes."));
            return None;
        };
        let text = crate::text::decode(&line).unwrap_or("not UTF-8".into());
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        let parsed = serde_json::from_str::<IgnoredAny>(text);
        parsed
            .map_err(|cause| refuse(PARSE_ERROR, &format!("That is not JSON: {cause}.")))
            .ok()
            .map(|_| text.to_owned())
    };
    let lines = FramedRead::new(reader, codec).take_while(|line| std::future::ready(line.is_ok()));
    lines.filter_map(move |line| std::future::ready(line.ok().and_then(&screen)))
}

/// The lines of this process's stdin, with its stdout to answer on. What is no message has been answered.
pub fn stdio() -> (impl Stream<Item = String> + Send + Unpin + 'static, Outgoing, JoinHandle<()>) {
    let (outgoing, written) = Outgoing::to(tokio::io::stdout());
    let refusals = outgoing.clone();
    (
        incoming(tokio::io::stdin(), move |code, why| refusals.refuse(&serde_json::Value::Null, code, why)),
        outgoing,
        written,
    )
}
