-- The fleet's clock, and what follows from the passing of time.

-- For declarations. At a call, the function that a role may call sets the path.
SET LOCAL search_path = unstuck, pg_temp;

CREATE OR REPLACE FUNCTION unstuck.wall() RETURNS timestamptz LANGUAGE sql AS 'SELECT clock_timestamp()';

CREATE OR REPLACE FUNCTION unstuck.started() RETURNS timestamptz LANGUAGE sql AS 'SELECT pg_postmaster_start_time()';

CREATE OR REPLACE FUNCTION unstuck.ms(length interval) RETURNS bigint LANGUAGE sql IMMUTABLE
AS 'SELECT (extract(epoch FROM length) * 1000)::bigint';

-- The row as of now. A gap in the calls, a step of the clock or a new server adds no time, and starts a quiet period.
CREATE OR REPLACE FUNCTION unstuck.advanced(f unstuck.fleet) RETURNS unstuck.fleet LANGUAGE plpgsql AS $$
DECLARE
    wall timestamptz := unstuck.wall();
    gap bigint := unstuck.ms(wall - f.at);
BEGIN
    IF f.server_started <> unstuck.started() OR abs(gap) > greatest(f.silent_after_ms / 6, 2000) THEN
        f.quiet_until := f.awake_ms + f.silent_after_ms / 2;
    ELSE
        f.awake_ms := f.awake_ms + greatest(gap, 0);
    END IF;
    f.at := wall;
    f.server_started := unstuck.started();
    RETURN f;
END $$;

-- Whether a server that was up has had no call for so long that every box is silent, although its clock stood still.
CREATE OR REPLACE FUNCTION unstuck.is_idle(stored unstuck.fleet) RETURNS boolean LANGUAGE sql
AS 'SELECT unstuck.ms(unstuck.wall() - greatest(stored.at, unstuck.started())) > stored.silent_after_ms';

CREATE OR REPLACE FUNCTION unstuck.is_silent(seen_ms bigint, f unstuck.fleet) RETURNS boolean LANGUAGE sql IMMUTABLE
AS 'SELECT f.awake_ms - seen_ms > f.silent_after_ms';

-- Null if the hold is never taken over. The upper bound, of 30,000 years, keeps the sum from overflowing.
CREATE OR REPLACE FUNCTION unstuck.takeover_in(takeover_ms bigint, seen_ms bigint, f unstuck.fleet) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN takeover_ms IS NOT NULL THEN greatest(
        seen_ms + greatest(least(takeover_ms, 1e15::bigint), 2 * f.silent_after_ms) - f.awake_ms,
        f.quiet_until - f.awake_ms, 0) END
$$;

CREATE OR REPLACE FUNCTION unstuck.state_of(b unstuck.boxes, f unstuck.fleet, is_idle boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF b.is_stopped THEN
        IF NOT EXISTS (SELECT FROM holds WHERE box = b.name) THEN
            RETURN 'left';
        END IF;
    END IF;
    RETURN CASE WHEN is_idle OR is_silent(b.seen_ms, f) THEN 'silent' ELSE 'up' END;
END $$;

CREATE OR REPLACE FUNCTION unstuck.describe_box(b unstuck.boxes, f unstuck.fleet, is_idle boolean) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN jsonb_build_object(
        'name', b.name, 'state', state_of(b, f, is_idle), 'seen_at', b.seen_at, 'version', b.version,
        'actions', b.takes_actions, 'holds', ARRAY(SELECT name FROM holds WHERE box = b.name ORDER BY name));
END $$;

CREATE OR REPLACE FUNCTION unstuck.recent_conflicts(f unstuck.fleet) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object('name', name, 'message', message) ORDER BY name), '[]')
    FROM (SELECT DISTINCT ON (name) * FROM unstuck.conflicts WHERE at > f.at - interval '1 hour' ORDER BY name, at DESC) c
$$;

-- Advances the stored clock, four times a second at most, and frees the holds whose take-over is due.
-- With must_lock it returns holding the fleet's row. Without, it never waits for that row.
CREATE OR REPLACE FUNCTION unstuck.tick(must_lock boolean) RETURNS unstuck.fleet LANGUAGE plpgsql AS $$
DECLARE
    f fleet;
    is_due boolean;
BEGIN
    IF must_lock THEN
        SELECT * INTO f FROM fleet FOR UPDATE;
    ELSE
        SELECT * INTO f FROM fleet WHERE abs(ms(wall() - at)) >= 250 FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            SELECT * INTO f FROM fleet;
            RETURN advanced(f);
        END IF;
    END IF;
    is_due := abs(ms(wall() - f.at)) >= 250 OR f.server_started <> started();
    f := advanced(f);
    IF NOT is_due THEN
        RETURN f;
    END IF;

    WITH freed AS (
        DELETE FROM holds h USING boxes b WHERE b.name = h.box AND takeover_in(h.takeover_ms, b.seen_ms, f) = 0
        RETURNING h.box, h.token, h.name
    )
    INSERT INTO revoked SELECT box, token, name, 'takeover' FROM freed ON CONFLICT DO NOTHING;

    f.alerter := coalesce(
        (SELECT name FROM boxes WHERE can_alert AND NOT is_stopped AND NOT is_silent(seen_ms, f)
         ORDER BY name IS DISTINCT FROM f.alerter, name LIMIT 1),
        f.alerter);
    f.trouble := jsonb_build_object(
        'conflicts', recent_conflicts(f),
        'silent', ARRAY(
            SELECT describe_box(b, f, false) FROM boxes b
            WHERE is_silent(b.seen_ms, f) AND state_of(b, f, false) = 'silent' ORDER BY b.name));
    UPDATE fleet SET (awake_ms, at, server_started, quiet_until, alerter, trouble)
        = (f.awake_ms, f.at, f.server_started, f.quiet_until, f.alerter, f.trouble);
    RETURN f;
END $$;
