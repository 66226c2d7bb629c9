// node-redis: a transaction and a sorted set. It may not reconnect. The argument is the protocol.

import assert from "node:assert/strict";
import { createClient } from "redis";
import keepVisiting from "./visits.js";

const client = createClient({
	url: process.env.REDIS_URL,
	RESP: Number(process.argv[2]),
	socket: { reconnectStrategy: false },
});

await client.connect();
await keepVisiting(async () => {
	const [visits, score] = await client
		.multi()
		.hIncrBy("session", "visits", 1)
		.zIncrBy("active", 0.5, "session")
		.expire("session", 600)
		.exec();
	assert.equal(score, visits / 2);
	assert.equal(await client.zScore("active", "session"), score);
	return Number((await client.hGetAll("session")).visits);
});
