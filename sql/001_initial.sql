-- Times are Unix milliseconds and amounts are decimal text in major units.
-- Rows point at each other by `seq`, which grows with time: an index on it is written at its end,
-- on a page shared with the rest of the batch. An index on a provider's id costs a page per row.

CREATE TABLE installation (
    only_row      INTEGER PRIMARY KEY CHECK (only_row = 1),
    secret        BLOB NOT NULL CHECK (length(secret) = 32),
    paused        INTEGER NOT NULL DEFAULT 0,
    restored_at   INTEGER,
    restore_open  INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Running totals, such as 'orders.paid', so that statistics never scan a table. Also each source's last event.
CREATE TABLE counts (
    name   TEXT PRIMARY KEY,
    total  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- When each store or account was first configured.
CREATE TABLE accounts (
    identity  TEXT PRIMARY KEY,
    since     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE sources (
    name         TEXT PRIMARY KEY,
    identity     TEXT NOT NULL REFERENCES accounts,
    settings     TEXT NOT NULL,  -- those that decide whether an event is ignored
    polled_to    INTEGER,        -- start of the last poll that finished
    swept_at     INTEGER,
    watch_from   INTEGER         -- creation time of the oldest invoice still monitored
) STRICT, WITHOUT ROWID;

CREATE TABLE orders (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    registered   INTEGER NOT NULL,
    state        TEXT NOT NULL CHECK (state = 'open' OR state = 'processing' OR state = 'held' OR state = 'paid' OR state = 'revoked'),
    amount       TEXT NOT NULL,
    currency     TEXT NOT NULL,
    email        TEXT COLLATE NOCASE,
    items        TEXT NOT NULL,
    metadata     TEXT,
    paid_by      TEXT,
    paid_at      INTEGER,
    revocations  INTEGER NOT NULL DEFAULT 0,
    forgotten    INTEGER NOT NULL DEFAULT 0,
    created_at   INTEGER NOT NULL,
    CHECK (state <> 'paid' OR (paid_by IS NOT NULL AND paid_at IS NOT NULL))
) STRICT;
CREATE INDEX orders_by_state ON orders (state) WHERE state <> 'paid';
CREATE INDEX orders_by_email ON orders (email) WHERE email IS NOT NULL;

-- The payment ids that an order was registered with.
CREATE TABLE listed_payments (
    payment_id  TEXT PRIMARY KEY,
    order_seq   INTEGER NOT NULL REFERENCES orders
) STRICT, WITHOUT ROWID;
CREATE INDEX listed_payments_by_order ON listed_payments (order_seq);

CREATE TABLE payments (
    seq            INTEGER PRIMARY KEY,
    id             TEXT NOT NULL,
    provider       TEXT NOT NULL,
    source         TEXT NOT NULL,
    state          TEXT NOT NULL CHECK (state = 'pending' OR state = 'processing' OR state = 'settled' OR state = 'failed' OR state = 'reversed'),
    order_seq      INTEGER REFERENCES orders,
    spent          INTEGER NOT NULL CHECK (NOT spent OR order_seq IS NOT NULL),
    review         TEXT,
    note           TEXT,
    alert_at       INTEGER CHECK (alert_at IS NULL OR review IS NOT NULL),
    facts          TEXT NOT NULL,
    standing       TEXT NOT NULL,
    first_seen_at  INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL,
    -- Copied from `facts`, to be found by.
    open_claim     TEXT,
    checkout_id    TEXT,
    email          TEXT COLLATE NOCASE,
    UNIQUE (id, provider)
) STRICT;
CREATE INDEX payments_by_order ON payments (order_seq) WHERE order_seq IS NOT NULL;
CREATE INDEX payments_by_state ON payments (state) WHERE state <> 'settled';
CREATE INDEX payments_in_review ON payments (seq) WHERE review IS NOT NULL;
CREATE INDEX payments_to_alert ON payments (alert_at) WHERE alert_at IS NOT NULL;
CREATE INDEX payments_by_claim ON payments (open_claim) WHERE open_claim IS NOT NULL;
CREATE INDEX payments_by_checkout ON payments (checkout_id) WHERE checkout_id IS NOT NULL;
CREATE INDEX payments_by_email ON payments (email) WHERE email IS NOT NULL;

-- The payment that each refund belongs to, for events that name only the refund.
CREATE TABLE refund_links (
    refund_id    TEXT PRIMARY KEY,
    payment_seq  INTEGER NOT NULL REFERENCES payments
) STRICT, WITHOUT ROWID;

-- A payment's story: what was learnt, what was decided and what the owner did.
CREATE TABLE decisions (
    payment_seq  INTEGER NOT NULL REFERENCES payments,
    number       INTEGER NOT NULL,
    at           INTEGER NOT NULL,
    cause        TEXT NOT NULL,
    outcome      TEXT NOT NULL,
    PRIMARY KEY (payment_seq, number)
) STRICT, WITHOUT ROWID;

-- The inbox.
CREATE TABLE events (
    seq           INTEGER PRIMARY KEY,
    event_id      TEXT NOT NULL,
    source        TEXT NOT NULL,
    type          TEXT NOT NULL,
    state         TEXT NOT NULL CHECK (state = 'pending' OR state = 'done' OR state = 'ignored' OR state = 'invalid' OR state = 'failed'),
    subject       TEXT,  -- events with one subject share one lookup
    payment_seq   INTEGER,  -- no foreign key: setting one would copy the pages it touches; see invariants.sql
    deliveries    INTEGER NOT NULL,  -- 0 when only polling has seen it
    attempts      INTEGER NOT NULL DEFAULT 0,
    due_at        INTEGER CHECK (state <> 'pending' OR due_at IS NOT NULL),
    category      TEXT,
    error         TEXT,
    received_at   INTEGER NOT NULL,
    delivered_at  INTEGER NOT NULL,
    UNIQUE (event_id, source)
) STRICT;
CREATE INDEX events_by_payment ON events (payment_seq) WHERE payment_seq IS NOT NULL;
CREATE INDEX events_by_state ON events (state) WHERE state <> 'done';
CREATE INDEX events_due ON events (source, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX events_by_subject ON events (subject) WHERE state <> 'done';
CREATE INDEX events_by_setting ON events (source) WHERE category = 'setting';

-- Apart from their events, so that pruning frees whole pages.
CREATE TABLE bodies (
    event_seq  INTEGER PRIMARY KEY REFERENCES events,
    body       BLOB NOT NULL
) STRICT;

CREATE TABLE ledger (
    seq          INTEGER PRIMARY KEY,
    payment_seq  INTEGER NOT NULL REFERENCES payments,
    number       INTEGER NOT NULL,
    kind         TEXT NOT NULL CHECK ((kind = 'sale') = (number = 1)),
    amount       TEXT NOT NULL,
    currency     TEXT NOT NULL,
    at           INTEGER NOT NULL,
    -- Copied from the payment, so that an export reads this table alone.
    payment_id   TEXT NOT NULL,
    provider     TEXT NOT NULL,
    source       TEXT NOT NULL,
    order_id     TEXT,  -- only if the payment had paid it, and so could never move to another
    UNIQUE (payment_seq, number)
) STRICT;
CREATE INDEX ledger_by_kind ON ledger (kind) WHERE kind <> 'sale';
CREATE TRIGGER ledger_is_never_changed BEFORE UPDATE ON ledger BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER ledger_is_never_cut BEFORE DELETE ON ledger BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;

-- The ledger summed by UTC day, for the chart.
CREATE TABLE daily_totals (
    day       INTEGER NOT NULL,
    currency  TEXT NOT NULL,
    net       TEXT NOT NULL,
    sales     INTEGER NOT NULL,
    PRIMARY KEY (day, currency)
) STRICT, WITHOUT ROWID;

CREATE TABLE intents (
    seq          INTEGER PRIMARY KEY,
    effect       TEXT NOT NULL,
    trigger      TEXT NOT NULL,
    subject      TEXT NOT NULL,
    order_seq    INTEGER REFERENCES orders,
    payment_seq  INTEGER REFERENCES payments CHECK (payment_seq IS NULL OR order_seq IS NULL),
    details      TEXT,
    state        TEXT NOT NULL CHECK (state = 'pending' OR state = 'running' OR state = 'done' OR state = 'failed' OR state = 'unknown' OR state = 'cancelled'),
    attempts     INTEGER NOT NULL DEFAULT 0,
    due_at       INTEGER CHECK (due_at IS NULL OR state = 'pending'),  -- pending without one: waiting for keys or an address
    doubt_at     INTEGER,  -- the last attempt that may have got through
    category     TEXT,
    error        TEXT,
    created_at   INTEGER NOT NULL,
    updated_at   INTEGER NOT NULL
) STRICT;
-- An intent's identity is (effect, subject). Leading with the row it is about keeps these indexes sequential.
CREATE UNIQUE INDEX intents_of_order ON intents (order_seq, effect, subject) WHERE order_seq IS NOT NULL;
CREATE UNIQUE INDEX intents_of_payment ON intents (payment_seq, effect, subject) WHERE payment_seq IS NOT NULL;
CREATE UNIQUE INDEX intents_of_nothing ON intents (effect, subject) WHERE order_seq IS NULL AND payment_seq IS NULL;
CREATE INDEX intents_unfinished ON intents (state, effect, due_at) WHERE state <> 'done';

-- Frozen at the first attempt.
CREATE TABLE payloads (
    intent_seq  INTEGER PRIMARY KEY REFERENCES intents,
    payload     TEXT NOT NULL
) STRICT;

-- Every attempt, and every action of the owner on an intent.
CREATE TABLE attempts (
    intent_seq  INTEGER NOT NULL REFERENCES intents,
    number      INTEGER NOT NULL,
    at          INTEGER NOT NULL,
    outcome     TEXT NOT NULL,
    detail      TEXT NOT NULL,
    PRIMARY KEY (intent_seq, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE licence_keys (
    seq        INTEGER PRIMARY KEY,
    key        TEXT NOT NULL UNIQUE,
    product    TEXT NOT NULL,
    order_seq  INTEGER REFERENCES orders,
    unit       INTEGER CHECK ((unit IS NULL) = (order_seq IS NULL)),
    retired    INTEGER NOT NULL DEFAULT 0  -- handed out by a database that was since replaced
) STRICT;
CREATE UNIQUE INDEX keys_of_order ON licence_keys (order_seq, product, unit) WHERE order_seq IS NOT NULL;
CREATE INDEX keys_free ON licence_keys (product) WHERE order_seq IS NULL AND retired = 0;

-- Paid orders that a pool could not serve, first come first served.
CREATE TABLE key_debts (
    seq        INTEGER PRIMARY KEY,
    order_seq  INTEGER NOT NULL REFERENCES orders,
    product    TEXT NOT NULL,
    UNIQUE (order_seq, product)
) STRICT;

CREATE TABLE frozen_pools (product TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE stock (
    product   TEXT PRIMARY KEY,
    quantity  INTEGER NOT NULL  -- negative when oversold
) STRICT, WITHOUT ROWID;

CREATE TABLE downloads (
    order_seq   INTEGER NOT NULL REFERENCES orders,
    product     TEXT NOT NULL,
    used        INTEGER NOT NULL,
    last_at     INTEGER,
    renewed_at  INTEGER,
    PRIMARY KEY (order_seq, product)
) STRICT, WITHOUT ROWID;

CREATE TABLE notices (
    seq        INTEGER PRIMARY KEY,
    kind       TEXT NOT NULL,
    subject    TEXT NOT NULL,
    message    TEXT NOT NULL,
    order_seq  INTEGER REFERENCES orders,
    opened_at  INTEGER NOT NULL,
    alert_at   INTEGER,
    closed_at  INTEGER CHECK (closed_at IS NULL OR alert_at IS NULL)
) STRICT;
CREATE UNIQUE INDEX notices_open ON notices (kind, subject) WHERE closed_at IS NULL;
CREATE INDEX notices_to_alert ON notices (alert_at) WHERE alert_at IS NOT NULL;
