"""Throwaway PostgreSQL, PgBouncer and SeaweedFS servers on loopback.

As a program, it runs a command with PostgreSQL and SeaweedFS up, and with the variables that point the tests at them:

    python tests/system/servers.py cargo test --test api
"""

import contextlib
import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KEYS = {"AWS_ACCESS_KEY_ID": "linclass", "AWS_SECRET_ACCESS_KEY": "only-for-tests"}
BUCKET = "linclass"


def free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def eventually(look, seconds=90):
    """Polls until `look` gives something."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class Server(contextlib.AbstractContextManager):
    """A process with a folder of its own, and a certificate for 127.0.0.1."""

    user = None
    stop_signal = signal.SIGKILL

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="linclass-test-"))
        self.certificate, self.key = self.folder / "server.crt", self.folder / "server.key"
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run(
            *"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test".split(),
            *"-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE".split(),
            *["-keyout", self.key, "-out", self.certificate],
        )

    def run(self, *command, check=True, **options):
        return subprocess.run(command, user=self.user, cwd=self.folder, capture_output=True, check=check, **options)

    def start(self):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(self.command, user=self.user, cwd=self.folder, stdout=log, stderr=log)
        eventually(lambda: self.is_ready() or self.process.poll() is not None)
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    # It refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    # As abrupt as a crash: it recovers from its log when it starts again.
    stop_signal = signal.SIGQUIT

    def __init__(self):
        super().__init__()
        [self.port] = free_ports(1)
        self.url = f"postgres://linclass@127.0.0.1:{self.port}"
        self.programs = Path(max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=shutil.which("initdb"))).parent
        # Most real databases do not sort text by its bytes, so this one does not either.
        sorting = "--locale C --locale-provider icu --icu-locale en-US"
        self.run(self.programs / "initdb", *f"-D data -U linclass -E UTF8 --no-sync {sorting}".split())
        rules = self.folder / "data/pg_hba.conf"
        special_users = [
            "hostnossl all only_tls all reject",
            "hostssl all never_tls all reject",
            "hostssl all with_certificate all trust clientcert=verify-ca",
        ]
        rules.write_text("\n".join([*special_users, rules.read_text()]))
        settings = [
            *[f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=400"],
            *["ssl=on", f"ssl_cert_file={self.certificate}", f"ssl_key_file={self.key}"],
            f"ssl_ca_file={self.certificate}",
        ]
        self.command = [self.programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]

    def is_ready(self):
        return self.run(self.programs / "pg_isready", "-d", self.url, check=False).returncode == 0


class PgBouncer(Server):
    """It has its defaults, as Debian installs it, apart from where it listens and whom it lets in."""

    user = Postgres.user

    def __init__(self, postgres, *settings):
        super().__init__()
        [self.port] = free_ports(1)
        self.url = f"postgres://linclass@127.0.0.1:{self.port}"
        (self.folder / "users.txt").write_text('"linclass" ""\n')
        lines = [
            *["[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]", "listen_addr = 127.0.0.1"],
            *[f"listen_port = {self.port}", "unix_socket_dir =", "auth_type = trust", "auth_file = users.txt"],
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join([*lines, *settings, ""]))
        self.command = ["/usr/sbin/pgbouncer", "pgbouncer.ini"]

    def is_ready(self):
        return "process up" in (self.folder / "log").read_text()


class Seaweed(Server):
    def __init__(self):
        super().__init__()
        names = [f"{part}.port{kind}" for part in ["master", "volume", "filer", "s3"] for kind in ["", ".grpc"]]
        self.ports = dict(zip([*names, "s3.port.https"], free_ports(9), strict=True))
        self.url = f"http://127.0.0.1:{self.ports['s3.port']}"
        self.tls_url = f"https://127.0.0.1:{self.ports['s3.port.https']}"
        keys = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "linclass", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.command = [
            *"weed server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=1000".split(),
            *"-master.electionTimeout=1s -volume.max=50 -volume.minFreeSpace=0".split(),
            *"-s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.cert.file=server.crt -s3.key.file=server.key".split(),
            *"-s3.localSocket=s3.sock -filer.localSocket=filer.sock".split(),
            *(f"-{name}={port}" for name, port in self.ports.items()),
        ]

    def send(self, method, path, *more):
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        options = ["-sf", "-m", "5", "--noproxy", "*", "-u", ":".join(KEYS.values()), "-X", method]
        return self.run("curl", *signed, *options, *more, f"{self.url}/{BUCKET}{path}", check=False, text=True)

    def has(self, path):
        return self.send("HEAD", path, "-I").returncode == 0

    def is_ready(self):
        self.send("PUT", "")
        # The first write goes through before it has finished making its volumes.
        return all(self.send("PUT", f"/probe/{turn}", "-d", "probe").returncode == 0 for turn in range(3))


if __name__ == "__main__":
    with Postgres() as postgres, Seaweed() as seaweed:
        variables = {"TEST_POSTGRES": postgres.url, "TEST_BUCKET": BUCKET, "AWS_ENDPOINT_URL": seaweed.url, **KEYS}
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | variables).returncode)
