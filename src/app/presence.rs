//! Recording that we are running, and noticing when we were not, or when the clock has jumped.

use std::sync::atomic::Ordering;

use super::{restore, sources::clock};
use crate::{
    app::goods::terms,
    context::{App, LiveSource, Result, Shop, Tx},
    domain::{
        restore::is_gap,
        skew,
        time::{MINUTE, Millis},
    },
    store,
};

/// For `last_seen`. It is so far ahead that the first look at the clock goes to the database.
pub const NEVER: Millis = Millis::MAX / 2;

/// A running server looks at the clock more often than this, so a longer step is the clock's own, or a sleep.
const LONGEST_STALL: Millis = 10 * MINUTE;

/// How often a running server records the time.
pub fn beat_interval(app: &App) -> Millis {
    app.config()
        .ask_after_gap
        .map_or(MINUTE, |gap| (gap / 4).min(MINUTE))
}

/// Whether the time has run on normally since this process last looked.
pub fn is_steady(shop: &Shop, now: Millis) -> bool {
    !has_jumped(shop, shop.last_seen.load(Ordering::Relaxed), now)
}

fn has_jumped(shop: &Shop, last_seen: Millis, now: Millis) -> bool {
    is_gap(last_seen, now, shop.config.ask_after_gap) || skew::was_set_back(last_seen, now)
}

/// Notes the time in memory. That keeps a spell in which writes fail from counting as a gap.
pub fn tick(app: &App) -> Result<()> {
    let (last_seen, now) = (app.shop.last_seen.load(Ordering::Relaxed), app.now());
    if last_seen != NEVER
        && (now - last_seen).abs() > MINUTE
        && !app.read(|tx| Ok(store::doubts::all(tx.db)?))?.is_empty()
    {
        app.write(move |tx| Ok(store::doubts::follow_clock(tx.db, now - last_seen)?))?;
    }
    if last_seen != NEVER && now - last_seen > LONGEST_STALL {
        app.write(move |tx| {
            // Only polling would bring in the sales from before the real start.
            for source in tx
                .shop
                .sources
                .iter()
                .filter(|source| source.config.poll.is_some())
            {
                store::sources::put_off_unchecked_start(tx.db, source.id, now - last_seen)?;
            }
            Ok(())
        })?;
    }
    if !is_steady(&app.shop, now) && app.read(needs_check)? {
        app.write(check)?;
    }
    app.shop.last_seen.store(now, Ordering::Relaxed);
    Ok(())
}

/// Records the time on disk.
pub fn beat(app: &App) -> Result<()> {
    tick(app)?;
    app.write(|tx| {
        check(tx)?;
        store::doubts::mark_served(tx.db)?;
        Ok(store::installation::set_alive_at(tx.db, tx.now)?)
    })
}

fn needs_check(tx: &Tx) -> Result<bool> {
    let alive_at = store::installation::alive_at(tx.db)?;
    Ok(alive_at.is_none_or(|alive_at| has_jumped(tx.shop, alive_at, tx.now)))
}

/// Deals with a gap or a jump. It must come before anything is decided or sent.
pub fn check(tx: &Tx) -> Result<()> {
    if is_steady(tx.shop, tx.now) || !needs_check(tx)? {
        return Ok(());
    }
    match store::installation::alive_at(tx.db)? {
        Some(alive_at) if alive_at > tx.now => {
            store::schedule::undo_future_plans(tx.db, tx.now, tx.shop.config.review_delay)?;
            store::sources::move_unchecked_starts(tx.db, tx.now - alive_at, tx.now)?;
            terms::after_clock_set_back(tx)?;
        }
        Some(alive_at) => restore::doubt::after_gap(tx, tx.now - alive_at)?,
        None => {}
    }
    Ok(store::installation::set_alive_at(tx.db, tx.now)?)
}

/// A snapshot may start with its clock where it was, or have been taken with a fast one.
/// Only the provider's clock then shows how long we were away.
pub fn check_by_provider(tx: &Tx, source: &LiveSource) -> Result<()> {
    let (Some(longest), Some(interval)) = (tx.shop.config.ask_after_gap, source.config.poll) else {
        return Ok(());
    };
    let Some(lead) = source.clock_lead() else {
        return Ok(());
    };
    let cursor = store::sources::get(tx.db, source.id)?.cursor;
    // Unless our clock has lost time since that poll, it would have shown the gap itself.
    let has_lost_time = lead - cursor.clock_lead > longest / 4;
    let Some(polled_to) = cursor.polled_to.filter(|_| has_lost_time) else {
        return Ok(());
    };
    let windows = clock::windows(tx, source)?;
    let accounted_for = windows
        .iter()
        .map(|window| window.until)
        .fold(polled_to, Millis::max);
    let away_for = source.provider_time(tx.now) - accounted_for;
    if away_for > longest.max(2 * interval) {
        restore::doubt::after_gap(tx, away_for)?;
    }
    Ok(())
}
