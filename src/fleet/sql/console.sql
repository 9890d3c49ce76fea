-- What a console or a command calls. The functions that only read are stable, so each sees one moment.

CREATE OR REPLACE FUNCTION unstuck.list_boxes(encoded text) RETURNS jsonb LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = unstuck, pg_temp SET timezone = 'UTC' SET jit = off AS $$
DECLARE
    p jsonb := request(encoded);
    f fleet := (SELECT stored FROM fleet stored);
    idle boolean := is_idle(f);
BEGIN
    f := advanced(f);
    RETURN jsonb_build_object(
        'now', f.at, 'boxes', ARRAY(SELECT describe_box(b, f, idle) FROM boxes b ORDER BY name));
END $$;

-- The first row has no box, and holds all that is shared. The others are each box's rows above the rev in `known`.
-- With `only`, they are those of that box alone.
CREATE OR REPLACE FUNCTION unstuck.read(encoded text) RETURNS TABLE (of_box text, age_ms bigint, content text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = unstuck, pg_temp SET timezone = 'UTC' SET jit = off
SET work_mem = '64MB' AS $$
DECLARE
    p jsonb := request(encoded);
    f fleet := (SELECT stored FROM fleet stored);
    idle boolean := is_idle(f);
    changed record;
BEGIN
    f := advanced(f);
    RETURN QUERY SELECT NULL::text, 0::bigint, jsonb_build_object(
        'now', f.at,
        'may_act', has_function_privilege(session_user, 'unstuck.act(text)', 'EXECUTE'),
        'is_quiet', f.awake_ms < f.quiet_until,
        'conflicts', recent_conflicts(f),
        'boxes', ARRAY(SELECT describe_box(b, f, idle) FROM boxes b ORDER BY name),
        'published', (SELECT coalesce(jsonb_object_agg(box, ARRAY[edition, rev]), '{}') FROM published),
        'holds', ARRAY(SELECT describe_hold(h, f, idle) FROM holds h),
        'reminders', ARRAY(
            SELECT to_jsonb(r) || jsonb_build_object(
                'declared_by', (
                    SELECT jsonb_object_agg(box, d.schedule = r.schedule) FROM declarations d WHERE reminder = r.name),
                'recent', ARRAY(SELECT to_jsonb(s) FROM slots s WHERE reminder = r.name ORDER BY id))
            FROM reminders r WHERE schedule IS NOT NULL))::text;
    FOR changed IN
        SELECT * FROM (
            SELECT box, rev, CASE WHEN (known ->> 0)::bigint = edition AND (known ->> 1)::bigint <= rev
                THEN (known ->> 1)::bigint ELSE 0 END AS after
            FROM published, jsonb_extract_path(p, 'known', box) known
            WHERE box = coalesce(p ->> 'only', box)
        ) b WHERE after < rev
    LOOP
        RETURN QUERY SELECT box, greatest(ms(f.at - at), 0), body FROM rows WHERE box = changed.box AND rev > changed.after;
    END LOOP;
END $$;

-- Leaves an action for a box, or, without a body, only asks for its result.
CREATE OR REPLACE FUNCTION unstuck.act(encoded text) RETURNS jsonb LANGUAGE plpgsql
SECURITY DEFINER SET search_path = unstuck, pg_temp SET lock_timeout = '4s' AS $$
DECLARE
    p jsonb := request(encoded);
BEGIN
    IF p ->> 'body' IS NOT NULL THEN
        DELETE FROM actions WHERE lapses_at < wall() - interval '1 hour';
        INSERT INTO actions
        SELECT p ->> 'id', p ->> 'box', p ->> 'body', wall() + silent_after_ms * interval '1 ms' FROM fleet
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN coalesce(
        (SELECT jsonb_build_object('result', result, 'has_lapsed', lapses_at <= wall()) FROM actions WHERE id = p ->> 'id'),
        '{"has_lapsed": true}');
END $$;

-- Locks the box's row and then the fleet's. It fails if the box is up.
CREATE OR REPLACE FUNCTION unstuck.lock_absent_box(its_name text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    b boxes;
    f fleet;
BEGIN
    SELECT * INTO b FROM boxes WHERE name = its_name FOR UPDATE;
    IF NOT FOUND THEN
        RAISE no_data_found USING message = format('no box is named %s', to_json(its_name));
    END IF;
    SELECT * INTO f FROM fleet FOR UPDATE;
    IF state_of(b, advanced(f), is_idle(f)) = 'up' THEN
        RAISE 'box % is up: it was seen %s ago, and is silent after %s',
            its_name, greatest(ms(wall() - b.seen_at), 0) / 1000, f.silent_after_ms / 1000;
    END IF;
END $$;

-- Takes one hold from a silent box.
CREATE OR REPLACE FUNCTION unstuck.revoke(encoded text) RETURNS jsonb LANGUAGE plpgsql
SECURITY DEFINER SET search_path = unstuck, pg_temp SET lock_timeout = '4s' AS $$
DECLARE
    p jsonb := request(encoded);
BEGIN
    PERFORM lock_absent_box(p ->> 'box');
    WITH freed AS (DELETE FROM holds WHERE box = p ->> 'box' AND token = (p ->> 'token')::bigint RETURNING *)
    INSERT INTO revoked SELECT box, token, name, 'operator' FROM freed;
    IF NOT FOUND THEN
        RAISE 'token % holds nothing any more', p ->> 'token';
    END IF;
    RETURN 'null';
END $$;

-- Removes a box that is not up, and returns the names of what it held.
CREATE OR REPLACE FUNCTION unstuck.forget(encoded text) RETURNS jsonb LANGUAGE plpgsql
SECURITY DEFINER SET search_path = unstuck, pg_temp SET lock_timeout = '4s' AS $$
DECLARE
    gone text := request(encoded) ->> 'box';
    held text[];
    declared text[];
BEGIN
    PERFORM lock_absent_box(gone);
    held := ARRAY(SELECT name FROM holds WHERE box = gone ORDER BY name);
    declared := ARRAY(SELECT reminder FROM declarations WHERE box = gone);
    INSERT INTO revoked SELECT box, token, name, 'operator' FROM holds WHERE box = gone ON CONFLICT DO NOTHING;
    DELETE FROM holds WHERE box = gone;
    DELETE FROM rows WHERE box = gone;
    DELETE FROM published WHERE box = gone;
    DELETE FROM boxes WHERE name = gone;
    PERFORM merge_declarations(reminder) FROM unnest(declared) reminder;
    UPDATE fleet SET trouble = jsonb_set(trouble, '{silent}', jsonb_path_query_array(
        trouble, '$.silent[*] ? (@.name != $gone)', jsonb_build_object('gone', gone)));
    RETURN to_jsonb(held);
END $$;
