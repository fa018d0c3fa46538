//! The pages that list records, and search.

use actix_web::{
    HttpRequest, HttpResponse,
    web::{Data, Path},
};
use serde_json::json;
use strum::VariantNames;

use super::{parse_query, show};
use crate::{
    context::Error,
    domain::payment::Review,
    views::{
        self,
        lists::{self, Listing, Query},
    },
    web::State,
};

const RESULTS_SHOWN: usize = 20;

pub async fn search(state: Data<State>, request: HttpRequest) -> HttpResponse {
    let query = parse_query::<Query>(&request);
    show(state, request, "search", move |tx| {
        let query = Query {
            q: query?.q,
            limit: Some(RESULTS_SHOWN),
            ..Query::default()
        };
        Ok(json!({
            "orders": views::orders::rows(tx, &query)?,
            "payments": views::payments::list(tx, &query)?,
            "events": views::events::list(tx, &query)?,
            "query": query,
        }))
    })
    .await
}

pub async fn list(
    state: Data<State>,
    request: HttpRequest,
    listing: Path<Listing>,
) -> HttpResponse {
    let query = parse_query::<Query>(&request);
    show(state, request, "list", move |tx| {
        let (listing, query) = (*listing, query?);
        let mut context =
            json!({ "query": query, "states": lists::states_of(listing), "seen_at": tx.now });
        match listing {
            Listing::Orders => context["page"] = json!(views::orders::rows(tx, &query)?),
            Listing::Payments => {
                context["page"] = json!(views::payments::list(tx, &query)?);
                context["reviews"] = json!(Review::VARIANTS);
            }
            Listing::Events => context["page"] = json!(views::events::list(tx, &query)?),
            Listing::Intents => {
                context["page"] = json!(views::intents::list(tx, &query)?);
                context["effects"] = json!(Vec::from_iter(tx.shop.config.effects.keys()));
            }
            Listing::Ledger => match views::ledger::list(tx, &query) {
                Ok(page) => {
                    context["page"] = json!(page);
                    context["totals"] = json!(views::ledger::totals(tx, &query)?);
                }
                // The form stays, to be corrected.
                Err(error @ Error::Invalid { .. }) => {
                    context["page"] = json!({ "items": [] });
                    context["mistake"] = json!(error.to_string());
                }
                Err(error) => return Err(error),
            },
        }
        if has_bulk_actions(listing, &query) {
            context["listed"] = json!(lists::all_seqs(tx, listing, &query)?.len());
        }
        Ok(context)
    })
    .await
}

pub async fn subscribers(state: Data<State>, request: HttpRequest) -> HttpResponse {
    let query = parse_query::<Query>(&request);
    show(state, request, "subscribers", move |tx| {
  let query = Query { state: Some("subscribed".to_owned()), ..query? };
  Ok(json!({ "page": views::orders::rows(tx, &query)?, "ending": views::orders::ending_soon(tx)? }))
 }).await
}

fn has_bulk_actions(listing: Listing, query: &Query) -> bool {
    let state = query.state.as_deref().unwrap_or_default();
    match listing {
        Listing::Intents => ["pending", "failed", "unknown"].contains(&state),
        Listing::Events => ["pending", "failed"].contains(&state),
        Listing::Payments => query
            .review
            .as_deref()
            .is_some_and(|review| !review.is_empty() && review != Review::RefundUnclear.into_str()),
        Listing::Orders | Listing::Ledger => false,
    }
}

/// As the API's, but a mistake is shown on a page.
pub async fn ledger_csv(state: Data<State>, request: HttpRequest) -> HttpResponse {
    let export =
        async { crate::web::api::stream_ledger(state.clone(), parse_query(&request)?).await };
    match export.await {
        Ok(response) => response,
        Err(error) => show(state, request, "problem", |_| Err(error)).await,
    }
}

pub async fn orders_csv(state: Data<State>, request: HttpRequest) -> HttpResponse {
    let export =
        async { crate::web::api::stream_orders(state.clone(), parse_query(&request)?).await };
    match export.await {
        Ok(response) => response,
        Err(error) => show(state, request, "problem", |_| Err(error)).await,
    }
}
