-- Each query counts the rows that break the rule named above it. `doctor` and every test run them all.

-- a paid order has a good payment
SELECT count(*) FROM orders o WHERE state = 'paid' AND NOT EXISTS (
    SELECT 1 FROM payments p WHERE p.order_seq = o.seq AND p.id = o.paid_by AND p.state = 'settled' AND p.spent
        AND (p.standing ->> 'passed' OR p.standing ->> 'accepted'));

-- an order with a good payment is paid
SELECT count(*) FROM payments p JOIN orders o ON o.seq = p.order_seq
WHERE p.state = 'settled' AND o.state <> 'paid' AND (p.standing ->> 'passed' OR p.standing ->> 'accepted');

-- a settled payment has paid an order, is in front of the owner or was dismissed
SELECT count(*) FROM payments WHERE state = 'settled' AND review IS NULL
    AND standing ->> 'passed' IS NULL AND standing ->> 'accepted' IS NULL AND standing ->> 'dismissed' IS NULL;

-- only an order that was paid has delivery intents
SELECT count(*) FROM intents i JOIN orders o ON o.seq = i.order_seq WHERE i.trigger = 'order.paid' AND o.paid_at IS NULL;

-- a revoked order has no delivery waiting
SELECT count(*) FROM intents i JOIN orders o ON o.seq = i.order_seq
WHERE i.trigger = 'order.paid' AND o.state = 'revoked' AND (i.state = 'pending' OR i.state = 'failed');

-- the ledger holds every entry that was booked
SELECT count(*) FROM payments p
WHERE coalesce(p.standing ->> '$.booked.entries', 0) <> (SELECT count(*) FROM ledger WHERE payment_seq = p.seq);

-- licence keys belong to orders that were paid, one per unit
SELECT count(*) FROM licence_keys k JOIN orders o ON o.seq = k.order_seq WHERE o.paid_at IS NULL OR NOT EXISTS (
    SELECT 1 FROM json_each(o.items) WHERE value ->> 'product' = k.product AND value ->> 'quantity' >= k.unit);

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
SELECT (SELECT count(*) FROM pragma_foreign_key_check) + count(*) FROM events
WHERE payment_seq IS NOT NULL AND payment_seq NOT IN (SELECT seq FROM payments);

-- the file is sound
SELECT count(*) FROM pragma_quick_check WHERE quick_check <> 'ok';
