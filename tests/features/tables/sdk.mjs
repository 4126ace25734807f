// Runs queries through the official JavaScript SDK. Stdin has what `riffd serve` printed, with `queries`.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { Surreal, Table } = require("surrealdb");
const { url, namespace, database, username, password, queries } = JSON.parse(readFileSync(0, "utf8"));
const outcome = (promise) => promise.then(() => "done", (error) => error.message);

const db = new Surreal({ websocketImpl: require("ws") });
await db.connect(url, { namespace, database });
const anonymous = await outcome(db.query("SELECT * FROM session").collect());
const wrong = await outcome(db.signin({ username, password: "wrong" }));
await db.signin({ namespace, database, username, password });

const results = [];
for (const text of queries) results.push((await db.query(text).collect()).at(-1));
await db.set("kept", 1);
const fork = await db.forkSession();
const selected = (await fork.select(new Table("repair"))).length;
const write = await outcome(Promise.resolve(db.delete(new Table("session"))));
await db.close();
console.log(JSON.stringify({ anonymous, wrong, results, selected, write }));
