-- Replicas hear of a change as it commits. `notifications.rs` reads these.
CREATE FUNCTION announce_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('linclass', NEW.status || ' ' || NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER announce_new AFTER INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION announce_job();
CREATE TRIGGER announce_changed AFTER UPDATE ON jobs FOR EACH ROW
    WHEN ((OLD.status, OLD.progress) IS DISTINCT FROM (NEW.status, NEW.progress)) EXECUTE FUNCTION announce_job();

CREATE FUNCTION announce_model() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify('linclass', 'model ' || NEW.name);
    RETURN NULL;
END $$;
CREATE TRIGGER announce_changed AFTER UPDATE ON models FOR EACH ROW EXECUTE FUNCTION announce_model();
