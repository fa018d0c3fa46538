//! Sending a buyer's file, and counting how much of it went out.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use actix_files::NamedFile;
use actix_web::{
    HttpRequest, HttpResponse,
    body::{BodySize, BoxBody, MessageBody},
    http::{ConnectionType, Method, StatusCode, header},
    web::{Bytes, Data},
};
use parking_lot::Mutex;

use super::{State, read};
use crate::{
    app::goods::downloads::{self, DownloadRequest},
    context::{App, Error, Result},
    domain::entitlement::Share,
};

/// A download holds a connection for as long as its reader likes, and webhooks need connections too.
const AT_ONCE: usize = 256;
const AT_ONCE_FOR_AN_ORDER: usize = 16;

/// How many downloads are under way, by their order's token.
#[derive(Clone, Default)]
pub struct Transfers(Arc<Mutex<HashMap<String, usize>>>);

pub struct Slot {
    transfers: Transfers,
    token: String,
}

impl Transfers {
    pub fn take_slot(&self, token: &str) -> Option<Slot> {
        let mut by_order = self.0.lock();
        if by_order.values().sum::<usize>() >= AT_ONCE
            || by_order.get(token) >= Some(&AT_ONCE_FOR_AN_ORDER)
        {
            return None;
        }
        *by_order.entry(token.to_owned()).or_default() += 1;
        Some(Slot {
            transfers: self.clone(),
            token: token.to_owned(),
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut by_order = self.transfers.0.lock();
        by_order
            .entry(self.token.clone())
            .and_modify(|count| *count -= 1);
        by_order.retain(|_, count| *count > 0);
    }
}

/// A file's body. It was counted in full before it began, and gives back what was never sent.
struct Metered {
    body: BoxBody,
    unsent: u64,
    file_size: u64,
    app: Arc<App>,
    /// None if it was not counted.
    counted: Option<DownloadRequest>,
    _slot: Slot,
}

impl MessageBody for Metered {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        let next = Pin::new(&mut self.body).poll_next(context);
        if let Poll::Ready(Some(Ok(chunk))) = &next {
            self.unsent = self.unsent.saturating_sub(chunk.len() as u64);
        }
        next
    }
}

impl Drop for Metered {
    fn drop(&mut self) {
        if let Some(request) = self.counted.take()
            && self.unsent > 0
        {
            let unsent = Share::of(self.unsent, self.file_size);
            self.app
                .submit(move |tx| downloads::give_back(tx, &request, unsent));
        }
    }
}

pub async fn send(
    state: &Data<State>,
    request: &HttpRequest,
    download: DownloadRequest,
    slot: Slot,
) -> Result<HttpResponse> {
    let asked = download.clone();
    let file = read(state, move |tx| {
        let file = downloads::file(tx, &asked)?;
        Ok(NamedFile::open(&file).inspect_err(|error| {
            log::error!("a buyer cannot download {}: {error}", file.display())
        })?)
    });
    let file = file.await?;
    let file_size = file.metadata().len();
    let disposition = header::ContentDisposition {
        disposition: header::DispositionType::Attachment,
        ..file.content_disposition().clone()
    };
    let mut response = file
        .set_content_disposition(disposition)
        .into_response(request);
    response
        .head_mut()
        .set_connection_type(ConnectionType::Close);

    let BodySize::Sized(length) = response.body().size() else {
        return Ok(response);
    };
    if !response.status().is_success() {
        return Ok(response);
    }
    let is_rest = response.status() == StatusCode::PARTIAL_CONTENT && length < file_size;
    let (share, asked) = (Share::of(length, file_size), download.clone());
    read(state, move |tx| {
        downloads::check(tx, &asked, share, is_rest)
    })
    .await?;
    if request.method() != Method::GET {
        return Ok(response);
    }

    let asked = download.clone();
    let counted = match state
        .app()
        .submit(move |tx| downloads::count(tx, &asked, share, is_rest))
        .done()
        .await
    {
        Ok(()) => Some(download),
        // Our full disk is no reason to keep a buyer from what they paid for.
        Err(Error::Store(_)) => None,
        Err(error) => return Err(error),
    };
    let app = state.app();
    Ok(response.map_body(|_, body| {
        Metered {
            body,
            unsent: length,
            file_size,
            app,
            counted,
            _slot: slot,
        }
        .boxed()
    }))
}
