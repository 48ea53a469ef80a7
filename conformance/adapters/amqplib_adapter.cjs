// Lets the client suite drive amqplib. The contract is in docs/conformance.md.
//
// Usage: leveret conformance client -- node amqplib_adapter.cjs

const { Buffer } = require('node:buffer');
const console = require('node:console');
const process = require('node:process');
const amqp = require('amqplib');

const QUEUE = 'conformance';

let hasFailed = false;

/**
 * Reports the first failure. One cause reaches several listeners and promises.
 * @param {Error & { code?: unknown }} error
 */
function fail(error) {
  if (hasFailed) return;
  hasFailed = true;
  console.error(error.message);
  // For a refused login, amqplib keeps the code only in its text.
  const code = typeof error.code === 'number' ? error.code : error.message.match(/ (\d{3}) \(/)?.[1];
  console.log(`error ${code ?? ''}`);
}

/**
 * amqplib passes returns on as they come, so they are matched to publishes here.
 * @param {amqp.ChannelModel} connection
 * @param {number} count
 * @param {number} size
 */
async function publish(connection, count, size) {
  const channel = await connection.createConfirmChannel();
  channel.on('error', fail);
  /** @type {Set<string>} */
  const returned = new Set();
  channel.on('return', (message) => returned.add(message.properties.messageId));

  // A callback gets an error for a nack and for a closed channel alike, so this listens first.
  let isClosed = false;
  channel.prependListener('close', () => (isClosed = true));

  /** @param {number} number */
  const send = (number) =>
    new Promise((resolve) => {
      const body = Buffer.from(Array.from({ length: size }, (_, index) => (number + index) % 251));
      const messageId = String(number);
      channel.sendToQueue(QUEUE, body, { mandatory: true, messageId }, (error) => {
        if (isClosed) return;
        const fate = returned.has(messageId) ? 'returned' : error ? 'nacked' : 'confirmed';
        console.log(`${fate} ${number}`);
        resolve(undefined);
      });
    });
  await Promise.all(Array.from({ length: count }, (_, index) => send(index + 1)));
  await channel.close();
}

/**
 * @param {amqp.ChannelModel} connection
 * @param {number} count
 * @param {number} channelCount
 */
async function consume(connection, count, channelCount) {
  const channels = await Promise.all(
    Array.from({ length: channelCount }, () => connection.createChannel()),
  );
  let remaining = count;
  await new Promise((resolve, reject) => {
    for (const channel of channels) {
      /** @param {amqp.ConsumeMessage | null} message */
      const onMessage = (message) => {
        if (message === null) {
          console.log('cancelled');
          return resolve(undefined);
        }
        const check = message.properties.headers?.check;
        if (check !== undefined) console.log(`check ${check}`);
        console.log(`message ${message.content.toString('hex')}`);
        channel.ack(message);
        if (--remaining === 0) resolve(undefined);
      };
      channel.on('error', fail);
      channel.consume(QUEUE, onMessage).catch(reject);
    }
  });
  // Otherwise the connection's close could overtake the last acknowledgements.
  await Promise.all(channels.map((channel) => channel.close()));
}

/**
 * @param {string} url
 * @param {string} task
 */
async function run(url, task) {
  // Its error for a refused virtual host does not hold the code.
  console.log('lacks code');
  const connection = await amqp.connect(url);
  connection.on('error', fail);
  connection.on('close', (error) => error && fail(error));
  connection.on('blocked', () => console.log('blocked'));
  connection.on('unblocked', () => console.log('unblocked'));

  const [name, ...numbers] = task.split(' ');
  const [count, amount] = numbers.map(Number);
  if (name === 'publish') await publish(connection, count, amount);
  if (name === 'consume') await consume(connection, count, amount);
  await connection.close();
  if (!hasFailed) console.log('closed');
}

const { AMQP_URL, CONFORMANCE_CONTRACT, CONFORMANCE_TASK } = process.env;
if (CONFORMANCE_CONTRACT === '1' && AMQP_URL && CONFORMANCE_TASK) {
  run(AMQP_URL, CONFORMANCE_TASK).catch(fail);
} else {
  console.error('This adapter is run by `leveret conformance client`, under contract 1.');
  process.exitCode = 2;
}
