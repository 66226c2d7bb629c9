// ioredis: a transaction, a script and a blocking pop. It may not reconnect.

import assert from "node:assert/strict";
import Redis from "ioredis";
import keepVisiting from "./visits.js";

const client = new Redis(process.env.REDIS_URL, { retryStrategy: null });
const worker = client.duplicate();
client.defineCommand("visits", {
	numberOfKeys: 1,
	lua: "return tonumber(redis.call('HGET', KEYS[1], 'visits'))",
});

await keepVisiting(async () => {
	const job = worker.blpop("jobs", 0);
	const replies = await client
		.multi()
		.hincrby("session", "visits", 1)
		.expire("session", 600)
		.rpush("jobs", "mail")
		.exec();
	assert.ok(replies.every(([error]) => error === null));
	assert.deepEqual(await job, ["jobs", "mail"]);
	return client.visits("session");
});
