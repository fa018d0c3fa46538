//! The `email` effect.

use std::time::Duration;

use lettre::{
    Message,
    address::Envelope,
    message::{Mailbox, MultiPart, SinglePart},
    transport::smtp::{
        self,
        authentication::DEFAULT_MECHANISMS,
        client::{Certificate, SmtpConnection, TlsParameters},
        commands::{Data, Mail, Rcpt},
        extension::{MailBodyParameter, MailParameter},
        response::Severity,
    },
};

use super::{
    Call, Outcome, Perform,
    template::{Escape, Template, context},
};
use crate::{
    config::{Config, Effect, EmailAction, SmtpSecurity},
    domain::{
        failure::{Failure, FailureKind},
        text::{clip, one_line},
        time::std_duration,
    },
    outbound::with_advice,
};

const RECEIPT_SUBJECT: &str =
    "Your order{% if shop.name %} from {{ shop.name }}{% endif %} is paid";
const RECEIPT_TEXT: &str = include_str!("templates/receipt.txt");
const RECEIPT_HTML: &str = include_str!("templates/receipt.html");
const ALERT_SUBJECT: &str = "[{{ shop.name or \"paidonce\" }}] {{ summary }}";
const ALERT_TEXT: &str = include_str!("templates/alert.txt");

pub struct Email {
    action: EmailAction,
    timeout: Duration,
    subject: Template,
    text: Template,
    html: Option<Template>,
}

#[derive(PartialEq)]
struct Letter {
    to: Vec<Mailbox>,
    subject: String,
    text: String,
    html: Option<String>,
}

fn unsendable(cause: impl ToString) -> Failure {
    Failure::new(FailureKind::Configuration, cause.to_string())
}

impl Email {
    pub fn new(effect: &Effect, action: &EmailAction, config: &Config) -> Result<Self, Failure> {
        let (subject, text, html) = match (&action.to, &action.text) {
            (None, None) => (RECEIPT_SUBJECT, RECEIPT_TEXT, Some(RECEIPT_HTML)),
            // The built-in HTML would hide the owner's own text.
            (None, Some(_)) => (
                "About your order{% if shop.name %} from {{ shop.name }}{% endif %}",
                "",
                None,
            ),
            (Some(_), _) => (ALERT_SUBJECT, ALERT_TEXT, None),
        };
        Ok(Self {
            subject: Template::new(
                "subject",
                action.subject.as_deref().unwrap_or(subject),
                Escape::Text,
                config,
            )?,
            text: Template::new(
                "text",
                action.text.as_deref().unwrap_or(text),
                Escape::Text,
                config,
            )?,
            html: match action.html.as_deref().or(html) {
                Some(html) => Some(Template::new("html", html, Escape::Html, config)?),
                None => None,
            },
            action: action.clone(),
            timeout: std_duration(effect.timeout),
        })
    }

    fn write(&self, call: &Call) -> Result<Letter, Failure> {
        let context = context(call)?;
        let mark = if context.get_attr("test").is_ok_and(|test| test.is_true()) {
            "[TEST] "
        } else {
            ""
        };
        Ok(Letter {
            to: match &self.action.to {
                Some(owners) => owners.iter().cloned().collect(),
                None => vec![Mailbox::new(
                    None,
                    call.to.unwrap_or_default().parse().map_err(unsendable)?,
                )],
            },
            subject: format!(
                "{mark}{}",
                one_line(&clip(&self.subject.render(&context)?, 150))
            ),
            text: self.text.render(&context)?,
            html: self
                .html
                .as_ref()
                .map(|html| html.render(&context))
                .transpose()?,
        })
    }

    /// Goes as far as the server's invitation to send. Until then, nothing can have been delivered.
    fn connect(&self, envelope: &Envelope, message: &[u8]) -> Result<SmtpConnection, smtp::Error> {
        let server = &self.action.smtp;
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
            Some(self.timeout),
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

impl Perform for Email {
    fn perform(&self, call: &Call) -> Outcome {
        let letter = self.write(call)?;
        let from = &self.action.smtp.from;
        let message = letter
            .to
            .into_iter()
            .fold(Message::builder(), |message, to| message.to(to));
        let message = message
            .from(from.clone())
            .subject(letter.subject)
            .message_id(Some(format!("<{}@{}>", call.key, from.email.domain())));
        let message = match letter.html {
            Some(html) => message.multipart(MultiPart::alternative_plain_html(letter.text, html)),
            None => message.singlepart(SinglePart::plain(letter.text)),
        };
        let message = message.map_err(unsendable)?;

        let bytes = message.formatted();
        let mut connection = self
            .connect(message.envelope(), &bytes)
            .map_err(|error| classify(&error, FailureKind::Unreachable))?;
        let reply = connection
            .message(&bytes)
            .map_err(|error| classify(&error, FailureKind::Uncertain))?;
        if reply.code().severity != Severity::PositiveCompletion {
            return Err(Failure::new(
                FailureKind::Uncertain,
                format!("SMTP: an odd answer, {}", reply.code()),
            ));
        }
        // The server has the message, however the goodbye goes.
        let _ = connection.quit();
        Ok(format!(
            "SMTP {} {}",
            reply.code(),
            one_line(&clip(reply.first_line().unwrap_or_default(), 200))
        ))
    }

    fn preview(&self, call: &Call) -> Outcome {
        let Letter {
            to, subject, text, ..
        } = self.write(call)?;
        let to: Vec<String> = to.iter().map(Mailbox::to_string).collect();
        Ok(format!(
            "To: {}\nSubject: {subject}\n\n{text}",
            to.join(", ")
        ))
    }

    /// The preview leaves out the HTML.
    fn sends_the_same(&self, one: &Call, other: &Call) -> bool {
        self.write(one) == self.write(other)
    }
}
