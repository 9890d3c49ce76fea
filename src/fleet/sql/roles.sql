-- The three roles may call their functions, and touch no table.

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA unstuck FROM PUBLIC;
REVOKE ALL ON ALL TABLES IN SCHEMA unstuck FROM PUBLIC;

DO $$
DECLARE
    role text;
    functions text;
BEGIN
    FOR role, functions IN VALUES
        ('unstuck_box', 'unstuck.list_boxes, unstuck.sync, unstuck.examine'),
        ('unstuck_viewer', 'unstuck.list_boxes, unstuck.read'),
        ('unstuck_operator', 'unstuck.list_boxes, unstuck.read, unstuck.act, unstuck.revoke, unstuck.forget')
    LOOP
        IF to_regrole(role) IS NULL THEN
            BEGIN
                EXECUTE format('CREATE ROLE %I NOLOGIN', role);
            EXCEPTION WHEN insufficient_privilege THEN
                -- `fleet init` tells of the roles that are missing.
                CONTINUE;
            END;
        END IF;
        EXECUTE format('GRANT USAGE ON SCHEMA unstuck TO %I', role);
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', functions, role);
    END LOOP;
END $$;
