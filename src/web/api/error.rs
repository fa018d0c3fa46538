//! Every error is `{"error": {"code", "message"}}`.

use actix_web::{HttpResponse, ResponseError, http::StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{context::Error, domain::text::clip, web::body::Unread};

pub const KINDS: [(u16, &str, &str); 11] = [
    (400, "bad_request", "The request cannot be read"),
    (
        401,
        "unauthorized",
        "The token or signature is missing or wrong",
    ),
    (403, "forbidden", "The licence key is not valid"),
    (404, "not_found", "There is no such thing"),
    (405, "method_not_allowed", "The call takes another method"),
    (408, "timeout", "The body came too slowly"),
    (
        409,
        "conflict",
        "It conflicts with what is stored; nothing changed",
    ),
    (413, "too_large", "The body is too large"),
    (422, "invalid", "A field is invalid; the message names it"),
    (429, "throttled", "Too many tries; wait a minute"),
    (503, "unavailable", "It could not be stored; send it again"),
];

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    error: ErrorDetail,
}

#[derive(Serialize, ToSchema)]
struct ErrorDetail {
    code: &'static str,
    message: String,
}

pub fn error_response(status: StatusCode, message: &str) -> HttpResponse {
    let code = KINDS
        .iter()
        .find(|(known, ..)| status == *known)
        .map_or("error", |(_, code, _)| code);
    let mut response = HttpResponse::build(status);
    if status == StatusCode::TOO_MANY_REQUESTS {
        response.insert_header(("retry-after", "60"));
    }
    response.json(ErrorBody {
        error: ErrorDetail {
            code,
            message: clip(message, 4000),
        },
    })
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Error::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) | Error::Config(_) => StatusCode::CONFLICT,
            Error::Store(_) | Error::Provider(_) | Error::Io(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self {
            status,
            message: error.to_string(),
        }
    }
}

impl From<Unread> for ApiError {
    fn from(unread: Unread) -> Self {
        Self {
            status: unread.status,
            message: unread.cause,
        }
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        error_response(self.status, &self.message)
    }
}
