//! A mail server that keeps what it is given.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};

use super::wire::Server;

#[derive(Clone, Debug)]
pub struct Mail {
    pub to: Vec<String>,
    /// Headers and body, as sent.
    pub message: String,
}

#[derive(Default)]
pub struct Mailbox {
    pub mail: Vec<Mail>,
}

/// Is shown the client's line and the usual reply, and gives the reply to send, or None to hang up.
/// The greeting answers an empty line, and a stored message answers `.`.
type Intercept = dyn Fn(&str, &str) -> Option<String> + Send + Sync;

pub struct Smtp {
    server: Server,
    mailbox: Arc<Mutex<Mailbox>>,
}

impl Smtp {
    pub fn start() -> io::Result<Self> {
        Self::intercepted(|_, reply| Some(reply.to_owned()))
    }

    pub fn intercepted(
        intercept: impl Fn(&str, &str) -> Option<String> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let mailbox = Arc::<Mutex<Mailbox>>::default();
        let own = Arc::clone(&mailbox);
        Ok(Self {
            server: Server::tcp(0, move |stream| talk(&stream, &own, &intercept))?,
            mailbox,
        })
    }

    pub fn url(&self) -> String {
        format!("smtp://{}", self.server.address)
    }

    pub fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock()
    }
}

fn talk(stream: &TcpStream, mailbox: &Mutex<Mailbox>, intercept: &Intercept) -> io::Result<()> {
    // True if the usual reply was sent.
    let answer = |line: &str, usual: &str| {
        let reply = intercept(line, usual).ok_or(io::ErrorKind::ConnectionAborted)?;
        (&*stream).write_all(format!("{reply}\r\n").as_bytes())?;
        Ok::<_, io::Error>(reply == usual)
    };
    answer("", "220 sandbox")?;
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let mut to = Vec::new();
    while let Some(line) = lines.next() {
        if let Some(address) = line.strip_prefix("RCPT TO:") {
            if answer(&line, "250 ok")? {
                to.push(address.trim_matches(['<', '>']).to_owned());
            }
        } else if line == "DATA" {
            if to.is_empty() {
                answer(&line, "554 no recipients")?;
                continue;
            }
            answer(&line, "354 go on")?;
            let mut message = String::new();
            loop {
                match lines.next().ok_or(io::ErrorKind::UnexpectedEof)? {
                    line if line == "." => break,
                    line => message += &format!("{}\n", line.trim_prefix('.')),
                }
            }
            mailbox.lock().mail.push(Mail {
                to: std::mem::take(&mut to),
                message,
            });
            answer(".", "250 queued")?;
        } else if line == "QUIT" {
            answer(&line, "221 bye")?;
            break;
        } else if line.starts_with("EHLO") {
            answer(&line, "250-sandbox\r\n250-8BITMIME\r\n250 SMTPUTF8")?;
        } else {
            answer(&line, "250 ok")?;
        }
    }
    Ok(())
}
