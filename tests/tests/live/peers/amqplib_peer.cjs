// Checks Leveret's messages in a queue, and sends the like to an exchange.
//
// Usage: node amqplib_peer.cjs URL INBOX EXCHANGE

const assert = require('node:assert/strict');
const { Buffer } = require('node:buffer');
const process = require('node:process');
const { setTimeout } = require('node:timers');
const amqp = require('amqplib');

const BODIES = [0, 100, 300_000].map((length) =>
  Buffer.from(Array.from({ length }, (_, index) => index % 251)),
);

const typed = (type, value) => ({ '!': type, value });

// amqplib is told the type of each of these, and reads them as plain numbers.
const NUMBERS = {
  b: typed('int8', -(2 ** 7)),
  B: typed('uint8', 2 ** 8 - 1),
  s: typed('int16', -(2 ** 15)),
  u: typed('uint16', 2 ** 16 - 1),
  I: typed('int32', -(2 ** 31)),
  i: typed('uint32', 2 ** 32 - 1),
  l: typed('int64', -(2 ** 40)),
  f: typed('float', 1.5),
  d: typed('double', -2.25),
};
const OTHERS = {
  t: true,
  D: typed('decimal', { places: 2, digits: 12345 }),
  S: 'naïve',
  x: Buffer.from([0xff, 0xfe]),
  T: typed('timestamp', 1_700_000_000),
  F: { inner: false },
  V: null,
};
const PLAIN_NUMBERS = Object.fromEntries(
  Object.entries(NUMBERS).map(([tag, { value }]) => [tag, value]),
);
const HEADERS_READ = { ...PLAIN_NUMBERS, ...OTHERS, A: [7, 'two'] };
const HEADERS_WRITTEN = { ...NUMBERS, ...OTHERS, A: [typed('int32', 7), 'two'] };

const properties = (appId, headers) => ({
  contentType: 'application/octet-stream',
  contentEncoding: 'identity',
  headers,
  deliveryMode: 2,
  priority: 3,
  correlationId: 'corrélation',
  replyTo: 'replies',
  expiration: undefined,
  messageId: 'message',
  timestamp: 1_700_000_000,
  type: 'sample',
  userId: undefined,
  appId,
  clusterId: undefined,
});

async function main(url, inbox, exchange) {
  const connection = await amqp.connect(url);
  const channel = await connection.createConfirmChannel();
  for (const body of BODIES) {
    const message = await channel.get(inbox, { noAck: true });
    assert.ok(message && message.content.equals(body), `a body of ${body.length} bytes differs`);
    assert.deepEqual(message.properties, properties('leveret', HEADERS_READ));
  }

  for (const body of BODIES) {
    channel.publish(exchange, '', body, properties('amqplib', HEADERS_WRITTEN));
  }
  await channel.waitForConfirms();
  await connection.close();
}

setTimeout(() => assert.fail('out of time'), 120_000).unref();
main(...process.argv.slice(2));
