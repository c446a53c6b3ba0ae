"""Time `openai:` against a mock server on loopback, with one request at a time and with 16.

python benchmarks/server_concurrency.py
"""

import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import dqbench

SECONDS_A_REPLY = 0.3
QUESTIONS = 64


class Slow(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(SECONDS_A_REPLY)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "unanswerable"}}]}).encode())

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def main():
    with Server(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def seconds(concurrency, limit):
            options = {"base_url": f"http://127.0.0.1:{server.server_port}/v1", "concurrency": concurrency}
            with tempfile.TemporaryDirectory() as out:
                began = time.perf_counter()
                dqbench.evaluate("openai:mock", "demo", options=options, limit=limit, out=out)
                return time.perf_counter() - began

        seconds(1, 1)  # The client's imports are not timed.
        one, many = (seconds(concurrency, QUESTIONS) for concurrency in (1, 16))
        server.shutdown()
    print(f"{QUESTIONS} questions: {one:.1f} s one at a time, {many:.2f} s with 16, {one / many:.1f} times as fast")


if __name__ == "__main__":
    main()
