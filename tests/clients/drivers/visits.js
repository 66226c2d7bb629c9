import assert from "node:assert/strict";
import { existsSync } from "node:fs";

/** Calls `visit` until told to stop. It must give the number of visits so far. */
export default async function keepVisiting(visit) {
	for (let visits = 1; !existsSync("stop"); visits++) {
		assert.equal(await visit(), visits);
		console.log("visit");
	}
	process.exit(0);
}
