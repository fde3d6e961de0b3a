// Reads and sends mail with the TypeScript SDK's client. typescript.py runs it, and checks the result.
// Arguments: the folder that holds node_modules, the SDK (1 or 2), the era, and a URL or a command.
import { createRequire } from "node:module";
import { join } from "node:path";

const [folder, sdk, era, ...target] = process.argv.slice(2);
const require = createRequire(join(folder, "package.json"));
const modules = {
  1: ["client/index.js", "client/stdio.js", "client/streamableHttp.js", "types.js"].map(
    (path) => `@modelcontextprotocol/sdk/${path}`,
  ),
  2: ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"],
};
const mcp = Object.assign({}, ...modules[sdk].map((name) => require(name)));

const client = new mcp.Client(
  { name: "interop", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: era === "legacy" ? era : { pin: era } },
  },
);
const questions = [];
const answers = ["no", "yes"];
client.setRequestHandler(sdk === "1" ? mcp.ElicitRequestSchema : "elicitation/create", (asked) => {
  questions.push(asked.params.message);
  return { action: "accept", content: { confirm: answers.shift() } };
});
await client.connect(
  target[0].startsWith("http")
    ? new mcp.StreamableHTTPClientTransport(new URL(target[0]), {
        requestInit: { headers: { Authorization: `Bearer ${process.env.MAILGW_HTTP_TOKEN}` } },
      })
    : new mcp.StdioClientTransport({ command: target[0], args: target.slice(1), env: process.env }),
);

async function call(name, args) {
  const result = await client.callTool({ name, arguments: args });
  if (result.isError) throw new Error(result.content[0].text);
  return JSON.parse(result.content[0].text);
}

const letter = { to: ["bob@example.org"], subject: `Sent ${process.pid}`, text: "Hello" };
const report = {
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  prompt: (await client.getPrompt({ name: "triage_inbox" })).messages[0].content.text,
  found: (await call("search_messages", { query: "quince" })).messages.map((one) => one.subject),
  statuses: [(await call("send_message", letter)).status, (await call("send_message", letter)).status],
  questions,
};
await client.close();
console.log(JSON.stringify(report));
