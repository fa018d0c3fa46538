//! Counting what each client does in a minute.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr},
    time::{Duration, Instant},
};

use actix_web::HttpRequest;
use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(60);
const MOST_CLIENTS: usize = 20_000;

pub struct Throttle {
    limit: u32,
    window: Mutex<(Instant, HashMap<IpAddr, u32>)>,
}

impl Throttle {
    pub fn new(limit: u32) -> Self {
        Self { limit, window: Mutex::new((Instant::now(), HashMap::new())) }
    }

    /// Adds `cost` to the client's count. False, with nothing added, if it has reached the limit.
    pub fn allow(&self, client: IpAddr, cost: u32) -> bool {
        let (started, counts) = &mut *self.window.lock();
        if started.elapsed() > WINDOW {
            (*started, *counts) = (Instant::now(), HashMap::new());
        }
        let used = counts.get(&client).copied().unwrap_or(if counts.len() < MOST_CLIENTS { 0 } else { self.limit });
        if used < self.limit && cost > 0 {
            counts.insert(client, used + cost);
        }
        used < self.limit
    }
}

pub fn peer(request: &HttpRequest) -> IpAddr {
    request.peer_addr().map_or(Ipv4Addr::LOCALHOST.into(), |peer| peer.ip().to_canonical())
}

/// Behind a reverse proxy on a private address, the client is the last one that the proxy names.
pub fn client(request: &HttpRequest) -> IpAddr {
    let peer = peer(request);
    let is_proxy = peer.is_loopback() || matches!(peer, IpAddr::V4(ip) if ip.is_private());
    let forwarded = request.headers().get_all("x-forwarded-for").last().filter(|_| is_proxy);
    match forwarded.and_then(|list| list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()).unwrap_or(peer) {
        // One IPv6 subscriber holds a whole /64.
        IpAddr::V6(ip) if !ip.is_loopback() => std::net::Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}
