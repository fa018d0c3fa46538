//! Sources, and how they are doing.

use serde::Serialize;
use utoipa::ToSchema;

use super::events::{self, EventView};
use crate::{
    context::{LiveSource, Result, Tx},
    domain::{
        event::Event,
        notice::NoticeKind,
        time::{DAY, Millis, iso},
    },
    store,
};

#[derive(Serialize, ToSchema)]
pub struct SourceView {
    pub id: String,
    pub provider: &'static str,
    /// The provider's name for people.
    pub provider_title: &'static str,
    pub webhook_url: String,
    pub return_url: String,
    /// False if it works by polling alone.
    pub has_secret: bool,
    pub is_polled: bool,
    pub since: String,
    pub last_poll_at: Option<String>,
    pub poll_error: Option<String>,
    pub last_event: Option<EventView>,
    /// The newest event that a setting kept out.
    pub last_ignored: Option<EventView>,
    /// Since the server started.
    pub refused: u64,
    pub refusals: Vec<RefusedView>,
    /// Why its webhooks seem not to arrive.
    pub silence: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct RefusedView {
    cause: String,
    times: u64,
    last_at: String,
}

fn view(tx: &Tx, source: &LiveSource) -> Result<SourceView> {
    let (name, config, provider) = (source.name(), &tx.shop.config, source.config.provider);
    let last_event = store::events::last(tx.db, source.id)?;
    let poll_notice = store::notices::open_about(tx.db, NoticeKind::SourceFailing, name)?;
    let since = tx.policy(source.id)?.since;
    let mut poll_error = poll_notice.map(|stored| stored.notice.message);
    // A record that a poll cannot read becomes an event, which is tried again.
    if poll_error.is_none()
        && let Some(event) = store::events::first_stuck(tx.db, source.id)?
        && event.deliveries == 0
    {
        poll_error = store::notices::open_about(tx.db, NoticeKind::StuckEvents, name)?
            .map(|stored| stored.notice.message);
    }
    let recent = source.refusals.recent();
    let refusals = recent.causes.into_iter().map(|refused| RefusedView {
        cause: refused.cause,
        times: refused.times,
        last_at: iso(refused.last_at),
    });
    Ok(SourceView {
        id: name.to_owned(),
        provider: provider.name(),
        provider_title: provider.title(),
        webhook_url: config.webhook_url(name),
        return_url: format!(
            "{}/return/{name}/{}",
            config.base_url(),
            provider.checkout_placeholder()
        ),
        has_secret: source.secrets.preferred().is_some(),
        is_polled: source.config.poll.is_some(),
        since: iso(since),
        last_poll_at: store::sources::get(tx.db, source.id)?
            .cursor
            .polled_to
            .map(iso),
        poll_error,
        silence: silence(source, last_event.as_ref(), since, tx.now),
        last_event: event_view(tx, last_event)?,
        last_ignored: event_view(
            tx,
            store::events::last_kept_out_by_setting(tx.db, source.id)?,
        )?,
        refused: recent.total,
        refusals: refusals.collect(),
    })
}

fn event_view(tx: &Tx, event: Option<Event>) -> Result<Option<EventView>> {
    let Some(event) = event else { return Ok(None) };
    Ok(Some(events::view(tx, &event)?))
}

fn silence(
    source: &LiveSource,
    last_event: Option<&Event>,
    since: Millis,
    now: Millis,
) -> Option<String> {
    let has_secret = source.secrets.preferred().is_some();
    if !has_secret && source.config.poll.is_none() {
        return Some("It has no secret and is not polled, so it hears of no payment.".to_owned());
    }
    let last_heard = last_event.map_or(since, |event| event.delivered_at);
    if let Some(refused) = source.refusals.recent().causes.front()
        && refused.last_at >= last_heard.max(now - DAY)
    {
        return Some(format!(
            "Its latest request was refused: {}.",
            refused.cause
        ));
    }
    match last_event {
        None if has_secret && now - last_heard > DAY => {
            Some("No event has ever arrived.".to_owned())
        }
        Some(_) if has_secret && now - last_heard > 30 * DAY => {
            Some("No event has arrived for 30 days.".to_owned())
        }
        _ => None,
    }
}

pub fn get(tx: &Tx, name: &str) -> Result<SourceView> {
    view(tx, tx.shop.source(name)?)
}

pub fn list(tx: &Tx) -> Result<Vec<SourceView>> {
    tx.shop
        .sources
        .iter()
        .map(|source| view(tx, source))
        .collect()
}
