//! The API's calls for orders with no payment, and for sold keys.

use actix_web::{
    HttpRequest,
    web::{self, Data, Json, Path, Payload},
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{Answer, read_json, write};
use crate::{
    app::{
        goods::licences::{self, KeyAction},
        import::{self, CustomersImported, LARGEST_FILE},
        orders::unpaid_for::{self, Gift},
    },
    domain::order::Basis,
    views::{self, licences::LicenceView, orders::OrderView},
    web::{State, call},
};

/// Give a product away
#[utoipa::path(post, path = "/api/gifts", request_body = Gift, responses((status = 200, description = "", body = OrderView)))]
pub async fn give(state: Data<State>, request: HttpRequest, payload: Payload) -> Answer<OrderView> {
    let gift: Gift = read_json(&state, &request, payload).await?;
    write(&state, move |tx| {
        views::orders::view(tx, &unpaid_for::give(tx, &gift, Basis::Gift)?.0)
    })
    .await
}

/// Deliver an order that was paid by cash or transfer
#[utoipa::path(post, path = "/api/orders/{id}/mark-paid", params(("id" = String, Path)), responses((status = 200, description = "", body = OrderView)))]
pub async fn mark_paid(state: Data<State>, id: Path<String>) -> Answer<OrderView> {
    let id = id.into_inner();
    write(&state, move |tx| {
        views::orders::view(tx, &unpaid_for::mark_paid(tx, &id)?)
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// The product of every row.
    product: Option<String>,
}

/// Bring in paid customers from a CSV file, sending nothing
#[utoipa::path(post, path = "/api/customers", params(ImportOptions), request_body(content = String, content_type = "text/csv"),
    responses((status = 200, description = "", body = CustomersImported)))]
pub async fn import_customers(
    state: Data<State>,
    request: HttpRequest,
    options: web::Query<ImportOptions>,
    payload: Payload,
) -> Answer<CustomersImported> {
    let file = state.bodies.read(&request, payload, LARGEST_FILE).await?;
    Ok(Json(
        call(&state, move |app| {
            import::import_customers(app, file.as_ref(), options.product.as_deref())
        })
        .await?,
    ))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SoldKey {
    key: String,
}

/// Disable, enable or replace a sold key
#[utoipa::path(post, path = "/api/keys/{action}", params(("action" = KeyAction, Path)), request_body = SoldKey,
    responses((status = 200, description = "The key or, if it was replaced, the new one", body = LicenceView)))]
pub async fn act_on_key(
    state: Data<State>,
    request: HttpRequest,
    action: Path<KeyAction>,
    payload: Payload,
) -> Answer<LicenceView> {
    let (SoldKey { key }, action) = (read_json(&state, &request, payload).await?, *action);
    write(&state, move |tx| {
        views::licences::view(tx, &licences::act(tx, &key, action)?)
    })
    .await
}
