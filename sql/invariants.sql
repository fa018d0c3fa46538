-- Each query counts the rows that break the rule named above it. `doctor` and every test run them all.

-- a paid order has a good payment, or needed none
SELECT count(*) FROM orders o WHERE state = 'paid' AND basis IS NULL AND NOT EXISTS (
    SELECT 1 FROM payments p WHERE p.order_seq = o.seq AND p.id = o.paid_by AND p.state = 'settled' AND p.spent
        AND (p.assessment ->> 'passed' OR p.assessment ->> 'accepted'));

-- an order with a good payment is paid
SELECT count(*) FROM payments p JOIN orders o ON o.seq = p.order_seq
WHERE p.state = 'settled' AND o.state <> 'paid' AND (p.assessment ->> 'passed' OR p.assessment ->> 'accepted');

-- a settled payment has paid an order, is in front of the owner, or was dismissed or ignored
SELECT count(*) FROM payments WHERE state = 'settled' AND review IS NULL
    AND assessment ->> 'passed' IS NULL AND assessment ->> 'accepted' IS NULL AND assessment ->> 'dismissed' IS NULL
    AND assessment ->> 'ignored' IS NULL AND assessment ->> 'is_part' IS NULL;

-- only an order that was paid has delivery intents
SELECT count(*) FROM intents i JOIN orders o ON o.seq = i.order_seq WHERE i.trigger = 'order.paid' AND o.paid_at IS NULL;

-- a revoked order has no delivery waiting
SELECT count(*) FROM intents i JOIN orders o ON o.seq = i.order_seq
WHERE i.trigger IN ('order.paid', 'order.restored') AND o.state = 'revoked' AND (i.state = 'pending' OR i.state = 'failed');

-- only a paid order is withheld, and only its intents and renewals wait for a refund
SELECT (SELECT count(*) FROM withheld_orders JOIN orders ON seq = order_seq WHERE state <> 'paid')
     + (SELECT count(*) FROM intents WHERE reason = 'waiting_for_refund' AND trigger <> 'order.renewed' AND order_seq NOT IN withheld_orders);

-- an intent that waits its turn has another to wait for
SELECT count(*) FROM intents i WHERE state <> 'done' AND state = 'pending' AND reason = 'waiting_for_earlier' AND NOT EXISTS (
    SELECT 1 FROM intents other WHERE other.order_seq = i.order_seq AND other.lane = i.lane
        AND (other.state = 'running' OR (other.seq < i.seq AND other.state IN ('pending', 'unknown'))));

-- an intent about a payment belongs to that payment's order
SELECT count(*) FROM intents i JOIN payments p ON p.seq = i.payment_seq WHERE i.order_seq IS NOT p.order_seq;

-- an order that was paid has an entitlement for each item, and no other order has any
SELECT count(*) FROM orders o
WHERE iif(paid_at IS NULL, 0, json_array_length(items)) <> (SELECT count(*) FROM entitlements WHERE order_seq = o.seq AND quantity > 0);

-- an entitlement is revoked exactly when its order is
SELECT count(*) FROM entitlements e JOIN orders o ON o.seq = e.order_seq WHERE (e.revoked_at IS NULL) <> (o.state = 'paid');

-- the ledger holds every entry that was booked
SELECT count(*) FROM payments p
WHERE coalesce(p.assessment ->> '$.booked.entries', 0) <> (SELECT count(*) FROM ledger WHERE payment_seq = p.seq);

-- a sold licence key belongs to one unit of an entitlement
SELECT count(*) FROM licence_keys k WHERE order_seq IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM entitlements e WHERE e.order_seq = k.order_seq AND e.product = k.product AND (k.unit <= e.quantity - e.keys_owed OR e.keys_owed = 0));

-- access that ends has had its end announced, or will
SELECT count(*) FROM orders o WHERE ends_at IS NOT NULL AND state = 'paid' AND NOT is_end_announced AND announce_end_at IS NULL
    AND NOT EXISTS (SELECT 1 FROM subscriptions WHERE order_seq = o.seq AND check_at IS NOT NULL);

-- a subscription's entitlements end when its order does
SELECT count(*) FROM subscriptions s JOIN orders o ON o.seq = s.order_seq JOIN entitlements e ON e.order_seq = o.seq
WHERE e.ends_at IS NOT o.ends_at;

-- stock is reserved only for an unpaid order that has a checkout, or whose payment is in doubt
SELECT count(*) FROM reservations r JOIN orders o ON o.seq = r.order_seq
WHERE o.paid_at IS NOT NULL OR (r.order_seq NOT IN (SELECT order_seq FROM checkouts)
  AND NOT EXISTS (SELECT 1 FROM payments p WHERE p.order_seq = o.seq AND p.review = 'after_restore'));

-- an unfinished event still has its body
SELECT count(*) FROM events WHERE state <> 'done' AND state <> 'ignored' AND seq NOT IN (SELECT event_seq FROM bodies);

-- the running totals agree with the tables
SELECT count(*) FROM (
    SELECT name FROM (
        SELECT 'orders.' || state AS name, count(*) AS total FROM orders GROUP BY state
        UNION ALL SELECT 'payments.' || state, count(*) FROM payments GROUP BY state
        UNION ALL SELECT 'events.' || state, count(*) FROM events GROUP BY state
        UNION ALL SELECT 'intents.' || state, count(*) FROM intents GROUP BY state
        UNION ALL SELECT 'deliveries', coalesce(sum(deliveries), 0) FROM events
        UNION ALL SELECT name, -total FROM counts WHERE name = 'deliveries' OR instr(name, '.')
    ) GROUP BY name HAVING sum(total) <> 0);

-- every reference points at a row
SELECT (SELECT count(*) FROM pragma_foreign_key_check)
    + (SELECT count(*) FROM payments WHERE source_seq NOT IN (SELECT seq FROM sources))
    + (SELECT count(*) FROM events WHERE source_seq NOT IN (SELECT seq FROM sources)
        OR (payment_seq IS NOT NULL AND payment_seq NOT IN (SELECT seq FROM payments)));

-- the file is sound
SELECT count(*) FROM pragma_quick_check WHERE quick_check <> 'ok';
