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
    /// Hangs up before its greeting.
    pub is_down: bool,
    /// Hangs up when it is offered a message.
    pub cuts_before_data: bool,
    /// Keeps each message, then hangs up without saying so.
    pub cuts_after_data: bool,
    /// An address that it refuses for good.
    pub refuses: Option<String>,
}

pub struct Smtp {
    server: Server,
    mailbox: Arc<Mutex<Mailbox>>,
}

impl Smtp {
    pub fn start() -> io::Result<Self> {
        let mailbox = Arc::<Mutex<Mailbox>>::default();
        let own = Arc::clone(&mailbox);
        Ok(Self { server: Server::tcp(0, move |stream| talk(&stream, &own))?, mailbox })
    }

    pub fn url(&self) -> String {
        format!("smtp://{}", self.server.address)
    }

    pub fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock()
    }
}

fn talk(mut stream: &TcpStream, mailbox: &Mutex<Mailbox>) -> io::Result<()> {
    if mailbox.lock().is_down {
        return Ok(());
    }
    stream.write_all(b"220 sandbox\r\n")?;
    let (mut lines, mut to) = (BufReader::new(stream).lines().map_while(Result::ok), Vec::new());
    while let Some(line) = lines.next() {
        let reply = match line.strip_prefix("RCPT TO:").map(|address| address.trim_matches(['<', '>'])) {
            Some(address) if mailbox.lock().refuses.as_deref() == Some(address) => "550 no such user",
            Some(address) => {
                to.push(address.to_owned());
                "250 ok"
            }
            None if line == "DATA" && mailbox.lock().cuts_before_data => return Ok(()),
            None if line == "DATA" => {
                stream.write_all(b"354 go on\r\n")?;
                let message = lines
                    .by_ref()
                    .take_while(|line| line != ".")
                    .map(|line| format!("{}\n", line.strip_prefix('.').unwrap_or(&line)))
                    .collect();
                let mut mailbox = mailbox.lock();
                mailbox.mail.push(Mail { to: std::mem::take(&mut to), message });
                if mailbox.cuts_after_data {
                    return Ok(());
                }
                "250 queued"
            }
            None if line == "QUIT" => return stream.write_all(b"221 bye\r\n"),
            None if line.starts_with("EHLO") => "250-sandbox\r\n250-8BITMIME\r\n250 SMTPUTF8",
            None => "250 ok",
        };
        stream.write_all(format!("{reply}\r\n").as_bytes())?;
    }
    Ok(())
}
