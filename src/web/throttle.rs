//! Limiting what each client may do in a minute.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    num::NonZeroU32,
    time::{Duration, Instant},
};

use actix_web::HttpRequest;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

const MINUTE: Duration = Duration::from_secs(60);

pub struct Throttle {
    limiter: DefaultKeyedRateLimiter<IpAddr>,
    swept_at: Mutex<Instant>,
}

impl Throttle {
    pub fn per_minute(limit: NonZeroU32) -> Self {
        Self::new(Quota::per_minute(limit))
    }

    pub fn new(quota: Quota) -> Self {
        Self {
            limiter: RateLimiter::keyed(quota),
            swept_at: Mutex::new(Instant::now()),
        }
    }

    /// Counts one request. False if the client is over its limit.
    pub fn allow(&self, client: IpAddr) -> bool {
        let mut swept_at = self.swept_at.lock();
        if swept_at.elapsed() > MINUTE {
            *swept_at = Instant::now();
            self.limiter.retain_recent();
            self.limiter.shrink_to_fit();
        }
        self.limiter.check_key(&client).is_ok()
    }
}

/// Shuts a client out for a minute once it has guessed wrong too often. Even a right guess is then refused.
pub struct Lockout {
    guesses: Throttle,
    locked_at: Mutex<HashMap<IpAddr, Instant>>,
}

impl Lockout {
    pub fn after(guesses_a_minute: NonZeroU32) -> Self {
        Self {
            guesses: Throttle::per_minute(guesses_a_minute),
            locked_at: Mutex::default(),
        }
    }

    pub fn is_locked(&self, client: IpAddr) -> bool {
        self.locked_at
            .lock()
            .get(&client)
            .is_some_and(|at| at.elapsed() < MINUTE)
    }

    pub fn note_wrong_guess(&self, client: IpAddr) {
        if !self.guesses.allow(client) {
            let mut locked_at = self.locked_at.lock();
            locked_at.retain(|_, at| at.elapsed() < MINUTE);
            locked_at.insert(client, Instant::now());
        }
    }
}

pub fn peer(request: &HttpRequest) -> IpAddr {
    request
        .peer_addr()
        .map_or(Ipv4Addr::LOCALHOST.into(), |peer| peer.ip().to_canonical())
}

/// Behind a reverse proxy on a private address, the client is the last one that the proxy names.
pub fn client(request: &HttpRequest) -> IpAddr {
    let peer = peer(request);
    let is_proxy = match peer {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_private(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local(),
    };
    let client = if is_proxy {
        forwarded_for(request).unwrap_or(peer)
    } else {
        peer
    };
    match client {
        // One IPv6 subscriber holds a whole /64.
        IpAddr::V6(ip) if !ip.is_loopback() => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}

/// Some proxies add the port, and some write an IPv4 address as `::ffff:a.b.c.d`.
fn forwarded_for(request: &HttpRequest) -> Option<IpAddr> {
    let list = request
        .headers()
        .get_all("x-forwarded-for")
        .last()?
        .to_str()
        .ok()?;
    let last = list.rsplit(',').next()?.trim();
    let ip = match last.parse::<SocketAddr>() {
        Ok(address) => address.ip(),
        Err(_) => last.trim_matches(['[', ']']).parse().ok()?,
    };
    Some(ip.to_canonical())
}
