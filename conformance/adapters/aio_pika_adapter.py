"""Lets the client suite drive aio-pika. The contract is in docs/conformance.md.

Usage: leveret conformance client -- python3 aio_pika_adapter.py
"""

import asyncio
import os
import sys

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage
from aiormq import exceptions

QUEUE = "conformance"

# For these codes aio-pika raises a class of its own, and drops the number.
CODES: dict[type[BaseException], int] = {
    exceptions.ProbableAuthenticationError: 403,
    exceptions.ChannelNotFoundEntity: 404,
    exceptions.ChannelPreconditionFailed: 406,
}
# Whatever ends a channel or connection is raised as it is, in every call that waits on it.
FAILURES = (
    exceptions.AMQPError,
    OSError,
    RuntimeError,
    ValueError,
    asyncio.CancelledError,
)


def say(*words: object) -> None:
    print(*words, flush=True)


def reply_code(error: BaseException) -> int | None:
    if type(error) in (exceptions.ConnectionClosed, exceptions.ChannelClosed):
        return int(error.args[0]) if error.args and error.args[0] else None
    return CODES.get(type(error))


async def publish(connection: AbstractConnection, count: int, size: int) -> None:
    async def send(channel: AbstractChannel, number: int) -> None:
        message = aio_pika.Message(bytes((number + i) % 251 for i in range(size)))
        try:
            await channel.default_exchange.publish(message, QUEUE, mandatory=True)
        except exceptions.PublishError:
            say("returned", number)
        except exceptions.DeliveryError:
            say("nacked", number)
        else:
            say("confirmed", number)

    async with connection.channel(on_return_raises=True) as channel:
        await asyncio.gather(*(send(channel, n) for n in range(1, count + 1)))


async def consume(connection: AbstractConnection, count: int, channels: int) -> None:
    # The messages, and then why a channel closed.
    events = asyncio.Queue[AbstractIncomingMessage | BaseException]()

    def on_close(_: object, error: BaseException | None) -> None:
        events.put_nowait(error or exceptions.ChannelInvalidStateError())

    opened = [await connection.channel() for _ in range(channels)]
    for channel in opened:
        channel.close_callbacks.add(on_close)
        queue = await channel.get_queue(QUEUE, ensure=False)
        await queue.consume(events.put)

    for _ in range(count):
        event = await events.get()
        if isinstance(event, BaseException):
            raise event
        if "check" in event.headers:
            say("check", event.headers["check"])
        say("message", event.body.hex())
        await event.ack()

    for channel in opened:
        await channel.close()


async def run(url: str, task: list[str]) -> None:
    # It only logs blocking and cancels, and has no code for a refused virtual host.
    say("lacks blocked cancelled code")
    try:
        async with await aio_pika.connect(url) as connection:
            match task:
                case ["publish", count, size]:
                    await publish(connection, int(count), int(size))
                case ["consume", count, channels]:
                    await consume(connection, int(count), int(channels))
    except FAILURES as error:
        print(repr(error), file=sys.stderr, flush=True)
        say("error", reply_code(error) or "")
    else:
        say("closed")


if __name__ == "__main__":
    if os.environ.get("CONFORMANCE_CONTRACT") != "1":
        sys.exit(__doc__)
    asyncio.run(run(os.environ["AMQP_URL"], os.environ["CONFORMANCE_TASK"].split()))
