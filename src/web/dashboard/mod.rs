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
    call,
};
use crate::{
    config::Secret,
    service::{Error, Query, Result, Service},
};

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .service(web::resource(SIGN_IN).get(sign_in::by_link).post(sign_in::by_token))
        .route("/", web::get().to(home))
        .route("/act", web::post().to(actions::act))
        .route("/search", web::get().to(search))
        .route("/ledger.csv", web::get().to(ledger_csv))
        .route("/{list:orders|payments|events|intents|ledger|products|sources}", web::get().to(list))
        .route("/{list:orders|payments|events|intents|sources}/{id}", web::get().to(record))
        .default_service(web::to(missing));
}

/// Shows a template with what `gather` finds and what every page needs.
async fn show(
    state: Data<State>,
    request: HttpRequest,
    name: &str,
    gather: impl FnOnce(&Service) -> Result<Value> + Send + 'static,
) -> HttpResponse {
    let gathered = call(&state, |service| Ok((gather(service)?, service.stats()?))).await.map_err(ApiError::from);
    let (status, name, mut context, stats) = match gathered {
        Ok((context, stats)) => (StatusCode::OK, name, context, Some(stats)),
        Err(error) => (error.status, "problem", json!({ "message": error.message }), None),
    };
    let session = Session::of(&request);
    context["flash"] = json!(session.as_ref().and_then(|session| state.gate.swap_flash(session, None)));
    context["stats"] = json!(stats);
    context["shop"] = json!(state.service.config().shop_name);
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
    show(state, request, "home", |service| {
        let has_sources = !service.config().sources.is_empty();
        Ok(json!({ "attention": service.attention()?, "takings": service.takings()?, "has_sources": has_sources }))
    })
    .await
}

async fn search(state: Data<State>, request: HttpRequest, query: web::Query<Query>) -> HttpResponse {
    show(state, request, "search", move |service| {
        let query = Query { q: query.q.clone(), limit: Some(20), ..Query::default() };
        Ok(json!({ "orders": service.orders(&query)?, "payments": service.payments(&query)?, "events": service.events(&query)?, "query": query }))
    })
    .await
}

async fn list(state: Data<State>, request: HttpRequest, list: Path<String>, query: web::Query<Query>) -> HttpResponse {
    let template = ["products", "sources"].into_iter().find(|own| own == &*list).unwrap_or("list");
    show(state, request, template, move |service| {
        let page = match list.as_str() {
            "orders" => json!(service.orders(&query)?),
            "payments" => json!(service.payments(&query)?),
            "events" => json!(service.events(&query)?),
            "intents" => json!(service.intents(&query)?),
            "ledger" => json!(service.ledger(&query)?),
            "products" => return Ok(json!({ "products": service.products()? })),
            _ => return Ok(json!({ "sources": service.sources()? })),
        };
        Ok(json!({ "page": page, "query": *query, "states": Service::states_of(&list) }))
    })
    .await
}

async fn record(state: Data<State>, request: HttpRequest, path: Path<(String, String)>) -> HttpResponse {
    let (list, id) = path.into_inner();
    let template = list.trim_end_matches('s').to_owned();
    show(state, request, &template, move |service| {
        Ok(match list.as_str() {
            "orders" => {
                let order = service.order(&id)?;
                let payments = order.payments.iter().map(|payment| service.payment(&payment.id)).collect::<Result<Vec<_>>>()?;
                let catalogue = &service.config().catalogue;
                let has_file = order.items.iter().any(|item| catalogue.get(&item.product).is_some_and(|product| product.download.is_some()));
                let metadata = order.metadata.as_ref().map(|json| json.get());
                json!({ "order": order, "metadata": metadata, "payments": payments, "has_file": has_file, "timeline": service.order_timeline(&id)? })
            }
            "payments" => json!({ "payment": service.payment(&id)?, "timeline": service.payment_timeline(&id)? }),
            "events" => json!({ "event": service.event(&id)?, "body": service.event_body(&id)? }),
            "intents" => json!({ "intent": service.intent(&id)?, "timeline": service.intent_timeline(&id)? }),
            _ => json!({ "source": service.source(&id)? }),
        })
    })
    .await
}

async fn missing(state: Data<State>, request: HttpRequest) -> HttpResponse {
    show(state, request, "problem", |_| Err(Error::NotFound("there is no such page".to_owned()))).await
}
