//! The owner's pages.

mod actions;
mod sign_in;

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{self, Data, Path},
};
use serde_json::{Value, json};

use super::{
    State,
    api::{ApiError, ledger_csv},
    auth::{SIGN_IN, Session},
    read,
};
use crate::{
    app::goods::downloads,
    context::{Error, Result, Tx, find},
    settings::Secret,
    views::{
        self,
        lists::{Listing, Query, states_of},
    },
};

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .service(
            web::resource(SIGN_IN)
                .get(sign_in::by_link)
                .post(sign_in::by_token),
        )
        .route("/", web::get().to(home))
        .route("/act", web::post().to(actions::act))
        .route("/search", web::get().to(search))
        .route("/ledger.csv", web::get().to(ledger_csv))
        .route("/products", web::get().to(products))
        .route("/sources", web::get().to(sources))
        .route(
            "/{list:orders|payments|events|intents|ledger}",
            web::get().to(list),
        )
        .route(
            "/{list:orders|payments|events|intents|sources}/{id}",
            web::get().to(record),
        )
        .default_service(web::to(missing));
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
    context["shop"] = json!(state.app.config().shop_name);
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

async fn search(
    state: Data<State>,
    request: HttpRequest,
    query: web::Query<Query>,
) -> HttpResponse {
    show(state, request, "search", move |tx| {
        let query = Query { q: query.q.clone(), limit: Some(20), ..Query::default() };
        Ok(json!({ "orders": views::orders::rows(tx, &query)?, "payments": views::payments::list(tx, &query)?, "events": views::events::list(tx, &query)?, "query": query }))
    })
    .await
}

async fn products(state: Data<State>, request: HttpRequest) -> HttpResponse {
    show(state, request, "products", |tx| {
        Ok(json!({ "products": views::products::list(tx)? }))
    })
    .await
}

async fn sources(state: Data<State>, request: HttpRequest) -> HttpResponse {
    show(state, request, "sources", |tx| {
        Ok(json!({ "sources": views::sources::list(tx)? }))
    })
    .await
}

async fn list(
    state: Data<State>,
    request: HttpRequest,
    listing: Path<Listing>,
    query: web::Query<Query>,
) -> HttpResponse {
    show(state, request, "list", move |tx| {
        let page = match *listing {
            Listing::Orders => json!(views::orders::rows(tx, &query)?),
            Listing::Payments => json!(views::payments::list(tx, &query)?),
            Listing::Events => json!(views::events::list(tx, &query)?),
            Listing::Intents => json!(views::intents::list(tx, &query)?),
            Listing::Ledger => json!(views::ledger::list(tx, &query)?),
        };
        Ok(json!({ "page": page, "query": *query, "states": states_of(*listing) }))
    })
    .await
}

async fn record(
    state: Data<State>,
    request: HttpRequest,
    path: Path<(String, String)>,
) -> HttpResponse {
    let (list, id) = path.into_inner();
    let template = list.trim_end_matches('s').to_owned();
    show(state, request, &template, move |tx| {
        Ok(match list.as_str() {
            "orders" => order_context(tx, &id)?,
            "payments" => {
                json!({ "payment": views::payments::get(tx, &id)?, "timeline": views::timeline::of_payment(tx, &id)? })
            }
            "events" => json!({ "event": views::events::get(tx, &id)?, "body": views::events::body(tx, &id)? }),
            "intents" => {
                json!({ "intent": views::intents::get(tx, &id)?, "timeline": views::timeline::of_intent(tx, &id)? })
            }
            _ => json!({ "source": views::sources::get(tx, &id)? }),
        })
    })
    .await
}

/// Anyone can aim cheap payments at an order, and one order can hold 10,000 keys. The page shows so many.
const PAYMENTS_SHOWN: usize = 10;
const KEYS_SHOWN: usize = 100;

fn order_context(tx: &Tx, id: &str) -> Result<Value> {
    let order = find::order(tx, id)?;
    let mut view = views::orders::view(tx, &order)?;
    let (key_count, payment_count) = (view.keys.len(), view.payments.len());
    view.keys.truncate(KEYS_SHOWN);
    view.payments.clear();

    let (payments, intents) = views::orders::main_parts(tx, &order, PAYMENTS_SHOWN)?;
    view.intents = Some(views::intents::views(tx, &intents)?);
    Ok(json!({
        "order": view,
        "key_count": key_count,
        "payment_count": payment_count,
        "metadata": order.metadata,
        "payments": payments.iter().map(|payment| views::payments::detail(tx, payment)).collect::<Result<Vec<_>>>()?,
        "has_file": !downloads::renewable(tx, &order)?.is_empty(),
        "timeline": views::timeline::of_parts(tx, &order, &payments, &intents)?,
    }))
}

async fn missing(state: Data<State>, request: HttpRequest) -> HttpResponse {
    show(state, request, "problem", |_| {
        Err(Error::NotFound("there is no such page".to_owned()))
    })
    .await
}
