//! Intents, their frozen payloads and their attempts.

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{
    Db, Result,
    columns::{Columns, Json},
    db::Deferred,
};
use crate::domain::{
    is_default,
    money::Money,
    states::{Category, IntentState, Trigger},
    time::Millis,
};

/// What an intent needs beyond its order and payment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IntentDetails {
    #[serde(skip_serializing_if = "is_default")]
    pub money: Option<Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub dispute: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub failed_intent: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub notice: Option<i64>,
    /// The address that a resend goes to.
    #[serde(skip_serializing_if = "is_default")]
    pub to: Option<String>,
}

#[derive(Clone)]
pub struct NewIntent<'a> {
    pub trigger: Trigger,
    /// The trigger's name and the business id of what it is about.
    pub subject: String,
    pub order_seq: Option<i64>,
    pub payment_seq: Option<i64>,
    pub details: &'a IntentDetails,
}

#[derive(Clone, Debug)]
pub struct Intent {
    pub seq: i64,
    pub effect: String,
    pub trigger: Trigger,
    pub subject: String,
    pub order_seq: Option<i64>,
    pub payment_seq: Option<i64>,
    pub details: IntentDetails,
    pub state: IntentState,
    pub attempts: i64,
    pub due_at: Option<Millis>,
    pub doubt_at: Option<Millis>,
    pub category: Option<Category>,
    pub error: Option<String>,
    pub created_at: Millis,
}

/// One line of an intent's or payment's story.
pub struct Step {
    pub at: Millis,
    pub what: String,
    pub detail: String,
}

impl Step {
    pub(super) fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { at: row.get(0)?, what: row.get(1)?, detail: row.get(2)? })
    }
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT seq, effect, trigger, subject, order_seq, payment_seq, details, state, attempts, due_at, doubt_at, category, error, created_at FROM intents ",
            $rest
        )
    };
}

fn read(row: &Row) -> rusqlite::Result<Intent> {
    let mut columns = Columns::of(row);
    Ok(Intent {
        seq: columns.take()?,
        effect: columns.take()?,
        trigger: columns.take()?,
        subject: columns.take()?,
        order_seq: columns.take()?,
        payment_seq: columns.take()?,
        details: columns.take::<Option<Json<_>>>()?.map(|json| json.0).unwrap_or_default(),
        state: columns.take()?,
        attempts: columns.take()?,
        due_at: columns.take()?,
        doubt_at: columns.take()?,
        category: columns.take()?,
        error: columns.take()?,
        created_at: columns.take()?,
    })
}

impl Db<'_> {
    /// Due at once. None if this effect already has an intent for the subject.
    pub fn insert_intent(&self, effect: &str, intent: &NewIntent, now: Millis) -> Result<Option<i64>> {
        let details = (!is_default(intent.details)).then_some(Json(intent.details));
        let inserted = self.insert(
            "INSERT INTO intents (effect, trigger, subject, order_seq, payment_seq, details, state, due_at, created_at, updated_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, 'pending', ?7, ?7, ?7) ON CONFLICT DO NOTHING",
            params![effect, intent.trigger, intent.subject, intent.order_seq, intent.payment_seq, details, now],
        )?;
        if inserted.is_some() {
            self.count_move("intents", None, IntentState::Pending.as_str());
            self.defer(Deferred::WakeIntents);
        }
        Ok(inserted)
    }

    /// Stores `intent` if it is still in state `from`, and says whether it was.
    pub fn update_intent(&self, intent: &Intent, from: IntentState, now: Millis) -> Result<bool> {
        let Intent { seq, state, attempts, due_at, doubt_at, category, error, .. } = intent;
        let changed = self.execute(
            "UPDATE intents SET state = ?, attempts = ?, due_at = ?, doubt_at = ?, category = ?, error = ?, updated_at = ? WHERE seq = ? AND state = ?",
            params![state, attempts, due_at, doubt_at, category, error, now, seq, from],
        )?;
        if changed == 1 {
            self.count_move("intents", Some(from.as_str()), state.as_str());
            if due_at.is_some_and(|due| due <= now) {
                self.defer(Deferred::WakeIntents);
            }
        }
        Ok(changed == 1)
    }

    pub fn intent(&self, seq: i64) -> Result<Option<Intent>> {
        self.one(select!("WHERE seq = ?"), [seq], read)
    }

    pub fn intents_of_order(&self, order_seq: i64) -> Result<Vec<Intent>> {
        self.all(select!("WHERE order_seq = ? ORDER BY seq"), [order_seq], read)
    }

    pub fn intents_of_payment(&self, payment_seq: i64) -> Result<Vec<Intent>> {
        self.all(select!("WHERE payment_seq = ? ORDER BY seq"), [payment_seq], read)
    }

    /// For any state but `done`.
    pub fn intents_in(&self, state: IntentState) -> Result<Vec<i64>> {
        self.values("SELECT seq FROM intents WHERE state <> 'done' AND state = ?", [state])
    }

    pub fn due_intents(&self, effect: &str, now: Millis, limit: usize) -> Result<Vec<Intent>> {
        let sql = select!(
            "WHERE state <> 'done' AND state = 'pending' AND effect = ? AND due_at <= ? ORDER BY due_at LIMIT ?"
        );
        self.all(sql, params![effect, now, limit as i64], read)
    }

    /// Each effect that has pending intents, with the time at which its first is due. One index seek per effect.
    pub fn next_due_by_effect(&self) -> Result<Vec<(String, Millis)>> {
        let sql = "SELECT effect, due_at FROM intents WHERE state <> 'done' AND state = 'pending' AND effect > ? ORDER BY effect LIMIT 1";
        let first_due = "SELECT due_at FROM intents WHERE state <> 'done' AND state = 'pending' AND effect = ? AND due_at IS NOT NULL ORDER BY due_at";
        let (mut found, mut last) = (Vec::new(), String::new());
        while let Some(effect) = self.value::<String>(sql, [&last])? {
            found.extend(self.value(first_due, [&effect])?.map(|due| (effect.clone(), due)));
            last = effect;
        }
        Ok(found)
    }

    pub fn has_intents_under_way(&self, effect: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM intents WHERE state <> 'done' AND state IN ('pending', 'running') AND effect = ?";
        Ok(self.value::<i64>(sql, [effect])?.is_some())
    }

    pub fn parked_intents(&self, effect: &str) -> Result<Vec<Intent>> {
        self.all(
            select!("WHERE state <> 'done' AND state = 'pending' AND effect = ? AND due_at IS NULL"),
            [effect],
            read,
        )
    }

    pub fn effects_with_pending_intents(&self) -> Result<Vec<String>> {
        self.values("SELECT DISTINCT effect FROM intents WHERE state <> 'done' AND state = 'pending'", [])
    }

    pub fn oldest_pending_intent(&self) -> Result<Option<Millis>> {
        let sql = "SELECT created_at FROM intents WHERE seq = (SELECT min(+seq) FROM intents WHERE state <> 'done' AND state = 'pending')";
        self.value(sql, [])
    }

    pub fn payload(&self, intent_seq: i64) -> Result<Option<String>> {
        self.value("SELECT payload FROM payloads WHERE intent_seq = ?", [intent_seq])
    }

    pub fn freeze_payload(&self, intent_seq: i64, payload: &str) -> Result<()> {
        self.execute("INSERT INTO payloads VALUES (?, ?)", params![intent_seq, payload]).map(drop)
    }

    pub fn drop_payload(&self, intent_seq: i64) -> Result<()> {
        self.execute("DELETE FROM payloads WHERE intent_seq = ?", [intent_seq]).map(drop)
    }

    pub fn record_attempt(&self, intent_seq: i64, outcome: &str, detail: &str, at: Millis) -> Result<()> {
        let sql = "INSERT INTO attempts VALUES (?1, (SELECT coalesce(max(number), 0) + 1 FROM attempts WHERE intent_seq = ?1), ?2, ?3, ?4)";
        self.execute(sql, params![intent_seq, at, outcome, detail]).map(drop)
    }

    pub fn attempts(&self, intent_seq: i64) -> Result<Vec<Step>> {
        self.all(
            "SELECT at, outcome, detail FROM attempts WHERE intent_seq = ? ORDER BY number",
            [intent_seq],
            Step::read,
        )
    }
}
