//! The API's calls that change something. Each is safe to send twice.

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{Data, Json, Path, Payload},
};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Answer, ApiError, read, read_json, write};
use crate::{
    app::{
        bulk::{self, BulkResult, IntentFilter, PaymentFilter},
        goods::{
            downloads,
            keys::{KeysImported, KeysRemoved},
            stock,
        },
        import::{self, LARGEST_FILE, OrdersImported},
        inbox, intents, notices,
        orders::{
            self,
            register::{self, NewOrder},
            resend::Resend,
        },
        payments::{refunds, review},
        restore, retention,
    },
    domain::{intent::transition::IntentAction, restore::AfterRestore},
    views::{
        self, events::EventView, intents::IntentView, lists::Page, orders::OrderView,
        payments::PaymentView, products::ProductView, stats::Stats,
    },
    web::{State, call},
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Accept {
    /// By default, the order that the payment matches.
    #[serde(alias = "order_id")]
    order: Option<String>,
    /// Or a product, of which an order is then made.
    product: Option<String>,
    /// How many of that product.
    quantity: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Delivered {
    /// What was bought, if its order was lost too.
    product: Option<String>,
    /// How many of that product.
    quantity: Option<i64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Refund {
    /// By default, all that remains.
    amount: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Seen {
    /// The intent's `attempts` as you saw it. If it has been tried since, nothing happens.
    attempts: Option<i64>,
    /// For a to-do that is done. The buyer's page shows it.
    note: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Stock {
    #[schema(minimum = 0)]
    quantity: i64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Resume {
    /// Settles all that a restore left in doubt.
    assume: Option<AfterRestore>,
}

fn request_key(request: &HttpRequest) -> String {
    request
        .headers()
        .get("idempotency-key")
        .and_then(|key| key.to_str().ok())
        .unwrap_or_default()
        .to_owned()
}

/// Register an order
#[utoipa::path(put, path = "/api/orders/{id}", params(("id" = String, Path, max_length = 200)), request_body = NewOrder, responses(
    (status = 201, description = "The order is new", body = OrderView),
    (status = 200, description = "The same order was there", body = OrderView)
))]
pub async fn register_order(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Result<HttpResponse, ApiError> {
    let id = id.into_inner();
    let registration = register::validate(
        &id,
        read_json(&state, &request, payload).await?,
        &state.app().config().catalogue,
    )?;
    let Json((is_new, order)) = write(&state, move |tx| {
        Ok((
            register::register(tx, registration)?,
            views::orders::get(tx, &id)?,
        ))
    })
    .await?;
    Ok(HttpResponse::build(if is_new {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    })
    .json(order))
}

/// Register all the orders of a CSV file, or none
#[utoipa::path(post, path = "/api/orders", request_body(content = String, content_type = "text/csv"), responses((status = 200, description = "", body = OrdersImported)))]
pub async fn import_orders(
    state: Data<State>,
    request: HttpRequest,
    payload: Payload,
) -> Answer<OrdersImported> {
    let file = state.bodies.read(&request, payload, LARGEST_FILE).await?;
    Ok(Json(
        call(&state, move |app| import::import_orders(app, file.as_ref())).await?,
    ))
}

/// Send a paid order again, as a new operation
#[utoipa::path(post, path = "/api/orders/{id}/resend", params(("id" = String, Path), ("Idempotency-Key" = String, Header, min_length = 1, max_length = 255)),
    request_body = Option<Resend>, responses((status = 200, description = "", body = Page<IntentView>)))]
pub async fn resend(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Answer<Page<IntentView>> {
    let (key, asked) = (
        request_key(&request),
        read_json(&state, &request, payload).await?,
    );
    let id = id.into_inner();
    write(&state, move |tx| {
        views::intents::views(tx, &orders::resend::resend(tx, &id, &key, &asked)?.intents)
            .map(Page::whole)
    })
    .await
}

/// Give an order's downloads their full count and time again
#[utoipa::path(post, path = "/api/orders/{id}/renew", params(("id" = String, Path)), responses((status = 200, description = "", body = OrderView)))]
pub async fn renew(state: Data<State>, id: Path<String>) -> Answer<OrderView> {
    let id = id.into_inner();
    write(&state, move |tx| {
        views::orders::view(tx, &downloads::renew(tx, &id)?)
    })
    .await
}

/// Erase the buyer's personal data
#[utoipa::path(post, path = "/api/orders/{id}/forget", params(("id" = String, Path)), responses((status = 200, description = "", body = OrderView)))]
pub async fn forget(state: Data<State>, id: Path<String>) -> Answer<OrderView> {
    let forgotten = id.clone();
    call(&state, move |app| retention::forget_order(app, &forgotten)).await?;
    read(&state, move |tx| views::orders::get(tx, &id)).await
}

/// Let a held payment pay an order
#[utoipa::path(post, path = "/api/payments/{id}/accept", params(("id" = String, Path)), request_body = Option<Accept>, responses((status = 200, description = "", body = PaymentView)))]
pub async fn accept(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Answer<PaymentView> {
    let Accept {
        order,
        product,
        quantity,
    } = read_json(&state, &request, payload).await?;
    let id = id.into_inner();
    write(&state, move |tx| {
        views::payments::view(
            tx,
            &review::accept_as_told(
                tx,
                &id,
                order.as_deref(),
                review::Goods { product, quantity },
            )?,
        )
    })
    .await
}

/// After a restore: count a held payment as delivered already
#[utoipa::path(post, path = "/api/payments/{id}/delivered", params(("id" = String, Path)), request_body = Option<Delivered>,
    responses((status = 200, description = "", body = PaymentView)))]
pub async fn count_as_delivered(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Answer<PaymentView> {
    let Delivered { product, quantity } = read_json(&state, &request, payload).await?;
    let id = id.into_inner();
    write(&state, move |tx| {
        restore::count_payment_as_delivered(tx, &id, review::Goods { product, quantity })?;
        Ok(views::payments::get(tx, &id)?.payment)
    })
    .await
}

/// Take a held payment off the list, delivering nothing
#[utoipa::path(post, path = "/api/payments/{id}/dismiss", params(("id" = String, Path)), responses((status = 200, description = "", body = PaymentView)))]
pub async fn dismiss(state: Data<State>, id: Path<String>) -> Answer<PaymentView> {
    let id = id.into_inner();
    write(&state, move |tx| {
        views::payments::view(tx, &review::dismiss(tx, &id)?)
    })
    .await
}

/// Erase the payer's personal data
#[utoipa::path(post, path = "/api/payments/{id}/forget", params(("id" = String, Path)), responses((status = 200, description = "", body = PaymentView)))]
pub async fn forget_payer(state: Data<State>, id: Path<String>) -> Answer<PaymentView> {
    let forgotten = id.clone();
    call(&state, move |app| retention::forget_payer(app, &forgotten)).await?;
    read(&state, move |tx| Ok(views::payments::get(tx, &id)?.payment)).await
}

/// Ask the provider for a refund
#[utoipa::path(post, path = "/api/payments/{id}/refund", params(("id" = String, Path), ("Idempotency-Key" = String, Header, min_length = 1, max_length = 255)),
    request_body = Option<Refund>, responses((status = 200, description = "The intent that makes the refund", body = IntentView)))]
pub async fn refund(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Answer<IntentView> {
    let (key, Refund { amount }) = (
        request_key(&request),
        read_json(&state, &request, payload).await?,
    );
    let id = id.into_inner();
    write(&state, move |tx| {
        views::intents::view(
            tx,
            &refunds::request(tx, &id, &key, amount.as_deref())?.intent,
        )
    })
    .await
}

/// Read an event afresh
#[utoipa::path(post, path = "/api/events/{id}/retry", params(("id" = String, Path)), responses((status = 200, description = "", body = EventView)))]
pub async fn retry_event(state: Data<State>, id: Path<String>) -> Answer<EventView> {
    let id = id.into_inner();
    write(&state, move |tx| {
        views::events::view(tx, &inbox::owner::retry(tx, &id)?)
    })
    .await
}

/// Give up on an event that is stuck or invalid
#[utoipa::path(post, path = "/api/events/{id}/dismiss", params(("id" = String, Path)), responses((status = 200, description = "", body = EventView)))]
pub async fn dismiss_event(state: Data<State>, id: Path<String>) -> Answer<EventView> {
    let id = id.into_inner();
    write(&state, move |tx| {
        views::events::view(tx, &inbox::owner::dismiss(tx, &id)?)
    })
    .await
}

/// Retry an intent with the same key, mark it done, or cancel it
#[utoipa::path(post, path = "/api/intents/{id}/{action}", params(("id" = String, Path), ("action" = IntentAction, Path)),
    request_body = Option<Seen>, responses((status = 200, description = "", body = IntentView)))]
pub async fn act_on_intent(
    state: Data<State>,
    request: HttpRequest,
    path: Path<(String, IntentAction)>,
    payload: Payload,
) -> Answer<IntentView> {
    let Seen { attempts, note } = read_json(&state, &request, payload).await?;
    let (id, action) = path.into_inner();
    write(&state, move |tx| {
        intents::tasks::set_note(tx, &id, note.as_deref())?;
        views::intents::view(tx, &intents::owner::act(tx, &id, action, attempts)?)
    })
    .await
}

/// Retry, mark done or cancel every intent in a state
#[utoipa::path(post, path = "/api/bulk/intents/{action}", params(("action" = IntentAction, Path)), request_body = IntentFilter,
    responses((status = 200, description = "", body = BulkResult)))]
pub async fn act_on_intents(
    state: Data<State>,
    request: HttpRequest,
    action: Path<IntentAction>,
    payload: Payload,
) -> Answer<BulkResult> {
    let filter = read_json(&state, &request, payload).await?;
    Ok(Json(
        call(&state, move |app| {
            bulk::act_on_intents(app, *action, filter)
        })
        .await?,
    ))
}

/// Dismiss every payment that is held for a reason
#[utoipa::path(post, path = "/api/bulk/payments/dismiss", request_body = PaymentFilter,
    responses((status = 200, description = "", body = BulkResult)))]
pub async fn dismiss_payments(
    state: Data<State>,
    request: HttpRequest,
    payload: Payload,
) -> Answer<BulkResult> {
    let filter = read_json(&state, &request, payload).await?;
    Ok(Json(
        call(&state, move |app| bulk::dismiss_payments(app, filter)).await?,
    ))
}

/// Close a notice
#[utoipa::path(post, path = "/api/notices/{id}/dismiss", params(("id" = String, Path)), responses((status = 204, description = "It is closed")))]
pub async fn dismiss_notice(
    state: Data<State>,
    id: Path<String>,
) -> Result<HttpResponse, ApiError> {
    let id = id.into_inner();
    write(&state, move |tx| notices::dismiss(tx, &id)).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Add keys to a product's pool, one a line
#[utoipa::path(post, path = "/api/products/{id}/keys", params(("id" = String, Path)), request_body(content = String, content_type = "text/plain"),
    responses((status = 200, description = "", body = KeysImported)))]
pub async fn import_keys(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Answer<KeysImported> {
    let file = state.bodies.read(&request, payload, LARGEST_FILE).await?;
    Ok(Json(
        call(&state, move |app| {
            import::import_keys(app, &id, file.as_ref())
        })
        .await?,
    ))
}

/// Take keys out of a product's pool, one a line
#[utoipa::path(post, path = "/api/products/{id}/keys/remove", params(("id" = String, Path)), request_body(content = String, content_type = "text/plain"),
    responses((status = 200, description = "", body = KeysRemoved)))]
pub async fn remove_keys(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Answer<KeysRemoved> {
    let file = state.bodies.read(&request, payload, LARGEST_FILE).await?;
    Ok(Json(
        call(&state, move |app| {
            import::remove_keys(app, &id, file.as_ref())
        })
        .await?,
    ))
}

/// Set a product's stock
#[utoipa::path(put, path = "/api/products/{id}/stock", params(("id" = String, Path)), request_body = Stock, responses((status = 200, description = "", body = ProductView)))]
pub async fn set_stock(
    state: Data<State>,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Answer<ProductView> {
    let Stock { quantity } = read_json(&state, &request, payload).await?;
    let id = id.into_inner();
    write(&state, move |tx| {
        views::products::view(tx, stock::set(tx, &id, quantity)?)
    })
    .await
}

/// Stop running effects; webhooks are still taken
#[utoipa::path(post, path = "/api/pause", responses((status = 200, description = "", body = Stats)))]
pub async fn pause(state: Data<State>) -> Answer<Stats> {
    write(&state, intents::owner::pause).await?;
    read(&state, views::stats::get).await
}

/// Run effects again
#[utoipa::path(post, path = "/api/resume", request_body = Option<Resume>, responses((status = 200, description = "", body = Stats)))]
pub async fn resume(state: Data<State>, request: HttpRequest, payload: Payload) -> Answer<Stats> {
    let Resume { assume } = read_json(&state, &request, payload).await?;
    write(&state, move |tx| restore::resume(tx, assume)).await?;
    read(&state, views::stats::get).await
}
