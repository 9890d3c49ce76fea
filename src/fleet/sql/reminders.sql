-- Shared reminders: whose schedule counts, and who gets a slot. The caller has locked the fleet's row.

-- The latest change of schedule counts. So does the latest pause or resume, for as long as any box has the reminder.
CREATE OR REPLACE FUNCTION unstuck.merge_declarations(changed text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    pause declarations;
BEGIN
    SELECT * INTO pause FROM declarations WHERE reminder = changed ORDER BY paused_at DESC NULLS LAST, box LIMIT 1;
    INSERT INTO reminders (name) VALUES (changed) ON CONFLICT DO NOTHING;
    UPDATE reminders
    SET schedule = (SELECT schedule FROM declarations WHERE reminder = changed ORDER BY schedule_at DESC, box LIMIT 1)
    WHERE name = changed;
    UPDATE reminders SET paused = coalesce(pause.paused, false), paused_at = pause.paused_at
    WHERE name = changed AND (pause.box IS NULL OR paused_at IS NULL OR paused_at <= pause.paused_at);
END $$;

-- Takes in what a box knows of a reminder's past, which a fail-over may have lost.
CREATE OR REPLACE FUNCTION unstuck.repeat_slots(me text, declared jsonb, f unstuck.fleet) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    its_name text := declared ->> 'name';
    taken timestamptz := declared ->> 'last_taken';
    won timestamptz := declared ->> 'last_won';
    outcome text := declared -> 'last_end' ->> 'result';
    other text;
BEGIN
    UPDATE reminders SET last_slot = taken
    WHERE name = its_name AND taken <= f.at AND (last_slot IS NULL OR last_slot < taken);

    SELECT box INTO other FROM slots WHERE reminder = its_name AND at = won AND box <> me;
    IF FOUND THEN
        PERFORM note_conflict('guard:' || its_name, won::text, format(
            'slot %s fired on both %s and %s', declared ->> 'last_won', me, other));
    END IF;

    UPDATE slots SET result = outcome
    WHERE reminder = its_name AND box = me AND token = (declared -> 'last_end' ->> 'token')::bigint AND result = 'running';
    IF FOUND AND outcome <> 'terminated' THEN
        UPDATE reminders SET failure_streak = CASE WHEN outcome = 'failed' THEN failure_streak + 1 ELSE 0 END
        WHERE name = its_name;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION unstuck.declare_reminders(me text, listed jsonb, f unstuck.fleet) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    changed text;
BEGIN
    FOR changed IN
        WITH wanted AS (
            SELECT * FROM jsonb_to_recordset(listed)
                AS d (name text, schedule jsonb, schedule_at timestamptz, paused boolean, paused_at timestamptz)
        ), removed AS (
            DELETE FROM declarations WHERE box = me AND reminder NOT IN (SELECT name FROM wanted) RETURNING reminder
        ), stored AS (
            INSERT INTO declarations
            SELECT me, * FROM wanted EXCEPT SELECT * FROM declarations WHERE box = me
            ON CONFLICT (box, reminder) DO UPDATE SET (schedule, schedule_at, paused, paused_at)
                = (excluded.schedule, excluded.schedule_at, excluded.paused, excluded.paused_at)
            RETURNING reminder
        )
        SELECT reminder FROM removed UNION ALL SELECT reminder FROM stored
    LOOP
        PERFORM merge_declarations(changed);
    END LOOP;
    PERFORM repeat_slots(me, declared, f) FROM jsonb_array_elements(listed) declared;
END $$;

CREATE OR REPLACE FUNCTION unstuck.add_slot(its_name text, slot timestamptz, result text, box text, token bigint)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO unstuck.slots (reminder, at, result, box, token) VALUES (its_name, slot, result, box, token);
    DELETE FROM unstuck.slots WHERE reminder = its_name
        AND id <= (SELECT id FROM unstuck.slots WHERE reminder = its_name ORDER BY id DESC OFFSET 32 LIMIT 1);
$$;

-- Marks the slots that the box was given, and says that it did not fire. Such a slot can be given again.
CREATE OR REPLACE FUNCTION unstuck.return_slots(me text, withdrawn jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH returned AS (
        UPDATE slots s SET result = 'missed' FROM holds h
        WHERE h.box = me AND NOT h.is_confirmed AND withdrawn @> to_jsonb(h.ask)
            AND h.name = 'guard:' || s.reminder AND s.token = h.token
        RETURNING s.reminder
    )
    UPDATE reminders SET fired = fired - 1 WHERE name IN (SELECT reminder FROM returned);
END $$;

-- Gives the slot and the guard to the first box that asks. Returns why this box does not get it, or null if it got
-- it or nothing is granted yet. An operator's fire needs only the guard.
CREATE OR REPLACE FUNCTION unstuck.ask_for_slot(me text, asked jsonb, f unstuck.fleet) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    ask_id bigint := asked ->> 'ask';
    slot timestamptz := asked ->> 'at';
    is_scheduled boolean := NOT (asked ->> 'by_operator')::boolean;
    r reminders;
    guard holds;
    latest slots;
    is_returned boolean;
BEGIN
    SELECT * INTO r FROM reminders WHERE name = asked ->> 'reminder';
    SELECT * INTO guard FROM holds WHERE name = 'guard:' || r.name;
    SELECT * INTO latest FROM slots WHERE reminder = r.name ORDER BY id DESC LIMIT 1;
    is_returned := (latest.result, latest.at, latest.box) IS NOT DISTINCT FROM ('missed', slot, me)
        AND (NOT is_scheduled OR slot = r.last_slot);
    IF f.at > (asked ->> 'expires_at')::timestamptz THEN
        DELETE FROM holds WHERE box = me AND ask = ask_id;
        RETURN 'late';
    ELSIF guard.box = me AND guard.ask = ask_id THEN
        RETURN NULL;
    ELSIF is_scheduled THEN
        IF r.paused OR NOT EXISTS (SELECT FROM declarations WHERE box = me AND reminder = r.name AND schedule = r.schedule) THEN
            RETURN 'sits_out';
        ELSIF slot <= r.last_slot AND NOT is_returned THEN
            RETURN CASE WHEN latest.result = 'skipped' AND latest.at = slot THEN 'skipped' ELSE 'taken' END;
        ELSIF slot > f.at THEN
            RETURN 'early';
        END IF;
    END IF;
    IF f.awake_ms < f.quiet_until THEN
        RETURN NULL;
    END IF;

    DELETE FROM slots WHERE reminder = r.name AND id = latest.id AND is_returned;
    UPDATE reminders SET last_slot = slot WHERE name = r.name AND is_scheduled;
    IF guard.name IS NULL THEN
        UPDATE reminders SET fired = fired + 1, skip_streak = 0 WHERE name = r.name;
        PERFORM add_slot(r.name, slot, 'running', me, grant_hold(me, 'guard:' || r.name, asked, f));
        RETURN NULL;
    END IF;
    IF is_scheduled THEN
        UPDATE reminders SET skipped = skipped + 1, skip_streak = skip_streak + 1 WHERE name = r.name;
        UPDATE slots SET at = slot, count = count + 1 WHERE reminder = r.name AND id = latest.id AND result = 'skipped';
        IF NOT FOUND THEN
            PERFORM add_slot(r.name, slot, 'skipped', NULL, NULL);
        END IF;
    END IF;
    RETURN 'skipped';
END $$;
