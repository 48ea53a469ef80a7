"""Checks Leveret's messages in one queue, and sends the like to another.

Usage: pika_peer.py URL INBOX OUTBOX
"""

import signal
import sys
from datetime import datetime
from decimal import Decimal

import pika

BODIES = [bytes(i % 251 for i in range(size)) for size in (0, 100, 300_000)]

HEADERS = {
    "t": True,
    "b": -(2**7),
    "B": 2**8 - 1,
    "s": -(2**15),
    "u": 2**16 - 1,
    "I": -(2**31),
    "i": 2**32 - 1,
    "l": -(2**40),
    "f": 1.5,
    "d": -2.25,
    "D": Decimal("123.45"),
    "S": "naïve",
    "x": b"\xff\xfe",
    "T": datetime.fromisoformat("2023-11-14T22:13:20+00:00"),
    "A": [7, "two"],
    "F": {"inner": False},
    "V": None,
}


def properties(sender):
    return pika.BasicProperties(
        content_type="application/octet-stream",
        content_encoding="identity",
        headers=HEADERS,
        delivery_mode=2,
        priority=3,
        correlation_id="corrélation",
        reply_to="replies",
        message_id="message",
        timestamp=1_700_000_000,
        type="sample",
        app_id=sender,
    )


def main(url, inbox, outbox):
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        for expected, (delivery, got, body) in zip(BODIES, channel.consume(inbox)):
            assert body == expected, f"a body of {len(expected)} bytes differs"
            assert vars(got) == vars(properties("leveret")), vars(got)
            channel.basic_ack(delivery.delivery_tag)

        channel.confirm_delivery()
        for body in BODIES:
            channel.basic_publish("", outbox, body, properties("pika"), mandatory=True)


if __name__ == "__main__":
    signal.alarm(120)
    main(*sys.argv[1:])
