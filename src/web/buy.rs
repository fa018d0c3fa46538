//! `/buy/{product}`.

use actix_web::{
    HttpRequest, HttpResponse,
    http::StatusCode,
    web::{self, Data, Form, Path},
};
use serde_json::json;

use super::{
    State,
    buyer::{render, render_as},
    buyer_forms::refuse_if_hasty,
    call_provider,
    pages::see_other,
    throttle::client,
};
use crate::{
    app::checkouts::buy::{self, Bought, BuyForm},
    context::Error,
};

pub fn routes(config: &mut web::ServiceConfig) {
    config.service(
        web::resource("/buy/{product}")
            .get(page)
            .route(web::head().to(page))
            .post(submit),
    );
}

async fn page(state: Data<State>, product: Path<String>) -> HttpResponse {
    show(
        &state,
        product.into_inner(),
        StatusCode::OK,
        None,
        BuyForm::default(),
    )
    .await
}

/// `typed` is shown again, so that a `mistake` costs the buyer nothing.
async fn show(
    state: &Data<State>,
    product: String,
    status: StatusCode,
    mistake: Option<String>,
    typed: BuyForm,
) -> HttpResponse {
    match call_provider(state, move |app| buy::page(app, &product)).await {
        Ok(offer) => render_as(
            state,
            "buy",
            status,
            json!({ "stage": "buy", "offer": offer, "mistake": mistake, "typed": typed }),
        ),
        Err(Error::NotFound(_)) => render(
            state,
            StatusCode::NOT_FOUND,
            json!({ "stage": "not_for_sale" }),
        ),
        Err(_) => render(
            state,
            StatusCode::SERVICE_UNAVAILABLE,
            json!({ "stage": "unavailable" }),
        ),
    }
}

async fn submit(
    state: Data<State>,
    request: HttpRequest,
    product: Path<String>,
    form: Form<BuyForm>,
) -> HttpResponse {
    if let Some(refusal) = refuse_if_hasty(&state, &request) {
        return refusal;
    }
    let (product, form, visitor) = (product.into_inner(), form.into_inner(), client(&request));
    let is_free = state
        .app()
        .config()
        .catalogue
        .for_sale
        .get(&product)
        .is_some_and(|product| product.is_free());
    if is_free && !state.free_goods.allow(visitor) {
        return render(
            &state,
            StatusCode::TOO_MANY_REQUESTS,
            json!({ "stage": "hasty" }),
        );
    }
    let (id, sent) = (product.clone(), form.clone());
    let (status, mistake) = match call_provider(&state, move |app| {
        buy::buy(app, &id, &sent, &visitor.to_string())
    })
    .await
    {
        Ok(Bought::Checkout(url)) => return see_other(&url),
        Ok(Bought::Mailed) => return render(&state, StatusCode::OK, json!({ "stage": "mailed" })),
        Err(Error::Invalid { message, .. }) => (StatusCode::UNPROCESSABLE_ENTITY, message),
        Err(Error::Conflict(message)) => (StatusCode::CONFLICT, message),
        Err(Error::TooMany(message)) => (StatusCode::TOO_MANY_REQUESTS, message),
        // The owner is told the cause.
        Err(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "The checkout could not be opened, and nothing was charged. \
             Please try again in a minute."
                .to_owned(),
        ),
    };
    show(&state, product, status, Some(mistake), form).await
}
