//! The load generator: one thread, kept-alive connections, each with one request in flight.

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub struct Load {
    pub started: Instant,
    pub elapsed: Duration,
    /// Sorted.
    pub latencies: Vec<Duration>,
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?)
}

/// Reads one HTTP message into `buffer`, and returns where its body starts. None if the peer has hung up.
pub async fn read_message(stream: &mut TcpStream, buffer: &mut Vec<u8>) -> Result<Option<usize>> {
    buffer.clear();
    while stream.read_buf(buffer).await? > 0 {
        let Some(body_at) = buffer
            .windows(4)
            .position(|bytes| bytes == b"\r\n\r\n")
            .map(|at| at + 4)
        else {
            continue;
        };
        let mut lines = str::from_utf8(&buffer[..body_at])?
            .lines()
            .filter_map(|line| line.split_once(": "));
        let length = lines
            .find(|(name, _)| name.eq_ignore_ascii_case("content-length"))
            .map_or(Ok(0), |(_, length)| length.parse())?;
        if buffer.len() >= body_at + length {
            return Ok(Some(body_at));
        }
    }
    Ok(None)
}

/// Sends every request, and fails unless each gets a 200.
pub fn send(address: &str, requests: &[Vec<u8>], connections: usize) -> Result<Load> {
    send_expecting(200, address, requests, connections)
}

pub fn send_expecting(
    status: u16,
    address: &str,
    requests: &[Vec<u8>],
    connections: usize,
) -> Result<Load> {
    let expected = format!("HTTP/1.1 {status}");
    let (next, latencies) = (
        Cell::new(0),
        RefCell::new(Vec::with_capacity(requests.len())),
    );
    let connection = || async {
        let (mut stream, mut answer) =
            (TcpStream::connect(address).await?, Vec::with_capacity(4096));
        stream.set_nodelay(true)?;
        while let Some(request) = requests.get(next.replace(next.get() + 1)) {
            let sent = Instant::now();
            stream.write_all(request).await?;
            read_message(&mut stream, &mut answer)
                .await?
                .context("the server hung up")?;
            ensure!(
                answer.starts_with(expected.as_bytes()),
                "expected {status}, not: {}",
                String::from_utf8_lossy(&answer)
            );
            latencies.borrow_mut().push(sent.elapsed());
        }
        Ok(())
    };
    let (runtime, started) = (runtime()?, Instant::now());
    runtime.block_on(futures_util::future::try_join_all(
        (0..connections).map(|_| connection()),
    ))?;
    let (elapsed, mut latencies) = (started.elapsed(), latencies.into_inner());
    latencies.sort();
    Ok(Load {
        started,
        elapsed,
        latencies,
    })
}
