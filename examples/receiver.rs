//! A shop's endpoint for the `http` effect. It checks the signature and honours the idempotency key,
//! so its effect may set `idempotent = true`.
//!
//! `SHIP_SECRET=whsec_… cargo run --example receiver [ADDRESS]`

use std::{
    sync::Mutex,
    time::{SystemTime, UNIX_EPOCH},
};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use rusqlite::Connection;
use sha2::Sha256;

const TOLERANCE_SECONDS: u64 = 300;

struct Shop {
    signing_key: Vec<u8>,
    database: Mutex<Connection>,
}

/// Returns the idempotency key, if the call is signed as Standard Webhooks describes.
fn verify<'a>(request: &'a HttpRequest, body: &[u8], signing_key: &[u8]) -> Option<&'a str> {
    let header = |name| request.headers().get(name)?.to_str().ok();
    let (id, timestamp) = (header("webhook-id")?, header("webhook-timestamp")?);
    let is_fresh = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .ok()?
        .as_secs()
        .abs_diff(timestamp.parse().ok()?)
        <= TOLERANCE_SECONDS;
    let expected = Hmac::<Sha256>::new_from_slice(signing_key)
        .ok()?
        .chain_update(format!("{id}.{timestamp}."))
        .chain_update(body);
    let mut signatures = header("webhook-signature")?
        .split(' ')
        .filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok());
    (is_fresh && signatures.any(|signature| expected.clone().verify_slice(&signature).is_ok()))
        .then_some(id)
}

async fn fulfil(shop: web::Data<Shop>, request: HttpRequest, body: web::Bytes) -> HttpResponse {
    let Some(key) = verify(&request, &body, &shop.signing_key) else {
        return HttpResponse::Unauthorized().finish();
    };
    let call: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(order) = call["data"]["order"]["id"].as_str() else {
        return HttpResponse::BadRequest().finish();
    };
    if call["type"] != "order.paid" || call["test"] == true {
        return HttpResponse::Ok().finish();
    }
    // The key and the work are one row, so neither can be stored without the other.
    let sql = "INSERT INTO shipments (key, order_id) VALUES (?, ?) ON CONFLICT DO NOTHING";
    match shop
        .database
        .lock()
        .map(|database| database.execute(sql, [key, order]))
    {
        Ok(Ok(0)) => println!("order {order:?} came again; nothing to do"),
        Ok(Ok(_)) => println!("order {order:?} is to be shipped"),
        // 503 tells paidonce that it surely did not happen.
        _ => return HttpResponse::ServiceUnavailable().finish(),
    }
    HttpResponse::Ok().finish()
}

#[actix_web::main]
async fn main() -> Result<()> {
    let secret = std::env::var("SHIP_SECRET").context("set SHIP_SECRET to the effect's secret")?;
    let database = Connection::open("shipments.db")?;
    database.execute_batch(
        "CREATE TABLE IF NOT EXISTS shipments (key TEXT PRIMARY KEY, order_id TEXT NOT NULL)",
    )?;
    let shop = web::Data::new(Shop {
        signing_key: BASE64_STANDARD.decode(secret.trim_start_matches("whsec_"))?,
        database: database.into(),
    });
    let address = std::env::args()
        .nth(1)
        .unwrap_or("127.0.0.1:9000".to_owned());
    let server = HttpServer::new(move || {
        App::new()
            .app_data(shop.clone())
            .route("/fulfil", web::post().to(fulfil))
    })
    .bind(&address)?;
    println!("waiting at http://{address}/fulfil");
    Ok(server.run().await?)
}
