//! The API's calls that change nothing.

use actix_web::{
    HttpResponse,
    web::{self, Bytes, Data, Json, Path},
};

use super::{Answer, ApiError, read};
use crate::{
    context::Tx,
    views::{
        self,
        attention::Attention,
        events::EventView,
        intents::IntentView,
        ledger::{Export, LedgerView},
        lists::{Page, Query},
        orders::OrderView,
        orders_export::OrdersExport,
        payments::{PaymentDetail, PaymentView},
        products::{PoolKey, ProductView},
        sources::SourceView,
        stats::Stats,
        tasks::TaskView,
        timeline::TimelineEntry,
    },
    web::{State, metrics},
};

/// Totals by state
#[utoipa::path(get, path = "/api/stats", responses((status = 200, description = "", body = Stats)))]
pub async fn stats(state: Data<State>) -> Answer<Stats> {
    read(&state, views::stats::get).await
}

/// What waits for the owner
#[utoipa::path(get, path = "/api/attention", responses((status = 200, description = "", body = Attention)))]
pub async fn attention(state: Data<State>) -> Answer<Attention> {
    read(&state, views::attention::get).await
}

/// Orders, newest first
#[utoipa::path(get, path = "/api/orders", params(Query), responses((status = 200, description = "", body = Page<OrderView>)))]
pub async fn orders(state: Data<State>, query: web::Query<Query>) -> Answer<Page<OrderView>> {
    read(&state, move |tx| views::orders::list(tx, &query)).await
}

/// One order
#[utoipa::path(get, path = "/api/orders/{id}", params(("id" = String, Path)), responses((status = 200, description = "", body = OrderView)))]
pub async fn order(state: Data<State>, id: Path<String>) -> Answer<OrderView> {
    read(&state, move |tx| views::orders::get(tx, &id)).await
}

/// Payments, newest first
#[utoipa::path(get, path = "/api/payments", params(Query), responses((status = 200, description = "", body = Page<PaymentView>)))]
pub async fn payments(state: Data<State>, query: web::Query<Query>) -> Answer<Page<PaymentView>> {
    read(&state, move |tx| views::payments::list(tx, &query)).await
}

/// One payment
#[utoipa::path(get, path = "/api/payments/{id}", params(("id" = String, Path)), responses((status = 200, description = "", body = PaymentDetail)))]
pub async fn payment(state: Data<State>, id: Path<String>) -> Answer<PaymentDetail> {
    read(&state, move |tx| views::payments::get(tx, &id)).await
}

/// Events, newest first
#[utoipa::path(get, path = "/api/events", params(Query), responses((status = 200, description = "", body = Page<EventView>)))]
pub async fn events(state: Data<State>, query: web::Query<Query>) -> Answer<Page<EventView>> {
    read(&state, move |tx| views::events::list(tx, &query)).await
}

/// One event
#[utoipa::path(get, path = "/api/events/{id}", params(("id" = String, Path)), responses((status = 200, description = "", body = EventView)))]
pub async fn event(state: Data<State>, id: Path<String>) -> Answer<EventView> {
    read(&state, move |tx| views::events::get(tx, &id)).await
}

/// Intents, newest first
#[utoipa::path(get, path = "/api/intents", params(Query), responses((status = 200, description = "", body = Page<IntentView>)))]
pub async fn intents(state: Data<State>, query: web::Query<Query>) -> Answer<Page<IntentView>> {
    read(&state, move |tx| views::intents::list(tx, &query)).await
}

/// One intent
#[utoipa::path(get, path = "/api/intents/{id}", params(("id" = String, Path)), responses((status = 200, description = "", body = IntentView)))]
pub async fn intent(state: Data<State>, id: Path<String>) -> Answer<IntentView> {
    read(&state, move |tx| views::intents::get(tx, &id)).await
}

/// Ledger entries, newest first
#[utoipa::path(get, path = "/api/ledger", params(Query), responses((status = 200, description = "", body = Page<LedgerView>)))]
pub async fn ledger(state: Data<State>, query: web::Query<Query>) -> Answer<Page<LedgerView>> {
    read(&state, move |tx| views::ledger::list(tx, &query)).await
}

/// An order's story
#[utoipa::path(get, path = "/api/orders/{id}/timeline", params(("id" = String, Path)), responses((status = 200, description = "", body = Page<TimelineEntry>)))]
pub async fn timeline(state: Data<State>, id: Path<String>) -> Answer<Page<TimelineEntry>> {
    read(&state, move |tx| {
        views::timeline::of_order(tx, &id).map(Page::whole)
    })
    .await
}

/// Products, with their stock and keys
#[utoipa::path(get, path = "/api/products", responses((status = 200, description = "", body = Page<ProductView>)))]
pub async fn products(state: Data<State>) -> Answer<Page<ProductView>> {
    read(&state, |tx| views::products::list(tx).map(Page::whole)).await
}

/// The unsold keys of a pool
#[utoipa::path(get, path = "/api/products/{id}/keys", params(("id" = String, Path), Query), responses((status = 200, description = "", body = Page<PoolKey>)))]
pub async fn pool(
    state: Data<State>,
    id: Path<String>,
    query: web::Query<Query>,
) -> Answer<Page<PoolKey>> {
    read(&state, move |tx| views::products::pool(tx, &id, &query)).await
}

/// Sources, and how they are doing
#[utoipa::path(get, path = "/api/sources", responses((status = 200, description = "", body = Page<SourceView>)))]
pub async fn sources(state: Data<State>) -> Answer<Page<SourceView>> {
    read(&state, |tx| views::sources::list(tx).map(Page::whole)).await
}

/// This document
#[utoipa::path(get, path = "/api/openapi.json", responses((status = 200, description = "", body = Object)))]
pub async fn openapi() -> Json<utoipa::openapi::OpenApi> {
    Json(super::document())
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "", body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(state: Data<State>) -> Result<HttpResponse, ApiError> {
    Ok(HttpResponse::Ok()
        .content_type(metrics::CONTENT_TYPE)
        .body(read(&state, metrics::scrape).await?.0))
}

/// The ledger as CSV, oldest first
#[utoipa::path(get, path = "/api/ledger.csv", params(Query), responses((status = 200, description = "", body = String, content_type = "text/csv")))]
pub async fn ledger_csv(
    state: Data<State>,
    query: web::Query<Query>,
) -> Result<HttpResponse, ApiError> {
    Ok(stream_ledger(state, query.into_inner()).await?)
}

pub async fn stream_ledger(
    state: Data<State>,
    query: Query,
) -> crate::context::Result<HttpResponse> {
    let export = crate::web::read(&state, move |tx| Export::start(tx, &query)).await?;
    let name = export.file_name(state.app().now());
    Ok(stream_csv(state, &name, export, Export::next_csv))
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OrdersFilter {
    /// Only those in this state.
    state: Option<String>,
}

/// Orders as CSV, newest first
#[utoipa::path(get, path = "/api/orders.csv", params(OrdersFilter), responses((status = 200, description = "", body = String, content_type = "text/csv")))]
pub async fn orders_csv(
    state: Data<State>,
    filter: web::Query<OrdersFilter>,
) -> Result<HttpResponse, ApiError> {
    let query = Query {
        state: filter.into_inner().state,
        ..Query::default()
    };
    Ok(stream_orders(state, query).await?)
}

pub async fn stream_orders(
    state: Data<State>,
    query: Query,
) -> crate::context::Result<HttpResponse> {
    let export = crate::web::read(&state, move |tx| OrdersExport::start(tx, &query)).await?;
    Ok(stream_csv(
        state,
        "orders.csv",
        export,
        OrdersExport::next_csv,
    ))
}

fn stream_csv<E: Send + 'static>(
    state: Data<State>,
    name: &str,
    export: E,
    next: fn(&mut E, &Tx) -> crate::context::Result<Vec<u8>>,
) -> HttpResponse {
    // An error cuts the connection, so that half an export cannot pass for a whole one.
    let chunks =
        futures_util::stream::try_unfold((state, export), move |(state, mut export)| async move {
            let Json((csv, export)) =
                read(&state, move |tx| Ok((next(&mut export, tx)?, export))).await?;
            Ok::<_, ApiError>((!csv.is_empty()).then(|| (Bytes::from(csv), (state, export))))
        });
    HttpResponse::Ok()
        .content_type("text/csv; charset=utf-8")
        .insert_header((
            "content-disposition",
            format!("attachment; filename=\"{name}\""),
        ))
        .streaming(chunks)
}

/// The oldest hundred to-dos
#[utoipa::path(get, path = "/api/tasks", responses((status = 200, description = "", body = Page<TaskView>)))]
pub async fn tasks(state: Data<State>) -> Answer<Page<TaskView>> {
    read(&state, views::tasks::list).await
}
