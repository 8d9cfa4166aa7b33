// Calls one tool with the TypeScript SDK's client, and prints what came back.
import { createRequire } from "node:module";

const [modules, url, token, call] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const client = new Client({ name: "test", version: "1" });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
const errors = [];
client.onerror = (error) => errors.push(String(error));
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

const progress = [];
const { tools } = await client.listTools();
const result = await client.callTool(JSON.parse(call), undefined, { onprogress: (note) => progress.push(note) });
console.log(JSON.stringify({ tools, result, progress, errors }));
await client.close();
