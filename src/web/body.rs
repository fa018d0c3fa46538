//! Reading a request's body within limits of size, time and shared memory.

use std::time::Duration;

use actix_web::{
    HttpRequest,
    http::{StatusCode, header},
    rt::time::timeout,
    web::Payload,
};
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub const LARGEST_BODY: usize = 1 << 20;
/// A body up to this size needs no share of the budget, so a flood of large ones cannot shut out a provider.
const FREE: usize = 32 * 1024;
const BUDGET: usize = 48 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// The memory that all large bodies may hold at once.
pub struct Budget(std::sync::Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Semaphore::new(BUDGET).into())
    }
}

#[derive(Default)]
pub struct Body {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub struct Unread {
    pub status: StatusCode,
    pub cause: String,
}

impl Budget {
    pub async fn read(
        &self,
        request: &HttpRequest,
        mut payload: Payload,
        limit: usize,
    ) -> Result<Body, Unread> {
        let unread = |status, cause: &str| Unread {
            status,
            cause: cause.to_owned(),
        };
        let too_large = || {
            unread(
                StatusCode::PAYLOAD_TOO_LARGE,
                &format!("the body is over {} MiB", (limit >> 20).max(1)),
            )
        };
        let declared = request
            .headers()
            .get(header::CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse().ok());
        if declared.is_some_and(|length: usize| length > limit) {
            return Err(too_large());
        }
        let reading = async {
            let mut body = Body {
                bytes: Vec::with_capacity(declared.unwrap_or(0).min(4 * FREE)),
                share: None,
            };
            while let Some(chunk) = payload.next().await {
                let chunk =
                    chunk.map_err(|_| unread(StatusCode::BAD_REQUEST, "the body was cut short"))?;
                if body.bytes.len() + chunk.len() > limit {
                    return Err(too_large());
                }
                if body.bytes.len() + chunk.len() > FREE {
                    let share = self.0.clone().try_acquire_many_owned(chunk.len() as u32);
                    let mut share = share.map_err(|_| {
                        unread(
                            StatusCode::SERVICE_UNAVAILABLE,
                            "too many large bodies are arriving at once",
                        )
                    })?;
                    body.share
                        .take()
                        .into_iter()
                        .for_each(|held| share.merge(held));
                    body.share = Some(share);
                }
                body.bytes.extend_from_slice(&chunk);
            }
            Ok(body)
        };
        timeout(BODY_TIMEOUT, reading).await.unwrap_or_else(|_| {
            Err(unread(
                StatusCode::REQUEST_TIMEOUT,
                "the body took over 30 seconds",
            ))
        })
    }
}
