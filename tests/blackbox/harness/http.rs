//! Talking to the shop over HTTP.

use std::io::{Read, Write};

use paidonce::{
    outbound::{Client, Reply, Request},
    sandbox::{Signed, deliver},
    settings::Network,
};

use super::*;

pub struct Answer {
    pub status: u16,
    pub text: String,
    reply: Reply,
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self {
            status: reply.status,
            text: String::from_utf8_lossy(&reply.body).into_owned(),
            reply,
        }
    }
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text)
            .unwrap_or_else(|_| panic!("{} is not JSON: {}", self.status, self.text))
    }

    pub fn header(&self, name: &str) -> &str {
        self.reply.header(name).unwrap_or_default()
    }
}

pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: Option<&[u8]>) -> Answer {
    let request = headers.iter().fold(
        Request::builder().method(method).uri(url),
        |request, (name, value)| request.header(*name, *value),
    );
    let body = body.or((method == "POST" || method == "PUT").then_some(b""));
    Client::new(&Network::default(), 60_000, 0, 1 << 28)
        .send(request, body)
        .unwrap()
        .into()
}

impl Shop {
    pub fn admin(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&[u8]>,
    ) -> Answer {
        let bearer = format!("Bearer {TOKEN}");
        request(
            method,
            &format!("{}{path}", self.server().admin),
            &[headers, &[("authorization", &bearer)]].concat(),
            body,
        )
    }

    pub fn call(&self, method: &str, path: &str, body: Value) -> Answer {
        self.admin(method, path, &[], Some(body.to_string().as_bytes()))
    }

    pub fn post(&self, path: &str) -> Answer {
        self.admin("POST", path, &[], None)
    }

    pub fn post_once(&self, path: &str, key: &str, body: Value) -> Answer {
        self.admin(
            "POST",
            path,
            &[("idempotency-key", key)],
            Some(body.to_string().as_bytes()),
        )
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let answer = self.admin("GET", path, &[], None);
        assert_eq!(answer.status, 200, "{}", answer.text);
        answer.json()
    }

    pub fn public(&self, path: &str) -> Answer {
        request("GET", &format!("{}{path}", self.server().public), &[], None)
    }

    pub fn key_call(&self, name: &str, body: Value) -> Answer {
        request(
            "POST",
            &format!("{}/keys/{name}", self.server().public),
            &[],
            Some(body.to_string().as_bytes()),
        )
    }

    /// Sends a form to the public port.
    pub fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        request(
            "POST",
            &format!("{}{path}", self.server().public),
            &[("content-type", "application/x-www-form-urlencoded")],
            Some(super::form(fields).as_bytes()),
        )
    }

    pub fn page_path(&self, order: &str) -> String {
        format!(
            "/orders/{}",
            self.order(order)["page_url"]
                .as_str()
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap()
        )
    }

    pub fn webhook_url(&self, source: impl std::fmt::Display) -> String {
        format!("{}/webhooks/{source}", self.server().public)
    }

    /// None if no answer came.
    pub fn deliver(&self, source: impl std::fmt::Display, signed: &Signed) -> Option<Answer> {
        deliver(&self.webhook_url(source), signed)
            .ok()
            .map(Answer::from)
    }

    /// Signs the event afresh. Returns the `result` of a 200, another status, or `cut`.
    pub fn send(&self, kind: ProviderKind, event: &Value) -> String {
        match self.deliver(kind, &self.provider(kind).sign(event, SECRET)) {
            Some(answer) if answer.status == 200 => {
                answer.json()["result"].as_str().unwrap().to_owned()
            }
            Some(answer) => answer.status.to_string(),
            None => "cut".to_owned(),
        }
    }

    /// Sends all at the same moment.
    pub fn send_together(&self, kind: ProviderKind, events: &[Value]) -> Vec<String> {
        let start = std::sync::Barrier::new(events.len());
        let send = |event| {
            start.wait();
            self.send(kind, event)
        };
        std::thread::scope(|scope| {
            events
                .iter()
                .map(|event| scope.spawn(|| send(event)))
                .collect::<Vec<_>>()
                .into_iter()
                .map(|sent| sent.join().unwrap())
                .collect()
        })
    }

    /// Writes bytes to the public port, and returns all that comes back before it closes.
    pub fn raw(&self, request: &[u8]) -> String {
        let mut stream =
            std::net::TcpStream::connect(&self.server().public["http://".len()..]).unwrap();
        let mut answer = Vec::new();
        // The server may answer and hang up before it has read everything.
        let _ = (stream.write_all(request), stream.read_to_end(&mut answer));
        String::from_utf8_lossy_owned(answer)
    }
}
