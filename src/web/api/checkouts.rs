//! The API's calls for an order that is still to be paid.

use actix_web::{
    HttpRequest,
    web::{Data, Json, Path, Payload},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Answer, read_json, write};
use crate::{
    app::{checkouts::create, orders::cancel},
    views::{self, orders::OrderView},
    web::{State, call_provider},
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewCheckout {
    source: String,
    /// Where the buyer goes after paying. By default, the order's page.
    return_url: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct CheckoutLink {
    url: String,
}

/// Reserve an order's stock and create its checkout, or get the one that is open
#[utoipa::path(post, path = "/api/orders/{id}/checkout", params(("id" = String, Path)), request_body = NewCheckout,
    responses((status = 200, description = "", body = CheckoutLink)))]
pub async fn checkout(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Answer<CheckoutLink> {
    let NewCheckout { source, return_url } = read_json(&state, &request, payload).await?;
    let url = call_provider(&state, move |app| {
        create::for_order(app, &id, &source, return_url.as_deref())
    })
    .await?;
    Ok(Json(CheckoutLink { url }))
}

/// Cancel an unpaid order
#[utoipa::path(post, path = "/api/orders/{id}/cancel", params(("id" = String, Path)), responses((status = 200, description = "", body = OrderView)))]
pub async fn cancel(state: Data<State>, id: Path<String>) -> Answer<OrderView> {
    let id = id.into_inner();
    write(&state, move |tx| {
        views::orders::view(tx, &cancel::cancel(tx, &id)?)
    })
    .await
}
