-- Records what was sold, gives sources an identity apart from their names, ties intents to their orders,
-- and keeps track of what an older copy puts in doubt.
-- The runner turns foreign keys off, so that tables can be rebuilt, and checks them before it commits.

-- ## Sources

CREATE TABLE new_sources (
    seq            INTEGER PRIMARY KEY,
    provider       TEXT NOT NULL,
    name           TEXT NOT NULL,  -- its latest in the configuration
    former_names   TEXT NOT NULL DEFAULT '[]',
    account        TEXT,
    credentials    TEXT NOT NULL DEFAULT '[]',  -- fingerprints, to know it by after a rename
    is_configured  INTEGER NOT NULL,
    since          INTEGER NOT NULL,
    is_start_checked  INTEGER NOT NULL DEFAULT 0,  -- `since` has been compared with the provider's clock
    has_checkouts  INTEGER NOT NULL DEFAULT 0,
    doubted_until  INTEGER,  -- the end of the last gap that polling has closed, for what polling cannot find
    restored_until INTEGER,  -- the same for a restore
    earlier_restore_until  INTEGER,  -- what that goes back to if the last restore was only a move
    catch_up_from  INTEGER,  -- where the source that it may have replaced had got to
    filters        TEXT NOT NULL DEFAULT '',  -- the settings that decide which events are read
    filters_since  INTEGER,  -- how far polling had got when those last changed
    polled_to      INTEGER,  -- start of the last poll that finished, by the provider's clock
    swept_at       INTEGER,  -- when the last sweep began; null calls for a whole one at once
    sweep_before   INTEGER,  -- how far back a sweep that is under way has got
    clock_lead     INTEGER NOT NULL DEFAULT 0,  -- of the provider's clock over ours, at that poll
    watch_from     INTEGER   -- creation time of the oldest payment that may still change unannounced
) STRICT;
INSERT INTO new_sources (provider, name, account, is_configured, since, filters, polled_to, swept_at, watch_from)
SELECT substr(identity, 1, instr(identity, ':') - 1), name, iif(identity GLOB 'btcpay:*', substr(identity, 8), NULL),
       1, since, settings, polled_to, swept_at, watch_from
FROM sources JOIN accounts USING (identity) ORDER BY since DESC, name;

-- An event's source is the one that has its name now.
CREATE TEMP TABLE named_sources AS SELECT name, seq FROM new_sources;
UPDATE counts SET name = 'last event of source ' || named.seq
FROM named_sources named WHERE counts.name = 'last event of ' || named.name;

-- A name that passed from one provider to another was two sources.
INSERT INTO new_sources (provider, name, is_configured, since)
SELECT provider, source, 0, min(first_seen_at) FROM payments
WHERE (provider, source) NOT IN (SELECT provider, name FROM new_sources) GROUP BY provider, source;

-- When each store or account that has an id was first configured.
CREATE TABLE new_accounts (
    provider  TEXT NOT NULL,
    account   TEXT NOT NULL,
    since     INTEGER NOT NULL,
    PRIMARY KEY (provider, account)
) STRICT, WITHOUT ROWID;
INSERT INTO new_accounts SELECT 'btcpay', substr(identity, 8), since FROM accounts WHERE identity GLOB 'btcpay:*';

DROP TABLE sources;
DROP TABLE accounts;
ALTER TABLE new_sources RENAME TO sources;
ALTER TABLE new_accounts RENAME TO accounts;

-- ## Payments

CREATE TABLE new_payments (
    seq            INTEGER PRIMARY KEY,
    id             TEXT NOT NULL,
    provider       TEXT NOT NULL,
    source_seq     INTEGER NOT NULL,  -- no foreign key, as for events.payment_seq; see invariants.sql
    state          TEXT NOT NULL CHECK (state = 'pending' OR state = 'processing' OR state = 'settled' OR state = 'failed' OR state = 'reversed'),
    order_seq      INTEGER REFERENCES orders,
    spent          INTEGER NOT NULL CHECK (NOT spent OR order_seq IS NOT NULL),
    review         TEXT,
    note           TEXT,
    alert_at       INTEGER CHECK (alert_at IS NULL OR review IS NOT NULL),
    facts          TEXT NOT NULL,
    assessment     TEXT NOT NULL,
    first_seen_at  INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL,
    -- Copied from `facts`, to be found by.
    open_claim     TEXT,
    checkout_id    TEXT,  -- unless it is the payment's own id
    email          TEXT COLLATE NOCASE,
    subscription   TEXT,
    UNIQUE (id, provider)
) STRICT;
INSERT INTO new_payments
SELECT p.seq, id, p.provider, (SELECT seq FROM sources s WHERE s.provider = p.provider AND s.name = p.source),
       state, order_seq, spent, review, note, alert_at,
       iif(p.provider = 'btcpay', json_remove(json_set(facts, '$.checkout_id', id), '$.paid_at'), facts),
       standing, first_seen_at, updated_at, open_claim, nullif(checkout_id, id), email, NULL
FROM payments p;
DROP TABLE payments;
ALTER TABLE new_payments RENAME TO payments;
CREATE INDEX payments_by_order ON payments (order_seq) WHERE order_seq IS NOT NULL;
CREATE INDEX payments_by_state ON payments (state) WHERE state <> 'settled';
CREATE INDEX payments_in_review ON payments (seq) WHERE review IS NOT NULL;
CREATE INDEX payments_held_in_doubt ON payments (seq) WHERE review IS NOT NULL AND assessment ->> 'doubt' IN ('files', 'gap');
CREATE INDEX payments_to_alert ON payments (alert_at) WHERE alert_at IS NOT NULL;
CREATE INDEX payments_by_claim ON payments (open_claim) WHERE open_claim IS NOT NULL;
CREATE INDEX payments_by_checkout ON payments (checkout_id) WHERE checkout_id IS NOT NULL;
CREATE INDEX payments_by_subscription ON payments (subscription) WHERE subscription IS NOT NULL;
CREATE INDEX payments_by_email ON payments (email) WHERE email IS NOT NULL;

UPDATE sources SET has_checkouts = 1 WHERE seq IN (SELECT source_seq FROM payments WHERE checkout_id IS NOT NULL);

-- Checkouts whose events were set aside as another shop's. An order may yet list one.
CREATE TABLE foreign_checkouts (
    checkout_id  TEXT PRIMARY KEY,
    payment_id   TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Format 1 misdated some refunds and their sales, and left out disputes of sales that it had not heard of.
CREATE TABLE payments_to_rebook (payment_seq INTEGER PRIMARY KEY) STRICT;
INSERT INTO payments_to_rebook SELECT seq FROM payments
WHERE facts ->> 'refunds' IS NOT NULL OR facts ->> 'refund_totals' IS NOT NULL OR facts ->> 'disputes' IS NOT NULL;
CREATE INDEX ledger_by_time ON ledger (at);

ALTER TABLE decisions ADD COLUMN by_owner INTEGER NOT NULL DEFAULT 0;
UPDATE decisions SET by_owner = 1 WHERE cause GLOB 'you*';

-- ## The inbox

CREATE TABLE new_events (
    seq           INTEGER PRIMARY KEY,
    event_id      TEXT NOT NULL,
    source_seq    INTEGER NOT NULL,
    type          TEXT NOT NULL,
    state         TEXT NOT NULL CHECK (state = 'pending' OR state = 'done' OR state = 'ignored' OR state = 'invalid' OR state = 'failed'),
    subject       TEXT,  -- events with one subject share one lookup
    payment_seq   INTEGER,  -- no foreign key: setting one would copy the pages it touches; see invariants.sql
    deliveries    INTEGER NOT NULL,  -- 0 when only polling has seen it
    attempts      INTEGER NOT NULL DEFAULT 0,
    due_at        INTEGER CHECK (state <> 'pending' OR due_at IS NOT NULL),
    reason        TEXT,
    error         TEXT,
    received_at   INTEGER NOT NULL,
    delivered_at  INTEGER NOT NULL,
    UNIQUE (event_id, source_seq)
) STRICT;
INSERT INTO new_events
SELECT seq, event_id, (SELECT seq FROM named_sources WHERE name = source), type, state, subject, payment_seq,
       deliveries, attempts, due_at, category, error, received_at, delivered_at
FROM events;
DROP TABLE events;
DROP TABLE named_sources;
ALTER TABLE new_events RENAME TO events;
CREATE INDEX events_by_payment ON events (payment_seq) WHERE payment_seq IS NOT NULL;
CREATE INDEX events_by_state ON events (state) WHERE state <> 'done';
CREATE INDEX events_due ON events (source_seq, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX events_by_subject ON events (subject) WHERE state <> 'done';
CREATE INDEX events_by_setting ON events (source_seq) WHERE reason = 'setting';

ALTER TABLE bodies ADD COLUMN is_compressed INTEGER NOT NULL DEFAULT 0;  -- with Zstandard

-- ## Intents

CREATE TABLE new_intents (
    seq          INTEGER PRIMARY KEY,
    lane         TEXT NOT NULL,  -- the effect's name, or 'refund:' and the provider's
    trigger      TEXT,  -- null for a refund
    subject      TEXT NOT NULL,
    order_seq    INTEGER REFERENCES orders,  -- that of its payment, if it is about one
    payment_seq  INTEGER REFERENCES payments,
    details      TEXT CHECK (trigger IS NOT NULL OR details IS NOT NULL),
    state        TEXT NOT NULL CHECK (state = 'pending' OR state = 'running' OR state = 'done' OR state = 'failed' OR state = 'unknown' OR state = 'cancelled'),
    -- What it waits for, how it failed, or who cancelled it.
    reason       TEXT CHECK (reason IS NOT NULL OR due_at IS NOT NULL OR state = 'running' OR state = 'done'),
    error        TEXT,
    due_at       INTEGER CHECK (due_at IS NULL OR state = 'pending'),
    attempts     INTEGER NOT NULL DEFAULT 0,
    doubt_at     INTEGER,  -- the last attempt that may have got through
    retried_at   INTEGER,  -- the owner's last retry
    created_at   INTEGER NOT NULL,
    updated_at   INTEGER NOT NULL
) STRICT;
INSERT INTO new_intents
SELECT seq, effect, nullif(trigger, 'refund.requested'), subject,
       coalesce(order_seq, (SELECT order_seq FROM payments WHERE seq = payment_seq)), payment_seq, details, state,
       CASE WHEN state = 'running' OR state = 'done' THEN NULL
            WHEN category = 'revoked' AND trigger = 'order.revoked' THEN 'order_restored'
            ELSE category END,
       iif(category IN ('unreachable', 'busy', 'refused', 'uncertain', 'configuration') AND state <> 'running', error, NULL),
       due_at, attempts, doubt_at, NULL, created_at, updated_at
FROM intents;
DROP TABLE intents;
ALTER TABLE new_intents RENAME TO intents;
-- An intent's identity is (lane, subject). Leading with the row it is about keeps these indexes sequential.
CREATE UNIQUE INDEX intents_of_order ON intents (order_seq, lane, subject) WHERE order_seq IS NOT NULL;
CREATE UNIQUE INDEX intents_of_payment ON intents (payment_seq, lane, subject) WHERE payment_seq IS NOT NULL;
CREATE UNIQUE INDEX intents_of_nothing ON intents (lane, subject) WHERE order_seq IS NULL AND payment_seq IS NULL;
CREATE INDEX intents_unfinished ON intents (state, lane, due_at) WHERE state <> 'done';
CREATE INDEX intents_to_do ON intents (seq) WHERE reason = 'to_do';
CREATE INDEX attempts_to_prune ON attempts (intent_seq) WHERE detail <> '';

-- The refunds that the owner marked done still count against what can be refunded.
UPDATE payments SET assessment = json_set(assessment, '$.refunds_by_hand', json(amounts))
FROM (SELECT payment_seq, json_group_array(json_array(details ->> '$.money.amount', created_at)) AS amounts FROM intents
      WHERE trigger IS NULL AND state = 'done'
        AND (SELECT outcome FROM attempts WHERE intent_seq = intents.seq ORDER BY number DESC) = 'owner'
      GROUP BY payment_seq)
WHERE seq = payment_seq;

-- Failures since each lane's last success.
CREATE TABLE failing_lanes (
    lane      TEXT PRIMARY KEY,
    failures  INTEGER NOT NULL,
    probes    INTEGER NOT NULL,
    spent_probes  INTEGER NOT NULL,
    probe_at  INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE alert_paces (
    lane     TEXT NOT NULL,
    trigger  TEXT NOT NULL,
    sent     INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    PRIMARY KEY (lane, trigger)
) STRICT, WITHOUT ROWID;

CREATE INDEX notices_by_subject ON notices (kind, subject);

-- ## Orders, keys and search

CREATE TABLE new_orders (
    seq               INTEGER PRIMARY KEY,
    id                TEXT NOT NULL UNIQUE,
    registered        INTEGER NOT NULL,
    state             TEXT NOT NULL CHECK (state = 'open' OR state = 'processing' OR state = 'held' OR state = 'paid' OR state = 'revoked' OR state = 'cancelled'),
    amount            TEXT NOT NULL,
    currency          TEXT NOT NULL,
    email             TEXT COLLATE NOCASE,
    items             TEXT NOT NULL,
    metadata          TEXT,
    paid_by           TEXT,
    paid_at           INTEGER,
    revocations       INTEGER NOT NULL DEFAULT 0,
    forgotten         INTEGER NOT NULL DEFAULT 0,
    created_at        INTEGER NOT NULL,
    corrected_email   TEXT,  -- the address of the last resend
    is_collected      INTEGER NOT NULL DEFAULT 0,  -- a buyer with no address has seen its page
    buyer             TEXT,  -- what its buy page was told
    is_from_buy_page  INTEGER NOT NULL DEFAULT 0,
    has_checkout      INTEGER NOT NULL DEFAULT 0,
    expires_at        INTEGER,
    cancelled_at      INTEGER,
    basis             TEXT,  -- why it needed no payment
    valid_until       INTEGER,
    ends_at           INTEGER,  -- after any grace
    is_end_announced  INTEGER NOT NULL DEFAULT 0,
    endings           INTEGER NOT NULL DEFAULT 0,
    has_changed_plan  INTEGER NOT NULL DEFAULT 0,
    has_changed_product  INTEGER NOT NULL DEFAULT 0,
    announce_end_at   INTEGER,  -- null while its provider is still to be asked
    CHECK (state <> 'paid' OR ((paid_by IS NOT NULL OR basis IS NOT NULL) AND paid_at IS NOT NULL))
) STRICT;
INSERT INTO new_orders (seq, id, registered, state, amount, currency, email, items, metadata, paid_by, paid_at, revocations, forgotten, created_at)
SELECT * FROM orders;
DROP TABLE orders;
ALTER TABLE new_orders RENAME TO orders;
CREATE INDEX orders_by_state ON orders (state) WHERE state <> 'paid';
CREATE INDEX orders_by_email ON orders (email) WHERE email IS NOT NULL;
CREATE INDEX orders_by_corrected_email ON orders (corrected_email COLLATE NOCASE) WHERE corrected_email IS NOT NULL;
CREATE INDEX orders_to_end ON orders (announce_end_at) WHERE announce_end_at IS NOT NULL;
CREATE INDEX orders_by_end ON orders (ends_at) WHERE ends_at IS NOT NULL;

CREATE INDEX orders_to_expire ON orders (expires_at) WHERE expires_at IS NOT NULL AND state = 'open';
CREATE INDEX orders_abandoned ON orders (cancelled_at) WHERE state = 'cancelled' AND is_from_buy_page AND NOT forgotten;

-- Each order's checkout of our own making, for as long as it may be paid.
CREATE TABLE checkouts (
    order_seq        INTEGER PRIMARY KEY REFERENCES orders,
    source_seq       INTEGER NOT NULL REFERENCES sources,
    started_at       INTEGER NOT NULL,
    id               TEXT,  -- null while it is being created
    url              TEXT,
    is_subscription  INTEGER NOT NULL,
    expires_at       INTEGER NOT NULL,
    check_at         INTEGER NOT NULL,
    visitor          TEXT   -- a fingerprint of who opened it from a buy page
) STRICT;
CREATE INDEX checkouts_to_check ON checkouts (check_at);

CREATE TABLE reservations (
    order_seq  INTEGER NOT NULL REFERENCES orders,
    product    TEXT NOT NULL,
    quantity   INTEGER NOT NULL,
    PRIMARY KEY (order_seq, product)
) STRICT, WITHOUT ROWID;

CREATE TABLE subscriptions (
    id               TEXT NOT NULL,
    provider         TEXT NOT NULL,
    source_seq       INTEGER NOT NULL REFERENCES sources,
    order_seq        INTEGER UNIQUE REFERENCES orders,
    snapshot         TEXT NOT NULL,
    checked_at       INTEGER NOT NULL,
    check_at         INTEGER,
    announced_ends   TEXT NOT NULL,
    PRIMARY KEY (id, provider)
) STRICT;
CREATE INDEX subscriptions_to_check ON subscriptions (source_seq, check_at) WHERE check_at IS NOT NULL;

ALTER TABLE licence_keys ADD COLUMN disabled INTEGER NOT NULL DEFAULT 0;
CREATE TABLE activations (
    key_seq  INTEGER NOT NULL REFERENCES licence_keys,
    machine  TEXT NOT NULL,
    name     TEXT,
    at       INTEGER NOT NULL,
    PRIMARY KEY (key_seq, machine)
) STRICT, WITHOUT ROWID;

-- A key as `typed_key` folds it. Null for a generated key, which can be put back into its own form.
ALTER TABLE licence_keys ADD COLUMN folded TEXT;
UPDATE licence_keys SET folded = typed_key(key);
CREATE INDEX keys_as_typed ON licence_keys (folded) WHERE folded IS NOT NULL AND (order_seq IS NOT NULL OR retired);

-- What a generated key may have been in a lost database, which knew its product by another name.
CREATE TABLE key_aliases (alias TEXT PRIMARY KEY, key_seq INTEGER NOT NULL REFERENCES licence_keys) STRICT, WITHOUT ROWID;

-- Names, and whatever else the tables' own indexes cannot find. One of the two row numbers is 0.
CREATE TABLE search_terms (
    term         TEXT NOT NULL,
    order_seq    INTEGER NOT NULL,
    payment_seq  INTEGER NOT NULL,
    PRIMARY KEY (term, order_seq, payment_seq)
) STRICT, WITHOUT ROWID;
INSERT OR IGNORE INTO search_terms
SELECT search_term(id), seq, 0 FROM orders WHERE registered AND search_term(id) <> id
UNION ALL SELECT search_term(email), seq, 0 FROM orders WHERE email GLOB '*[^ -~]*'
UNION ALL SELECT search_term(email), 0, seq FROM payments WHERE email GLOB '*[^ -~]*'
UNION ALL SELECT search_term(facts ->> '$.buyer[1].name'), 0, seq FROM payments WHERE facts ->> '$.buyer[1].name' IS NOT NULL
UNION ALL SELECT search_term(last_word(facts ->> '$.buyer[1].name')), 0, seq FROM payments WHERE facts ->> '$.buyer[1].name' IS NOT NULL;
CREATE INDEX search_terms_by_row ON search_terms (order_seq, payment_seq);  -- for erasing a buyer

-- ## Older copies

CREATE TABLE doubts (
    source_seq  INTEGER NOT NULL,
    sign        TEXT NOT NULL,
    noticed_at  INTEGER NOT NULL,
    until       INTEGER,  -- the same moment by the provider's clock
    is_polled   INTEGER NOT NULL DEFAULT 0,
    has_served  INTEGER NOT NULL DEFAULT 0,  -- a server has run since
    PRIMARY KEY (source_seq, sign)
) STRICT, WITHOUT ROWID;
INSERT INTO doubts (source_seq, sign, noticed_at, until)
SELECT seq, 'files', restored_at, restored_at FROM sources, installation WHERE restored_at IS NOT NULL;
UPDATE payments SET assessment = json_set(assessment, '$.doubt', 'files')
WHERE NOT spent AND facts ->> 'created' < (SELECT restored_at FROM installation);
ALTER TABLE installation DROP COLUMN restored_at;
ALTER TABLE installation ADD COLUMN alive_at INTEGER;  -- when paidonce was last known to be running
ALTER TABLE installation ADD COLUMN last_event_before_gap INTEGER NOT NULL DEFAULT 0;
ALTER TABLE installation ADD COLUMN last_intent_before_gap INTEGER;  -- NULL unless a gap awaits its answer
ALTER TABLE installation ADD COLUMN is_restore_set_apart INTEGER NOT NULL DEFAULT 0;  -- "deliver again" no longer covers it
ALTER TABLE installation ADD COLUMN was_copy_paused INTEGER NOT NULL DEFAULT 0;
ALTER TABLE frozen_pools ADD COLUMN until TEXT NOT NULL DEFAULT 'until_confirmed';
ALTER TABLE frozen_pools ADD COLUMN seats_in_doubt INTEGER NOT NULL DEFAULT 0;  -- added to subscriptions meanwhile
ALTER TABLE installation ADD COLUMN copy_made_at INTEGER;  -- how far the last restored copy reached

-- Keys that a lost database sold from a pool that we have not been given yet.
CREATE TABLE keys_to_write_off (product TEXT PRIMARY KEY, quantity INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- Orders that were waiting for keys when their pool was frozen. A lost database served these first.
CREATE TABLE waiting_in_copy (product TEXT, order_seq INTEGER, PRIMARY KEY (product, order_seq)) STRICT, WITHOUT ROWID;

-- ## What was sold

-- The most that one period of a product is known to cost.
CREATE TABLE period_prices (product TEXT, currency TEXT, amount TEXT NOT NULL, PRIMARY KEY (product, currency)) STRICT, WITHOUT ROWID;

-- Each product as it last stood in the configuration, so that its buyers keep it when it leaves.
CREATE TABLE products (
    id               TEXT PRIMARY KEY,
    name             TEXT NOT NULL,
    prices           TEXT NOT NULL,
    former_prices    TEXT NOT NULL,  -- for checkouts that were open when the price changed
    keys             TEXT,
    download         TEXT,  -- its files are relative to the configuration's folder, if they are inside it
    term             INTEGER,
    grace            INTEGER,
    activations      INTEGER,
    ship_to          TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- One for each product of each order that was ever paid.
CREATE TABLE entitlements (
    order_seq    INTEGER NOT NULL REFERENCES orders,
    product      TEXT NOT NULL,
    name         TEXT,  -- null while no configuration has shown us the product
    quantity     INTEGER NOT NULL,  -- 0 if its subscription has dropped it
    keys_owed    INTEGER NOT NULL CHECK (keys_owed BETWEEN 0 AND quantity),
    granted_at   INTEGER NOT NULL,
    valid_until  INTEGER,
    ends_at      INTEGER,  -- after any grace
    revoked_at   INTEGER,
    PRIMARY KEY (order_seq, product)
) STRICT, WITHOUT ROWID;
INSERT INTO entitlements (order_seq, product, quantity, keys_owed, granted_at, revoked_at)
SELECT o.seq, item.value ->> 'product', item.value ->> 'quantity', 0, o.paid_at,
       iif(o.state = 'paid', NULL, coalesce((SELECT max(updated_at) FROM payments WHERE order_seq = o.seq), o.paid_at))
FROM orders o, json_each(o.items) item WHERE o.paid_at IS NOT NULL;
UPDATE entitlements SET keys_owed = quantity - (
    SELECT count(*) FROM licence_keys k WHERE k.order_seq = entitlements.order_seq AND k.product = entitlements.product)
WHERE (order_seq, product) IN (SELECT order_seq, product FROM key_debts);
DROP TABLE key_debts;
CREATE INDEX entitlements_by_product ON entitlements (product, granted_at);
CREATE INDEX entitlements_owed_keys ON entitlements (product, granted_at) WHERE keys_owed > 0;
CREATE INDEX entitlements_unnamed ON entitlements (product) WHERE name IS NULL;

-- Paid orders whose money is all on its way back. They get nothing more meanwhile.
CREATE TABLE withheld_orders (order_seq INTEGER PRIMARY KEY REFERENCES orders) STRICT;

ALTER TABLE downloads RENAME COLUMN product TO file;  -- the product for its first file, and product/name for the others
ALTER TABLE downloads RENAME COLUMN used TO used_millionths;
UPDATE downloads SET used_millionths = used_millionths * 1000000;
