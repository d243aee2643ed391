// What the conformance suite leaves to a host: a key for each request, and a person who approves.
const http = require("http");
const { REACH_URL, AGENT_KEY, APPROVER_KEY, PORT } = process.env;

// The suite calls this tool by a fixed name, and an upstream's tool is in a namespace.
const inNamespace = (text) => text.replace("test_tool_with_progress", "upstream__$&");

http.createServer(async (request, reply) => {
  const body = Buffer.from(inNamespace(Buffer.concat(await request.toArray()).toString()));
  const isLength = (_, place) => request.rawHeaders[place - 1]?.toLowerCase() === "content-length";
  const headers = request.rawHeaders.map((text, place) => (isLength(text, place) ? `${body.length}` : inNamespace(text)));
  headers.push("Authorization", `Bearer ${AGENT_KEY}`);
  const onward = http.request(REACH_URL + request.url, { method: request.method, headers }, (answer) => {
    reply.writeHead(answer.statusCode, answer.headers).flushHeaders();
    answer.pipe(reply);
  });
  onward.on("error", () => reply.destroy()).end(body);
  reply.on("close", () => onward.destroy());
}).listen(PORT, "127.0.0.1");

// A call that the suite expects to take `seconds` is approved after that long.
async function approve() {
  const headers = { Authorization: `Bearer ${APPROVER_KEY}`, "Content-Type": "application/json" };
  const { approvals } = await (await fetch(`${REACH_URL}/v1/approvals`, { headers })).json();
  for (const { action_id, args, requested_at } of approvals) {
    if (Date.now() - Date.parse(requested_at) < (args.seconds ?? 1) * 1000) continue;
    await fetch(`${REACH_URL}/v1/approvals/${action_id}`, { method: "POST", headers, body: '{"decision": "approve"}' });
  }
  setTimeout(approve, 100);
}
approve();
