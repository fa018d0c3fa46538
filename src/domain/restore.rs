//! What is in doubt when the database may be an older copy, which does not know what was delivered since.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::{
    intent::{Intent, State},
    payment::{Payment, facts::Facts},
    time::Millis,
    trigger::Trigger,
};

/// Why the database may be an older copy.
#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Sign {
    /// Its files are not as we left them.
    Files,
    /// We were away for a long time. A disk snapshot leaves no other trace.
    Gap,
}

/// Whether another copy of the database may have delivered a payment's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CopyDoubt {
    #[default]
    None,
    Files,
    Gap,
    /// It is from a gap, but its provider has shown that nobody acknowledged it.
    Cleared,
}

impl CopyDoubt {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Files | Self::Gap)
    }
}

/// The time in which another copy may have been at work, for one source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub sign: Sign,
    /// By the provider's clock, as ours may be wrong.
    pub until: Millis,
}

impl Window {
    /// Marks a payment that the other copy may have let pay its order.
    pub fn cast_doubt(&self, payment: &mut Payment) {
        let paid_at = payment.facts.paid_at.or(payment.facts.created);
        let is_inside = paid_at.is_some_and(|at| at < self.until);
        if !is_inside || !payment.has_money_to_judge() || payment.is_approved() {
            return;
        }
        let doubt = &mut payment.assessment.doubt;
        match self.sign {
            Sign::Files => *doubt = CopyDoubt::Files,
            Sign::Gap if *doubt == CopyDoubt::None => *doubt = CopyDoubt::Gap,
            Sign::Gap => {}
        }
    }

    /// Whether the other copy may have heard of a change to a payment.
    /// A change with no time counts only while we are still catching up.
    pub fn covers_change(
        &self,
        facts: &Facts,
        changed_at: Option<Millis>,
        is_catching_up: bool,
    ) -> bool {
        match changed_at {
            Some(at) => at < self.until,
            None => is_catching_up && facts.created.is_some_and(|created| created < self.until),
        }
    }
}

pub fn is_gap(last_seen: Millis, now: Millis, ask_after_gap: Option<Millis>) -> bool {
    ask_after_gap.is_some_and(|longest| now - last_seen > longest)
}

/// After a gap we ask only about what would do harm twice. A refund is first looked for at the provider.
pub fn gap_puts_in_doubt(intent: &Intent, is_idempotent: bool) -> bool {
    let can_run = matches!(
        intent.state,
        State::Due { .. } | State::Waiting(_) | State::Failed(_)
    );
    let is_to_do = intent.state == State::Waiting(super::intent::Wait::Owner);
    can_run && !is_to_do && !is_idempotent && !intent.is_alert() && !intent.is_refund()
}

/// The owner's answer for everything that is in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AfterRestore {
    Delivered,
    DeliverAgain,
}

/// What is known of an intent in doubt, beyond itself.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub is_to_do: bool,
    /// It is an email to a buyer who gave no address.
    pub lacks_address: bool,
    /// As far as the copy knows, it could not go out without the owner's help.
    pub was_stuck: bool,
    /// It tells of a sale that the owner is saying was delivered.
    pub is_about_a_delivered_sale: bool,
}

impl AfterRestore {
    /// Why "all was delivered" cannot be taken to cover this intent.
    pub fn exception(self, intent: &Intent, known: Circumstances) -> Option<&'static str> {
        let is_a_change_of_access = intent
            .trigger()
            .is_some_and(|trigger| trigger.is_about_access() && trigger != Trigger::OrderPaid);
        if !self.counts_as_done(intent) || intent.is_alert() {
            None
        } else if known.is_to_do {
            Some(
                "you may have done it since the copy was made; if not, retry puts it back on \
                 your list",
            )
        } else if known.lacks_address {
            Some("its buyer gave no address, so it went out only if you sent it to one yourself")
        } else if known.is_about_a_delivered_sale {
            None
        } else if is_a_change_of_access || intent.is_in_doubt_from_the_start() {
            Some(
                "what it tells of may have happened while paidonce was down, and then nothing \
                 went out",
            )
        } else if known.was_stuck {
            Some("it was failing or held up when the copy was made, and may never have got through")
        } else {
            None
        }
    }

    /// A refund is never assumed: its attempt asks the provider whether it was made.
    pub fn counts_as_done(self, intent: &Intent) -> bool {
        self == Self::Delivered && !intent.is_refund()
    }
}
