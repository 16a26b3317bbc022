// A publisher, following the four steps of "Writing a publisher" in docs/reference/protocol.md.
//
//   echo '{"symbol": "SPX", "spot": 5321.4}' | node publisher.mjs ADDRESS TOPIC [HEARTBEAT_S]
//
// Publishes each line of stdin as a state (null clears the topic) and prints its receipt.
// Leaves when stdin ends.

import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { XPublisher } from "zeromq";

const LINGER_MS = 1000;
const CLEAR_REPEATS = 3;

class Publisher {
  #source = `js-${randomUUID()}`;
  #seq = 0;
  #latest = new Map(); // topic -> { message, repeats }
  #heartbeatS;
  #socket;
  #timer;
  #subscribed;

  constructor(address, heartbeatS = 1) {
    this.#heartbeatS = heartbeatS;
    // Step 1. Without a send timeout of 0, zeromq.js may refuse sends that overlap.
    this.#socket = new XPublisher({
      immediate: true,
      verbosity: "allSubs",
      tcpKeepalive: 1,
      sendTimeout: 0,
      linger: LINGER_MS,
    });
    this.#socket.connect(address);
    this.#subscribed = new Promise((resolve) => this.#resendOnSubscription(resolve));
    this.#timer = setInterval(() => this.#beat(), heartbeatS * 1000);
  }

  // Returns a receipt, for a request's `after`. Give `asOf` if the data is older than the call.
  async publish(topic, state, asOf = new Date()) {
    const source = this.#source;
    const seq = ++this.#seq;
    const message = {
      v: 1,
      source,
      seq,
      sent_at: new Date().toISOString(),
      as_of: asOf.toISOString(),
      heartbeat_s: this.#heartbeatS,
      state: structuredClone(state), // repeats must not change with the caller's object
    };
    this.#latest.set(topic, { message, repeats: state === null ? CLEAR_REPEATS : Infinity });
    await this.#send(topic, message);
    return { topic, source, seq };
  }

  // Step 4. A short run may get here before the aggregator has subscribed, so wait for that.
  async close() {
    clearInterval(this.#timer);
    await Promise.race([this.#subscribed, delay(LINGER_MS, null, { ref: false })]);
    for (const { message } of this.#latest.values()) delete message.heartbeat_s;
    await this.#sendAll();
    this.#socket.close();
  }

  // Step 2. The loop ends when the socket is closed.
  async #resendOnSubscription(onSubscribed) {
    for await (const [frame] of this.#socket) {
      if (frame[0] !== 1) continue;
      await this.#sendAll();
      onSubscribed();
    }
  }

  // Step 3.
  async #beat() {
    const sent = this.#sendAll();
    for (const [topic, held] of this.#latest) {
      if (--held.repeats === 0) this.#latest.delete(topic);
    }
    await sent;
  }

  #sendAll() {
    return Promise.all([...this.#latest].map(([topic, { message }]) => this.#send(topic, message)));
  }

  #send(topic, message) {
    return this.#socket.send([topic, JSON.stringify(message)]);
  }
}

const [address, topic, heartbeatS = 1] = process.argv.slice(2);
const publisher = new Publisher(address, Number(heartbeatS));
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await publisher.publish(topic, JSON.parse(line))));
}
await publisher.close();
