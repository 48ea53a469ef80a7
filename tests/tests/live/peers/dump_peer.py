"""Sends some messages, or checks that a queue holds just those.

Usage: dump_peer.py send|check URL QUEUE
"""

import signal
import struct
import sys

import pika
from pika import data


def sized(tag, content):
    return tag + struct.pack(">I", len(content)) + content


# pika would choose the types itself, so each value is given as it is on the wire.
HEADERS = {
    "A": sized(b"A", b"b\x01" + sized(b"S", b"two")),
    "B": b"B\xff",
    "D": b"D" + struct.pack(">Bi", 2, 1999),
    "F": sized(b"F", b"\x05inneru\x00\x07"),
    "I": b"I" + struct.pack(">i", 7),
    "S": sized(b"S", b"\xff\xfe"),
    "T": b"T" + struct.pack(">Q", 1_700_000_000),
    "V": b"V",
    "b": b"b\x80",
    "d": b"d" + struct.pack(">d", 0.1),
    "f": b"f" + struct.pack(">f", 0.1),
    "i": b"i" + struct.pack(">I", 7),
    "l": b"l" + struct.pack(">q", 7),
    "s": b"s" + struct.pack(">h", 7),
    "t": b"t\x01",
    "u": b"u" + struct.pack(">H", 7),
    "x": sized(b"x", b"text"),
}


def keep_values_encoded():
    decode = data.decode_value

    def encode_value(pieces, value):
        pieces.append(value)
        return len(value)

    def decode_value(encoded, offset):
        _, end = decode(encoded, offset)
        return encoded[offset:end], end

    data.encode_value, data.decode_value = encode_value, decode_value


def messages(user):
    full = pika.BasicProperties(
        content_type="text/plain",
        content_encoding="identity",
        headers=HEADERS,
        delivery_mode=2,
        priority=3,
        correlation_id=b"\xff\xfe",
        reply_to="réponses",
        expiration="600000",
        message_id="message",
        timestamp=1_700_000_000,
        type="sample",
        user_id=user,
        app_id="pika",
        cluster_id="cluster",
    )
    transient = pika.BasicProperties(delivery_mode=1)
    return [
        ("two\r\nlinés\n".encode(), full),
        (bytes(range(256)) * 1000, full),
        (b"", transient),
    ]


def main(action, url, queue):
    parameters = pika.URLParameters(url)
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        keep_values_encoded()
        for body, properties in messages(parameters.credentials.username):
            if action == "send":
                channel.basic_publish("", queue, body, properties, mandatory=True)
                continue
            _, got, got_body = channel.basic_get(queue, auto_ack=True)
            assert got_body == body, f"a body of {len(body)} bytes differs"
            assert vars(got) == vars(properties), vars(got)
        assert action == "send" or channel.basic_get(queue)[0] is None


if __name__ == "__main__":
    signal.alarm(120)
    main(*sys.argv[1:])
