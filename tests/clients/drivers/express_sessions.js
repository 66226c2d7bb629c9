// Express's sessions on connect-redis: each visit saves the session, touches it and lists it.

import assert from "node:assert/strict";
import { RedisStore } from "connect-redis";
import express from "express";
import session from "express-session";
import { createClient } from "redis";
import keepVisiting from "./visits.js";

const client = createClient({
	url: process.env.REDIS_URL,
	socket: { reconnectStrategy: false },
});
const store = new RedisStore({ client });

const app = express();
app.use(
	session({ store, secret: "test", resave: false, saveUninitialized: false }),
);
app.post("/", (request, response) => {
	request.session.visits = (request.session.visits ?? 0) + 1;
	response.end();
});
app.get("/", (request, response) => response.json(request.session.visits));

const server = app.listen(0, "127.0.0.1", async () => {
	await client.connect();
	const url = `http://127.0.0.1:${server.address().port}/`;
	const headers = {};
	await keepVisiting(async () => {
		const saved = await fetch(url, { method: "POST", headers });
		await saved.text();
		headers.cookie ??= saved.headers.get("set-cookie").split(";")[0];
		assert.equal(await store.length(), 1);
		return (await fetch(url, { headers })).json();
	});
});
