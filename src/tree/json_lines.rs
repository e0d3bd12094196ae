//! Messages between two of our processes: one line of JSON each.

use std::io;

use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LinesCodec};

/// The message and its line break. Fails only for what JSON cannot hold, such as a path that is not Unicode.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Fails with the kind `InvalidData` if nothing was written because the message cannot be encoded.
pub async fn write(pipe: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(&encode(message)?).await?;
    pipe.flush().await
}

#[derive(Debug)]
pub struct Reader<R>(FramedRead<R, LinesCodec>);

impl<R: AsyncRead + Unpin> Reader<R> {
    /// For a writer whose lines are bounded by its own memory.
    pub fn new(pipe: R) -> Self {
        Self::with_limit(pipe, usize::MAX)
    }

    pub fn with_limit(pipe: R, line_bytes: usize) -> Self {
        Self(FramedRead::new(pipe, LinesCodec::new_with_max_length(line_bytes)))
    }

    /// `None` when the other side has closed the pipe. Cancel-safe.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<io::Result<T>> {
        let line = self.0.next().await?.map_err(io::Error::other);
        Some(line.and_then(|line| Ok(serde_json::from_str(&line)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_is_one_line_whatever_it_holds_and_a_long_or_broken_one_is_an_error() {
        let mut pipe = Vec::new();
        write(&mut pipe, &"a\nb\u{2028}").await.unwrap();
        pipe.extend(b"{\n\"longer than sixteen bytes\"\n");
        let mut reader = Reader::with_limit(&pipe[..], 16);
        assert_eq!(reader.next::<String>().await.unwrap().unwrap(), "a\nb\u{2028}");
        assert!(reader.next::<String>().await.unwrap().is_err());
        assert!(reader.next::<String>().await.unwrap().unwrap_err().to_string().contains("length"));
    }
}
