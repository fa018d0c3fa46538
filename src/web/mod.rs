//! The two HTTP servers. This is the only code that names actix.

mod api;
mod auth;
mod body;
mod buy;
mod buyer;
mod buyer_forms;
mod crowding;
mod dashboard;
mod downloads;
mod keys;
mod metrics;
mod pages;
mod throttle;
mod webhooks;

use std::{
    io,
    net::{SocketAddr, TcpListener},
    num::NonZeroU32,
    sync::{Arc, OnceLock},
    thread::JoinHandle,
    time::Duration,
};

use actix_web::{
    HttpServer,
    dev::{ServerHandle, Service},
    middleware::{DefaultHeaders, from_fn},
    rt::System,
    web::{self, Data},
};
use futures_util::TryFutureExt;
use parking_lot::RwLock;

use self::{auth::AdminAuth, pages::Pages, throttle::Throttle};
use crate::context::{App, Result, Tx};
use crowding::Connections;

const MOST_CONNECTIONS: usize = 4096;
/// Few enough that their buffers fit in our memory.
const MOST_KEPT_OPEN: usize = 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than a reverse proxy keeps an idle connection, so that we never close one that it is about to use.
const KEEP_ALIVE: Duration = Duration::from_secs(130);
const BLOCKING_THREADS: usize = 8;
const KEY_CHECKS_A_MINUTE: NonZeroU32 = NonZeroU32::new(60).unwrap();

const FORMS_A_MINUTE: NonZeroU32 = NonZeroU32::new(20).unwrap();

/// Each is an email to an address that anyone can type.
const FREE_GOODS_AN_HOUR: NonZeroU32 = NonZeroU32::new(10).unwrap();
const PROVIDER_CALLS_AT_ONCE: usize = 64;

/// Takes up the configuration file again, and returns when that is done.
pub type Reload = Box<dyn Fn() -> Result<()> + Send + Sync>;

struct State {
    app: RwLock<Arc<App>>,
    /// Only `serve` has one.
    reload: OnceLock<Reload>,
    pages: Pages,
    auth: AdminAuth,
    key_checks: Throttle,
    buyer_forms: Throttle,
    free_goods: Throttle,
    /// Each request that waits for a provider holds a permit.
    provider_calls: Arc<tokio::sync::Semaphore>,
    bodies: body::Budget,
    transfers: downloads::Transfers,
}

impl State {
    /// The shop under the configuration that is in force now.
    fn app(&self) -> Arc<App> {
        Arc::clone(&self.app.read())
    }
}

/// Runs a use case off the server's own thread, as it may wait for the disk.
async fn call<T: Send + 'static>(
    state: &Data<State>,
    work: impl FnOnce(&App) -> Result<T> + Send + 'static,
) -> Result<T> {
    let app = state.app();
    let (reply, result) = tokio::sync::oneshot::channel();
    // Boxed, so that the runtime's task code is built once and not for each use case.
    let task: Box<dyn FnOnce() + Send> = Box::new(move || _ = reply.send(work(&app)));
    actix_web::rt::task::spawn_blocking(task);
    result.await.map_err(io::Error::other)?
}

/// As `call`, for a use case that may wait for a provider. It has a thread of its own, so that one that hangs holds up no other page.
async fn call_provider<T: Send + 'static>(
    state: &Data<State>,
    work: impl FnOnce(&App) -> Result<T> + Send + 'static,
) -> Result<T> {
    let permit = actix_web::rt::time::timeout(
        HEAD_TIMEOUT,
        Arc::clone(&state.provider_calls).acquire_owned(),
    )
    .await
    .map_err(io::Error::other)?;
    let (app, (reply, result)) = (state.app(), tokio::sync::oneshot::channel());
    std::thread::Builder::new().spawn(move || {
        let _ = reply.send(work(&app));
        drop(permit);
    })?;
    result.await.map_err(io::Error::other)?
}

async fn read<T: Send + 'static>(
    state: &Data<State>,
    query: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
) -> Result<T> {
    call(state, |app| app.read(query)).await
}

pub struct Ports {
    public: TcpListener,
    admin: TcpListener,
}

impl Ports {
    /// Writes back the addresses that were really bound, as port 0 asks for any free one.
    pub fn bind(listen: &mut SocketAddr, admin_listen: &mut SocketAddr) -> io::Result<Self> {
        let bind = |key: &str, address: &mut SocketAddr| {
            let listener = TcpListener::bind(*address).map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot listen on {address}: {error}; set `{key}` to another address"),
                )
            })?;
            // The standard library's backlog of 128 is too short for a provider's burst.
            rustix::net::listen(&listener, MOST_CONNECTIONS as i32)?;
            *address = listener.local_addr()?;
            Ok::<_, io::Error>(listener)
        };
        Ok(Self {
            public: bind("listen", listen)?,
            admin: bind("admin_listen", admin_listen)?,
        })
    }
}

pub struct Web {
    state: Data<State>,
    handles: [ServerHandle; 2],
    thread: JoinHandle<()>,
}

fn safety_headers(security_policy: &str, referrer_policy: &str) -> DefaultHeaders {
    DefaultHeaders::new()
        .add(("cache-control", "no-store"))
        .add(("content-security-policy", security_policy))
        .add(("referrer-policy", referrer_policy))
        .add(("x-content-type-options", "nosniff"))
        .add(("x-robots-tag", "noindex, nofollow"))
}

impl Web {
    pub fn start(app: Arc<App>, ports: Ports) -> io::Result<Self> {
        let state = Data::new(State {
            auth: AdminAuth::new(app.config()),
            pages: Pages::new(),
            key_checks: Throttle::per_minute(KEY_CHECKS_A_MINUTE),
            buyer_forms: Throttle::per_minute(FORMS_A_MINUTE),
            free_goods: Throttle::new(governor::Quota::per_hour(FREE_GOODS_AN_HOUR)),
            provider_calls: tokio::sync::Semaphore::new(PROVIDER_CALLS_AT_ONCE).into(),
            bodies: body::Budget::default(),
            transfers: downloads::Transfers::default(),
            app: RwLock::new(app),
            reload: OnceLock::new(),
        });
        let (for_public, for_admin) = (state.clone(), state.clone());
        let connections = Connections::default();
        let counted = connections.clone();
        let public = move || {
            let connections = connections.clone();
            let buyers = web::scope("").wrap(safety_headers(
                &for_public.pages.security_policy,
                "no-referrer",
            ));
            let routes = actix_web::App::new()
                .app_data(for_public.clone())
                .configure(webhooks::routes);
            routes
                .service(
                    buyers
                        .configure(keys::routes)
                        .configure(buy::routes)
                        .configure(buyer_forms::routes)
                        .configure(buyer::routes),
                )
                .wrap_fn(move |request, service| {
                    let connections = connections.clone();
                    service.call(request).map_ok(move |mut response| {
                        connections.close_if_more_than(MOST_KEPT_OPEN, &mut response);
                        response
                    })
                })
        };
        let admin = move || {
            let routes = actix_web::App::new()
                .app_data(for_admin.clone())
                .configure(api::routes)
                .configure(dashboard::routes);
            // Under `no-referrer`, a browser would not tell us the `Origin` of our own forms.
            routes.wrap(from_fn(auth::guard)).wrap(safety_headers(
                &format!("{}; form-action 'self'", for_admin.pages.security_policy),
                "same-origin",
            ))
        };
        macro_rules! serve {
            ($server:expr, $listener:expr, $workers:expr) => {
                $server
                    .workers($workers)
                    .worker_max_blocking_threads(BLOCKING_THREADS)
                    .max_connections(MOST_CONNECTIONS / $workers)
                    .client_request_timeout(HEAD_TIMEOUT)
                    .keep_alive(KEEP_ALIVE)
                    .tcp_nodelay(true)
                    .shutdown_timeout(10)
                    .disable_signals()
                    .listen($listener)?
                    .run()
            };
        }
        // The writer and the effects need cores too.
        let workers =
            std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
        let public =
            HttpServer::new(public).on_connect(move |_, data| _ = data.insert(counted.clone()));
        let public = serve!(public, ports.public, workers);
        let admin = serve!(HttpServer::new(admin), ports.admin, 1);
        let handles = [public.handle(), admin.handle()];
        let thread = std::thread::Builder::new()
            .name("web".to_owned())
            .spawn(move || {
                if let Err(error) =
                    System::new().block_on(futures_util::future::try_join(public, admin))
                {
                    log::error!("the web server has stopped: {error}");
                    std::process::exit(1);
                }
            })?;
        Ok(Self {
            state,
            handles,
            thread,
        })
    }

    /// Later requests go to `app`. No connection is closed.
    pub fn switch_to(&self, app: Arc<App>) {
        self.state.auth.set_token(&app.config().admin_token);
        *self.state.app.write() = app;
    }

    /// Gives the dashboard its button.
    pub fn offer_reload(&self, reload: Reload) {
        let _ = self.state.reload.set(reload);
    }

    /// Signs one browser in, once, within half an hour.
    pub fn sign_in_link(&self) -> String {
        let code = self.state.auth.new_link_code();
        format!(
            "http://{}/sign-in?code={code}",
            self.state.app().config().admin_listen
        )
    }

    /// Stops accepting, and answers the requests in flight.
    pub fn stop(self) {
        System::new().block_on(futures_util::future::join_all(
            self.handles.iter().map(|handle| handle.stop(true)),
        ));
        let _ = self.thread.join();
    }
}
