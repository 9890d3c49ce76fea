-- Holds: granting, repeating and releasing them, and the queue for locks.
-- A function that changes one is called with the fleet's row locked.

-- A sequence would repeat itself after a fail-over that lost commits. The time does not.
CREATE OR REPLACE FUNCTION unstuck.grant_hold(me text, hold_name text, asked jsonb, f unstuck.fleet) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    granted bigint;
BEGIN
    UPDATE fleet SET token = greatest(token + 1, (extract(epoch FROM f.at) * 1000000)::bigint)
    RETURNING token INTO granted;
    INSERT INTO holds VALUES (
        hold_name, me, (asked ->> 'ask')::bigint, granted, (asked ->> 'takeover_ms')::bigint, asked -> 'holder', f.at, false);
    RETURN granted;
END $$;

CREATE OR REPLACE FUNCTION unstuck.note_conflict(hold_name text, given text, message text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM unstuck.conflicts WHERE at < unstuck.wall() - interval '30 days';
    INSERT INTO unstuck.conflicts VALUES (hold_name, given, message, unstuck.wall()) ON CONFLICT DO NOTHING;
$$;

-- Releases what the box no longer lists. A grant that it still asks for stays, since the answer may have been lost.
CREATE OR REPLACE FUNCTION unstuck.release_unlisted(me text, asks jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    tokens bigint[] := ARRAY(SELECT (h ->> 'token')::bigint FROM jsonb_array_elements(asks -> 'holds') h);
    asked bigint[] := ARRAY(
        SELECT (a ->> 'ask')::bigint FROM jsonb_array_elements((asks -> 'locks') || (asks -> 'slots')) a);
BEGIN
    IF asks -> 'withdrawn' <> '[]' THEN
        PERFORM return_slots(me, asks -> 'withdrawn');
    END IF;
    DELETE FROM holds WHERE box = me AND token <> ALL (tokens) AND (is_confirmed OR ask <> ALL (asked))
        AND (granted_at < (asks ->> 'keeps_before')::timestamptz) IS NOT TRUE;
    DELETE FROM revoked WHERE box = me AND token <> ALL (tokens);
    DELETE FROM waits WHERE box = me AND ask <> ALL (asked);
END $$;

-- Stores a hold that the box lists, which a fail-over may have lost. Of two claims to it, the higher token stands.
CREATE OR REPLACE FUNCTION unstuck.repeat_hold(me text, listed jsonb, f unstuck.fleet) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    mine holds := ROW(
        listed ->> 'name', me, (listed ->> 'ask')::bigint, (listed ->> 'token')::bigint,
        (listed ->> 'takeover_ms')::bigint, listed -> 'holder', f.at, true);
    stored holds;
    lost_by text;
BEGIN
    -- Tokens only rise, so a huge one would make every later grant overflow.
    IF mine.token > greatest(f.token, extract(epoch FROM f.at + interval '1 year') * 1000000) THEN
        RAISE 'token % is more than a year ahead of the server''s clock', mine.token;
    END IF;
    SELECT * INTO stored FROM holds WHERE name = mine.name;
    SELECT cause INTO lost_by FROM revoked WHERE box = me AND token = mine.token;
    -- With the same token it is the same hold, of a box that has changed its name or of a copy of that box.
    IF lost_by IS NULL AND (stored.token > mine.token OR stored.token = mine.token AND stored.box <> me
        AND NOT (
            SELECT former.is_stopped OR (former.secret_hash, former.boot) = (own.secret_hash, own.boot)
            FROM boxes former, boxes own WHERE former.name = stored.box AND own.name = me))
    THEN
        lost_by := 'conflict';
        INSERT INTO revoked VALUES (me, mine.token, mine.name, lost_by);
    END IF;
    IF lost_by = 'conflict' THEN
        PERFORM note_conflict(mine.name, mine.token::text, format(
            'box %s held it with token %s while %s had it too',
            me, mine.token, coalesce('box ' || stored.box, 'another box')));
    END IF;
    IF lost_by IS NOT NULL THEN
        RETURN;
    END IF;

    IF stored.token = mine.token THEN
        mine.granted_at := stored.granted_at;
    ELSE
        -- That box may have released it in a commit that was lost, so it is a conflict only if it lists it again.
        INSERT INTO revoked SELECT stored.box, stored.token, stored.name, 'conflict' WHERE stored.box <> me
        ON CONFLICT DO NOTHING;
        UPDATE fleet SET token = greatest(token, mine.token);
    END IF;
    IF stored IS DISTINCT FROM mine THEN
        DELETE FROM holds WHERE name = mine.name;
        INSERT INTO holds SELECT mine.*;
    END IF;
END $$;

-- The waits that count. Those of a box that can't take an answer are passed over.
CREATE OR REPLACE FUNCTION unstuck.live_waits(f unstuck.fleet) RETURNS SETOF unstuck.waits LANGUAGE sql STABLE AS $$
    SELECT w.* FROM unstuck.waits w JOIN unstuck.boxes b ON b.name = w.box
    WHERE NOT b.is_stopped AND NOT unstuck.is_silent(b.seen_ms, f)
$$;

CREATE OR REPLACE FUNCTION unstuck.describe_hold(h unstuck.holds, f unstuck.fleet, is_idle boolean) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    seen bigint;
    silent boolean;
    here bigint;
    elsewhere bigint;
BEGIN
    IF h.name IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT seen_ms INTO seen FROM boxes WHERE name = h.box;
    silent := is_idle OR is_silent(seen, f);
    SELECT count(*) FILTER (WHERE box = h.box), count(*) FILTER (WHERE box <> h.box) INTO here, elsewhere
    FROM live_waits(f) WHERE h.name = ANY (names);
    RETURN jsonb_build_object(
        'name', h.name, 'box', h.box, 'ask', h.ask, 'token', h.token, 'holder', h.holder,
        'age_ms', greatest(ms(f.at - h.granted_at), 0), 'is_silent', silent,
        'takeover_in_ms', CASE WHEN silent THEN takeover_in(h.takeover_ms, seen, f) END,
        'waiters_here', here, 'waiters_elsewhere', elsewhere);
END $$;

-- Grants all the locks of one ask, or queues it. Returns what is in its way, or null once it has them.
CREATE OR REPLACE FUNCTION unstuck.ask_for_locks(me text, asked jsonb, f unstuck.fleet) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    ask_id bigint := asked ->> 'ask';
    wanted text[] := ARRAY(SELECT jsonb_array_elements_text(asked -> 'names'));
    granted bigint;
    place bigint;
    in_the_way holds;
    one text;
BEGIN
    SELECT count(*) INTO granted FROM holds WHERE box = me AND ask = ask_id AND name = ANY (wanted);
    IF granted = cardinality(wanted) THEN
        RETURN NULL;
    ELSIF granted > 0 THEN
        DELETE FROM holds WHERE box = me AND ask = ask_id;
    END IF;

    SELECT id INTO place FROM waits WHERE box = me AND ask = ask_id;
    SELECT * INTO in_the_way FROM holds WHERE name = ANY (wanted) ORDER BY name LIMIT 1;
    IF in_the_way.name IS NOT NULL OR f.awake_ms < f.quiet_until
        OR EXISTS (SELECT FROM live_waits(f) WHERE names && wanted AND (place IS NULL OR id < place))
    THEN
        IF (asked ->> 'is_try')::boolean THEN
            DELETE FROM waits WHERE box = me AND ask = ask_id;
        ELSIF place IS NULL THEN
            INSERT INTO waits (box, ask, names) VALUES (me, ask_id, wanted);
        END IF;
        RETURN jsonb_build_object('ask', ask_id, 'behind', describe_hold(in_the_way, f, false));
    END IF;

    IF place IS NOT NULL THEN
        DELETE FROM waits WHERE box = me AND ask = ask_id;
    END IF;
    FOREACH one IN ARRAY wanted LOOP
        PERFORM grant_hold(me, one, asked, f);
    END LOOP;
    RETURN NULL;
END $$;
