//! The shop's endpoint: it answers at once, and notes which orders it has heard of.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use parking_lot::{Condvar, Mutex};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    load::{read_message, runtime},
    traffic::{ORDER_ID_LENGTH, ORDER_PREFIX},
};

#[derive(Default)]
struct Heard {
    calls: usize,
    orders: HashSet<String>,
    last_at: Option<Instant>,
    awaited: usize,
}

#[derive(Clone)]
pub struct Receiver {
    pub url: String,
    heard: Arc<(Mutex<Heard>, Condvar)>,
}

impl Receiver {
    pub fn start() -> Result<Self> {
        let runtime = runtime()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let receiver = Self {
            url: format!("http://{}/fulfil", listener.local_addr()?),
            heard: Arc::default(),
        };
        let own = receiver.clone();
        std::thread::spawn(move || {
            runtime.block_on(async {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(own.clone().answer(stream));
                }
            });
        });
        Ok(receiver)
    }

    async fn answer(self, mut stream: TcpStream) -> Result<()> {
        let mut request = Vec::with_capacity(8192);
        while let Some(body_at) = read_message(&mut stream, &mut request).await? {
            let body = str::from_utf8(&request[body_at..])?;
            self.note(
                body.find(ORDER_PREFIX)
                    .and_then(|at| body.get(at..at + ORDER_ID_LENGTH))
                    .unwrap_or_default(),
            );
            stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
                .await?;
        }
        Ok(())
    }

    fn note(&self, order: &str) {
        let mut heard = self.heard.0.lock();
        heard.orders.insert(order.to_owned());
        (heard.calls, heard.last_at) = (heard.calls + 1, Some(Instant::now()));
        if heard.calls >= heard.awaited {
            self.heard.1.notify_all();
        }
    }

    /// Waits for one call about each of `orders`, checks that there was no other, and returns when the last came.
    pub fn expect(&self, orders: &[String]) -> Result<Instant> {
        let mut heard = self.heard.0.lock();
        heard.awaited = orders.len();
        self.heard.1.wait_while_for(
            &mut heard,
            |heard| heard.calls < orders.len(),
            Duration::from_secs(600),
        );
        let heard = std::mem::take(&mut *heard);
        let is_exact =
            heard.calls == orders.len() && orders.iter().all(|order| heard.orders.contains(order));
        ensure!(
            is_exact,
            "{} calls about {} of {} orders",
            heard.calls,
            heard.orders.len(),
            orders.len()
        );
        Ok(heard.last_at.unwrap_or_else(Instant::now))
    }
}
