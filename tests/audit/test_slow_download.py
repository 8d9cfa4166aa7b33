import http.client
import socket
import subprocess
import sys
import time

CHUNK, CHUNKS = 1 << 20, 100
SERVE = f"""
import sys
from cybernetics.web.server import Server

made = 0

async def application(scope, receive, send):
    global made
    await send({{"type": "http.response.start", "status": 200, "headers": []}})
    for _ in range({CHUNKS} if scope["path"] == "/download" else 0):
        made += 1
        await send({{"type": "http.response.body", "body": bytes({CHUNK}), "more_body": True}})
    await send({{"type": "http.response.body", "body": b"" if scope["path"] == "/download" else b"%d" % made}})

Server(application, endpoints=[f"fd:fileno={{sys.argv[1]}}"]).run()
"""


def test_a_download_is_made_no_faster_than_it_is_read():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)

        def get(path):
            connection = http.client.HTTPConnection(*listener.getsockname(), timeout=60)
            connection.request("GET", path)
            return connection.getresponse()

        server = subprocess.Popen([sys.executable, "-c", SERVE, str(listener.fileno())], pass_fds=[listener.fileno()])
        try:
            abandoned, stalled = get("/download"), get("/download")
            time.sleep(0.5)

            assert int(get("/made").read()) < CHUNKS / 2
            abandoned.close()
            assert len(stalled.read()) == CHUNK * CHUNKS
        finally:
            server.terminate()
            server.wait()
