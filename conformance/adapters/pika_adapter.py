"""Lets the client suite drive pika. The contract is in docs/conformance.md.

Usage: leveret conformance client -- python3 pika_adapter.py
"""

import os
import re
import sys
from collections.abc import Callable

import pika
from pika.channel import Channel
from pika.connection import Connection
from pika.exceptions import ChannelClosedByClient, ConnectionClosedByClient
from pika.frame import Method
from pika.spec import Basic, BasicProperties

QUEUE = "conformance"


def say(*words: object) -> None:
    print(*words, flush=True)


def say_error(error: BaseException) -> None:
    print(repr(error), file=sys.stderr, flush=True)
    code = getattr(error, "reply_code", None)
    # For a refusal during the handshake, pika keeps the code only in its text.
    if code is None and (found := re.search(r"\((\d{3})\)", repr(error))):
        code = found[1]
    say("error", code or "")


class Client:
    """A connection that runs one task, and reports how it ended."""

    def __init__(self, url: str, start: Callable[["Client"], None]) -> None:
        self.has_failed = False
        self.connection = pika.SelectConnection(
            pika.URLParameters(url),
            on_open_callback=lambda _: start(self),
            on_open_error_callback=self.on_end,
            on_close_callback=self.on_end,
        )
        self.connection.add_on_connection_blocked_callback(lambda *_: say("blocked"))
        self.connection.add_on_connection_unblocked_callback(
            lambda *_: say("unblocked")
        )

    def open_channel(self, on_open: Callable[[Channel], object]) -> None:
        channel = self.connection.channel(on_open_callback=on_open)
        channel.add_on_close_callback(self.on_channel_end)

    def close(self) -> None:
        if self.connection.is_open:
            self.connection.close()

    def fail(self, error: BaseException) -> None:
        if not self.has_failed:
            self.has_failed = True
            say_error(error)

    def on_channel_end(self, _: Channel, reason: BaseException) -> None:
        if not isinstance(reason, ChannelClosedByClient | ConnectionClosedByClient):
            self.fail(reason)
            self.close()

    def on_end(self, _: Connection, reason: BaseException) -> None:
        if not isinstance(reason, ConnectionClosedByClient):
            self.fail(reason)
        elif not self.has_failed:
            say("closed")
        self.connection.ioloop.stop()


class Publisher:
    """pika passes confirms and returns on as they come, so they are matched here."""

    def __init__(self, client: Client, count: int, size: int) -> None:
        self.client = client
        self.unconfirmed = {
            number: bytes((number + index) % 251 for index in range(size))
            for number in range(1, count + 1)
        }
        self.returned: set[bytes] = set()
        client.open_channel(self.on_open)

    def on_open(self, channel: Channel) -> None:
        channel.add_on_return_callback(lambda *args: self.returned.add(args[-1]))
        channel.confirm_delivery(self.on_confirm, lambda _: self.publish(channel))

    def publish(self, channel: Channel) -> None:
        for body in self.unconfirmed.values():
            channel.basic_publish("", QUEUE, body, mandatory=True)

    def on_confirm(self, frame: "Method[Basic.Ack | Basic.Nack]") -> None:
        confirm = frame.method
        last = confirm.delivery_tag
        first = 1 if confirm.multiple else last
        for number in [each for each in self.unconfirmed if first <= each <= last]:
            if self.unconfirmed.pop(number) in self.returned:
                say("returned", number)
            else:
                say("confirmed" if isinstance(confirm, Basic.Ack) else "nacked", number)
        if not self.unconfirmed:
            self.client.close()


class Consumer:
    def __init__(self, client: Client, count: int, channels: int) -> None:
        self.client = client
        self.remaining = count
        for _ in range(channels):
            client.open_channel(self.on_open)

    def on_open(self, channel: Channel) -> None:
        channel.add_on_cancel_callback(self.on_cancel)
        channel.basic_consume(QUEUE, self.on_message)

    def on_cancel(self, _: object) -> None:
        say("cancelled")
        self.client.close()

    def on_message(
        self,
        channel: Channel,
        deliver: Basic.Deliver,
        properties: BasicProperties,
        body: bytes,
    ) -> None:
        if properties.headers and "check" in properties.headers:
            say("check", f"{properties.headers['check']:d}")
        say("message", body.hex())
        assert deliver.delivery_tag is not None
        channel.basic_ack(deliver.delivery_tag)
        self.remaining -= 1
        if self.remaining == 0:
            self.client.close()


def start_task(client: Client) -> None:
    match os.environ["CONFORMANCE_TASK"].split():
        case ["connect"]:
            client.close()
        case ["publish", count, size]:
            Publisher(client, int(count), int(size))
        case ["consume", count, channels]:
            Consumer(client, int(count), int(channels))
        case task:
            sys.exit(f"unknown task: {task}")


if __name__ == "__main__":
    if os.environ.get("CONFORMANCE_CONTRACT") != "1":
        sys.exit(__doc__)
    Client(os.environ["AMQP_URL"], start_task).connection.ioloop.start()
