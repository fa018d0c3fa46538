//! Handing a message to the mail server, within a deadline, and knowing how far a failed attempt got.

use std::{sync::Arc, time::Duration};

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

pub struct Mailer {
    /// Each conversation holds a clone.
    server: Arc<Smtp>,
    timeout: Millis,
}

impl Mailer {
    pub fn new(server: &Smtp, timeout: Millis) -> Self {
        Self {
            server: Arc::new(server.clone()),
            timeout,
        }
    }

    /// lettre's timeout is for each read, which a server that drips never meets. So the talk has its own thread.
    pub fn send(&self, envelope: Envelope, message: Vec<u8>) -> Outcome {
        if Arc::strong_count(&self.server) > MOST_OPEN {
            return Err(Failure::new(
                FailureKind::Unreachable,
                "SMTP: the server has not finished answering earlier messages",
            ));
        }
        let (report, outcome) = crossbeam_channel::bounded(1);
        let stage = Arc::new(Mutex::new(Stage::Opening));
        let (server, own_stage, timeout) = (
            Arc::clone(&self.server),
            Arc::clone(&stage),
            std_duration(self.timeout),
        );
        let talk = move || match connect(&server, timeout, &envelope, &message) {
            Err(error) => _ = report.send(Err(classify(&error, FailureKind::Unreachable))),
            Ok(mut connection) => {
                if std::mem::replace(&mut *own_stage.lock(), Stage::Sending) != Stage::GivenUp {
                    let _ = report.send(hand_over(&mut connection, &message));
                    // The server has the message or not, however the goodbye goes.
                    let _ = connection.quit();
                }
            }
        };
        let started = std::thread::Builder::new()
            .name("smtp".to_owned())
            .spawn(talk);
        started
            .map_err(|error| Failure::new(FailureKind::Unreachable, format!("SMTP: {error}")))?;

        outcome.recv_timeout(timeout).unwrap_or_else(|_| {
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

/// Goes as far as the server's invitation to send. Until then, nothing can have been delivered.
fn connect(
    server: &Smtp,
    timeout: Duration,
    envelope: &Envelope,
    message: &[u8],
) -> Result<SmtpConnection, smtp::Error> {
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
    let is_international = !message.is_ascii();
    let options = [
        MailParameter::SmtpUtfEight,
        MailParameter::Body(MailBodyParameter::EightBitMime),
    ];
    connection.command(Mail::new(
        envelope.from().cloned(),
        options.into_iter().filter(|_| is_international).collect(),
    ))?;
    for to in envelope.to() {
        connection.command(Rcpt::new(to.clone(), Vec::new()))?;
    }
    connection.command(Data)?;
    Ok(connection)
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
