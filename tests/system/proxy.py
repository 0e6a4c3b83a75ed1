"""A TCP proxy on loopback that can be slow, be silent, or cut its connections."""

import contextlib
import math
import socket
import socketserver
import threading
import time


class Direction:
    """What happens to the bytes that go one way. All connections share the rate."""

    def __init__(self):
        self.bytes_per_second = math.inf
        # A connection breaks once it has carried this much, until there are no faults left.
        self.fault_after_bytes = math.inf
        self.faults_left = math.inf
        self.fault = "cut"
        # A connection goes silent at a chunk that starts with this.
        self.silent_from = None
        # Each chunk is passed through this.
        self.rewrite = lambda chunk: chunk
        self.carried = 0
        self.faults = 0
        self.lock = threading.Lock()

    def forward(self, source, target):
        carried, is_silent = 0, False
        with contextlib.suppress(OSError):
            while chunk := source.recv(16384):
                is_silent |= self.silent_from is not None and chunk.startswith(self.silent_from)
                if not is_silent and carried >= self.fault_after_bytes and self.faults_left > 0:
                    self.faults, self.faults_left = self.faults + 1, self.faults_left - 1
                    if self.fault == "cut":
                        break
                    is_silent = True
                if not is_silent:
                    with self.lock:
                        time.sleep(len(chunk) / self.bytes_per_second)
                        self.carried += len(chunk)
                    target.sendall(self.rewrite(chunk))
                    carried += len(chunk)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.target = ("127.0.0.1", port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.up, self.down = Direction(), Direction()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, client, _):
        with socket.create_connection(self.target) as server:
            threading.Thread(target=self.down.forward, args=[server, client], daemon=True).start()
            self.up.forward(client, server)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
