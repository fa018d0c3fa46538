//! The JSON API, and the OpenAPI document that is made from it.

mod actions;
mod checkouts;
mod customers;
mod error;
mod reads;

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{self, Data, Json, Payload},
};
use serde::de::DeserializeOwned;
use utoipa::{
    OpenApi,
    openapi::{
        Content, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{State, body::LARGEST_BODY};
use crate::{
    app::goods::licences::KeyAction,
    context::{Error, Result, Tx},
    domain::intent::transition::IntentAction,
};

pub use error::{ApiError, error_response};
pub use reads::{stream_ledger, stream_orders};

type Answer<T> = Result<Json<T>, ApiError>;

async fn read<T: Send + 'static>(
    state: &Data<State>,
    query: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
) -> Answer<T> {
    Ok(Json(super::read(state, query).await?))
}

async fn write<T: Send + 'static>(
    state: &Data<State>,
    job: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
) -> Answer<T> {
    Ok(Json(state.app().submit(job).done().await?))
}

/// Names each route once, for both the router and the document.
macro_rules! api {
    ($($path:literal => $($method:ident $module:ident::$handler:ident),+;)+) => {
        #[derive(OpenApi)]
        #[openapi(
            info(title = "paidonce", description = "The admin API. Amounts are decimal strings in major units; times are RFC 3339."),
            paths($($($module::$handler),+),+),
            components(schemas(error::ErrorBody, IntentAction, KeyAction)),
            security(("admin_token" = []))
        )]
        struct Document;

        pub fn routes(config: &mut web::ServiceConfig) {
            $(config.service(
                web::resource($path)
                    $(.$method($module::$handler))+
                    .default_service(web::to(|| wrong_method(&[$(stringify!($method)),+])))
            );)+
            config
                .route("/api/{rest:.*}", web::to(|| async { error_response(StatusCode::NOT_FOUND, "there is no such call") }))
                .app_data(web::QueryConfig::default().error_handler(|error, _| ApiError::from(Error::invalid("query", error.to_string())).into()))
                .app_data(web::PathConfig::default().error_handler(|_, _| ApiError::from(Error::NotFound("there is no such call".into())).into()));
        }
    };
}

api! {
    "/api/stats" => get reads::stats;
    "/api/attention" => get reads::attention;
    "/api/orders" => get reads::orders, post actions::import_orders;
    "/api/orders/{id}" => get reads::order, put actions::register_order;
    "/api/orders/{id}/timeline" => get reads::timeline;
    "/api/orders/{id}/resend" => post actions::resend;
    "/api/orders/{id}/renew" => post actions::renew;
    "/api/orders/{id}/forget" => post actions::forget;
    "/api/orders/{id}/mark-paid" => post customers::mark_paid;
    "/api/orders/{id}/checkout" => post checkouts::checkout;
    "/api/orders/{id}/cancel" => post checkouts::cancel;
    "/api/orders.csv" => get reads::orders_csv;
    "/api/tasks" => get reads::tasks;
    "/api/gifts" => post customers::give;
    "/api/customers" => post customers::import_customers;
    "/api/keys/{action}" => post customers::act_on_key;
    "/api/payments" => get reads::payments;
    "/api/payments/{id}" => get reads::payment;
    "/api/payments/{id}/accept" => post actions::accept;
    "/api/payments/{id}/delivered" => post actions::count_as_delivered;
    "/api/payments/{id}/dismiss" => post actions::dismiss;
    "/api/payments/{id}/forget" => post actions::forget_payer;
    "/api/payments/{id}/refund" => post actions::refund;
    "/api/events" => get reads::events;
    "/api/events/{id}" => get reads::event;
    "/api/events/{id}/retry" => post actions::retry_event;
    "/api/events/{id}/dismiss" => post actions::dismiss_event;
    "/api/intents" => get reads::intents;
    "/api/intents/{id}" => get reads::intent;
    "/api/intents/{id}/{action}" => post actions::act_on_intent;
    "/api/bulk/intents/{action}" => post actions::act_on_intents;
    "/api/bulk/payments/dismiss" => post actions::dismiss_payments;
    "/api/notices/{id}/dismiss" => post actions::dismiss_notice;
    "/api/ledger" => get reads::ledger;
    "/api/ledger.csv" => get reads::ledger_csv;
    "/api/products" => get reads::products;
    "/api/products/{id}/keys" => get reads::pool, post actions::import_keys;
    "/api/products/{id}/keys/remove" => post actions::remove_keys;
    "/api/products/{id}/stock" => put actions::set_stock;
    "/api/sources" => get reads::sources;
    "/api/pause" => post actions::pause;
    "/api/resume" => post actions::resume;
    "/api/openapi.json" => get reads::openapi;
    "/metrics" => get reads::metrics;
}

async fn wrong_method(allowed: &[&str]) -> HttpResponse {
    let allowed = allowed.join(", ").to_uppercase();
    let mut response = error_response(
        StatusCode::METHOD_NOT_ALLOWED,
        &format!("this call takes {allowed}"),
    );
    if let Ok(allowed) = allowed.parse() {
        response
            .headers_mut()
            .insert(actix_web::http::header::ALLOW, allowed);
    }
    response
}

fn document() -> utoipa::openapi::OpenApi {
    let mut document = Document::openapi();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme(
            "admin_token",
            SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
        );
    let operations = document
        .paths
        .paths
        .values_mut()
        .flat_map(|path| [&mut path.get, &mut path.put, &mut path.post]);
    for operation in operations.flatten() {
        for (status, _, meaning) in error::KINDS {
            let content = Content::new(Some(Ref::from_schema_name("ErrorBody")));
            let response = ResponseBuilder::new()
                .description(meaning)
                .content("application/json", content)
                .build();
            operation
                .responses
                .responses
                .insert(status.to_string(), response.into());
        }
    }
    document
}

/// An empty body counts as `{}`. An error names the field.
pub async fn read_json<T: DeserializeOwned>(
    state: &State,
    request: &HttpRequest,
    payload: Payload,
) -> Result<T, ApiError> {
    let body = state.bodies.read(request, payload, LARGEST_BODY).await?;
    let json = Some(body.as_ref().trim_ascii())
        .filter(|json| !json.is_empty())
        .unwrap_or(b"{}");
    if !json.starts_with(b"{") {
        return Err(Error::invalid("body", "must be a JSON object").into());
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let field = error.path().to_string();
        Error::invalid(
            if field == "." || field == "?" {
                "body"
            } else {
                &field
            },
            error.inner().to_string(),
        )
    })?;
    reader
        .end()
        .map_err(|error| Error::invalid("body", error.to_string()))?;
    Ok(value)
}
