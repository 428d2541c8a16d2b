"""Prints the median nanoseconds from a request's first byte to its reply's first token.

usage: client.py CALLS BODY_FILE...

It calls ANTHROPIC_BASE_URL with ANTHROPIC_API_KEY, on one connection, and prints a number for each file.
"""

import os
import socket
import statistics
import sys
import time
from urllib.parse import urlsplit

WARM_UP_CALLS = 20
PAUSE_SECONDS = 0.01

address = urlsplit(os.environ["ANTHROPIC_BASE_URL"])
connection = socket.create_connection((address.hostname, address.port), timeout=60)
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def read_until(is_enough, reply=b""):
    while not is_enough(reply):
        more = connection.recv(1 << 16)
        reply += more
        if not more or (len(reply) >= 12 and not reply.startswith(b"HTTP/1.1 200")):
            sys.exit(f"a call failed: {reply[:2000]}")
    return reply


def is_whole(reply):
    if b"transfer-encoding: chunked" in reply.lower():
        return reply.endswith(b"\r\n0\r\n\r\n")
    return b"message_stop" in reply and reply.endswith(b"\n\n")


def time_to_first_token(request):
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter_ns()
    connection.sendall(request)
    reply = read_until(lambda reply: b"text_delta" in reply)
    elapsed = time.perf_counter_ns() - started
    read_until(is_whole, reply)
    return elapsed


calls = int(sys.argv[1])
for path in sys.argv[2:]:
    with open(path, "rb") as file:
        body = file.read()
    head = (
        f"POST /v1/messages HTTP/1.1\r\nhost: {address.netloc}\r\n"
        f"x-api-key: {os.environ['ANTHROPIC_API_KEY']}\r\nanthropic-version: 2023-06-01\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    request = head.encode() + body
    times = [time_to_first_token(request) for _ in range(WARM_UP_CALLS + calls)]
    print("median", int(statistics.median(times[WARM_UP_CALLS:])))
