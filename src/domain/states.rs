//! The closed sets of names that users see and the database stores.

macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:tt),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        pub enum $name { $($(#[$variant_meta])* #[serde(rename = $text)] $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                Self::ALL.iter().copied().find(|known| known.as_str().eq_ignore_ascii_case(text))
                    .ok_or_else(|| format!("must be one of {}", [$($text),+].join(", ")))
            }
        }
    };
}

named_enum!(ProviderKind { Btcpay = "btcpay", Stripe = "stripe" });

named_enum!(EventState { Pending = "pending", Done = "done", Ignored = "ignored", Invalid = "invalid", Failed = "failed" });

named_enum!(
    #[derive(Default)]
    PaymentState {
        #[default]
        Pending = "pending",
        Processing = "processing",
        Settled = "settled",
        Failed = "failed",
        Reversed = "reversed",
    }
);

named_enum!(OrderState { Open = "open", Processing = "processing", Held = "held", Paid = "paid", Revoked = "revoked" });

named_enum!(IntentState {
    Pending = "pending",
    Running = "running",
    Done = "done",
    Failed = "failed",
    Unknown = "unknown",
    Cancelled = "cancelled",
});

named_enum!(
    /// Why a payment is in front of the owner.
    Review {
        Unmatched = "unmatched",
        ClaimConflict = "claim_conflict",
        AmountShort = "amount_short",
        CurrencyMismatch = "currency_mismatch",
        QuantityUnknown = "quantity_unknown",
        PaidLate = "paid_late",
        PaidPartial = "paid_partial",
        Unconfirmed = "unconfirmed",
        BeforeStart = "before_start",
        DuplicatePayment = "duplicate_payment",
        PaidAfterRevoke = "paid_after_revoke",
        CurrencyUnitUnknown = "currency_unit_unknown",
        RegisteredLate = "registered_late",
        SubscriptionUnjoined = "subscription_unjoined",
        RefundUnclear = "refund_unclear",
        RefundOffered = "refund_offered",
        ProductRemoved = "product_removed",
        WasDismissed = "was_dismissed",
        AfterRestore = "after_restore",
    }
);

named_enum!(
    /// What makes an intent.
    Trigger {
        OrderPaid = "order.paid",
        OrderRevoked = "order.revoked",
        PaymentSettled = "payment.settled",
        PaymentRefunded = "payment.refunded",
        PaymentDisputed = "payment.disputed",
        PaymentNeedsReview = "payment.needs_review",
        IntentFailed = "intent.failed",
        Attention = "attention",
        RefundRequested = "refund.requested",
    }
);

named_enum!(
    /// Why an event or intent is not done.
    Category {
        Unreachable = "unreachable",
        Busy = "busy",
        Refused = "refused",
        Uncertain = "uncertain",
        Configuration = "configuration",
        WaitingForKeys = "waiting_for_keys",
        WaitingForAddress = "waiting_for_address",
        Revoked = "revoked",
        Restored = "restored",
        Owner = "owner",
        Setting = "setting",
        Unused = "unused",
        Content = "content",
    }
);

named_enum!(LedgerKind {
    Sale = "sale",
    Adjustment = "adjustment",
    Refund = "refund",
    RefundFailed = "refund_failed",
    Dispute = "dispute",
    DisputeReturned = "dispute_returned",
});

named_enum!(
    /// In the order in which a later status overrides an earlier one.
    DisputeState { Inquiry = "inquiry", Closed = "closed", Open = "open", Prevented = "prevented", Lost = "lost", Won = "won" }
);

named_enum!(
    /// Something for the owner that no payment or intent stands for.
    NoticeKind {
        EmptyPool = "empty_pool",
        Oversale = "oversale",
        NothingToDeliver = "nothing_to_deliver",
        WaitingIntent = "waiting_intent",
        EffectRetrying = "effect_retrying",
        StuckEvents = "stuck_events",
        InvalidEvent = "invalid_event",
 IgnoredEvents = "ignored_events",
        SourceFailing = "source_failing",
        Reinstated = "reinstated",
        BackupFailing = "backup_failing",
    }
);

impl PaymentState {
    /// The transition table. Money that has settled never goes back to being awaited.
    pub fn may_become(self, next: Self) -> bool {
        use PaymentState::*;
        match self {
            Pending | Processing | Failed => true,
            Settled | Reversed => matches!(next, Settled | Reversed),
        }
    }
}

impl Trigger {
    pub fn is_about_order(self) -> bool {
        matches!(self, Self::OrderPaid | Self::OrderRevoked)
    }

    pub fn is_alert(self) -> bool {
        matches!(self, Self::PaymentNeedsReview | Self::IntentFailed | Self::Attention)
    }
}
