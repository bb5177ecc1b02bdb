#!/usr/bin/env node
// Makes every call of the published SDK, and throws at a wrong answer. ../rust/src/main.rs does the same.
//
// The server must start with counter `rooms` at 1 of 10 and list `players` holding test0 to test2 of 100.

const assert = require("node:assert/strict");
const { EventEmitter, on } = require("node:events");
const AgonesSDK = require("@google-cloud/agones-sdk");

const OUT_OF_RANGE = 11;

/** Returns a function that waits for a state. With no controller, Ready stays RequestReady. */
function watch(sdk) {
  const emitter = new EventEmitter();
  const versions = on(emitter, "version");
  sdk.watchGameServer(
    (server) => emitter.emit("version", server),
    (error) => emitter.emit("error", error),
  );
  return async (state) => {
    for (;;) {
      const [server] = (await versions.next()).value;
      if (server.status.state.endsWith(state)) {
        return server;
      }
    }
  };
}

async function players(alpha) {
  await alpha.setPlayerCapacity(4);
  assert.equal(await alpha.getPlayerCapacity(), 4);
  assert.equal(await alpha.playerConnect("1234"), true);
  assert.equal(await alpha.playerConnect("1234"), false);
  assert.equal(await alpha.isPlayerConnected("1234"), true);
  assert.deepEqual(await alpha.getConnectedPlayers(), ["1234"]);
  assert.equal(await alpha.getPlayerCount(), 1);
  assert.equal(await alpha.playerDisconnect("1234"), true);
  assert.equal(await alpha.getPlayerCount(), 0);
}

async function counters(beta) {
  await beta.incrementCounter("rooms", 5);
  await beta.decrementCounter("rooms", 2);
  await assert.rejects(beta.decrementCounter("rooms", 5), { code: OUT_OF_RANGE });
  assert.equal(await beta.getCounterCount("rooms"), 4);
  await beta.setCounterCount("rooms", 9);
  await beta.setCounterCapacity("rooms", 7);
  assert.equal(await beta.getCounterCapacity("rooms"), 7);
}

async function lists(beta) {
  await beta.setListCapacity("players", 5);
  assert.equal(await beta.getListCapacity("players"), 5);
  await beta.appendListValue("players", "new");
  await beta.deleteListValue("players", "test1");
  assert.equal(await beta.listContains("players", "new"), true);
  assert.equal(await beta.getListLength("players"), 3);
  assert.deepEqual(await beta.getListValues("players"), ["test0", "test2", "new"]);
}

async function main() {
  const sdk = new AgonesSDK();
  await sdk.connect();
  const until = watch(sdk);
  sdk.health();

  await sdk.reserve(600);
  await until("Reserved");
  await sdk.ready();
  await until("Ready");

  const { creationTimestamp, uid } = (await sdk.getGameServer()).objectMeta;
  await sdk.setLabel("created", String(creationTimestamp));
  await sdk.setAnnotation("uid", uid);
  await sdk.allocate();
  const seen = (await until("Allocated")).objectMeta;
  assert.equal(new Map(seen.labelsMap).get("agones.dev/sdk-created"), String(creationTimestamp));
  assert.equal(new Map(seen.annotationsMap).get("agones.dev/sdk-uid"), uid);

  await players(sdk.alpha);
  await counters(sdk.beta);
  await lists(sdk.beta);

  await sdk.shutdown();
  const { status } = await until("Shutdown");
  assert.equal(new Map(status.countersMap).get("rooms").count, 7);
  assert.equal(new Map(status.listsMap).get("players").capacity, 5);
  sdk.close();
}

// The SDK leaves its alpha and beta channels open, which would keep the process alive.
main().then(() => process.exit(0));
