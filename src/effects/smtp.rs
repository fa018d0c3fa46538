//! Handing a message to the mail server, within a deadline, and knowing how far a failed attempt got.

use std::{sync::Arc, time::Duration};

use crossbeam_channel::Sender;
use lettre::{
    address::Envelope,
    transport::smtp::{
        self,
        authentication::DEFAULT_MECHANISMS,
        client::{Certificate, SmtpConnection, TlsParameters},
        commands::{Data, Mail, Rcpt},
        extension::{MailBodyParameter, MailParameter},
        response::Severity,
    },
};
use parking_lot::Mutex;

use super::Outcome;
use crate::{
    config::{Smtp, SmtpSecurity},
    domain::{
        failure::{Failure, FailureKind},
        text::{clip, one_line},
        time::{Millis, rough_duration, std_duration},
    },
    outbound::with_advice,
};

/// Conversations that are still open, in time or not. A server that never finishes one must not cost us more.
const MOST_OPEN: usize = 300;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Opening,
    /// The message may have arrived.
    Sending,
    /// We stopped waiting, so the message must not leave.
    GivenUp,
}

/// A connection waits this long for another message.
const LONGEST_IDLE: Duration = Duration::from_secs(2);

struct Letter {
    envelope: Envelope,
    message: Vec<u8>,
    stage: Arc<Mutex<Stage>>,
    report: Sender<Outcome>,
}

pub struct Mailer {
    /// Each conversation holds a clone.
    shared: Arc<Shared>,
    timeout: Millis,
}

struct Shared {
    server: Smtp,
    /// The conversations that wait for another letter, or did.
    idle: Mutex<Vec<Sender<Letter>>>,
}

impl Mailer {
    pub fn new(server: &Smtp, timeout: Millis) -> Self {
        let shared = Shared {
            server: server.clone(),
            idle: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            timeout,
        }
    }

    /// lettre's timeout is for each read, which a server that drips never meets. So the talk has its own thread.
    pub fn send(&self, envelope: Envelope, message: Vec<u8>) -> Outcome {
        let (report, outcome) = crossbeam_channel::bounded(1);
        let stage = Arc::new(Mutex::new(Stage::Opening));
        self.post(Letter {
            envelope,
            message,
            stage: Arc::clone(&stage),
            report,
        })?;

        outcome
            .recv_timeout(std_duration(self.timeout))
            .unwrap_or_else(|_| {
                let kind = match std::mem::replace(&mut *stage.lock(), Stage::GivenUp) {
                    Stage::Opening => FailureKind::Unreachable,
                    Stage::Sending | Stage::GivenUp => FailureKind::Uncertain,
                };
                Err(Failure::new(
                    kind,
                    format!("SMTP: timed out after {}", rough_duration(self.timeout)),
                ))
            })
    }

    /// Gives the letter to a conversation that waits for one, or to a new one.
    fn post(&self, mut letter: Letter) -> Result<(), Failure> {
        let next_idle = || self.shared.idle.lock().pop();
        while let Some(conversation) = next_idle() {
            match conversation.send(letter) {
                Ok(()) => return Ok(()),
                Err(ended) => letter = ended.into_inner(),
            }
        }
        if Arc::strong_count(&self.shared) > MOST_OPEN {
            let cause = "SMTP: the server has not finished answering earlier messages";
            return Err(Failure::new(FailureKind::Unreachable, cause));
        }
        let (shared, timeout) = (Arc::clone(&self.shared), std_duration(self.timeout));
        std::thread::Builder::new()
            .name("smtp".to_owned())
            .spawn(move || converse(&shared, timeout, letter))
            .map_err(|error| Failure::new(FailureKind::Unreachable, format!("SMTP: {error}")))?;
        Ok(())
    }
}

/// Sends letters for as long as they keep coming and all goes well.
fn converse(shared: &Shared, timeout: Duration, mut letter: Letter) {
    let mut kept = None;
    loop {
        let mut connection = match prepare(kept, &shared.server, timeout, &letter) {
            Ok(connection) => connection,
            Err(error) => {
                let _ = letter
                    .report
                    .send(Err(classify(&error, FailureKind::Unreachable)));
                return;
            }
        };
        if std::mem::replace(&mut *letter.stage.lock(), Stage::Sending) == Stage::GivenUp {
            return;
        }
        let outcome = hand_over(&mut connection, &letter.message);
        // With no room in the channel, a letter is either taken here or stays with its sender.
        let (slot, next) = crossbeam_channel::bounded(0);
        shared.idle.lock().extend(outcome.is_ok().then_some(slot));
        let _ = letter.report.send(outcome);
        match next.recv_timeout(LONGEST_IDLE) {
            Ok(next) => (letter, kept) = (next, Some(connection)),
            Err(_) => {
                drop(next);
                // The server has the message or not, however the goodbye goes.
                let _ = connection.quit();
                return;
            }
        }
    }
}

/// Goes as far as the server's invitation to send. Until then, nothing can have been delivered.
fn prepare(
    kept: Option<SmtpConnection>,
    server: &Smtp,
    timeout: Duration,
    letter: &Letter,
) -> Result<SmtpConnection, smtp::Error> {
    // The server may have closed a kept connection, or take no more on it.
    if let Some(mut connection) = kept
        && announce(&mut connection, letter).is_ok()
    {
        return Ok(connection);
    }
    let mut connection = connect(server, timeout)?;
    announce(&mut connection, letter)?;
    Ok(connection)
}

fn hand_over(connection: &mut SmtpConnection, message: &[u8]) -> Outcome {
    let reply = connection
        .message(message)
        .map_err(|error| classify(&error, FailureKind::Uncertain))?;
    if reply.code().severity != Severity::PositiveCompletion {
        return Err(Failure::new(
            FailureKind::Uncertain,
            format!("SMTP: an odd answer, {}", reply.code()),
        ));
    }
    Ok(format!(
        "SMTP {} {}",
        reply.code(),
        one_line(&clip(reply.first_line().unwrap_or_default(), 200))
    ))
}

fn connect(server: &Smtp, timeout: Duration) -> Result<SmtpConnection, smtp::Error> {
    let tls = || {
        let mut roots = server.roots.iter().cloned().map(Certificate::from_der);
        let public = TlsParameters::builder(server.host.clone());
        roots
            .try_fold(public, |tls, root| {
                root.map(|root| tls.add_root_certificate(root))
            })?
            .build()
    };
    let at_once = if server.security == SmtpSecurity::Tls {
        Some(tls()?)
    } else {
        None
    };
    let address = (server.host.as_str(), server.port);
    let mut connection = SmtpConnection::connect(
        address,
        Some(timeout),
        &server.hello,
        at_once.as_ref(),
        None,
    )?;
    if server.security == SmtpSecurity::StartTls
        || (server.security == SmtpSecurity::StartTlsIfOffered && connection.can_starttls())
    {
        connection.starttls(&tls()?, &server.hello)?;
    }
    if let Some(credentials) = &server.credentials {
        connection.auth(DEFAULT_MECHANISMS, credentials)?;
    }
    Ok(connection)
}

fn announce(connection: &mut SmtpConnection, letter: &Letter) -> Result<(), smtp::Error> {
    let mut options = Vec::new();
    if !letter.message.is_ascii() {
        options.extend([
            MailParameter::SmtpUtfEight,
            MailParameter::Body(MailBodyParameter::EightBitMime),
        ]);
    }
    connection.command(Mail::new(letter.envelope.from().cloned(), options))?;
    for to in letter.envelope.to() {
        connection.command(Rcpt::new(to.clone(), Vec::new()))?;
    }
    connection.command(Data)?;
    Ok(())
}

/// `otherwise` is for an error that is not the server's own answer.
fn classify(error: &smtp::Error, otherwise: FailureKind) -> Failure {
    let kind = if error.is_transient() {
        FailureKind::Busy
    } else if error.is_permanent() || error.is_client() {
        FailureKind::Refused
    } else {
        otherwise
    };
    Failure::new(
        kind,
        format!(
            "SMTP: {}",
            with_advice(one_line(&clip(&error.to_string(), 300)))
        ),
    )
}
