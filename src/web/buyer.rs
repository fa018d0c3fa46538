//! What buyers reach: the order's page, its downloads and the return link.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{ConnectionType, Method, StatusCode},
    web::{self, Data, Path},
};
use serde_json::{Value, json};

use super::{State, pages::see_other, read};
use crate::{
    app::{goods::downloads::DownloadRequest, orders::collected},
    context::{Error, Result},
    views::buyer::{self, BuyerPage, Return},
};

pub fn routes(config: &mut web::ServiceConfig) {
    let readable = |path: &str| {
        web::resource(path)
            .guard(actix_web::guard::Any(actix_web::guard::Get()).or(actix_web::guard::Head()))
    };
    config
        .service(readable("/orders/{token}").to(order))
        .service(readable("/orders/{token}/files/{product}").to(download))
        .service(readable("/return/{source}/{id}").to(return_link))
        .service(readable("/orders/{token}/files/{product}/{name}").to(download))
        .default_service(web::to(elsewhere));
}

pub(super) fn show(state: &State, page: Result<BuyerPage>) -> HttpResponse {
    let (status, page) = match page {
        Ok(page) => (StatusCode::OK, json!(page)),
        Err(Error::NotFound(_)) => (StatusCode::NOT_FOUND, json!({ "stage": "missing" })),

        Err(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            json!({ "stage": "unavailable" }),
        ),
    };
    render(state, status, page)
}

pub(super) fn render(state: &State, status: StatusCode, page: Value) -> HttpResponse {
    render_as(state, "buyer", status, page)
}

pub(super) fn render_as(
    state: &State,
    template: &str,
    status: StatusCode,
    page: Value,
) -> HttpResponse {
    let app = state.app();
    let config = app.config();
    let context = json!({ "page": page, "shop": config.shop_name, "support": config.support_email, "root": root(state), "can_recover": config.can_mail_links() });
    state.pages.render(status, template, &context)
}

async fn order(state: Data<State>, token: Path<String>) -> HttpResponse {
    show(
        &state,
        read(&state, move |tx| buyer::order_page(tx, &token)).await,
    )
}

/// A proxy may serve us under a path.
fn root(state: &State) -> String {
    let app = state.app();
    let public_url = app
        .config()
        .public_url
        .as_deref()
        .and_then(|url| url::Url::parse(url).ok());
    public_url
        .map(|url| url.path().trim_end_matches('/').to_owned())
        .unwrap_or_default()
}

pub(super) fn redirect(state: &State, path: &str) -> HttpResponse {
    see_other(&format!(
        "{}/{}",
        root(state),
        path.trim_matches(['/', '\\'])
    ))
}

async fn elsewhere(state: Data<State>, request: HttpRequest) -> HttpResponse {
    match request.path() {
        "/" => render(&state, StatusCode::OK, json!({ "stage": "home" })),
        // Another method's request would be lost in a redirect.
        path if path.ends_with('/') && request.method() == Method::GET => redirect(&state, path),
        _ => render(&state, StatusCode::NOT_FOUND, json!({ "stage": "missing" })),
    }
}

async fn return_link(
    state: Data<State>,
    request: HttpRequest,
    path: Path<(String, String)>,
) -> HttpResponse {
    let waited = request
        .query_string()
        .strip_prefix("waited=")
        .and_then(|times| times.parse().ok())
        .unwrap_or(0);
    match read(&state, move |tx| {
        buyer::return_link(tx, &path.0, &path.1, waited)
    })
    .await
    {
        Ok(Return::Order(token)) => {
            note_visit(&state, token.clone()).await;
            redirect(&state, &format!("orders/{token}"))
        }
        Ok(Return::Status(page)) => show(&state, Ok(*page)),
        Err(error) => show(&state, Err(error)),
    }
}

/// If this fails, the owner is asked for an address that the buyer did not need.
async fn note_visit(state: &Data<State>, token: String) {
    let asked = token.clone();
    if let Ok(true) = read(state, move |tx| collected::is_news(tx, &asked)).await {
        let _ = state
            .app()
            .submit(move |tx| collected::note(tx, &token))
            .done()
            .await;
    }
}

async fn download(
    state: Data<State>,
    request: HttpRequest,
    path: Path<DownloadRequest>,
) -> HttpResponse {
    let download = path.into_inner();
    let Some(slot) = state.transfers.take_slot(&download.token) else {
        let mut response = render(
            &state,
            StatusCode::TOO_MANY_REQUESTS,
            json!({ "stage": "busy" }),
        );
        response
            .head_mut()
            .set_connection_type(ConnectionType::Close);
        return response;
    };

    match super::downloads::send(&state, &request, download.clone(), slot).await {
        Ok(response) => response,
        Err(Error::Conflict(_)) => match read(&state, move |tx| {
            buyer::closed_download(tx, &download.token, &download.product)
        })
        .await
        {
            Ok(page) => render(&state, StatusCode::GONE, json!(page)),
            Err(error) => show(&state, Err(error)),
        },
        Err(error) => show(&state, Err(error)),
    }
}
