//! Receiving a webhook.

use super::events::{self, Ack};
use crate::{
    context::{App, Error, LiveSource, Pending},
    providers::Headers,
    store::bodies::Body,
};

/// Why a request was turned away with nothing stored.
#[derive(Debug)]
pub enum Refusal {
    Signature(String),
    Unreadable(String),
}

/// Verifies the request and queues its event. The pending result is `Ok` only once the event is on disk.
pub fn receive(
    app: &App,
    source: &LiveSource,
    headers: &dyn Headers,
    body: impl AsRef<[u8]>,
) -> Result<Pending<Ack, Error>, Refusal> {
    let now = app.now();
    if let Err(cause) = source.verify(headers, body.as_ref(), now) {
        source.note_refusal(&cause, now);
        if source.provider.is_signed(headers)
            && let Ok(event) = source.provider.parse(body.as_ref())
        {
            source
                .refusals
                .note_refused_event(event.event_id, &cause, now);
        }
        return Err(Refusal::Signature(cause));
    }
    source.refusals.note_accepted();
    source.note_provider_time(source.provider.signed_at(headers), now);
    let event = source.provider.parse(body.as_ref()).map_err(|cause| {
        let cause = format!("it is signed, but {cause}");
        source.note_refusal(&cause, now);
        Refusal::Unreadable(cause)
    })?;
    let (source, body) = (source.id, Body::pack(body.as_ref()));
    Ok(app.submit(move |tx| events::take_in(tx, tx.configured_source(source)?, event, &body)))
}
