"""Connecting to PostgreSQL: its TLS modes against libpq itself, through PgBouncer, and with few rights."""

import itertools
import shutil
import uuid

import psycopg
import pytest
from servers import PgBouncer, eventually

MODES = [None, "disable", "allow", "prefer", "require", "verify-ca", "verify-full"]


@pytest.fixture(scope="module")
def tls_users(postgres):
    with psycopg.connect(f"{postgres.url}/postgres", autocommit=True) as connection:
        for user in ["only_tls", "never_tls", "with_certificate"]:
            connection.execute(f"CREATE ROLE {user} SUPERUSER LOGIN")


@pytest.fixture
def compare(cluster, start, postgres, tls_users, tmp_path, monkeypatch):
    """Connects with libpq and with linclass, and returns what both did: `tls`, `plain` or `refused`."""

    def by_libpq(url, variables):
        with monkeypatch.context() as patched:
            for name, value in variables.items():
                patched.setenv(name, value)
            try:
                with psycopg.connect(url) as connection:
                    return "tls" if connection.pgconn.ssl_in_use else "plain"
            except psycopg.Error:
                return "refused"

    def by_linclass(url, variables):
        name = uuid.uuid4().hex
        replica = start(LINCLASS_DATABASE_URL=url, PGAPPNAME=name, **variables)
        if not replica.has_started():
            return "refused"
        sessions = f"SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{name}'"
        [(is_encrypted,)] = set(cluster.sql(sessions))
        replica.kill()
        return "tls" if is_encrypted else "plain"

    def compare(user="linclass", host="127.0.0.1", variables=None, **parameters):
        query = "&".join(f"{name}={value}" for name, value in parameters.items() if value)
        url = f"postgres://{user}@{host}:{postgres.port}/{cluster.name}?{query}"
        variables = {"HOME": str(tmp_path)} | {name: str(value) for name, value in (variables or {}).items()}
        expected = by_libpq(url, variables)
        assert by_linclass(url, variables) == expected, (url, variables)
        return expected

    return compare


def test_each_sslmode_does_what_libpq_does(compare, postgres, seaweed):
    roots = [None, postgres.certificate, seaweed.certificate]
    cases = itertools.product(["linclass", "only_tls", "never_tls"], MODES, roots)
    outcomes = {compare(user, sslmode=mode, sslrootcert=root) for user, mode, root in cases}
    assert outcomes == {"tls", "plain", "refused"}
    # The certificate does not have this name.
    by_name = [compare(host="localhost", sslmode=mode, sslrootcert=postgres.certificate) for mode in MODES[-3:]]
    assert by_name == ["tls", "tls", "refused"]


def test_tls_settings_are_found_where_libpq_finds_them(compare, postgres, seaweed, tmp_path):
    right, wrong = postgres.certificate, seaweed.certificate
    assert compare(sslmode="require", sslrootcert=wrong) == "refused"
    assert compare(sslmode="require", sslrootcert=tmp_path / "absent") == "tls"
    assert compare(ssl="true", sslrootcert=wrong) == "refused"
    assert compare(sslmod="verify-full") == "refused"
    assert compare(variables={"PGSSLMODE": "verify_full"}) == "refused"
    assert compare(variables={"PGSSLMODE": "require", "PGSSLROOTCERT": wrong}) == "refused"
    assert compare(variables={"PGSSLMODE": "require", "PGSSLROOTCERT": wrong}, sslrootcert=right) == "tls"
    assert compare(variables={"PGSSLMODE": "verify-full"}, sslmode="disable") == "plain"

    assert compare(sslrootcert="system") == "refused"
    assert compare(variables={"SSL_CERT_FILE": right}, sslrootcert="system") == "tls"
    assert compare(variables={"SSL_CERT_FILE": right, "PGSSLROOTCERT": "system"}) == "tls"
    assert compare(variables={"SSL_CERT_FILE": right}, sslrootcert="system", sslmode="require") == "refused"

    (tmp_path / ".postgresql").mkdir()
    for root, expected in [(wrong, "refused"), (right, "tls")]:
        shutil.copy(root, tmp_path / ".postgresql/root.crt")
        assert [compare(sslmode="require"), compare(sslmode="verify-full")] == [expected] * 2
    assert compare("with_certificate", sslmode="require") == "refused"
    shutil.copy(postgres.certificate, tmp_path / ".postgresql/postgresql.crt")
    shutil.copy(postgres.key, tmp_path / ".postgresql/postgresql.key")
    assert compare("with_certificate", sslmode="require") == "tls"


def test_pgbouncer_works_once_it_has_the_setting_that_the_refusal_names(cluster, postgres):
    with PgBouncer(postgres) as pooler:
        refusal = cluster.start(LINCLASS_DATABASE_URL=f"{pooler.url}/{cluster.name}").refusal()
    assert "pgbouncer.ini" in refusal
    with PgBouncer(postgres, refusal.split("`")[1]) as pooler:
        url = f"{pooler.url}/{cluster.name}"
        api, _ = (cluster.start(f"--role={role}", LINCLASS_DATABASE_URL=url) for role in ("api", "worker"))
        assert api.train(api.upload()) == "m@1" and api.predict().ok
        eventually(lambda: cluster.sql("SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"))


@pytest.mark.parametrize("remedy", ["GRANT", "CREATE SCHEMA"])
def test_a_user_without_rights_is_told_which_to_get(cluster, remedy):
    user = f"user_{uuid.uuid4().hex}"
    cluster.sql(f"CREATE ROLE {user} LOGIN")
    url = cluster.variables["LINCLASS_DATABASE_URL"].replace("linclass@", f"{user}@")
    [statement] = [part for part in cluster.start(LINCLASS_DATABASE_URL=url).refusal().split("`") if remedy in part]
    cluster.sql(statement.replace("<user>", user))
    replica = cluster.start(LINCLASS_DATABASE_URL=url)
    assert replica.train(replica.upload()) == "m@1"
    # Only making the tables needs the right to create.
    cluster.sql(f"REVOKE CREATE ON SCHEMA public FROM {user}")
    assert cluster.start(LINCLASS_DATABASE_URL=url).predict().ok
