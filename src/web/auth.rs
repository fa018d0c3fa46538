//! Who may use the admin port: the bearer of the admin token, or a browser that has signed in with it.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    time::{Duration, Instant},
};

use actix_web::http::{Method, Uri};
use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    body::BoxBody,
    cookie_0_18::{Cookie, SameSite},
    dev::{ServiceRequest, ServiceResponse},
    http::{StatusCode, header},
    middleware::Next,
    web::Data,
};
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};
use std::sync::Arc;

use super::{
    State,
    api::error_response,
    throttle::{Lockout, peer},
};
use crate::{config::Config, domain::ids::same_secret, settings::Secret};

const SESSION_LIFE: Duration = Duration::from_secs(12 * 60 * 60);
const LINK_LIFE: Duration = Duration::from_secs(30 * 60);
const GUESSES_A_MINUTE: NonZeroU32 = NonZeroU32::new(10).unwrap();
pub const SIGN_IN: &str = "/sign-in";

/// Secrets are kept and compared as hashes, so that neither memory nor timing gives one away.
type Hash = [u8; 32];

fn hash(secret: &str) -> Hash {
    Sha256::digest(secret).into()
}

#[derive(Clone)]
pub struct Session {
    id: Hash,
    pub csrf: String,
    ends: Instant,
    flash: Option<Flash>,
    /// The last form's hash, time and outcome. It is locked while an action runs.
    pub last_action: Arc<tokio::sync::Mutex<Option<(Hash, Instant, Flash)>>>,
}

/// What the next page says of the last action.
#[derive(Clone, serde::Serialize)]
pub struct Flash {
    pub is_good: bool,
    pub message: String,
    /// The product and keys of a paste that was refused, to be shown again.
    pub draft: Option<(String, String)>,
}

impl Session {
    /// None for a request that was let in by its bearer token.
    pub fn of(request: &HttpRequest) -> Option<Self> {
        request.extensions().get().cloned()
    }
}

pub enum Denied {
    Wrong,
    Throttled,
}

pub struct AdminAuth {
    token: Mutex<Hash>,
    /// Cookies ignore ports, so each server on a host needs its own name.
    cookie_name: String,
    sessions: Mutex<HashMap<Hash, Session>>,
    link: Mutex<Option<(Hash, Instant)>>,
    /// One for each way in, so that a person who mistypes at the form cannot lock the shop's backend out.
    sign_in_guesses: Lockout,
    bearer_guesses: Lockout,
    last_guess: Mutex<Hash>,
}

impl AdminAuth {
    pub fn new(config: &Config) -> Self {
        Self {
            token: hash(config.admin_token.expose()).into(),
            cookie_name: format!("paidonce_{}", config.admin_listen.port()),
            sessions: Mutex::default(),
            link: Mutex::default(),
            sign_in_guesses: Lockout::after(GUESSES_A_MINUTE),
            bearer_guesses: Lockout::after(GUESSES_A_MINUTE),
            last_guess: Mutex::default(),
        }
    }

    /// A new token signs everyone out, as the old one may have leaked.
    pub fn set_token(&self, token: &Secret) {
        let new = hash(token.expose());
        if std::mem::replace(&mut *self.token.lock(), new) != new {
            self.sessions.lock().clear();
            *self.link.lock() = None;
        }
    }

    pub fn check_sign_in(&self, request: &HttpRequest, token: &str) -> Result<(), Denied> {
        self.check_token(&self.sign_in_guesses, request, token)
    }

    fn check_token(
        &self,
        lockout: &Lockout,
        request: &HttpRequest,
        token: &str,
    ) -> Result<(), Denied> {
        if lockout.is_locked(peer(request)) {
            return Err(Denied::Throttled);
        }
        let guess = hash(token.trim());
        if same_secret(&*self.token.lock(), &guess) {
            return Ok(());
        }
        // A script stuck on an old token is not guessing, and must not lock the shop's backend out.
        if std::mem::replace(&mut *self.last_guess.lock(), guess) != guess {
            lockout.note_wrong_guess(peer(request));
        }
        Err(Denied::Wrong)
    }

    pub fn new_link_code(&self) -> String {
        let code = Secret::random().expose().to_owned();
        *self.link.lock() = Some((hash(&code), Instant::now() + LINK_LIFE));
        code
    }

    pub fn spend_link_code(&self, code: &str) -> bool {
        self.link
            .lock()
            .take_if(|(known, ends)| *known == hash(code) && Instant::now() < *ends)
            .is_some()
    }

    /// Returns the value of its `Set-Cookie` header.
    pub fn open_session(&self, request: &HttpRequest) -> String {
        let (secret, now) = (Secret::random(), Instant::now());
        let id = hash(secret.expose());
        let mut sessions = self.sessions.lock();
        sessions.retain(|_, session| now < session.ends);
        sessions.insert(
            id,
            Session {
                id,
                csrf: Secret::random().expose().to_owned(),
                ends: now + SESSION_LIFE,
                flash: None,
                last_action: Arc::default(),
            },
        );
        let cookie = Cookie::build((&self.cookie_name, secret.expose()))
            .path("/")
            .http_only(true)
            .same_site(SameSite::Strict);
        cookie
            .secure(request.connection_info().scheme() == "https")
            .to_string()
    }

    pub fn close_session(&self, session: &Session) {
        self.sessions.lock().remove(&session.id);
    }

    /// Sets what the session's next page says, and returns what it would have said.
    pub fn swap_flash(&self, session: &Session, flash: Option<Flash>) -> Option<Flash> {
        std::mem::replace(&mut self.sessions.lock().get_mut(&session.id)?.flash, flash)
    }

    fn session(&self, request: &HttpRequest) -> Option<Session> {
        let id = hash(request.cookie_0_18(&self.cookie_name)?.value());
        self.sessions
            .lock()
            .get(&id)
            .filter(|session| Instant::now() < session.ends)
            .cloned()
    }
}

/// Stands before every route of the admin port, so that a new one cannot be left open by mistake.
pub async fn guard(
    state: Data<State>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    // The router matches the decoded path, so we must too.
    let path = request.match_info().as_str();
    let is_for_programs = path.starts_with("/api") || path == "/metrics";
    let authorization = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let bearer = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let admitted = match (bearer, state.auth.session(request.request())) {
        _ if path == SIGN_IN => Ok(()),
        (Some((_, token)), _) => {
            state
                .auth
                .check_token(&state.auth.bearer_guesses, request.request(), token)
        }
        (None, Some(session)) if !is_for_programs => {
            request.extensions_mut().insert(session);
            Ok(())
        }
        (None, _) => Err(Denied::Wrong),
    };
    let refusal: HttpResponse = match admitted {
        Ok(()) => return next.call(request).await,
        Err(Denied::Throttled) => error_response(
            StatusCode::TOO_MANY_REQUESTS,
            "too many wrong tokens; wait a minute",
        ),
        Err(Denied::Wrong) if is_for_programs => error_response(
            StatusCode::UNAUTHORIZED,
            "send Authorization: Bearer <admin_token>",
        ),
        Err(Denied::Wrong) => state.pages.render(
            StatusCode::UNAUTHORIZED,
            "sign-in",
            &sign_in_context(request.request()),
        ),
    };
    Ok(request.into_response(refusal))
}

/// Signing in leads on to the page that was asked for, or that a refused form was on.
fn sign_in_context(request: &HttpRequest) -> serde_json::Value {
    let path_of = |uri: &Uri| uri.path_and_query().map(ToString::to_string);
    if request.method() == Method::GET {
        return json!({ "next": path_of(request.uri()) });
    }
    let referer = request
        .headers()
        .get(header::REFERER)
        .and_then(|referer| Uri::try_from(referer.as_bytes()).ok());
    json!({ "next": referer.as_ref().and_then(path_of), "error": "You were signed out, so nothing was done. Sign in, and do it again." })
}
