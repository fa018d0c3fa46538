//! A small HTTP server that, unlike a real one, can be told to cut a connection in mid-call.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use parking_lot::RwLock;
use serde_json::Value;

use crate::domain::time::Millis;

const LONGEST_REQUEST: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// False for a browser's visit to a provider's page.
    pub fn is_for_an_api(&self) -> bool {
        self.path.starts_with("/v1/") || self.path.starts_with("/api/")
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Every value of a field in the query or in a form body.
    pub fn fields(&self, name: &str) -> Vec<String> {
        let pairs = form_urlencoded::parse(self.query.as_bytes())
            .chain(form_urlencoded::parse(self.body.as_bytes()));
        pairs
            .filter(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
            .collect()
    }

    pub fn field<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.fields(name).first()?.parse().ok()
    }
}

#[derive(Clone)]
pub struct Response {
    /// None cuts the connection with no answer.
    status: Option<u16>,
    headers: String,
    body: String,
}

impl Response {
    pub fn status(status: u16) -> Self {
        Self {
            status: Some(status),
            ..Self::cut()
        }
    }

    pub fn cut() -> Self {
        Self {
            status: None,
            headers: String::new(),
            body: String::new(),
        }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            body: body.to_string(),
            ..Self::status(status)
        }
        .with_header("content-type", "application/json")
    }

    pub fn html(page: &str) -> Self {
        Self {
            body: page.to_owned(),
            ..Self::status(200)
        }
        .with_header("content-type", "text/html; charset=utf-8")
    }

    pub fn redirect(url: &str) -> Self {
        Self::status(303).with_header("location", &crate::domain::text::one_line(url))
    }

    /// Adds the server's time, as real servers do.
    pub fn dated(self, now: Millis) -> Self {
        let now = jiff::Timestamp::from_millisecond(now).unwrap_or_default();
        let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&now);
        self.with_header("date", &date.unwrap_or_default())
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

/// Is given a request and a way to get its usual answer.
type Intercept = Arc<dyn Fn(&Request, &dyn Fn() -> Response) -> Response + Send + Sync>;

/// Accepts connections on loopback until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    intercept: Arc<RwLock<Option<Intercept>>>,
    is_closed: Arc<AtomicBool>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Server {
    /// Port 0 is any free one.
    pub fn tcp(
        port: u16,
        talk: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let (address, is_closed, talk) = (
            listener.local_addr()?,
            Arc::new(AtomicBool::new(false)),
            Arc::new(talk),
        );
        let closing = Arc::clone(&is_closed);
        let thread = thread::spawn(move || {
            for stream in listener
                .incoming()
                .take_while(|_| !closing.load(Ordering::SeqCst))
                .flatten()
            {
                let talk = Arc::clone(&talk);
                thread::spawn(move || stream.set_nodelay(true).and_then(|()| talk(stream)));
            }
        });
        Ok(Self {
            address,
            intercept: Arc::default(),
            is_closed,
            thread: Some(thread),
        })
    }

    pub fn http(
        port: u16,
        handle: impl Fn(Request) -> Response + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let intercept = Arc::<RwLock<Option<Intercept>>>::default();
        let own = Arc::clone(&intercept);
        let answer = move |request: Request| {
            let intercept = own.read().clone();
            match intercept {
                Some(intercept) => intercept(&request, &|| handle(request.clone())),
                None => handle(request),
            }
        };
        let mut server = Self::tcp(port, move |stream| speak_http(stream, &answer))?;
        server.intercept = intercept;
        Ok(server)
    }

    /// Puts a function between an HTTP server and its clients, to watch or change what passes.
    pub fn intercept(
        &self,
        intercept: impl Fn(&Request, &dyn Fn() -> Response) -> Response + Send + Sync + 'static,
    ) {
        *self.intercept.write() = Some(Arc::new(intercept));
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // One last connection wakes the thread that accepts them.
        if TcpStream::connect(self.address).is_ok() {
            self.thread.take().map(thread::JoinHandle::join);
        }
    }
}

pub fn speak_http(
    stream: impl Read + Write,
    handle: &dyn Fn(Request) -> Response,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let Response {
            status: Some(status),
            headers,
            body,
        } = handle(read_request(&mut (&mut stream).take(LONGEST_REQUEST))?)
        else {
            return Ok(());
        };
        let response = format!(
            "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n{headers}\r\n{body}",
            body.len()
        );
        stream.get_mut().write_all(response.as_bytes())?;
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let target = parsed.path.unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut request = Request {
        method: parsed.method.unwrap_or_default().to_owned(),
        path: path.to_owned(),
        query: query.to_owned(),
        headers: parsed
            .headers
            .iter()
            .map(|header| {
                (
                    header.name.to_ascii_lowercase(),
                    String::from_utf8_lossy(header.value).into_owned(),
                )
            })
            .collect(),
        body: String::new(),
    };
    let length = request.header("content-length").parse().unwrap_or(0);
    match stream.take(length).read_to_string(&mut request.body)? as u64 {
        read if read == length => Ok(request),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
