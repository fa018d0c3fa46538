//! The owner's pages.

mod actions;
mod form;
mod lists;
mod records;
mod sign_in;
mod submit;

use std::collections::BTreeMap;

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{self, Data},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    State,
    api::ApiError,
    auth::{SIGN_IN, Session},
    read,
};
use crate::{
    context::{Error, Result, Tx},
    settings::Secret,
    views::{self, lists::Query},
};

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .service(
            web::resource(SIGN_IN)
                .get(sign_in::by_link)
                .post(sign_in::by_token),
        )
        .route("/", web::get().to(home))
        .route("/act", web::post().to(submit::act))
        .route("/search", web::get().to(lists::search))
        .route("/ledger.csv", web::get().to(lists::ledger_csv))
        .route("/subscribers", web::get().to(lists::subscribers))
        .route("/orders.csv", web::get().to(lists::orders_csv))
        .route("/tasks", web::get().to(tasks))
        .route("/products", web::get().to(products))
        .route("/sources", web::get().to(sources))
        .route(
            "/{list:orders|payments|events|intents|ledger}",
            web::get().to(lists::list),
        )
        .route(
            "/{list:orders|payments|events|intents|sources}/{id}",
            web::get().to(records::record),
        )
        .route(
            "/payments/{id}/match",
            web::get().to(records::match_payment),
        )
        .default_service(web::to(missing));
}

fn parse_query<T: DeserializeOwned>(request: &HttpRequest) -> Result<T> {
    let query = web::Query::<T>::from_query(request.query_string());
    Ok(query
        .map_err(|_| Error::invalid("address", "has a filter that cannot be read"))?
        .into_inner())
}

/// Shows a template with what `gather` finds and what every page needs.
async fn show(
    state: Data<State>,
    request: HttpRequest,
    name: &str,
    gather: impl FnOnce(&Tx) -> Result<Value> + Send + 'static,
) -> HttpResponse {
    let gathered = read(&state, |tx| Ok((gather(tx)?, views::stats::get(tx)?)))
        .await
        .map_err(ApiError::from);
    let (status, name, mut context, stats) = match gathered {
        Ok((context, stats)) => (StatusCode::OK, name, context, Some(stats)),
        Err(error) => (
            error.status,
            "problem",
            json!({ "message": error.message }),
            None,
        ),
    };
    let session = Session::of(&request);
    context["flash"] = json!(
        session
            .as_ref()
            .and_then(|session| state.auth.swap_flash(session, None))
    );
    context["stats"] = json!(stats);
    context["has_tasks"] = json!(
        state
            .app()
            .config()
            .effects
            .values()
            .any(|effect| effect.is_manual())
    );
    context["shop"] = json!(state.app().config().shop_name);
    context["can_reload"] = json!(state.reload.get().is_some());
    context["section"] = json!(request.path().split('/').nth(1));
    context["form"] = json!({
        "csrf": session.map(|session| session.csrf),
        "back": request.uri().path_and_query().map(|path| path.as_str()),
        // One per page shown, so that a second click on it is the same request.
        "key": Secret::random().expose(),
    });
    state.pages.render(status, name, &context)
}

async fn home(state: Data<State>, request: HttpRequest) -> HttpResponse {
    show(state, request, "home", |tx| {
        let has_sources = !tx.shop.config.sources.is_empty();
        Ok(json!({ "attention": views::attention::get(tx)?, "takings": views::takings::by_currency(tx)?, "has_sources": has_sources }))
    })
    .await
}

async fn products(state: Data<State>, request: HttpRequest) -> HttpResponse {
    show(state, request, "products", |tx| {
        let products = views::products::list(tx)?;
        let mut next_keys = BTreeMap::new();
        for product in products
            .iter()
            .filter(|product| product.keys_left > Some(0))
        {
            next_keys.insert(
                &product.id,
                views::products::pool(tx, &product.id, &Query::default())?,
            );
        }
        Ok(json!({ "products": products, "next_keys": next_keys }))
    })
    .await
}

async fn tasks(state: Data<State>, request: HttpRequest) -> HttpResponse {
    show(state, request, "tasks", |tx| {
        Ok(json!({ "tasks": views::tasks::list(tx)?.items }))
    })
    .await
}

async fn sources(state: Data<State>, request: HttpRequest) -> HttpResponse {
    show(state, request, "sources", |tx| {
        Ok(json!({ "sources": views::sources::list(tx)? }))
    })
    .await
}

async fn missing(state: Data<State>, request: HttpRequest) -> HttpResponse {
    if let Some(path) = request
        .path()
        .strip_suffix('/')
        .filter(|path| !path.is_empty())
    {
        return super::pages::see_other(form::local_path(Some(path)));
    }
    show(state, request, "problem", |_| {
        Err(Error::NotFound("there is no such page".to_owned()))
    })
    .await
}
