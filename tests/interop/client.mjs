// A client, following "Requests" in docs/reference/protocol.md.
//
//   node client.mjs ADDRESS [RECEIPT] [TIMEOUT_S]
//
// Prints the snapshot as JSON, once the update that RECEIPT names is held.

import { Request } from "zeromq";

const REPLY_MARGIN_MS = 2000;

// Each request has a socket of its own, so a late reply cannot answer the next one.
async function snapshot(address, { after, only, timeoutS = 1 } = {}) {
  const socket = new Request({ receiveTimeout: timeoutS * 1000 + REPLY_MARGIN_MS, linger: 0 });
  try {
    socket.connect(address);
    await socket.send(JSON.stringify({ op: "snapshot", after, only, timeout_s: timeoutS }));
    const [frame] = await socket.receive();
    const reply = JSON.parse(frame.toString());
    if (!reply.ok) throw new Error(`${reply.error.code}: ${reply.error.message}`);
    return reply.snapshot;
  } catch (error) {
    throw error.code === "EAGAIN" ? new Error(`no answer from ${address}`) : error;
  } finally {
    socket.close();
  }
}

const [address, receipt, timeoutS = 1] = process.argv.slice(2);
try {
  const after = receipt ? JSON.parse(receipt) : undefined;
  console.log(JSON.stringify(await snapshot(address, { after, timeoutS: Number(timeoutS) })));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
