-- What a box calls. Each of these, and of those in console.sql, takes one argument: JSON in Base64.

CREATE OR REPLACE FUNCTION unstuck.request(encoded text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    p jsonb := convert_from(decode(encoded, 'base64'), 'UTF8');
    stored integer := (SELECT version FROM fleet);
BEGIN
    IF stored > (p ->> 'schema')::integer THEN
        RAISE 'its schema has version %, and this unstuck knows only version %; upgrade unstuck here', stored, p ->> 'schema';
    ELSIF stored < (p ->> 'schema')::integer THEN
        RAISE 'its schema has the older version %; run `unstuck fleet init` to upgrade it', stored;
    END IF;
    RETURN p;
END $$;

-- Why the caller is not the box of that name, or null if it is.
CREATE OR REPLACE FUNCTION unstuck.refusal(b unstuck.boxes, p jsonb, f unstuck.fleet) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN b.secret_hash <> sha256(convert_to(p ->> 'secret', 'UTF8')) THEN format(
            'another box has the name %s; set box under [fleet], or if that box is gone for good, run `unstuck fleet forget %1$s`',
            b.name)
        WHEN b.boot <> p ->> 'boot' AND unstuck.state_of(b, f, false) = 'up' THEN format(
            'box %s is up with the same secret, so this is a copy of its home, or it has just rebooted; this one is let in once that one is silent',
            b.name)
    END
$$;

-- Stores changed rows. Returns the new rev, or null if earlier rows are lost and the box must start again.
CREATE OR REPLACE FUNCTION unstuck.publish(me text, batch jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    stored published;
BEGIN
    SELECT * INTO stored FROM published WHERE box = me;
    IF stored.edition IS DISTINCT FROM (batch ->> 'edition')::bigint OR stored.rev < (batch ->> 'after')::bigint THEN
        IF (batch ->> 'after')::bigint > 0 THEN
            RETURN NULL;
        END IF;
        DELETE FROM rows WHERE box = me;
        DELETE FROM published WHERE box = me;
        INSERT INTO published VALUES (me, (batch ->> 'edition')::bigint, 0) RETURNING * INTO stored;
    END IF;
    IF batch -> 'rows' <> '[]' THEN
        UPDATE published SET rev = rev + 1 WHERE box = me RETURNING * INTO stored;
        INSERT INTO rows
        SELECT me, key, stored.rev, wall() - age_ms * interval '1 ms', body
        FROM jsonb_to_recordset(batch -> 'rows') AS r (key text, age_ms bigint, body text)
        ON CONFLICT (box, key) DO UPDATE SET (rev, at, body) = (excluded.rev, excluded.at, excluded.body);
    END IF;
    RETURN stored.rev;
END $$;

-- The box lists all that it holds and wants, so a repeat is harmless.
CREATE OR REPLACE FUNCTION unstuck.sync(encoded text) RETURNS jsonb LANGUAGE plpgsql
SECURITY DEFINER SET search_path = unstuck, pg_temp SET timezone = 'UTC' SET lock_timeout = '4s' SET jit = off AS $$
DECLARE
    p jsonb := request(encoded);
    me text := p ->> 'box';
    asks jsonb := p -> 'asks';
    hash bytea := sha256(convert_to(asks::text, 'UTF8'));
    b boxes;
    f fleet;
    item jsonb;
    refused text;
    rev bigint;
    is_beat boolean;
    blocked jsonb := '[]';
    passed jsonb := '[]';
BEGIN
    -- The box's row is always locked before the fleet's.
    SELECT * INTO b FROM boxes WHERE name = me FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        INSERT INTO boxes (name, secret_hash, boot, seen_ms, seen_at)
        VALUES (me, sha256(convert_to(p ->> 'secret', 'UTF8')), p ->> 'boot', 0, wall()) RETURNING * INTO b;
    END IF;
    SELECT * INTO f FROM fleet;
    f := advanced(f);
    refused := refusal(b, p, f);
    IF refused IS NULL AND b.boot = p ->> 'boot' AND (p ->> 'seq')::bigint <= b.seq THEN
        refused := 'a later call of this box has overtaken this one';
    END IF;
    IF refused IS NOT NULL THEN
        -- The clock must run, or the old boot of a fleet's only box would never become silent.
        PERFORM tick(false);
        RETURN jsonb_build_object('refused', refused, 'silent_after_ms', f.silent_after_ms);
    END IF;

    UPDATE boxes SET (boot, seq, seen_ms, seen_at, is_stopped, version, takes_actions, can_alert, asks_hash) = (
        p ->> 'boot', (p ->> 'seq')::bigint, f.awake_ms, f.at, (p ->> 'is_stopping')::boolean, p ->> 'version',
        (p ->> 'takes_actions')::boolean, (p ->> 'can_alert')::boolean, hash)
    WHERE name = me;
    rev := publish(me, p -> 'batch');
    IF p -> 'results' <> '[]' THEN
        UPDATE actions a SET result = r.result FROM jsonb_to_recordset(p -> 'results') AS r (id text, result text)
        WHERE a.id = r.id AND a.box = me;
    END IF;

    is_beat := b.asks_hash IS NOT DISTINCT FROM hash AND asks -> 'locks' = '[]' AND asks -> 'slots' = '[]'
        AND jsonb_array_length(asks -> 'holds') = (SELECT count(*) FROM holds WHERE box = me);
    f := tick(NOT is_beat);
    IF NOT is_beat THEN
        PERFORM release_unlisted(me, asks);
        FOR item IN SELECT jsonb_array_elements(asks -> 'holds') LOOP
            PERFORM repeat_hold(me, item, f);
        END LOOP;
        IF asks -> 'reminders' <> '[]' OR EXISTS (SELECT FROM declarations WHERE box = me) THEN
            PERFORM declare_reminders(me, asks -> 'reminders', f);
        END IF;
        FOR item IN SELECT jsonb_array_elements(asks -> 'slots') LOOP
            passed := passed || jsonb_build_object('ask', item -> 'ask', 'why', ask_for_slot(me, item, f));
        END LOOP;
        FOR item IN SELECT jsonb_array_elements(asks -> 'locks') LOOP
            blocked := blocked || coalesce(ask_for_locks(me, item, f), '[]');
        END LOOP;
    END IF;

    -- Only a grant must survive a crash. The box repeats everything else.
    IF is_beat OR (SELECT token FROM fleet) = f.token THEN
        PERFORM set_config('synchronous_commit', 'off', true);
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    RETURN jsonb_build_object(
        'rev', rev, 'silent_after_ms', f.silent_after_ms, 'alerter', f.alerter, 'trouble', f.trouble,
        'actions', ARRAY(
            SELECT jsonb_build_object('id', id, 'body', body) FROM actions
            WHERE box = me AND result IS NULL AND lapses_at > f.at ORDER BY lapses_at),
        'answer', jsonb_build_object(
            'is_quiet', f.awake_ms < f.quiet_until,
            'blocked', blocked,
            'passed', jsonb_path_query_array(passed, '$[*] ? (@.why != null)'),
            'holds', ARRAY(SELECT describe_hold(h, f, false) FROM holds h WHERE box = me ORDER BY token),
            'revoked', ARRAY(
                SELECT jsonb_build_object('name', name, 'token', token, 'cause', cause) FROM revoked
                WHERE box = me ORDER BY token),
            'reminders', ARRAY(
                SELECT jsonb_build_object(
                    'name', r.name, 'schedule', r.schedule, 'paused', r.paused, 'paused_at', r.paused_at,
                    'last_slot', r.last_slot, 'guard', describe_hold(h, f, false),
                    'has_runner', d.schedule = r.schedule OR EXISTS (
                        SELECT FROM declarations other JOIN boxes its ON its.name = other.box
                        WHERE other.reminder = r.name AND other.schedule = r.schedule
                            AND NOT its.is_stopped AND NOT is_silent(its.seen_ms, f)))
                FROM declarations d JOIN reminders r ON r.name = d.reminder LEFT JOIN holds h ON h.name = 'guard:' || r.name
                WHERE d.box = me ORDER BY r.name COLLATE "C")));
END $$;

-- For `doctor`: whether this box would be let in, and how the server is set up. It changes nothing.
CREATE OR REPLACE FUNCTION unstuck.examine(encoded text) RETURNS jsonb LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = unstuck, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    p jsonb := request(encoded);
BEGIN
    RETURN jsonb_build_object(
        'refused', (SELECT refusal(b, p, advanced(f)) FROM boxes b, fleet f WHERE b.name = p ->> 'box'),
        'server_version', current_setting('server_version'),
        'has_synchronous_replica', current_setting('synchronous_standby_names') <> '',
        'now', wall());
END $$;
